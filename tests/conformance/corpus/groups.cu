// Cooperative groups.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include "common.cuh"

namespace cg = cooperative_groups;

__global__ void tiles(const int* in, int* out) {
    cg::thread_block block = cg::this_thread_block();
    auto warp = cg::tiled_partition<32>(block);
    auto tile = cg::tiled_partition<8>(warp);
    int value = in[global_id()];
    Column<int>(out) << tile.thread_rank() << tile.meta_group_rank() << warp.meta_group_size() << tile.shfl(value, 2)
                     << tile.shfl_down(value, 3) << tile.shfl_up(value, 1) << tile.shfl_xor(value, 4)
                     << tile.ballot(value & 1) << !!tile.any(value > 90) << !!tile.all(value > 10)
                     << tile.match_any(value % 3);
}

__device__ int sum_over(cg::thread_group group, int* cells, int value) {
    int rank = group.thread_rank();
    for (int step = group.size() / 2; step; step /= 2) {
        cells[rank] = value;
        group.sync();
        value += cells[rank ^ step];
        group.sync();
    }
    return value;
}

__global__ void groups_sized_at_run_time(const int* in, int size, int* out) {
    __shared__ int cells[64];
    cg::thread_block block = cg::this_thread_block();
    int value = in[global_id()], whole = sum_over(block, cells, value);
    Column<int>(out) << whole << sum_over(cg::tiled_partition(block, size), cells + threadIdx.x / size * size, value);
}

__global__ void tile_reduce_and_scan(const int* in, int* out) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    auto tile = cg::tiled_partition<16>(warp);
    int value = in[global_id()];
    Column<int>(out) << cg::reduce(warp, value, cg::plus<int>()) << cg::reduce(tile, value, cg::less<int>())
                     << cg::reduce(tile, value, cg::bit_xor<int>())
                     << int(cg::reduce(warp, value * 1.0f, cg::greater<float>()))
                     << cg::reduce(tile, value, [](int a, int b) { return a | b; }) << cg::inclusive_scan(warp, value)
                     << cg::exclusive_scan(tile, value) << cg::inclusive_scan(tile, value, cg::greater<int>());
}

__global__ void tiles_of_several_warps(const int* in, int* out) {
    __shared__ cg::block_tile_memory<128> scratch;
    auto tile = cg::tiled_partition<64>(cg::this_thread_block(scratch));
    int value = in[global_id()];
    Column<int> column(out);
    column << cg::reduce(tile, value, cg::plus<int>());
    column << tile.shfl(value, 40);
    column << cg::inclusive_scan(tile, value);
}

// Which lanes arrive together is up to the device. Either way, every slot must be handed out once.
__global__ void coalesced_allocation(const int* in, int* counter, int* slots) {
    if (in[global_id()] % 3 == 0) return;
    cg::coalesced_group group = cg::coalesced_threads();
    int base = 0;
    if (group.thread_rank() == 0) base = atomicAdd(counter, group.size());
    int slot = group.shfl(base, 0) + group.thread_rank();
    atomicAdd(slots + slot, slot + 1);
}

__global__ void labeled_partitions(const int* in, int* out) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    int value = in[global_id()];
    cg::coalesced_group same = cg::labeled_partition(warp, value % 5), side = cg::binary_partition(warp, value > 40);
    Column<int>(out) << same.size() << same.thread_rank() << same.shfl(value, 0)
                     << cg::reduce(same, value, cg::plus<int>()) << side.size() << cg::inclusive_scan(side, value)
                     << side.ballot(value & 1);
}

__global__ void asynchronous_copies(const int* in, int* out) {
    __shared__ alignas(16) int stages[2][128];
    cg::thread_block block = cg::this_thread_block();
    const int* mine = in + 512 * blockIdx.x;
    int sum = 0;
    cg::memcpy_async(block, stages[0], mine, sizeof stages[0]);
    for (int k = 0; k < 4; k++) {
        cg::wait(block);
        if (k < 3) cg::memcpy_async(block, stages[(k + 1) % 2], mine + 128 * (k + 1), sizeof stages[0]);
        sum = 3 * sum + stages[k % 2][127 - threadIdx.x] - stages[k % 2][threadIdx.x];
        block.sync();
    }
    out[global_id()] = sum;
}

__global__ void grid_wide_steps(u32* cells, u32* spare) {
    cg::grid_group grid = cg::this_grid();
    int i = grid.thread_rank(), n = grid.size();
    for (int step = 0; step < 3; step++) {
        spare[i] = cells[(i + 100) % n] * 3 + cells[n - 1 - i];
        grid.sync();
        cells[i] = spare[(i * 7 + step) % n] + grid.is_valid();
        grid.sync();
    }
}

__global__ void grid_wide_sum(const int* in, int* total, int* out) {
    cg::grid_group grid = cg::this_grid();
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    int value = in[grid.thread_rank()], sum = cg::reduce(warp, value, cg::plus<int>());
    if (warp.thread_rank() == 0) atomicAdd(total, sum);
    grid.sync();
    out[grid.thread_rank()] = *total - value + grid.block_rank();
}
