"""Damaged and extreme text, in the scanners of CUDA source; and every parser's worst input."""

import pytest
from hypothesis import strategies as st

from benchmarks import parsers
from cuwire.core._caching import directives, files
from cuwire.core._compiling import source
from cuwire.core._compiling.hints import hints
from support.generated import damaged_text, verdicts

pytestmark = pytest.mark.slow

SAMPLE = f"""#define HAS(x) __has_include(x) /* "text" */
#if defined(__has_include) && HAS("a.h") \\
    || __DATE__
#include <b.h>
const char* text = R"x(// )x", quote = '"';
{parsers.KERNEL}"""
WORDS = [*"\"'\\()<>#\r\né\udce9\ufeff", "/*", "//", 'R"(', "%:", "__has_include", "__global__", "template", "HAS"]


def test_damaged_source_is_read_or_not_cached():
    counts = verdicts(parsers.scan_source, damaged_text(SAMPLE, WORDS), 1500, files.Unknowable)
    assert counts["read"] > 1000 and counts["refused"] > 10


def test_any_log_can_be_read_for_hints():
    logs = damaged_text("k(3): error: unrecognized token\n  \xa0x\n  ^\n", [*WORDS, "\0", "0", "9" * 5000])
    assert set(verdicts(lambda log: hints(log, SAMPLE, "k"), logs, 200)) == {"read"}


def test_the_limit_on_macros_that_wrap_has_include():
    def chain(count):
        macros = parsers.repeated("#define M? M`\n", count - 3)
        return [f"#define M0 __has_include\n{macros}#if M{count - 3}(<a>)".encode()]

    assert directives.tested(chain(directives.MAX_ASKERS)) == {"<a>"}
    with pytest.raises(files.Unknowable):
        directives.tested(chain(directives.MAX_ASKERS + 1))


def test_the_limits_of_size(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_SIZE", 4)
    monkeypatch.setattr(files, "MAX_SIZE", 4)
    (path := tmp_path / "k.cu").write_text("1234")
    assert (source.read_source(path), files.read(str(path))) == ("1234", b"1234")
    path.write_text("12345")
    with pytest.raises(ValueError, match=r"k\.cu has more than 4 characters"):
        source.read_source(path)
    with pytest.raises(OSError, match="too large"):
        files.read(str(path))


@pytest.mark.parametrize("case", parsers.WORST, ids=lambda case: case.title)
def test_the_worst_input_ends_in_a_result_or_a_refusal(case):
    assert verdicts(case.read, st.just(case.make(10 * case.size)), 1, parsers.REFUSALS).total() == 1
