"""Finds the version with which to ask cuGetProcAddress for a driver symbol.

The driver serves a function's ABIs under one name, told apart by version. Asking with the newest version would give
the newest ABI, whatever we pass to it. The PFN_<name>_v<version> typedefs list the ABIs.
"""

import re

from codegen.model import GeneratorError, Headers


def base_name(symbol: str) -> str:
    return re.sub(r"_v\d+$", "", symbol)


def versions(headers: Headers, symbol: str) -> tuple[int, int]:
    """The versions for the legacy and for the per-thread default stream."""
    base, abi = base_name(symbol), headers.functions[symbol].abi
    # Where a prototype stayed the same over revisions, pair symbols and typedefs from the newest backwards.
    revisions = [name for name, other in headers.functions.items() if base_name(name) == base and other.abi == abi]
    age = sorted(revisions, reverse=True).index(symbol)

    def pick(suffix: str) -> int | None:
        pattern = re.compile(rf"PFN_{base}_v(\d+){suffix}")
        matches = (pattern.fullmatch(name) for name, other in headers.entry_points.items() if other == abi)
        found = sorted((int(match[1]) for match in matches if match), reverse=True)
        return found[age] if age < len(found) else None

    legacy = pick("")
    if legacy is None:
        raise GeneratorError(f"no PFN_{base} typedef has the prototype of {symbol}")
    return legacy, pick("_pt(?:ds|sz)") or legacy
