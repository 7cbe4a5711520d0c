"""Runs the stages for every library that has a rule file."""

from pathlib import Path

from codegen.c_level import CLevel
from codegen.c_types import Declarations
from codegen.describe import describe
from codegen.emit import emit
from codegen.model import Headers
from codegen.parse import declared_in, parse
from codegen.raising_stubs import raising_stub
from codegen.releases import RELEASES, Release
from codegen.report import report
from codegen.rules import FOLDER, Rules
from codegen.stubs import checked_stub, raw_stub

ROOT = Path(__file__).parent.parent
BINDINGS = ROOT / "src/cuwire/bindings"


def _releases_with(rules: Rules) -> list[Release]:
    return [release for release in RELEASES if all(map(release.has, rules.library["headers"]))]


def read_headers(rules: Rules) -> dict[int, Headers]:
    """A library's headers in each release that has them."""
    headers, defines = rules.library["headers"], rules.library.get("defines", ())
    found = {release.version: parse(headers, release.include_dirs(), defines) for release in _releases_with(rules)}
    if rules.library.get("keeps_suffixes"):
        for parsed in found.values():
            parsed.renames.clear()
    return found


def read_declarations(rules: Rules) -> list[Declarations]:
    headers, defines = rules.library["headers"], rules.library.get("defines", ())
    return [Declarations(declared_in(headers, each.include_dirs(), defines)) for each in _releases_with(rules)]


def generate() -> dict[Path, str]:
    """The text of every generated file."""
    files, descriptions = {}, []
    for name in sorted(path.stem for path in FOLDER.glob("*.toml")):
        rules = Rules.load(name)
        releases = read_headers(rules)
        description = describe(releases, rules)
        descriptions.append(description)
        files[BINDINGS / f"_api/{name}.py"] = emit(description)
        c_level = CLevel(releases, read_declarations(rules), rules)
        files[BINDINGS / f"cy{name}.pxd"], files[BINDINGS / f"cy{name}.py"] = c_level.pxd(), c_level.module()
        if rules.library["convention"] == "raising":
            files[BINDINGS / f"{name}.pyi"] = raising_stub(description)
        else:
            files[BINDINGS / f"{name}.pyi"] = raw_stub(description)
            files[BINDINGS / f"checked/{name}.pyi"] = checked_stub(description)
    files[ROOT / "codegen/REPORT.md"] = report(descriptions)
    return files
