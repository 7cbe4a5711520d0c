"""How the "raising" convention spells C's names."""

import re
from fnmatch import fnmatchcase
from itertools import takewhile

from codegen.model import Options

# A NumPy record array would hide fields with these names behind its own attributes.
ARRAY_ATTRIBUTES = {"base", "data", "device", "flags", "max", "min", "size"}


def snake(name: str) -> str:
    words = re.sub(r"([a-z0-9])([A-Z])", r"\1_\2", re.sub(r"(.)([A-Z][a-z]+)", r"\1_\2", name))
    return re.sub("_+", "_", words).lower()


def field_name(name: str) -> str:
    return snake(name) + "_" * (snake(name) in ARRAY_ATTRIBUTES)


def without_prefix(name: str, prefixes: list[str]) -> str:
    return name.removeprefix(next((prefix for prefix in prefixes if name.startswith(prefix)), ""))


def enum_members(members: dict[str, int], prefixes: list[str], keeps_case: bool) -> dict[str, int]:
    """Each prefix that a member has gives it a name, and the first is canonical. Names are in upper case.

    With `keeps_case`, a camel-case name stays as an alias: cudlaErrorOs is both ERROR_OS and ErrorOs.
    """
    named: dict[str, int] = {}
    for member, value in members.items():
        for short in (member.removeprefix(prefix) for prefix in prefixes if member.startswith(prefix)):
            named.setdefault(short if short.isupper() else snake(short).upper(), value)
            if keeps_case:
                named.setdefault(short, value)
    return named


def common_prefix(members: dict[str, int]) -> str:
    """In whole words."""
    words = zip(*(member.split("_")[:-1] for member in members), strict=False)
    return "".join(f"{column[0]}_" for column in takewhile(lambda column: len(set(column)) == 1, words))


def macro_members(integers: dict[str, int], rule: Options) -> dict[str, int]:
    """The macros that a rule gathers into an enum."""
    pattern = rule.get("macros", rule["strip"][0] + "*")
    return {
        name: value % 2**64  # they are masks and codes, and the parser reads every macro as signed
        for name, value in integers.items()
        if fnmatchcase(name, pattern) and not any(fnmatchcase(name, other) for other in rule.get("without", ()))
    }
