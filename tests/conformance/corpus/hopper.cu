// What sm_90a added: clusters, bulk copies and wgmma. A matrix that is called `bt` is the transpose of B.
#include <cooperative_groups.h>
#include <cuda.h>
#include <cuda_fp8.h>

#include <cuda/barrier>

#include "tensor_cores.cuh"

namespace cg = cooperative_groups;
#define TensorMap const __grid_constant__ CUtensorMap

struct Barrier {
    u64 word;

    __device__ void start(u32 arrivals) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1; fence.mbarrier_init.release.cluster;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
    }
    __device__ void expect(u32 bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes) : "memory");
    }
    __device__ void arrive_in(u32 rank) {
        asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [there]; }"
                     ::"r"(shared_address(this)), "r"(rank) : "memory");
    }
    __device__ void wait(u32 parity) {
        asm volatile("{ .reg .pred over; again: mbarrier.try_wait.parity.shared.b64 over, [%0], %1; @!over bra again; }"
                     ::"r"(shared_address(this)), "r"(parity) : "memory");
    }
};

__device__ void load_box(void* tile, const CUtensorMap& map, int x, int y, Barrier& barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(shared_address(tile)), "l"(&map), "r"(x), "r"(y), "r"(shared_address(&barrier)) : "memory");
}

__device__ void load_box_for_both(void* tile, const CUtensorMap& map, int x, int y, Barrier& barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {%2, %3}], [%4], 3;"
                 ::"r"(shared_address(tile)), "l"(&map), "r"(x), "r"(y), "r"(shared_address(&barrier)) : "memory");
}

__device__ void store_box(const CUtensorMap& map, int x, int y, const void* tile) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3]; cp.async.bulk.commit_group;"
                 ::"l"(&map), "r"(x), "r"(y), "r"(shared_address(tile)) : "memory");
}

__device__ void wait_until_read() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }
__device__ void show_to_copies() { asm volatile("fence.proxy.async;" ::: "memory"); }

__device__ void store_matrices(void* row, u32 a, u32 b, u32 c, u32 d) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 ::"r"(shared_address(row)), "r"(a), "r"(b), "r"(c), "r"(d) : "memory");
}

// The block waits for one box.
__device__ void fetch_box(void* tile, u32 bytes, const CUtensorMap& map, int x, int y) {
    __shared__ Barrier barrier;
    if (!threadIdx.x) {
        barrier.start(1);
        show_to_copies();
        barrier.expect(bytes);
        load_box(tile, map, x, y, barrier);
    }
    __syncthreads();
    barrier.wait(0);
}

DEFINE_MMA(mma_e4m3, "m16n8k32.row.col.f32.e4m3.e4m3.f32", float, "+f")

// Quantizes a, of 16 x 32, and bt, of 8 x 32, on their way.
__global__ void mma_eight_bits(const float4* a, const float4* bt, float* c) {
    auto quantized = [](const float4* x, int row, int part) { return __nv_fp8x4_e4m3(x[row * 8 + member() + 4 * part]).__x; };
    u32 left[4];
    for (int i = 0; i < 4; i++) left[i] = quantized(a, group() + i % 2 * 8, i / 2);
    float sum[4] = {};
    mma_e4m3(sum, left, quantized(bt, group(), 0), quantized(bt, group(), 1));
    store_sums(c, 8, sum);
}

// A product of 16 x 16 x 16 leaves through shared memory, in rows of 16 bytes.
__global__ void stmatrix_epilogue(const half* a, const half* bt, int4* c) {
    __shared__ int4 tile[16][3];
    u32 left[4], right[4];
    load_rows(left, a, 32), load_rows(right, bt, 32);
    float sums[2][4] = {};
    for (int j = 0; j < 2; j++) mma_f16(sums[j], left, right[j], right[j + 2]);
    auto pair = [&](int i) { return pair_of(sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]); };
    store_matrices(&tile[threadIdx.x % 16][threadIdx.x / 16], pair(0), pair(1), pair(2), pair(3));
    c[threadIdx.x] = tile[threadIdx.x / 2][threadIdx.x % 2];
}

// Each block of a cluster holds a quarter of the bins.
__global__ void __cluster_dims__(4) cluster_histogram(const u8* x, int count, u32* bins) {
    __shared__ u32 own[64];
    cg::cluster_group cluster = cg::this_cluster();
    own[threadIdx.x] = 0;
    cluster.sync();
    for (int i = global_id(); i < count; i += thread_count()) atomicAdd(cluster.map_shared_rank(own, x[i] / 64) + x[i] % 64, 1);
    cluster.sync();
    atomicAdd(bins + cluster.block_rank() * 64 + threadIdx.x, own[threadIdx.x]);
}

// The first block of each cluster adds up its peers' rows, while they hold on to them.
__global__ void __cluster_dims__(2, 3) cluster_sums(const int* x, int* sums) {
    extern __shared__ int row[];
    cg::cluster_group cluster = cg::this_cluster();
    row[threadIdx.x] = x[blockIdx.y * thread_count() + global_id()];
    cluster.barrier_arrive();
    dim3 index = cg::this_grid().cluster_index();
    cluster.barrier_wait();
    int sum = 0;
    for (u32 rank = 0; !cluster.block_rank() && rank < cluster.num_blocks(); rank++)
        sum += cluster.map_shared_rank(row, rank)[blockDim.x - 1 - threadIdx.x] * (rank + 1);
    if (!cluster.block_rank()) sums[(index.y * 2 + index.x) * blockDim.x + threadIdx.x] = sum;
    cluster.sync();
}

// Values go round a ring of blocks, with no barrier of the cluster between the steps.
__global__ void __cluster_dims__(3) cluster_ring(int* x) {
    __shared__ int inbox[4][32];
    __shared__ Barrier arrived[4];
    if (threadIdx.x < 4) arrived[threadIdx.x].start(1);
    cg::this_cluster().sync();
    int value = x[global_id()], next = (cg::this_cluster().block_rank() + 1) % 3;
    for (int step = 0; step < 4; step++) {
        if (!threadIdx.x) arrived[step].expect(sizeof *inbox);
        asm volatile("{ .reg .b32 cell, bar; mapa.shared::cluster.u32 cell, %0, %3; mapa.shared::cluster.u32 bar, %2, %3;"
                     "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [cell], %1, [bar]; }"
                     ::"r"(shared_address(&inbox[step][threadIdx.x])), "r"(value), "r"(shared_address(arrived + step)), "r"(next) : "memory");
        arrived[step].wait(0);
        value = 3 * value + inbox[step][31 - threadIdx.x];
    }
    x[global_id()] = value;
    cg::this_cluster().sync();
}

// The standard library makes a bulk copy of this one.
__global__ void bulk_by_library(const int* x, int* reversed) {
    __shared__ alignas(16) int tile[256];
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (!threadIdx.x) init(&barrier, blockDim.x), show_to_copies();
    __syncthreads();
    for (int start = blockIdx.x * 768; start < blockIdx.x * 768 + 768; start += 256) {
        cuda::memcpy_async(cg::this_thread_block(), tile, x + start, cuda::aligned_size_t<16>(sizeof tile), barrier);
        barrier.arrive_and_wait();
        for (int i = threadIdx.x; i < 256; i += blockDim.x) reversed[start + i] = tile[255 - i];
        barrier.arrive_and_wait();
    }
}

// Each block adds its squares to the same row.
__global__ void bulk_reduction(const int* x, int* sums) {
    __shared__ alignas(16) int squares[64];
    squares[threadIdx.x] = x[global_id()] * x[global_id()];
    show_to_copies();
    __syncthreads();
    if (threadIdx.x) return;
    asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], 256; cp.async.bulk.commit_group;"
                 ::"l"(sums), "r"(shared_address(squares)) : "memory");
    wait_until_read();
}

// The boxes are 32 x 32 and swizzled, and those at the edges are cut.
__global__ void tensor_transpose(TensorMap x, TensorMap transposed) {
    __shared__ alignas(1024) int given[32][32], turned[32][32];
    fetch_box(given, sizeof given, x, blockIdx.x * 32, blockIdx.y * 32);
    for (int row = threadIdx.x / 32, column = lane_id(); row < 32; row += blockDim.x / 32)
        turned[column][row ^ column % 8 * 4] = given[row][column ^ row % 8 * 4];
    show_to_copies();
    __syncthreads();
    if (!threadIdx.x) store_box(transposed, blockIdx.y * 32, blockIdx.x * 32, turned), wait_until_read();
}

// The halo beyond the edges arrives as zeros.
__global__ void tensor_stencil(TensorMap x, float* out) {
    __shared__ alignas(128) float tile[10][24];
    fetch_box(tile, sizeof tile, x, blockIdx.x * 16 - 4, blockIdx.y * 8 - 1);
    int y = threadIdx.x / 16 + 1, i = threadIdx.x % 16 + 4;
    out[(blockIdx.y * 8 + y - 1) * gridDim.x * 16 + blockIdx.x * 16 + i - 4] = tile[y - 1][i] + tile[y + 1][i] + tile[y][i - 1] + tile[y][i + 1];
}

// Of a tile whose rows of 128 bytes are swizzled.
__device__ u64 descriptor(const void* start) { return (shared_address(start) & 0x3ffff) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62; }

#define EIGHT(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define SUMS(d) EIGHT(d, 0), EIGHT(d, 8), EIGHT(d, 16), EIGHT(d, 24)
#define WGMMA(form, rest)                                                                                           \
    "wgmma.mma_async.sync.aligned.m64n64" form " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, " \
    "%15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, " rest ";"

__device__ void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
template <int LEFT> __device__ void end_products(float (&d)[32]) {
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned %32;" : SUMS(d) : "n"(LEFT) : "memory");
}

// Adds the product of two tiles of 64 x 64.
__device__ void multiply_tiles(float (&d)[32], const half* a, const half* bt) {
    begin_products();
#pragma unroll
    for (int k = 0; k < 64; k += 16)
        asm volatile(WGMMA("k16.f32.f16.f16", "%32, %33, 1, 1, 1, 0, 0") : SUMS(d) : "l"(descriptor(a + k)), "l"(descriptor(bt + k)));
}

__device__ void stage_swizzled(int4 (&tile)[64][8], const int4* rows) {
    for (int i = threadIdx.x; i < 512; i += blockDim.x) tile[i / 8][i % 8 ^ i / 8 % 8] = rows[i];
    show_to_copies();
    __syncthreads();
}

__device__ void store_all_sums(float* c, const float (&d)[32]) {
#pragma unroll
    for (int j = 0; j < 8; j++) store_sums(c + threadIdx.x / 32 * 16 * 64 + 8 * j, 64, d + 4 * j);
}

// relu(a * bt') * v, all 64 x 64. The second product takes the first from registers, and v as it lies.
__global__ void wgmma_chain(const int4* a, const int4* bt, const int4* v, float* c) {
    __shared__ alignas(1024) int4 tiles[3][64][8];
    stage_swizzled(tiles[0], a), stage_swizzled(tiles[1], bt), stage_swizzled(tiles[2], v);
    float first[32] = {}, second[32] = {};
    multiply_tiles(first, (half*)tiles[0], (half*)tiles[1]);
    end_products<0>(first);
    u32 left[16];
#pragma unroll
    for (int i = 0; i < 16; i++) left[i] = pair_of(fmaxf(first[2 * i], 0), fmaxf(first[2 * i + 1], 0));
    begin_products();
#pragma unroll
    for (int k = 0; k < 4; k++)
        asm volatile(WGMMA("k16.f32.f16.f16", "{%32, %33, %34, %35}, %36, 1, 1, 1, 1") : SUMS(second)
                     : "r"(left[4 * k]), "r"(left[4 * k + 1]), "r"(left[4 * k + 2]), "r"(left[4 * k + 3]), "l"(descriptor(tiles[2][16 * k])));
    end_products<0>(second);
    store_all_sums(c, second);
}

// 64 x 64 x 128 in 8-bit floats. Each part is added to the total apart, since the unit's own sums are coarse.
__global__ void wgmma_eight_bits(const int4* a, const int4* bt, float* c) {
    __shared__ alignas(1024) int4 tiles[2][64][8];
    stage_swizzled(tiles[0], a), stage_swizzled(tiles[1], bt);
    float part[32], total[32] = {};
    for (int k = 0; k < 8; k += 2) {
        begin_products();
        asm volatile(WGMMA("k32.f32.e4m3.e4m3", "%32, %33, 0, 1, 1") : SUMS(part) : "l"(descriptor(*tiles[0] + k)), "l"(descriptor(*tiles[1] + k)));
        end_products<0>(part);
#pragma unroll
        for (int i = 0; i < 32; i++) total[i] += part[i];
    }
    store_all_sums(c, total);
}

// A persistent, warp-specialized product. A producer keeps three stages full, and two warpgroups consume them, with
// one product always in flight. The two blocks of a cluster work on tiles of 128 x 64, one above the other, and each
// fetches half of their B for both. The results leave through shared memory, by bulk stores.
constexpr int STAGES = 3;
struct Pipeline {
    half a[STAGES][128 * 64], bt[STAGES][64 * 64];
    int4 c[2][64][8];
    Barrier full[STAGES], empty[STAGES];
};

__global__ void __cluster_dims__(2) __launch_bounds__(384, 1) pipelined_product(TensorMap a, TensorMap bt, TensorMap c, int m, int n, int inner) {
    extern __shared__ __align__(1024) u8 memory[];
    Pipeline& pipe = *reinterpret_cast<Pipeline*>(memory);
    int role = threadIdx.x / 128, t = threadIdx.x % 128, rank = blockIdx.x % 2, across = (n + 63) / 64, tiles = (m + 255) / 256 * across;
    if (threadIdx.x < STAGES) pipe.full[threadIdx.x].start(1), pipe.empty[threadIdx.x].start(4);
    cg::this_cluster().sync();

    if (role == 2) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        u32 is_chosen;
        asm volatile("{ .reg .pred chosen; elect.sync _|chosen, 0xffffffff; selp.u32 %0, 1, 0, chosen; }" : "=r"(is_chosen));
        for (int tile = blockIdx.x / 2, turn = 0; t < 32 && is_chosen && tile < tiles; tile += gridDim.x / 2) {
            for (int k = 0; k < inner; k += 64, turn++) {
                int stage = turn % STAGES;
                pipe.empty[stage].wait(turn / STAGES % 2 ^ 1);
                pipe.full[stage].expect(sizeof *pipe.a + sizeof *pipe.bt);
                load_box(pipe.a[stage], a, k, tile / across * 256 + rank * 128, pipe.full[stage]);
                load_box_for_both(pipe.bt[stage] + rank * 32 * 64, bt, k, tile % across * 64 + rank * 32, pipe.full[stage]);
            }
        }
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        auto give_back = [&](int turn) { if (t < 2) pipe.empty[turn % STAGES].arrive_in(t); };
        auto meet = [&] { asm volatile("bar.sync %0, 128;" ::"r"(1 + role) : "memory"); };
        for (int tile = blockIdx.x / 2, turn = 0; tile < tiles; tile += gridDim.x / 2) {
            float d[32] = {};
            for (int k = 0; k < inner; k += 64, turn++) {
                pipe.full[turn % STAGES].wait(turn / STAGES % 2);
                multiply_tiles(d, pipe.a[turn % STAGES] + role * 64 * 64, pipe.bt[turn % STAGES]);
                end_products<1>(d);
                if (k) give_back(turn - 1);
            }
            end_products<0>(d);
            give_back(turn - 1);
            if (!t) wait_until_read();
            meet();
#pragma unroll
            for (int i = 0, row = t / 32 * 16 + t % 16; i < 32; i += 8)
                store_matrices(&pipe.c[role][row][(i / 4 + lane_id() / 16) ^ row % 8], pair_of(d[i], d[i + 1]), pair_of(d[i + 2], d[i + 3]),
                               pair_of(d[i + 4], d[i + 5]), pair_of(d[i + 6], d[i + 7]));
            show_to_copies();
            meet();
            if (!t) store_box(c, tile % across * 64, tile / across * 256 + rank * 128 + role * 64, pipe.c[role]);
        }
        if (!t) wait_until_read();
    }
    cg::this_cluster().sync();
}
