"""Each kernel's grid, block, arguments and tolerance. Floats with no tolerance must agree bit for bit.

A tolerance allows for what a device is free to choose: which products and sums it fuses, and the last bits of the
approximate instructions. It also covers the maths library of another compiler release.
"""

import numpy as np

from conformance import noise
from conformance.comparing import Tolerance
from conformance.corpus.case import Array, Case, bits, edgy, inout, ints, out, reals

F16 = Tolerance(2e-3, 1e-7)
F32 = Tolerance(2e-6, 1e-37)
F64 = Tolerance(4e-15, 1e-300)
# Where terms cancel, the error follows the size of the terms and not that of the result.
F32_SUMS = Tolerance(1e-5, 1e-5)
F64_SUMS = Tolerance(1e-13, 1e-14)

INTEGERS = [
    Case("bytes", 2, 64, [bits("i1", 128), bits("i1", 128), out("i1", 12 * 128)]),
    Case("shorts", 2, 50, [bits("i2", 100), bits("i2", 100), out("i2", 12 * 100)]),
    Case("ints", 2, 48, [bits("i4", 96), bits("i4", 96), out("i4", 15 * 96)]),
    Case("longs", 1, 64, [bits("i8", 64), bits("i8", 64), out("i8", 15 * 64)]),
    Case("int128", 1, 40, [bits("u8", 40), bits("u8", 40), out("u8", 24 * 40)]),
    Case("constant_divisors", 1, 64, [bits("i8", 64), out("i8", 12 * 64)]),
    Case("bit_intrinsics", 1, 64, [bits("u8", 64), out("u4", 15 * 64)]),
    Case("multiply_intrinsics", 1, 64, [bits("i8", 64), bits("i8", 64), out("i8", 17 * 64)]),
    Case("simd_in_a_word", 1, 64, [bits("u4", 64), bits("u4", 64), out("u4", 15 * 64)]),
    Case("bit_fields", 1, 64, [bits("u4", 64), out("i4", 5 * 64)]),
    Case("inline_assembly", 1, 70, [bits("u4", 70), bits("u4", 70), out("u4", 6 * 70)]),
]


def pairwise(kernel, dtype, results, tolerance=None, first=(-8, 8), second=(-8, 8), make=edgy):
    """64 threads each take two floats and give some results."""
    return Case(kernel, 1, 64, [make(64, *first, dtype), make(64, *second, dtype), out(dtype, results * 64)], tolerance)


FLOATS = [
    pairwise("f32_arithmetic", "f4", 17),
    pairwise("f64_arithmetic", "f8", 17),
    pairwise("f32_directed_rounding", "f4", 25),
    pairwise("f64_directed_rounding", "f8", 24),
    Case("floats_to_integers", 1, 64, [reals(64, -3000, 3000, "f8"), out("i8", 26 * 64)]),
    Case("integers_to_floats", 1, 48, [bits("i8", 48), out("f4", 14 * 48), out("f8", 6 * 48)]),
    Case("kahan_sum", 1, 32, [reals(2000, 0, 1000), 2000, out("f4", 64)]),
    Case("complex_numbers", 1, 64, [reals(256, -2, 2, "f8"), out("f8", 5 * 64)], F64_SUMS),
    pairwise("half_arithmetic", "f2", 14),
    pairwise("half_maths", "f2", 11, F16, first=(-2, 4)),
    Case("half2_arithmetic", 1, 64, [edgy(128, -3, 3, "f2"), edgy(128, -3, 3, "f2"), out("f2", 13 * 128)]),
    Case("half_conversions", 1, 64, [edgy(64, -5000, 5000), out("f2", 9 * 64), out("f4", 3 * 64), out("i4", 6 * 64)]),
    pairwise("bf16_arithmetic", "f4", 13),
    pairwise("bf16x2_arithmetic", "f4", 12),
]

MATHS = [
    case
    for prefix, dtype, close, near, exponents in (("f32", "f4", F32, F32_SUMS, 120), ("f64", "f8", F64, F64_SUMS, 1000))
    for case in (
        pairwise(f"{prefix}_exponentials", dtype, 14, close, second=(0, 30)),
        pairwise(f"{prefix}_circular", dtype, 11, close, second=(-100, 100)),
        pairwise(f"{prefix}_hyperbolic", dtype, 6, close, second=(0, 30)),
        pairwise(f"{prefix}_statistical", dtype, 9, near, second=(0, 30)),
        pairwise(f"{prefix}_exact", dtype, 13, second=(-1000, 1000)),
        pairwise(f"{prefix}_large_angles", dtype, 3, close, second=(10, exponents), make=reals),
        pairwise(f"{prefix}_bessel_and_norms", dtype, 9, near, second=(0.1, 30), make=reals),
    )
] + [pairwise("fast_intrinsics", "f4", 12, Tolerance(1e-5, 2e-6), first=(-3, 3), second=(0.1, 9), make=reals)]

SETTINGS = np.zeros(1, np.dtype([("bias", "i1"), ("scale", "f8"), ("table", "i2", 6), ("count", "i4")], align=True))
SETTINGS["bias"], SETTINGS["scale"], SETTINGS["table"], SETTINGS["count"] = -5, 0.75, [3, -1, 4, -1, 5, -9], 5

MEMORY = [
    Case("grid_stride", 3, 37, [ints(500), inout(ints(500)), 500]),
    Case("indices_in_3d", (2, 3, 2), (5, 3, 3), [out("u4", 3 * 12 * 45)]),
    Case("static_shared", 3, 100, [ints(300, -999, 999), out("i4", 300)]),
    Case("dynamic_shared", 2, 70, [ints(140, -30000, 30000), out("i8", 140)], shared_bytes=700),
    Case("large_shared", 2, 256, [16384, out("u4", 512)], shared_bytes=65536),
    Case("local_array", 2, 40, [bits("u1", 80 * 24), out("i4", 4 * 80)]),
    Case("constant_memory", 2, 45, [ints(94), out("f4", 90)]),
    Case("initialised_variables", 1, 24, [out("i4", 6 * 24)]),
    Case("written_variables", 1, 64, [ints(64), out("i4", 64)]),
    Case("generic_pointers", 2, 64, [inout(ints(512)), out("i4", 3 * 128)]),
    Case("struct_parameter", 1, 40, [200, SETTINGS.tobytes(), True, (2, -30, 400), out("f8", 40)]),
    Case("grid_constant_parameter", 1, 40, [SETTINGS.tobytes(), out("i4", 40)]),
    Case("scalar_parameters", 1, 7, [-100, 60000, -(2**31), -(2**50) - 1, 0.1, 0.1, None, out("f8", 7)]),
    Case("vector_accesses", 1, 48, [bits("i4", 192), out("i4", 336)]),
    Case("cache_hints", 2, 32, [reals(256), out("f4", 256)]),
    Case("copy_and_fill", 1, 50, [bits("u1", 180), out("u1", 2000)]),
    Case("array_of_structs", 1, 40, [ints(120, -9999, 9999), out("i4", 120)]),
    Case("device_heap", 2, 40, [out("i4", 80)]),
]

ATOMICS = [
    Case("global_words", 3, 70, [ints(210, -9999, 9999), out("i4", 36)]),
    Case("shared_words", 3, 70, [ints(210, -9999, 9999), out("i4", 36)]),
    Case("global_longs", 2, 70, [ints(140, -(2**50), 2**50, "i8"), out("i8", 18)]),
    Case("shared_longs", 2, 70, [ints(140, -(2**50), 2**50, "i8"), out("i8", 18)]),
    Case("clearing_bits", 2, 48, [bits("u4", 96), out("u4", 11, 2**32 - 1), out("u8", 5, 2**64 - 1)]),
    Case("float_sums", 2, 64, [ints(128, -4, 9), out("f4", 6), out("f8", 5), out("f2", 6)]),
    Case("histogram", 4, 48, [bits("u1", 3000), 3000, out("u4", 64)]),
    Case("tickets", 3, 50, [out("u4", 3), out("u4", 150)]),
    Case("compare_and_swap_loops", 2, 40, [reals(80, -9, 9), out("f4", 2), out("u8", 1, 1), out("u2", 4)]),
    Case("spin_lock", 3, 40, [out("i4", 1), out("i4", 2)]),
    Case("shared_spin_lock", 2, 70, [out("i4", 2)]),
    Case("last_block_reduces", 12, 64, [ints(768), out("i4", 12), out("i4", 1)]),
    Case("chained_scan", 20, 32, [ints(20), out("i4", 1), out("i4", 20), out("i4", 20)]),
    Case("hash_set", 2, 150, [ints(300, 1, 200, "u4"), out("i4", 300)]),
]

WARPS = [
    Case("barrier_votes", 3, 50, [ints(150), out("i4", 5 * 150)]),
    Case("loop_until_settled", 3, 50, [ints(150), out("i4", 2 * 150)]),
    Case("named_barriers", 1, 128, [ints(128), out("i4", 128)]),
    Case("return_before_barrier", 3, 96, [ints(233), 233, out("i4", 233)]),
    Case("barriers_in_calls", 5, 72, [ints(360), out("i4", 360)]),
    Case("shuffles_with_widths", 1, 64, [ints(64, 0, 1000), out("i4", 15 * 64)]),
    Case("wide_shuffles", 1, 64, [reals(64, dtype="f8"), out("f8", 2 * 64)]),
    Case("shuffle_scan", 2, 160, [ints(320), out("i4", 320)]),
    Case("votes", 1, 96, [ints(96), out("u4", 5 * 96)]),
    Case("matches", 1, 96, [ints(96, 0, 6), out("u4", 5 * 96)]),
    Case("warp_reductions", 1, 64, [ints(64, -9999, 9999), out("i4", 6 * 64)]),
    Case("partial_masks", 2, 45, [ints(90), out("i4", 3 * 90)]),
    Case("shuffle_across_branches", 1, 64, [ints(64), out("i4", 2 * 64)], builds=("cubin",)),
    Case("divergence_and_syncwarp", 2, 64, [ints(128), out("i4", 128)]),
    Case("lanes_leave_a_loop", 1, 64, [ints(64, 0, 12), out("u4", 64)]),
    Case("volatile_reduction", 4, 128, [ints(512), out("i4", 4)], builds=("cubin",)),
    Case("warps_of_a_2d_block", 1, (12, 8), [out("u4", 2 * 96)]),
]

CONTROL = [
    Case("dense_switch", 2, 50, [bits("u1", 1600), out("u4", 100)]),
    Case("sparse_switch", 1, 90, [ints(90, -6, 9), out("i4", 90)]),
    Case("nested_loops", 2, 40, [ints(80, 0, 25), out("i4", 80)]),
    Case("gotos", 1, 64, [ints(64, 1, 900), out("i4", 2 * 64)]),
    Case("collatz", 2, 60, [out("i4", 120)]),
    Case("short_circuits", 2, 64, [ints(70), 70, out("i4", 128)]),
    Case("binary_search", 1, 77, [ints(77, 0, 10**6), out("i4", 77)]),
    Case("plain_calls", 1, 50, [ints(50, -999, 999), out("f8", 4 * 50)]),
    Case("structs_by_value", 1, 50, [ints(50, 0, 999), out("f8", 7 * 50)]),
    Case("recursion", 2, 40, [ints(80, 0, 8), out("i4", 2 * 80)]),
    Case("recursion_with_frames", 2, 40, [ints(80, 0, 5), out("i4", 4 * 80)]),
    Case("function_pointers", 2, 40, [ints(80, 1, 999), out("i4", 3 * 80)]),
    Case("virtual_calls", 1, 50, [ints(50), out("i4", 2 * 50)]),
    Case("lambdas", 1, 50, [ints(50), out("i4", 50)]),
]

GROUPS = [
    Case("tiles", 2, 64, [ints(128), out("i4", 11 * 128)]),
    Case("groups_sized_at_run_time", 2, 64, [ints(128), 8, out("i4", 2 * 128)]),
    Case("tile_reduce_and_scan", 1, 96, [ints(96, -99, 99), out("i4", 8 * 96)]),
    Case("tiles_of_several_warps", 2, 128, [ints(256), out("i4", 3 * 256)]),
    Case("coalesced_allocation", 2, 70, [ints(140), out("i4", 1), out("i4", 140)]),
    Case("labeled_partitions", 1, 64, [ints(64), out("i4", 7 * 64)]),
    Case("asynchronous_copies", 2, 64, [ints(1024), out("i4", 128)]),
    # Built for debugging by NVRTC 13.0, this gave two different answers on an H200, so that build has no record.
    Case("grid_wide_steps", 5, 48, [inout(bits("u4", 240)), out("u4", 240)], is_cooperative=True, builds=("cubin",)),
    Case("grid_wide_sum", (3, 2), 64, [ints(384), out("i4", 1), out("i4", 384)], is_cooperative=True),
]

STANDARD_LIBRARY = [
    Case("atomic_references", 2, 40, [ints(80, -999, 999), out("i4", 5), out("u8", 1, 1), out("f4", 1)]),
    Case("message_passing", 2, 64, [ints(64), out("i4", 64)]),
    Case("atomic_variable", 3, 50, [out("u4", 1)]),
    Case("containers_and_bits", 1, 64, [bits("u4", 64), out("u4", 9 * 64)]),
    Case("complex_functions", 1, 64, [reals(256, -2, 2), out("f4", 10 * 64)], F32_SUMS),
]

CUB_WARP = [
    Case("warp_reduce", 2, 64, [ints(128, -999, 999), out("i4", 12), out("f8", 4)]),
    Case("warp_segmented_reduce", 2, 64, [ints(128), out("i4", 128)]),
    Case("warps_of_seven", 2, 64, [ints(128), out("i4", 2 * 128)]),
    Case("warp_scan", 2, 64, [ints(128, -999, 999), out("i8", 4 * 128)]),
    Case("warp_merge_sort", 2, 64, [inout(ints(384, -999, 999))]),
    Case("warp_load_exchange_store", 2, 64, [ints(512), out("i4", 512)]),
]

CUB_BLOCK = [
    Case("reduce_by_warps", 3, 100, [ints(600, -999, 999), out("i4", 9)]),
    Case("reduce_by_raking", 3, 100, [ints(600, -999, 999), out("i4", 9)]),
    Case("reduce_commutative", 3, 128, [ints(768, -999, 999), out("i4", 9)]),
    Case("reduce_structs_in_2d", 3, (12, 8), [reals(288), out("f4", 3), out("i4", 3)]),
    Case("scan_by_raking", 2, 80, [ints(480), out("i4", 480), out("i4", 320)]),
    Case("scan_memoized", 2, 128, [ints(768), out("i4", 768), out("i4", 512)]),
    Case("scan_by_warps", 2, 96, [ints(576), out("i4", 576), out("i4", 384)]),
    Case("running_scan", 1, 64, [ints(700), 700, out("i4", 700)]),
    Case("partial_tile_without_default", 2, 64, [ints(403, dtype="i2"), 403, out("i2", 403)]),
    Case("exchange", 2, 64, [ints(512, 0, 999), out("i4", 512)]),
    Case("radix_sort_keys", 2, 64, [inout(bits("i4", 512))]),
    Case("radix_sort_pairs_descending", 2, 96, [inout(reals(384, -99, 99)), out("i4", 384)]),
    Case("merge_sort_pairs", 2, 64, [inout(ints(384)), out("i4", 384)]),
    Case("merge_sort_partial_tile", 1, 64, [inout(ints(140, -999, 999)), 140]),
    Case("histogram_by_atomics", 2, 64, [ints(512, 0, 40, "u1"), out("u4", 80)]),
    Case("histogram_by_sorting", 2, 64, [ints(512, 0, 40, "u1"), out("u4", 80)]),
    Case("discontinuities", 2, 48, [ints(288, 0, 3), out("i4", 288), out("i4", 288)]),
]

ROW_STARTS = Array(lambda seed: np.cumsum([0, *noise.integers(90, 0, 11, seed)]).astype("i4"))
SPARSE_MATRIX = [ROW_STARTS, ints(900, 0, 50), reals(900, dtype="f8")]

ALGORITHMS = [
    Case("saxpy", 4, 128, [2.5, reals(500), inout(reals(500)), 500], F32_SUMS),
    Case("tiled_matmul", (2, 3), (16, 16), [reals(35 * 40), reals(40 * 21), out("f4", 35 * 21), 35, 40, 21], F32_SUMS),
    Case("transpose", (2, 2), (32, 8), [bits("i2", 37 * 50), out("i2", 37 * 50), 37, 50]),
    Case("stencil_3d", (2, 3, 3), (5, 3, 3), [reals(1000, dtype="f8"), out("f8", 1000), 10], F64_SUMS),
    Case("game_of_life", 1, (18, 14), [inout(ints(252, 0, 2, "u1")), 5]),
    Case("fft", 2, 64, [reals(512), out("f4", 512)], F32_SUMS),
    Case("bitonic_sort", 2, 256, [inout(ints(512, -9999, 9999))], shared_bytes=1024),
    Case("tree_scan", 1, 1024, [ints(1024), out("i4", 1024)]),
    Case("softmax", 2, 96, [reals(6 * 75, -5, 5), out("f4", 6 * 75), 75], Tolerance(1e-5)),
    Case("layer_norm_and_gelu", 3, 128, [reals(384, -2, 3), out("f4", 384)], F32_SUMS),
    Case("n_body", 3, 32, [reals(384, 0, 2), out("f4", 288)], F32_SUMS),
    Case("sparse_product", 2, 64, [*SPARSE_MATRIX, reals(50, dtype="f8"), out("f8", 90), 90], F64_SUMS),
    Case("option_prices", 2, 50, [reals(100, 5, 20), reals(100, 0.25, 5), out("f4", 100)], F32_SUMS),
    Case("crc32", 2, 40, [bits("u1", 80 * 19), 19, out("u4", 80)]),
    Case("random_normals", 2, 64, [2024, out("u4", 128), out("f4", 256)], F32_SUMS),
    Case("mandelbrot", (5, 5), (10, 7), [out("u1", 45 * 33), 45, 33]),
    Case("edit_distance", 2, 40, [ints(80, 0, 4, "u1"), ints(80, 0, 4, "u1"), out("i4", 80)]),
]

FILES = [
    ("integers.cu", ["cubin", "ptx"], INTEGERS),
    ("floats.cu", ["cubin"], FLOATS),
    ("maths.cu", ["cubin"], MATHS),
    ("memory.cu", ["cubin", "debug"], MEMORY),
    ("atomics.cu", ["cubin", "debug"], ATOMICS),
    ("warps.cu", ["cubin", "debug"], WARPS),
    ("control.cu", ["cubin", "debug", "ptx"], CONTROL),
    ("groups.cu", ["cubin", "debug"], GROUPS),
    ("standard_library.cu", ["cubin"], STANDARD_LIBRARY),
    ("cub_warp.cu", ["cubin", "debug"], CUB_WARP),
    ("cub_block.cu", ["cubin"], CUB_BLOCK),
    ("algorithms.cu", ["cubin", "debug", "fast"], ALGORITHMS),
]
