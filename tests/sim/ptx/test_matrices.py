"""The checks reach into wmma, mma and ldmatrix."""

import numpy as np
import pytest

from cuwire.sim import BarrierError, MisalignedError, OutOfBoundsError, RaceError, UninitializedError
from support.findings import finding, run

pytestmark = pytest.mark.simulator("they are the simulator's findings")

BEFORE = """
#include <mma.h>
using namespace nvcuda::wmma;
#define LOAD(r, row) asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];" \\
    : "=r"(r[0]), "=r"(r[1]) : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory")
#define MMA(d, a, b) asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, " \\
    "{%0,%1,%2,%3};" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(b))
typedef fragment<matrix_a, 16, 16, 16, half, row_major> Left;
typedef fragment<accumulator, 16, 16, 16, int> Sums;
constexpr int ONES = 0x3C003C00;
"""
ROWS = "__shared__ int4 rows[16]; unsigned a[2]; float d[4] = {};\n"
FILLED = ROWS + "if (t < 16) rows[t] = {ONES, ONES, ONES, ONES}; __syncthreads();\n"
TILE = "__shared__ __align__(32) half tile[512]; tile[t] = 0; __syncthreads(); Left x;\n"
BUGS = {
    "a row beyond the array": (
        OutOfBoundsError,
        "read of 16 bytes out of bounds, at offset 256 of the shared variable rows",
        FILLED + "LOAD(a, rows + t % 16 + in[1]); // !\n out[t] = a[0] + a[1];",
    ),
    "a misaligned row": (
        MisalignedError,
        "multiple of 16",
        FILLED + "LOAD(a, (int*)rows + in[2]); // !\n out[t] = a[0];",
    ),
    "no barrier before ldmatrix": (
        RaceError,
        r"which thread \(0, 0, 0\) wrote",
        ROWS + "if (t < 16) rows[t] = {t, t, t, t};\n LOAD(a, rows + t % 16); // !\n out[t] = a[0];",
    ),
    "no barrier after ldmatrix": (
        RaceError,
        "write at offset 0 of the shared variable rows",
        FILLED + "LOAD(a, rows + t % 16); out[t] = a[0];\n if (t == 32) rows[0] = {}; // !",
    ),
    "a row of A that nothing wrote": (
        UninitializedError,
        "nothing wrote that part of the shared variable rows. The value is stored in global memory",
        ROWS
        + "if (t < 15) rows[t] = {}; __syncthreads();\n LOAD(a, rows + t % 16); // !\n MMA(d, a, ONES); out[t] = d[2];",
    ),
    "a column of B that nothing wrote": (
        UninitializedError,
        "argument 3's memory from a pool",
        FILLED + "LOAD(a, rows + t % 16);\n int right = t == 5 ? fresh[0] : 0; // !\n MMA(d, a, right); out[t] = d[1];",
    ),
    "a sum that nothing cleared": (
        UninitializedError,
        "argument 3's memory from a pool",
        FILLED + "LOAD(a, rows + t % 16);\n d[3] = ((float*)fresh)[t]; // !\n MMA(d, a, ONES); out[t] = d[3];",
    ),
    "half of a warp": (
        BarrierError,
        "only 16 of a warp's 32 threads reach this matrix instruction",
        FILLED + "a[0] = a[1] = ONES; if (t % 32 < 16)\n MMA(d, a, ONES); // !\n __syncthreads(); out[t] = d[0];",
    ),
    "a warp with threads that have returned": (
        BarrierError,
        "only 8 of a warp's 32",
        FILLED + "if (t >= 40) return;\n LOAD(a, rows + t % 16); // !\n out[t] = a[0];",
    ),
    "a fragment beyond the matrix": (
        OutOfBoundsError,
        "argument 2's memory from a pool, whose size is 1024 bytes",
        "Left x;\n load_matrix_sync(x, (half*)in, 40); // !\n out[t] = x.x[2] + x.x[6];",
    ),
    "a fragment with a stride of 40 bytes": (
        MisalignedError,
        "multiples of 16 bytes, but the first is 0 past one, and they are 40 apart",
        TILE + "load_matrix_sync(x, tile, 20); // !\n out[t] = x.x[0];",
    ),
    "sums at an odd address": (
        MisalignedError,
        "multiples of 8 bytes, but the first is 4 past one",
        "Sums x; fill_fragment(x, 1);\n store_matrix_sync(fresh + 1, x, 8, mem_row_major); // !",
    ),
    "two warps store to one tile": (
        RaceError,
        "race on global memory",
        "Sums x; fill_fragment(x, t);\n store_matrix_sync(out, x, 16, mem_col_major); // !",
    ),
}


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_is_found_at_its_line(name):
    finding(*BUGS[name], BEFORE)


def test_rows_that_nothing_wrote_spoil_only_their_own_results():
    body = ROWS + "if (t < 11) rows[t] = {ONES, ONES, ONES, ONES}; __syncthreads(); LOAD(a, rows + t % 16);"
    body += "MMA(d, a, ONES); out[t] = d[0] + (t % 32 < 12 ? d[3] : 0);"
    assert run(body, BEFORE)[:64].tolist() == ([16] * 12 + [8] * 20) * 2


def test_only_the_lanes_that_name_a_row_need_an_address():
    body = FILLED + "LOAD(a, rows + (t % 32 < 16 ? t % 16 : in[200])); out[t] = a[0] == ONES && a[1] == ONES;"
    assert run(body, BEFORE).sum() == 64


def test_a_matrix_instruction_gathers_its_warp_and_orders_its_accesses():
    body = """__shared__ int4 rows[16]; unsigned a[2];
    for (int lap = 0; lap < in[2]; lap++) {
        if (t >= 16) for (int i = 0; i < in[t]; i++) rows[31 - t] = {lap, i, t, t};
        LOAD(a, rows + t % 16);
    }
    out[t] = a[0];"""
    expected = np.array([(1, 30 - row, 31 - row, 31 - row) for row in range(8)]).ravel()
    assert (run(body, BEFORE, block=32)[:32] == expected).all()


def test_wmma_reads_back_what_other_lanes_stored():
    body = """__shared__ __align__(32) int tile[256]; Sums x; load_matrix_sync(x, in, 16, mem_row_major);
    store_matrix_sync(tile, x, 16, mem_col_major); for (int i = t; i < 256; i += 32) out[i] = tile[i];"""
    assert (run(body, BEFORE, block=32) == np.arange(256).reshape(16, 16).T.ravel()).all()
