"""Regular expressions that are compiled on first use: each takes as long as importing a module, and most go unused."""

import re
from typing import Any, AnyStr, cast


class _Uncompiled:
    def __init__(self, source: Any, flags: int) -> None:
        self._arguments = source, flags

    def __getattr__(self, name: str) -> object:
        return vars(self).setdefault(name, getattr(re.compile(*self._arguments), name))


def pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    return cast("re.Pattern[AnyStr]", _Uncompiled(source, flags))
