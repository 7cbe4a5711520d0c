"""The cases of tensor_cores.cu and hopper.cu. Small whole numbers make a product exact, in any order."""

from ml_dtypes import bfloat16, float8_e4m3fn

from conformance.comparing import Tolerance
from conformance.corpus.case import Array, Case, Mapped, bits, inout, ints, out, reals

# A tensor core cuts its terms short before it adds them, where the simulator rounds each sum.
SUMS = Tolerance(1e-5, 1e-5)
HALF_SUMS = Tolerance(2e-3, 4e-3)
F64_SUMS = Tolerance(1e-13, 1e-14)
EIGHT_BIT_SUMS = Tolerance(1e-3, 4e-3)


def product(kernel, warps, dtype, result, tolerance=None):
    """Of 32 x 64 and 64 x 32."""
    factor = bits(dtype, 2048) if dtype == "i1" else reals(2048, dtype=dtype)
    return Case(kernel, 1, 32 * warps, [factor, factor, out(result, 1024)], tolerance)


def as_words(array):
    """For a kernel that takes int4."""
    return Array(lambda seed: array.make(seed).view("i4"))


def halves(count):
    return reals(count, dtype="f2")


def wholes(count):
    return ints(count, -2, 3, "f2")


TENSOR_CORES = [
    product("wmma_halves", 4, "f2", "f4", SUMS),
    product("wmma_half_sums", 4, "f2", "f2", HALF_SUMS),
    product("wmma_tall", 4, "f2", "f4", SUMS),
    product("wmma_wide", 4, bfloat16, "f4", SUMS),
    product("wmma_tf32", 4, "f4", "f4", SUMS),
    product("wmma_doubles", 16, "f8", "f8", F64_SUMS),
    product("wmma_bytes", 4, "i1", "i4"),
    Case("wmma_ragged", (2, 3), 32, [halves(35 * 41), halves(41 * 21), inout(reals(735)), 35, 21, 41, 0.5, -2.0], SUMS),
    Case("wmma_row_maxima", 1, 32, [reals(256), out("f4", 16)]),
    product("mma_from_global", 8, bfloat16, "f4", SUMS),
    product("mma_split_floats", 8, "f4", "f4", SUMS),
    Case("mma_bytes", 1, 256, [bits("i4", 512), bits("i4", 512), out("i4", 1024)]),
    Case("mma_scan", 1, 32, [reals(64, dtype="f8"), out("f8", 64)], F64_SUMS),
    Case("mma_pipelined", (2, 1), 128, [wholes(64 * 160), wholes(160 * 128), out("f4", 64 * 128), 128, 160]),
    Case(
        "mma_attention",
        2,
        64,
        [halves(1024), *[as_words(halves(1024))] * 2, out("f4", 1024), 64],
        Tolerance(1e-3, 1e-4),
    ),
    Case("mma_few_rows", 1, 128, [as_words(halves(3 * 64)), halves(2048), out("f4", 96), 3], SUMS),
    Case("movmatrix_transpose", 1, 256, [bits("u4", 256), out("u4", 256)]),
]

PIPELINED = [
    Mapped(wholes(300 * 200), (300, 200), (128, 64), 128),
    Mapped(wholes(72 * 200), (72, 200), (32, 64), 128),
    Mapped(out("f2", 300 * 72), (300, 72), (64, 64), 128),
    *(300, 72, 200),
]
TRANSPOSED = [Mapped(ints(44 * 52), (44, 52), (32, 32), 128), Mapped(out("i4", 52 * 44), (52, 44), (32, 32), 128)]
EIGHT_BITS = as_words(reals(8192, dtype=float8_e4m3fn))

HOPPER = [
    Case("mma_eight_bits", 1, 32, [reals(512), reals(256), out("f4", 128)], SUMS),
    Case("stmatrix_epilogue", 1, 32, [wholes(256), wholes(256), out("i4", 128)]),
    Case("cluster_histogram", 8, 64, [bits("u1", 3000), 3000, out("u4", 256)]),
    Case("cluster_sums", (4, 6), 40, [ints(960), out("i4", 160)], shared_bytes=160),
    Case("cluster_ring", 6, 32, [inout(ints(192))]),
    Case("bulk_by_library", 2, 96, [ints(1536), out("i4", 1536)]),
    Case("bulk_reduction", 5, 64, [ints(320), out("i4", 64)]),
    Case("tensor_transpose", (2, 2), 128, TRANSPOSED),
    Case("tensor_stencil", (2, 3), 128, [Mapped(ints(768, dtype="f4"), (24, 32), (10, 24)), out("f4", 768)]),
    Case("wgmma_chain", 1, 128, [*[as_words(wholes(4096))] * 3, out("f4", 4096)]),
    Case("wgmma_eight_bits", 1, 128, [EIGHT_BITS, EIGHT_BITS, out("f4", 4096)], EIGHT_BIT_SUMS),
    Case("pipelined_product", 4, 384, PIPELINED, shared_bytes=90160),
]

FILES = [("tensor_cores.cu", ["cubin", "debug"], TENSOR_CORES), ("hopper.cu", ["sm_90a", "sm_90a debug"], HOPPER)]
