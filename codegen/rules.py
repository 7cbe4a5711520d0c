"""A library's rule file. Every look-up is recorded, so that a rule which matches nothing can fail the run."""

import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from codegen.model import GeneratorError, Options

FOLDER = Path(__file__).parent / "rules"
SETTINGS = {"library", "value_types", "joint_setters", "aliases", "since", "enums", "constants", "c_level"}
PAIR_TABLES = {"params", "fields"}  # owner.member = rule
NAME_TABLES = {"unbound", "renamed_params", "older_layouts", "names"}  # name = text
NAME_LISTS = {"keep_gil", "queries", "older_forms", "earlier", "unbound_types"}
NAME_LISTS |= {"returns_status", "returns_count", "long_names", "record_arrays", "public"}


class Rules:
    def __init__(self, text: str) -> None:
        self.tables: dict[str, Any] = tomllib.loads(text)
        unknown = set(self.tables) - SETTINGS - PAIR_TABLES - NAME_TABLES - NAME_LISTS
        if unknown:
            raise GeneratorError(f"unknown rule tables: {', '.join(sorted(unknown))}")
        self.library: Options = self.tables["library"]
        self.unused = {(table, name) for table in NAME_TABLES | NAME_LISTS for name in self.tables.get(table, ())}
        self.unused |= {
            (table, f"{owner}.{member}")
            for table in PAIR_TABLES
            for owner, members in self.tables.get(table, {}).items()
            for member in members
        }

    @classmethod
    def load(cls, library: str) -> "Rules":
        return cls((FOLDER / f"{library}.toml").read_text())

    def has(self, table: str, name: str) -> bool:
        self.unused.discard((table, name))
        return name in self.tables.get(table, ())

    def matches(self, table: str, name: str) -> str | None:
        """The first of a table's patterns that a name fits."""
        found = next((pattern for pattern in self.tables.get(table, ()) if fnmatchcase(name, pattern)), None)
        self.unused.discard((table, found or ""))
        return found

    def text(self, table: str, name: str) -> str | None:
        pattern = self.matches(table, name)
        return self.tables[table][pattern] if pattern else None

    def member(self, table: str, owner: str, member: str) -> Options | None:
        """The rule for a parameter or field. The owner's exact name wins over patterns, and any pattern over "*"."""
        owners = self.tables.get(table, {})
        matches = [pattern for pattern in owners if member in owners[pattern] and fnmatchcase(owner, pattern)]
        if owner in matches:
            matches = [owner]
        elif len(matches) > 1 and "*" in matches:
            matches.remove("*")
        if len(matches) > 1:
            raise GeneratorError(f"{owner}.{member} matches several rules: {', '.join(matches)}")
        if not matches:
            return None
        self.unused.discard((table, f"{matches[0]}.{member}"))
        rule = owners[matches[0]][member]
        return {"kind": rule} if isinstance(rule, str) else dict(rule)

    def dead(self) -> list[str]:
        return [f"the rule [{table}] {name} matches nothing" for table, name in sorted(self.unused)]
