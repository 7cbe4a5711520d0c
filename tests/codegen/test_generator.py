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
from cuwire.bindings import _catalogue, driver
from cuwire.bindings._library import Library
from support import build
from support.symbols import FileSymbols

HEADER = """
/* A comment that must not be copied. */
#include "other.h"
#define TOY_LIMIT (1 << 4)
#define toyOpen toyOpen_v2
typedef enum { TOY_OK, TOY_BAD, TOY_WRONG = 1 } toyStatus;
typedef struct toy *toyHandle;
typedef struct { unsigned x, y, z; } toyDim;
typedef struct { int level; INFO_SUFFIX } toyInfo;
typedef enum { toyFastLane, toySlowHWLane } toyLane;
toyStatus toyOpen(toyHandle *handle, const char *name);
toyStatus toyName(toyHandle handle, const char **name);
toyStatus toyMix(int a, double b, toyDim c, float d, toyDim e, toyDim f, int g, long *sum);
typedef struct { int a, b, c, d, e; } toyFive;
toyFive toyMake(int a, int b, int c, int d, int e, int f, int g);
typedef struct { toyStatus err; CUresult cause; } toyError;
toyError toyFail(int err, CUresult cause);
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
toyFive toyMake(int a, int b, int c, int d, int e, int f, int g) { return (toyFive){a, b, e, f, g}; }
toyError toyFail(int err, CUresult cause) { return (toyError){err, cause}; }
"""
RULES = """
[library]
name = "toy"
convention = "status"
status = "toyStatus"
docs = "https://example.com/"
headers = ["toy.h"]
[params]
toyOpen.handle = "out"
toyName.name = "out"
toyMix.sum = "out"
"toyGet*".info = "out"
"""
RAISING = (
    RULES.replace('"status"', '"raising"\nprefixes = ["toy"]\nhandwritten = []\nenum_prefix = ""')
    + '[older_layouts]\ntoyInfo = "it grew"\n'
)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    made = {12090: tmp_path_factory.mktemp("old"), 13050: tmp_path_factory.mktemp("new")}
    (made[12090] / "toy.h").write_text(HEADER.replace("INFO_SUFFIX", ""))
    (made[13050] / "toy.h").write_text(HEADER.replace("INFO_SUFFIX", "long flags;") + NEWER)
    for folder in made.values():
        (folder / "other.h").write_text("typedef enum { CUDA_SUCCESS } CUresult;")
    return made


@pytest.fixture(scope="module")
def releases(folders):
    return {version: parse(["toy.h"], [folder]) for version, folder in folders.items()}


@pytest.mark.slow
def test_regenerating_changes_nothing():
    files = generate()
    assert len(files) == 40
    assert [path.name for path, text in files.items() if path.read_text() != text] == [], "run: make generate"


def test_releases_merge(releases):
    description = describe(releases, Rules(RULES))
    assert description.constants == {"TOY_LIMIT": 16}
    assert {name: (f.symbol, f.since) for name, f in description.functions.items()} == {
        "toyFail": ("toyFail", 12090),
        "toyGetInfo": ("toyGetInfo", 13050),
        "toyMake": ("toyMake", 12090),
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
        (RULES + '[since]\n"13.1" = ["toyOpen"]', r"the rule \[since\] toyOpen matches nothing"),
        (RAISING + '[enums]\nLane.strip = ["toyFast"]', "Lane leaves members without a name"),
        (RAISING + '[constants]\nLIMIT = "TOY_CAP"', "the headers have no constant TOY_CAP"),
        (RAISING + '[names]\ntoyMix = "open"', "two declarations have the same Python name"),
        (RAISING.replace('info = "out"', 'info = { kind = "out", pick = "depth" }'), "toyInfo has no field depth"),
        (RULES + "[parameters]", "unknown rule tables: parameters"),
    ],
)
def test_incomplete_or_dead_rules_fail(releases, rules, message):
    with pytest.raises(GeneratorError, match=message):
        describe(releases, Rules(rules))


@pytest.fixture
def bind(releases, folders, tmp_path, monkeypatch):
    """A function that makes the toy library's module from rules. Its errors are KeyError(name, status)."""
    (tmp_path / "toy.c").write_text(SOURCE)
    path = build.shared_library(tmp_path / "toy.c", tmp_path / "libtoy.so", "-I", folders[12090])

    def make(rules):
        api, toy = types.ModuleType("toy_api"), types.ModuleType("toy")
        exec(emit(describe(releases, Rules(rules))), vars(api))
        monkeypatch.setitem(sys.modules, "toy_api", api)
        symbols = FileSymbols(path, major=12)
        library = Library("toy_api", symbols, lambda name, status, _: KeyError(name, status), base=_catalogue.DRIVER)
        toy.__getattr__, toy.__dir__ = library.module_hooks(vars(toy))
        return toy

    return make


def test_the_raising_convention(bind):
    toy = bind(RAISING)
    assert type(toy.open("name")) is int
    assert toy.name(7) == "seven"
    assert list(toy.Status.__members__) == ["OK", "BAD", "WRONG"]
    assert toy.info_dtype.names == ("level", "flags_")
    with pytest.raises(KeyError, match="'open', 1"):
        toy.open("")


def test_camel_case_members_get_upper_case_names_and_stay_as_aliases(bind):
    lane = bind(RAISING + '[enums]\nLane = { strip = ["toy"], keeps_case = true }').Lane
    assert {name: member.name for name, member in lane.__members__.items()} == {
        "FAST_LANE": "FAST_LANE",
        "FastLane": "FAST_LANE",
        "SLOW_HW_LANE": "SLOW_HW_LANE",
        "SlowHWLane": "SLOW_HW_LANE",
    }


def test_a_newer_function_says_which_release_it_needs(bind):
    with pytest.raises(RuntimeError, match=r"toyGetInfo is not in .* needs the library of CUDA 13\.1 or later"):
        bind(RULES + '[since]\n"13.1" = ["toyGetInfo"]').toyGetInfo()


def test_the_layout_follows_the_toolkits_major_version(bind):
    toy = bind(RULES)
    assert toy.sizeof(toy.toyInfo) == 4


def test_floats_among_integers_and_small_structs_until_the_registers_run_out(bind):
    toy = bind(RULES)
    assert toy.toyMix(1, 2.0, toy.toyDim(z=3), 4.0, toy.toyDim(z=5), toy.toyDim(z=6), 7)[1] == 7654321


def test_a_large_struct_as_the_result(bind):
    status, five = bind(RULES).toyMake(1, 2, 3, 4, 5, 6, 7)
    assert (status, five.a, five.b, five.c, five.d, five.e) == (0, 1, 2, 5, 6, 7)


def test_a_type_of_another_library(bind):
    assert bind(RULES).toyFail(1, 2)[1].cause is driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY


def test_a_struct_as_the_status(bind):
    toy = bind(RAISING.replace('status = "toyStatus"', 'status = "toyError"'))
    assert toy.fail(0, 999) is None  # the second field means nothing on success
    with pytest.raises(KeyError) as caught:
        toy.fail(1, 2)
    assert (caught.value.args[1].err, caught.value.args[1].cause) == (1, 2)
