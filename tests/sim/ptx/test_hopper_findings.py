"""Bugs with clusters, bulk copies and wgmma. Most are made by one change to a kernel that agrees with a GPU."""

import re
from dataclasses import replace

import numpy as np
import pytest

import cuwire
from conformance.corpus import CASES, case
from cuwire.sim import BarrierError, KernelError, MisalignedError, OutOfBoundsError, RaceError, UninitializedError
from support.findings import finding, run

pytestmark = [pytest.mark.simulator("they are the simulator's findings"), pytest.mark.hopper]

SOURCE = (case.FOLDER / "hopper.cu").read_text()
COPY_IS_PENDING, READ_IS_PENDING = "nothing has waited for that copy", "may still be read for thread"
CHANGES = [  # a kernel, its text and what replaces that, and the finding
    ("pipelined_product", "pipe.full[turn % STAGES].wait(turn / STAGES % 2);", "", RaceError, "race on shared"),
    (
        "pipelined_product",
        "if (k) give_back(turn - 1);",
        "if (k + 64 < inner) give_back(turn);",
        RaceError,
        READ_IS_PENDING,
    ),
    ("pipelined_product", "end_products<0>(d);", "", RaceError, "read of a result of the wgmma at|may still be read"),
    ("pipelined_product", "if (!t) wait_until_read();\n            meet();", "meet();", RaceError, READ_IS_PENDING),
    (
        "pipelined_product",
        "show_to_copies();\n            meet();",
        "",
        (RaceError, UninitializedError),
        "dynamic shared",
    ),
    (
        "pipelined_product",
        "sizeof *pipe.a + sizeof *pipe.bt",
        "sizeof *pipe.a + 4096 * 3",
        BarrierError,
        "and 4096 bytes",
    ),
    ("pipelined_product", "rank * 32 * 64, bt", "rank * 32 * 64 + 8, bt", MisalignedError, "multiple of 128"),
    (
        "wgmma_chain",
        "end_products<0>(first);",
        "end_products<1>(first);",
        RaceError,
        "read of a result of the wgmma at",
    ),
    ("wgmma_chain", "tiles[2][16 * k]", "tiles[2][16 * k + 8]", OutOfBoundsError, "wgmma's read of B is out of bounds"),
    ("wgmma_chain", "stage_swizzled(tiles[2], v)", "0", UninitializedError, "that part of the shared variable tiles"),
    (
        "wgmma_chain",
        "float first[32]",
        "if (threadIdx.x >= 96) return; float first[32]",
        BarrierError,
        "all four warps",
    ),
    ("tensor_stencil", "    barrier.wait(0);\n}", "}", RaceError, COPY_IS_PENDING),
    ("tensor_stencil", "tile[10][24]", "tile[9][24]", OutOfBoundsError, "of a box's 960 bytes out of bounds"),
    ("tensor_stencil", "blockIdx.x * 16 - 4", "blockIdx.x * 16 - 1", MisalignedError, "starts -4 bytes into a row"),
    (
        "tensor_stencil",
        "(TensorMap x, float* out)",
        "(CUtensorMap x, float* out)",
        OutOfBoundsError,
        "__grid_constant__",
    ),
    (
        "tensor_transpose",
        "transposed, blockIdx.y * 32,",
        "transposed, blockIdx.y * 32 - 4,",
        OutOfBoundsError,
        "before its tensor",
    ),
    (
        "cluster_histogram",
        "own[threadIdx.x] = 0;\n    cluster.sync();",
        "own[threadIdx.x] = 0; __syncthreads();",
        (RaceError, UninitializedError),
        "variable own",
    ),
    ("cluster_histogram", "x[i] / 64)", "x[i] / 50)", OutOfBoundsError, "of rank [45], but the cluster has 4 block"),
    ("cluster_sums", "cluster.barrier_wait();", "", (RaceError, UninitializedError), "dynamic shared memory"),
    ("cluster_sums", "= sum;\n    cluster.sync();", "= sum;", RaceError, "of rank [1-5], which may have exited"),
    ("cluster_histogram", "64, 1);\n    cluster.sync();", "64, 1); return;", RaceError, "own of the block of rank"),
    ("cluster_ring", "arrived[step].wait(0);", "", (RaceError, UninitializedError), "variable inbox"),
]


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    """One module, with a namespace for each change. Its headers take most of the time to compile."""
    head, _, rest = SOURCE.partition("struct Barrier")
    rest = "struct Barrier" + re.sub(r"// The standard library.*?\n}\n", "", rest, flags=re.DOTALL)
    parts = [head.replace("#include <cuda/barrier>", "")]
    for at, (kernel, old, new, *_) in enumerate(CHANGES):
        own = re.sub(rf"(?m)^__global__(?![^{{]*{kernel}\().*?\n}}\n", "", rest, flags=re.DOTALL)
        assert own.count(old) == 1, old
        parts.append(f"namespace change{at} {{\n{own.replace(old, new).replace(kernel, f'changed{at}')}}}\n")
    return cuwire.compile("".join(parts), arch="sm_90a", include_path=str(case.FOLDER), disable_warnings=True)


@pytest.mark.parametrize("at", range(len(CHANGES)), ids=lambda at: f"{CHANGES[at][0]}-{at}")
def test_a_changed_kernel_is_caught(at, changed, monkeypatch):
    kernel, _, _, kind, words = CHANGES[at]
    monkeypatch.setattr(case, "module", lambda *_: changed)
    with pytest.raises(kind, match=words):
        replace(next(each for each in CASES if each.kernel == kernel), kernel=f"changed{at}").run()


BEFORE = """
#define AT(pointer) "r"((unsigned)__cvta_generic_to_shared(pointer))
#define STORE(target, source, size) asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" \\
    "cp.async.bulk.commit_group;" :: "l"(target), AT(source), "r"(size) : "memory")
#define LOAD(target, source, size) asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;" \\
    "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" \\
    :: AT(target), "l"(source), "r"(size), AT(&barrier) : "memory")
#define WAIT() asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" \\
    :: AT(&barrier) : "memory")
#define DO(text) asm volatile(text ::: "memory")
"""
START = """__shared__ alignas(128) int tile[64]; __shared__ long long barrier; tile[t] = t + 1;
if (!t) asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: AT(&barrier) : "memory"); __syncthreads();
"""
BUGS = {
    "a size that is no multiple of 16": (MisalignedError, "of 24 bytes", "if (!t) LOAD(tile, in, in[24]); // !"),
    "a source that is too short": (OutOfBoundsError, "argument 2's", "if (!t) LOAD(tile, in + 224, 256); // !"),
    "data that nothing wrote": (
        UninitializedError,
        "the shared variable tile",
        "if (!t) LOAD(tile, fresh, 256); WAIT();\n out[t] = tile[t]; // !",
    ),
    "a target that is read when only the source has been": (
        RaceError,
        COPY_IS_PENDING,
        'if (t) return; STORE(fresh, tile, 256); DO("cp.async.bulk.wait_group.read 0;");\n out[0] = fresh[9]; // !',
    ),
    "a wait for the other kind of group": (
        RaceError,
        READ_IS_PENDING,
        'if (t) return; STORE(out, tile, 256); DO("cp.async.wait_all;");\n *(volatile int*)tile = 7; // !',
    ),
    "bytes that are no tensor map": (
        KernelError,
        "not a tensor map",
        """if (!t) asm volatile("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {0}], [%1];" // !
        :: "l"(in), AT(tile));""",
    ),
    "a phase that nobody completes": (BarrierError, r"deadlock: .* 1 arrival\(s\) and 0 bytes", "WAIT(); // !"),
}


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_is_found_at_its_line(name):
    kind, words, body = BUGS[name]
    finding(kind, words, START + body, BEFORE)


def test_a_stored_tile_can_be_read_back_after_the_whole_wait():
    body = 'if (!t) { STORE(fresh, tile, 256); DO("cp.async.bulk.wait_group 0;"); }'
    body += "__syncthreads(); out[t] = fresh[63 - t];"
    assert run(START + body, BEFORE)[:64].tolist() == list(range(64, 0, -1))


def test_a_finding_names_its_block_in_the_grid():
    source = (
        """__global__ void __cluster_dims__(2, 2) k(int* x) { x[blockIdx.x == 5 && blockIdx.y == 2 ? 99 : 0] = 1; }"""
    )
    x = cuwire.zeros(1, np.int32)
    cuwire.compile(source).k[(6, 4), 1](x)
    with pytest.raises(OutOfBoundsError) as caught:
        x.to_numpy()
    assert caught.value.block == (5, 2, 0)


def test_a_fence_passes_on_what_the_clusters_barrier_has_shown():
    source = r"""
    __global__ void __cluster_dims__(2) k(int* x, volatile int* flag) {
        if (blockIdx.x == 1) x[0] = 7;
        asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
        if (blockIdx.x == 0) { __threadfence(); *flag = 1; }
        if (blockIdx.x == 3) { while (!*flag) {} x[1] = x[0]; }
    }"""
    x = cuwire.zeros(2, np.int32)
    cuwire.compile(source).k[4, 1](x, cuwire.zeros(1, np.int32))
    assert x.to_numpy().tolist() == [7, 7]


# Many kernels don't mask a descriptor's address, since on a GPU it has no higher bits.
UNMASKED = r"""
__device__ long long descriptor(const void* tile) { return __cvta_generic_to_shared(tile) >> 4 | 8 << 16 | 16ll << 32; }
__device__ int sum_of(const void* a, const void* b) {
    int d[4];
    asm volatile("fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;"
        "wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {%0, %1, %2, %3}, %4, %5, 0;"
        "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
        : "=r"(d[0]), "=r"(d[1]), "=r"(d[2]), "=r"(d[3]) : "l"(descriptor(a)), "l"(descriptor(b)) : "memory");
    return d[0] + d[1] + d[2] + d[3];
}
"""
TILES = """__shared__ alignas(128) char a[2048], bt[256], c[256], d[256], e[256]; __shared__ volatile int small[2];
extern __shared__ char rest[];
for (int i = t; i < 2048; i += 128) a[i] = i / 128 % 2 + 1;
for (int i = t; i < 256; i += 128) bt[i] = i / 128, c[i] = 2, d[i] = 3, e[i] = 4, rest[i] = 5;
small[t % 2] = 0;
"""
PRODUCTS = "out[t] = sum_of(a, bt); out[128 + t] = sum_of(a, c) + sum_of(a, d) + sum_of(a, e) + sum_of(a, rest);"
WARPGROUP = {"block": 128, "shared_bytes": 256, "arch": "sm_90a"}


@pytest.mark.parametrize("debug", [False, True])
def test_a_descriptor_need_not_mask_its_address(debug):
    out = run(TILES + PRODUCTS, UNMASKED, debug=debug, **WARPGROUP)
    assert out.tolist() == [4 * 16 * 2] * 128 + [4 * 16 * (1 + 2) * (2 + 3 + 4 + 5)] * 128


@pytest.mark.parametrize(
    ("name", "index"), [("a", 2048), ("a", -1), ("bt", 600), ("c", -300), ("d", 256), ("e", 256), ("small", 2)]
)
def test_variables_beside_wgmma_keep_their_own_bounds(name, index):
    body = f"{TILES}{PRODUCTS}\n out[t] = {name}[in[1] * {index}]; // !"
    finding(OutOfBoundsError, f"of the shared variable {name},", body, UNMASKED, **WARPGROUP)
