"""Runs the stages for every library that has a rule file."""

import re
from pathlib import Path

from codegen.describe import describe
from codegen.emit import emit
from codegen.model import Headers
from codegen.parse import parse
from codegen.raising_stubs import raising_stub
from codegen.releases import RELEASES
from codegen.report import report
from codegen.rules import FOLDER, Rules
from codegen.stubs import checked_stub, raw_stub

ROOT = Path(__file__).parent.parent
BINDINGS = ROOT / "src/cuwire/bindings"


def read_headers(rules: Rules) -> dict[int, Headers]:
    """A library's headers in each release that has them."""
    headers, defines = rules.library["headers"], rules.library.get("defines", ())
    found = {
        release.version: parse(headers, release.include_dirs(), defines)
        for release in RELEASES
        if all(map(release.has, headers))
    }
    for parsed in found.values():
        # nvJitLink.h declares __name_12_9, and its library exports the plain name too.
        parsed.functions = {re.sub(r"__(\w+)_\d+_\d+", r"\1", name): f for name, f in parsed.functions.items()}
        if rules.library.get("keeps_suffixes"):
            parsed.renames.clear()
    return found


def generate() -> dict[Path, str]:
    """The text of every generated file."""
    files, descriptions = {}, []
    for name in sorted(path.stem for path in FOLDER.glob("*.toml")):
        rules = Rules.load(name)
        description = describe(read_headers(rules), rules)
        descriptions.append(description)
        files[BINDINGS / f"_api/{name}.py"] = emit(description)
        if rules.library["convention"] == "raising":
            files[BINDINGS / f"{name}.pyi"] = raising_stub(description)
        else:
            files[BINDINGS / f"{name}.pyi"] = raw_stub(description)
            files[BINDINGS / f"checked/{name}.pyi"] = checked_stub(description)
    files[ROOT / "codegen/REPORT.md"] = report(descriptions)
    return files
