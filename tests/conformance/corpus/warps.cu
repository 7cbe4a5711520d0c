// Barriers, and the ways in which the lanes of a warp exchange values.
#include "common.cuh"

__global__ void barrier_votes(const int* in, int* out) {
    int value = in[global_id()];
    Column<int> column(out);
    column << __syncthreads_count(value > 50);
    column << !!__syncthreads_and(value >= 0);
    column << !!__syncthreads_and(value > 50);
    column << !!__syncthreads_or(global_id() == 70);
    column << !!__syncthreads_or(value < 0);
}

__global__ void loop_until_settled(const int* in, int* out) {
    __shared__ int cells[50];
    int t = threadIdx.x, rounds = 0;
    cells[t] = in[global_id()];
    __syncthreads();
    bool changed;
    do {
        int best = max(cells[t], cells[(t + 1) % 50] - 3);
        changed = best != cells[t];
        __syncthreads();
        cells[t] = best;
        rounds++;
    } while (__syncthreads_or(changed));
    Column<int>(out) << cells[t] << rounds;
}

// Warp 0 produces and warp 1 consumes, on barriers 1 and 2. The other two warps meet on barrier 3.
__global__ void named_barriers(const int* in, int* out) {
    __shared__ int channel[32], pair[64];
    int warp = threadIdx.x / 32, lane = lane_id(), result = 0;
    if (warp >= 2) {
        pair[threadIdx.x - 64] = in[threadIdx.x];
        asm volatile("bar.sync 3, 64;" ::: "memory");
        result = pair[127 - threadIdx.x];
    } else {
        for (int round = 0; round < 4; round++) {
            if (warp == 0) {
                channel[lane] = in[32 * round + lane];
                asm volatile("bar.arrive 1, 64;" ::: "memory");
                asm volatile("bar.sync 2, 64;" ::: "memory");
            } else {
                asm volatile("bar.sync 1, 64;" ::: "memory");
                result = 3 * result + channel[31 - lane];
                asm volatile("bar.arrive 2, 64;" ::: "memory");
            }
        }
    }
    out[threadIdx.x] = result;
}

__global__ void return_before_barrier(const int* in, int n, int* out) {
    __shared__ int cells[96];
    int i = global_id(), present = min(96, n - int(blockIdx.x) * 96);
    if (i >= n) return;
    cells[threadIdx.x] = in[i];
    __syncthreads();
    out[i] = cells[present - 1 - threadIdx.x];
}

__device__ __noinline__ int rotate(int* cells, int value, int by) {
    cells[threadIdx.x] = value;
    __syncthreads();
    value = cells[(threadIdx.x + by) % blockDim.x];
    __syncthreads();
    return value;
}

// Each block takes its own path, with its own number of barriers.
__global__ void barriers_in_calls(const int* in, int* out) {
    __shared__ int cells[72];
    int value = in[global_id()];
    if (blockIdx.x % 2) {
        value = rotate(cells, value, 40) * 2;
    } else {
        for (int k = 0; k <= blockIdx.x; k++) value += rotate(cells, value, k + 1);
    }
    out[global_id()] = value;
}

__global__ void shuffles_with_widths(const int* in, int* out) {
    int value = in[global_id()];
    Column<int> column(out);
    for (int width = 32; width >= 2; width /= 4) {
        column << __shfl_sync(FULL_WARP, value, 3, width) << __shfl_sync(FULL_WARP, value, value & 63, width)
               << __shfl_up_sync(FULL_WARP, value, 3, width) << __shfl_down_sync(FULL_WARP, value, 1, width)
               << __shfl_xor_sync(FULL_WARP, value, 5, width);
    }
}

__global__ void wide_shuffles(const double* in, double* out) {
    double sum = in[global_id()];
    i64 bits = __double_as_longlong(sum);
    for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(FULL_WARP, sum, step);
    Column<double>(out) << sum << __longlong_as_double(__shfl_sync(FULL_WARP, bits, 31 - lane_id()));
}

__global__ void shuffle_scan(const int* in, int* out) {
    __shared__ int totals[32];
    int value = in[global_id()], warp = threadIdx.x / 32;
    for (int step = 1; step < 32; step *= 2) {
        int below = __shfl_up_sync(FULL_WARP, value, step);
        if (lane_id() >= step) value += below;
    }
    if (lane_id() == 31) totals[warp] = value;
    __syncthreads();
    for (int w = 0; w < warp; w++) value += totals[w];
    out[global_id()] = value;
}

__global__ void votes(const int* in, u32* out) {
    int value = in[global_id()];
    u32 odd = __ballot_sync(FULL_WARP, value & 1);
    Column<u32>(out) << odd << __popc(odd & ((1u << lane_id()) - 1)) << !!__any_sync(FULL_WARP, global_id() == 40)
                     << !!__all_sync(FULL_WARP, global_id() != 70) << !!__uni_sync(FULL_WARP, global_id() < 40);
}

__global__ void matches(const int* in, u32* out) {
    int value = in[global_id()], same;
    Column<u32> column(out);
    column << __match_any_sync(FULL_WARP, value) << __match_any_sync(FULL_WARP, i64(value & 1) << 40)
           << __match_any_sync(FULL_WARP, value * 0.5f) << __match_all_sync(FULL_WARP, global_id() / 48, &same);
    column << !!same;
}

__global__ void warp_reductions(const int* in, int* out) {
    int value = in[global_id()];
    u32 bits = value, peers = __match_any_sync(FULL_WARP, value & 3);
    Column<int>(out) << __reduce_add_sync(FULL_WARP, value) << __reduce_min_sync(FULL_WARP, value)
                     << __reduce_max_sync(FULL_WARP, bits) << __reduce_and_sync(peers, bits)
                     << __reduce_or_sync(peers, bits) << __reduce_xor_sync(peers, bits);
}

// The block's last warp is not full.
__global__ void partial_masks(const int* in, int* out) {
    int present = min(32, int(blockDim.x - threadIdx.x / 32 * 32)), value = in[global_id()];
    u32 chosen = __ballot_sync(FULL_WARP >> (32 - present), value % 3 != 0);
    if (value % 3 != 0) {
        int first = __shfl_sync(chosen, value, __ffs(chosen) - 1);
        Column<int>(out) << first << __ballot_sync(chosen, value > first) << __reduce_add_sync(chosen, value);
    }
}

// The two sides meet at different instructions, which the hardware pairs up by their mask.
__global__ void shuffle_across_branches(const int* in, int* out) {
    int value = in[global_id()];
    if (value & 1) {
        out[global_id()] = __shfl_xor_sync(FULL_WARP, value * 3, 1) + 1;
    } else {
        out[thread_count() + global_id()] = __shfl_xor_sync(FULL_WARP, value / 2, 2) - 1;
    }
}

__global__ void divergence_and_syncwarp(const int* in, int* out) {
    __shared__ int cells[64];
    int t = threadIdx.x, value = in[global_id()];
    u32 even = 0x55555555;
    if (t % 2 == 0) {
        cells[t] = value;
        __syncwarp(even);
        value += cells[t ^ 2];
        __syncwarp(even);
    } else {
        for (int k = value % 5; k > 0; k--) value = value * 3 + k;
    }
    cells[t] = value;
    __syncwarp();
    out[global_id()] = cells[t ^ 31];
}

__global__ void lanes_leave_a_loop(const int* in, u32* out) {
    int left = in[global_id()];
    u32 history = 0;
    for (u32 alive = FULL_WARP;;) {
        alive = __ballot_sync(alive, left > 0);
        if (left-- <= 0) break;
        history = history * 33 + __popc(alive);
    }
    __syncwarp();
    out[global_id()] = history ^ __shfl_xor_sync(FULL_WARP, history, 16);
}

// The old idiom, which counts on the lanes of a warp running in step.
__global__ void volatile_reduction(const int* in, int* out) {
    __shared__ int cells[128];
    int t = threadIdx.x;
    cells[t] = in[global_id()];
    __syncthreads();
    if (t < 64) cells[t] += cells[t + 64];
    __syncthreads();
    if (t < 32) {
        volatile int* v = cells;
#pragma unroll
        for (int step = 32; step; step /= 2) v[t] = v[t] + v[t + step];
    }
    if (t == 0) out[blockIdx.x] = cells[0];
}

__global__ void warps_of_a_2d_block(u32* out) {
    int t = threadIdx.y * blockDim.x + threadIdx.x;
    out[2 * t] = __ballot_sync(FULL_WARP, threadIdx.x == 0);
    out[2 * t + 1] = __shfl_sync(FULL_WARP, threadIdx.y * 100 + threadIdx.x, 31);
}
