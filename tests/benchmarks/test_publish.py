"""A stored run is written between the docs' markers, whole or not at all."""

import shutil

import pytest

from benchmarks import publish, summary
from benchmarks.results import Ratio, Report, Run, Setup, Table
from support.build import ROOT

SETUP = Setup("A processor", 4, {"Python": "3.12.1", "CuPy": "14.2"}, "NVIDIA X1", "580.1", "13.0")
USUAL = Table("usual", ["Input", "ms"], [["A `\\1`", "7.5"]])


def marked(*names):
    return "".join(f"Prose.\n\n<!-- benchmark {name} -->\nold\n<!-- end -->\n\n" for name in names)


def contents(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*.*")}


@pytest.fixture
def root(tmp_path):
    """A copy of the real pages."""
    (tmp_path / "docs").mkdir()
    for name in publish.PAGE, publish.README:
        shutil.copy(ROOT / name, tmp_path / name)
    return tmp_path


@pytest.fixture
def gpu_run(root):
    """It has a table for each of the page's GPU markers, and what the summary reads."""
    markers = publish.OPENING.findall((root / publish.PAGE).read_text())
    names = {name.removeprefix("gpu.") for name in markers if name.startswith("gpu.")} - {"setup", "headlines"}
    tables = {name: Table(name, ["Call", "ns"], [[f"new {name}", "1"]]) for name in names}
    tables["imports"] = Table("imports", ["", "cuwire", "Peer"], [["`import cuwire.core`", "11", "22"]])
    tables["files"] = Table("files", ["", "cuwire", "Peer"], [["`from_file`", "33", "44"]])
    header = ["", "`to_device`", "Peer", "`to_numpy(out=)`", "Peer"]
    tables["copies"] = Table("copies", header, [["1 KiB", *"1234"], ["1 GiB", *"5678"]])
    ratios = [Ratio(name, f"work of {name}", "a peer", 0.123) for name in summary.CHARTED]
    timing = Report([tables.pop("timing")])
    return Run(SETUP, 1, {"bindings": Report(list(tables.values()), ratios), "timing": timing})


def test_a_run_is_loaded_as_it_was_saved(tmp_path, gpu_run):
    gpu_run.save(tmp_path / "run.json")
    assert Run.load(tmp_path / "run.json") == gpu_run


def test_a_part_rewrites_only_its_own_blocks(root):
    (root / publish.PAGE).write_text(marked("gpu.core", "parsers.setup", "parsers.usual"))
    for _ in range(2):  # the second time changes nothing
        assert publish.publish(Run(SETUP, 1, {"parsers": Report([USUAL])}), root) == [publish.PAGE]
        assert (root / publish.PAGE).read_text() == marked("gpu.core") + (
            "Prose.\n\n<!-- benchmark parsers.setup -->\n\n"
            "Measured on one core (A processor), with Python 3.12.1.\n\n<!-- end -->\n\n"
            "Prose.\n\n<!-- benchmark parsers.usual -->\n\n"
            "| Input | ms |\n| --- | ---: |\n| A `\\1` | 7.5 |\n\n<!-- end -->\n\n"
        )


@pytest.mark.parametrize(
    ("page", "message"),
    [
        (marked("parsers.setup", "parsers.usual", "parsers.slow"), "no table for: parsers.slow"),
        (marked("parsers.setup"), "no marker for these tables of the run: parsers.usual"),
        ("<!-- benchmark parsers.setup -->\n" + marked("parsers.usual"), "no <!-- end --> for parsers.setup"),
    ],
    ids=["no table", "no marker", "no end"],
)
def test_markers_and_tables_must_match(root, page, message):
    (root / publish.PAGE).write_text(page)
    with pytest.raises(publish.Mismatch, match=message):
        publish.publish(Run(SETUP, 1, {"parsers": Report([USUAL])}), root)
    assert (root / publish.PAGE).read_text() == page


@pytest.mark.parametrize(
    ("part", "message"), [("timing", "no table for: gpu.timing"), ("bindings", "missing: bindings")]
)
def test_some_of_the_gpu_parts_are_not_mixed_with_an_earlier_run(root, gpu_run, part, message):
    before = contents(root)
    del gpu_run.reports[part]
    with pytest.raises(publish.Mismatch, match=message):
        publish.publish(gpu_run, root)
    assert contents(root) == before


def test_a_gpu_run_writes_the_page_the_readme_and_the_chart(root, gpu_run):
    pytest.importorskip("matplotlib")
    publish.publish(gpu_run, root)
    files = contents(root)
    for text in "NVIDIA X1", "0.12 of the overhead", "11 ms | 22 ms", "5 and 7 GB/s | 6 and 8 ", "33 GB/s | 44 ":
        assert text in files[publish.README] and text in files[publish.PAGE]
    for text in "| new timing | 1 |", "driver 580.1 (CUDA 13.0) and 4 cores", "Python 3.12.1 and CuPy 14.2":
        assert text in files[publish.PAGE]
    assert "work of core.mean" in files[publish.CHART]
