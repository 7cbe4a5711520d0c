"""The records are worth holding a device to, and the comparisons can fail. None of this needs a device."""

import zlib
from dataclasses import replace

import numpy as np
import pytest

from conformance import records
from conformance.comparing import Tolerance, differing
from conformance.corpus import CASES
from conformance.sweep import FILES
from conformance.sweep.operands import decode

BY_NAME = {case.name: case for case in CASES}
FORMS, TILES = ({form.name: form for forms in groups.values() for form in forms} for groups in FILES.values())


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)


def grid_wide_steps(cells, _):
    i = np.arange(240)
    for step in range(3):
        cells = (np.roll(cells, -100) * 3 + cells[::-1])[(i * 7 + step) % 240] + 1
    return cells


def shuffle_across_branches(x, _):
    i, offered = np.arange(64), np.where(x & 1, x * 3, x // 2)
    return np.where(x & 1, [offered[i ^ 1] + 1, 0 * x], [0 * x, offered[i ^ 2] - 1])


def large_angles(a, b, _):
    angles = np.ldexp(a.astype("f8"), b.astype("i4"))
    return [np.sin(angles), np.cos(angles), np.tan(angles)]


def product(a, bt, *_):
    return a.astype("f8").reshape(32, 64) @ bt.astype("f8").reshape(32, 64).T


def attention(queries, keys, values, *_):
    q, k, v = (x.view("f2").astype("f8").reshape(64, 16) for x in (queries, keys, values))
    return softmax(np.where(np.tri(64), q @ k.T / 4, -np.inf)) @ v


def chain(*matrices):
    a, bt, v = (x.view("f2").astype("f8").reshape(64, 64) for x in matrices[:3])
    return np.maximum(a @ bt.T, 0) @ v


FIRST_OUTPUTS = {  # from the arguments
    "algorithms.tiled_matmul": lambda a, b, *_: a.reshape(35, 40) @ b.reshape(40, 21),
    "algorithms.transpose": lambda x, *_: x.reshape(37, 50).T,
    "algorithms.fft": lambda x, _: np.fft.fft(x.astype("f8").view("c16").reshape(2, 128)).view("f8"),
    "algorithms.bitonic_sort": lambda keys: np.sort(keys.reshape(2, 256)),
    "algorithms.tree_scan": lambda x, _: np.cumsum(x),
    "algorithms.softmax": lambda x, *_: softmax(x.reshape(6, 75)),
    "algorithms.crc32": lambda x, *_: [zlib.crc32(row) for row in x.reshape(80, 19)],
    "atomics.histogram": lambda x, *_: np.bincount(x // 4),
    "atomics.last_block_reduces": lambda x, *_: x.reshape(12, 64).sum(axis=1),
    "cub_block.merge_sort_partial_tile": lambda keys, _: np.sort(keys),
    "cub_block.radix_sort_keys": lambda keys: np.sort(keys.reshape(2, 256)),
    "cub_block.running_scan": lambda x, *_: np.cumsum(x),
    "groups.grid_wide_steps": grid_wide_steps,
    "hopper.cluster_histogram-sm_90a": lambda x, *_: np.bincount(x),
    "hopper.pipelined_product-sm_90a": lambda a, bt, *_: a.reshape(300, 200).astype("f4") @ bt.reshape(72, 200).T,
    "hopper.tensor_transpose-sm_90a": lambda x, _: x.reshape(44, 52).T,
    "hopper.wgmma_chain-sm_90a": chain,
    "maths.f32_large_angles": large_angles,
    "maths.f64_large_angles": large_angles,
    "tensor_cores.mma_attention": attention,
    "tensor_cores.mma_pipelined": lambda a, b, *_: a.reshape(64, 160).astype("f4") @ b.reshape(160, 128),
    "tensor_cores.mma_scan": lambda x, _: np.cumsum(x),
    **{f"tensor_cores.{name}": product for name in ("mma_split_floats", "wmma_bytes", "wmma_halves", "wmma_wide")},
    "warps.shuffle_across_branches": shuffle_across_branches,
    "warps.volatile_reduction": lambda x, _: x.reshape(4, 128).sum(axis=1),
}
FUNCTIONS = {"rcp": np.reciprocal, "rsqrt": lambda x: 1 / np.sqrt(x), "ex2": np.exp2, "lg2": np.log2, "div": np.divide}


@pytest.mark.parametrize("name", FIRST_OUTPUTS)
def test_a_recorded_kernel_agrees_with_numpy(name):
    case = BY_NAME[name]
    recorded = records.expected("kernels.xz", case)[0]
    computed = np.ravel(FIRST_OUTPUTS[name](*case.values())).astype(recorded.dtype)
    assert case.disagreement([recorded], [computed]) is None


@pytest.mark.parametrize("name", [name for name, form in FORMS.items() if form.tolerance])
def test_an_approximate_instructions_tolerance_admits_the_true_value(name):
    """On everyday operands: the others show quirks of the hardware, such as flushing to zero."""
    form = FORMS[name]
    recorded = decode(records.expected("instructions.xz", form)[0], form.outputs[0])
    with np.errstate(all="ignore"):
        given = np.array([decode(column, form.inputs[0]) for column in form.rows().T], np.float64)
        true = (FUNCTIONS.get(form.opcode) or getattr(np, form.opcode))(*given).astype(recorded.dtype)
    everyday = ((abs(given) > 1e-3) & (abs(given) < 100)).all(axis=0)
    assert everyday.sum() > 40
    assert not differing(recorded[everyday], true[everyday], form.tolerance).any()


def test_no_case_passes_if_its_kernel_does_nothing():
    for case in CASES:
        untouched = [x for x, spec in zip(case.values(), case.arguments, strict=True) if getattr(spec, "is_output", 0)]
        assert case.disagreement(records.expected("kernels.xz", case), untouched), case.name


def test_every_form_gives_more_than_one_answer():
    constant = {name for name, form in FORMS.items() if np.ptp(records.expected("instructions.xz", form)[0]) == 0}
    assert constant == {"lop3.b32 0x0", "lop3.b32 0xff", "shl.b32 32"}


def test_no_tile_form_passes_if_its_kernel_does_nothing():
    idle = [
        name
        for name, form in TILES.items()
        if not form.disagreement(records.expected("tiles.xz", form), [form.arrays()[1]])
    ]
    assert idle == ["cp.async.bulk.tensor.2d.global.shared::cta.tile.bulk_group wholly outside"]


@pytest.mark.parametrize("file", ["kernels.xz", *FILES])
def test_a_record_names_a_real_card(file):
    origin = records.read(records.FOLDER / file)[0]
    assert origin["card"].startswith("NVIDIA ")
    assert origin["driver"] and origin["compiler"].startswith("NVRTC ")


def test_a_stale_record_is_refused():
    case = BY_NAME["algorithms.saxpy"]
    for changed in (replace(case, block=64), replace(case, arguments=[3.5, *case.arguments[1:]])):
        with pytest.raises(records.StaleRecordError, match="saxpy has changed since it was recorded"):
            records.expected("kernels.xz", changed)
    with pytest.raises(records.StaleRecordError, match="has changed"):
        records.expected("instructions.xz", replace(FORMS["add.s32"], code="sub.s32 %d0, %a0, %a1;"))
    with pytest.raises(records.StaleRecordError, match="has not been recorded"):
        records.expected("kernels.xz", replace(case, kernel="unheard_of"))


def test_one_wrong_bit_is_reported_with_its_operands():
    form = FORMS["add.rn.f32"]
    expected = records.expected("instructions.xz", form)
    actual = expected[0].copy()
    actual[2] ^= 1
    report = form.disagreement(expected, [actual])
    assert "add.rn.f32: 1 of" in report
    assert "0x0 (0), 0x3f800000 (1) -> expected 0x3f800000 (1), got 0x3f800001" in report


def test_what_agrees():
    expected = np.array([np.nan, 0.0, 1.0, 1.0, np.inf, np.nan, 1.0])
    actual = np.array([-np.nan, -0.0, 1.001, 1.1, 1e308, 1.0, np.nan])
    assert differing(expected, actual).tolist() == [False, True, True, True, True, True, True]
    assert differing(expected, actual, Tolerance(0.01)).tolist() == [False, False, False, True, True, True, True]
    assert differing(np.array([1000]), np.array([1001]), Tolerance(0.01)).all()
