"""What clients take from the private cuda.bindings._internal."""

from cuwire.bindings._errors import FunctionNotFoundError
from cuwire.bindings._library import Library


def function_address(library: Library, name: str) -> int:
    """Of a C function whose name has two underscores before it; 0 if the installed library lacks it."""
    described = {f"__{entry[0]}": entry for entry in library.types.api.FUNCTIONS.values()}
    symbol, since, _, options, _ = described[name]
    try:
        return library.symbols.find_real(symbol, symbol, since, dict(options))
    except FunctionNotFoundError:
        return 0
