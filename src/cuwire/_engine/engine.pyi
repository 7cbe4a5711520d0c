from collections.abc import Callable
from typing import Any

from cuwire._engine.params import Param
from cuwire._engine.values import CType

class Function:
    def __init__(self, module: str, name: str, load: Callable[[Function], None]) -> None: ...
    def builtin(self, doc: str) -> Callable[..., Any]: ...
    def set_older_form(self, older_form: Function, argument_count: int) -> None: ...
    def configure(
        self,
        address: int,
        params: tuple[Param, ...],
        *,
        status_type: CType,
        has_status: bool,
        value_type: CType | None,
        make_error: Callable[[Any, tuple[Any, ...]], Exception] | None,
        not_ready: int,
        keeps_gil: bool,
        returns_count: bool,
    ) -> None: ...
    def resolve(self) -> int: ...
    def redirect(self, address: int) -> None: ...
