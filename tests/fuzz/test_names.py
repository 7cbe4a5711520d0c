"""Damaged and extreme mangled names."""

import pytest

import cuwire
from cuwire._images import demangle as limits
from cuwire._images.demangle import demangle
from cuwire.core._launch.signature import signature
from cuwire.sim._ptx.source import readable
from support.generated import damaged_text, verdicts

pytestmark = pytest.mark.slow

WORDS = [
    *"PKRNEIJLFATSvif0_é²",
    "S_",
    "S0_",
    "S1_",
    "T_",
    "T0_",
    "Dp",
    "IE",
    "JE",
    "XT_E",
    "St",
    "999999999",
    "9" * 5000,
]


@pytest.mark.parametrize(
    "symbol",
    [
        "_Z1kPiS_PKfPA3_dPFviE6float4",
        "_ZN3cub6reduceINS_6PolicyIfLi128EEEJifEEEvPKT_DpPT0_NS4_4typeESt7complexIfE",
        "_Z18__cuwire_signatureIFvPK6__halfS1_jEE",
        "_ZZN1a1kILi4EEEvPAT__iE4tile_0",
    ],
)
def test_a_damaged_name_is_read_or_given_up(symbol):
    def read(name):
        found = demangle(name)
        layout = [(0, 8)] * len(found.params if found else ())
        assert len(signature(name, layout, name, None)) == len(layout) and isinstance(readable(name), str)
        return found

    counts = verdicts(read, damaged_text(symbol, WORDS, r"S\d?_|T\d?_|[a-z]+|."), 1500)
    assert counts["refused"] and (counts["read"] or demangle(symbol) is None)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda n: "_Z60000" + "k" * 60000 + "i" * (n - 60007), limits.MAX_LENGTH),
        (lambda n: "_Z1k" + "P" * (n - 1) + "i", limits.MAX_DEPTH),
        # The pack counts once as it is read, once among the name's arguments, and once for each use.
        (lambda n: f"_Z1kIJ{'i' * 256}EEv" + "DpT_" * (n - 2), limits.MAX_ITEMS // 256),
    ],
)
def test_a_limit_at_its_edge(make, limit):
    assert demangle(make(limit)) is not None
    assert demangle(make(limit + 1)) is None


def test_a_type_that_doubles_at_each_step_stays_short():
    steps = "".join(f"S_IS{each}_S{each}_E" for each in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY")
    found = demangle("_Z1k1pIiiE" + steps)
    assert len(found.params) == 36
    assert len(found.params[-1].text) == limits.MAX_TEXT + len("...")


def test_a_kernel_with_500_parameters_and_deep_templates():
    source = "template <class T> struct Box { T x; }; template <class... T> __global__ void k(const T*...) {}"
    expression = f"k<{'Box<' * 40}int{'>' * 40}{', float' * 499}>"
    program = cuwire.core.Program(source, "c++", {"arch": "compute_80"})
    found = demangle(program.compile("ptx", [expression]).symbol_mapping[expression].decode())
    assert [param.text for param in found.params[1:]] == ["const float*"] * 499
