"""The generator: on the real headers, and on a small one of its own."""

import sys
import types

import pytest

pytest.importorskip("clang.cindex", reason="the generator needs libclang")

from codegen.describe import describe
from codegen.emit import emit
from codegen.generate import generate
from codegen.model import GeneratorError
from codegen.parse import parse
from codegen.rules import Rules
from cuwire.bindings._library import Library
from support import build
from support.symbols import FileSymbols

HEADER = """
/* A comment that must not be copied. */
#define TOY_LIMIT (1 << 4)
#define toyOpen toyOpen_v2
typedef enum { TOY_OK, TOY_BAD, TOY_WRONG = 1 } toyStatus;
typedef struct toy *toyHandle;
typedef struct { unsigned x, y, z; } toyDim;
typedef struct { INFO_PREFIX int level; } toyInfo;
toyStatus toyOpen(toyHandle *handle, const char *name);
toyStatus toyName(toyHandle handle, const char **name);
toyStatus toyMix(int a, double b, toyDim c, float d, toyDim e, toyDim f, int g, long *sum);
"""
NEWER = "toyStatus toyGetInfo(toyInfo *info);"
SOURCE = """
#include "toy.h"
toyStatus toyOpen(toyHandle *handle, const char *name) { *handle = (toyHandle)7; return *name ? TOY_OK : TOY_BAD; }
toyStatus toyName(toyHandle handle, const char **name) { *name = "seven"; return TOY_OK; }
toyStatus toyMix(int a, double b, toyDim c, float d, toyDim e, toyDim f, int g, long *sum) {
    *sum = a + 10 * (long)b + 100 * c.z + 1000 * (long)d + 10000 * e.z + 100000 * f.z + 1000000 * g;
    return TOY_OK;
}
"""
RULES = """
[library]
name = "toy"
convention = "raising"
status = "toyStatus"
docs = "https://example.com/"
headers = ["toy.h"]
[params]
toyOpen.handle = "out"
toyName.name = "out"
toyMix.sum = "out"
"toyGet*".info = "out"
"""


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    made = {12090: tmp_path_factory.mktemp("old"), 13050: tmp_path_factory.mktemp("new")}
    (made[12090] / "toy.h").write_text(HEADER.replace("INFO_PREFIX", ""))
    (made[13050] / "toy.h").write_text(HEADER.replace("INFO_PREFIX", "long flags;") + NEWER)
    return made


@pytest.fixture(scope="module")
def releases(folders):
    return {version: parse(["toy.h"], [folder]) for version, folder in folders.items()}


def test_regenerating_changes_nothing():
    files = generate()
    assert len(files) == 7
    assert [path.name for path, text in files.items() if path.read_text() != text] == [], "run: make generate"


def test_releases_merge(releases):
    description = describe(releases, Rules(RULES))
    assert description.constants == {"TOY_LIMIT": 16}
    assert {name: (f.symbol, f.since) for name, f in description.functions.items()} == {
        "toyGetInfo": ("toyGetInfo", 13050),
        "toyMix": ("toyMix", 12090),
        "toyName": ("toyName", 12090),
        "toyOpen": ("toyOpen_v2", 12090),
    }
    assert (description.structs["toyInfo"].size, description.older_structs[12]["toyInfo"].size) == (16, 4)
    assert "comment" not in emit(description)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (RULES.replace('toyName.name = "out"', ""), r"no rule classifies toyName\.name"),
        (RULES + 'toyClose.handle = "ref"', r"the rule \[params\] toyClose\.handle matches nothing"),
        ('keep_gil = ["toyGone"]' + RULES, r"the rule \[keep_gil\] toyGone matches nothing"),
        (RULES + 'toyMix.a = "out"', "out does not fit the type i32"),
        (RULES + 'toyOpen.name = "sideways"', "unknown kind sideways"),
        (RULES + 'toyOpen.name = { kind = "array", count = "n" }', "there is no parameter n"),
        (RULES + 'toyOpen.name = { kind = "in", count = 1 }', "in takes no count"),
        (RULES + '"*Info".info = "ref"', "matches several rules"),
        (RULES + '[value_types.toyStatus]\ni32 = ["TOY_OK", "TOY_BAD"]', r"toyStatus\.TOY_WRONG has no value type"),
        (RULES + "[parameters]", "unknown rule tables: parameters"),
    ],
)
def test_incomplete_or_dead_rules_fail(releases, rules, message):
    with pytest.raises(GeneratorError, match=message):
        describe(releases, Rules(rules))


def test_a_library_of_the_raising_convention(releases, folders, tmp_path, monkeypatch):
    api = types.ModuleType("toy_api")
    exec(emit(describe(releases, Rules(RULES))), vars(api))
    monkeypatch.setitem(sys.modules, "toy_api", api)
    (tmp_path / "toy.c").write_text(SOURCE)
    path = build.shared_library(tmp_path / "toy.c", tmp_path / "libtoy.so", "-I", folders[12090])
    library = Library("toy_api", FileSymbols(path, major=12), lambda name, status, _: KeyError(name, status.name))
    toy = types.ModuleType("toy")
    toy.__getattr__, toy.__dir__ = library.module_hooks(vars(toy))

    assert type(toy.toyOpen("name")) is int
    assert toy.toyName(7) == "seven"
    with pytest.raises(KeyError, match="'toyOpen', 'TOY_BAD'"):
        toy.toyOpen("")
    assert toy.sizeof(toy.toyInfo) == 4  # CUDA 12's layout
    # Floats among integers, and small structs until the registers run out.
    assert toy.toyMix(1, 2.0, toy.toyDim(z=3), 4.0, toy.toyDim(z=5), toy.toyDim(z=6), 7) == 7654321
