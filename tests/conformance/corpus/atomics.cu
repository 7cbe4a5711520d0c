// Atomics. Whatever a kernel keeps is the same for any order of its threads.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "common.cuh"

// Cells 0 to 11, which start at zero.
__device__ void update(int* cells, int value) {
    u32* words = reinterpret_cast<u32*>(cells);
    atomicAdd(cells, value);
    atomicSub(cells + 1, value);
    atomicMin(cells + 2, value);
    atomicMax(cells + 3, value);
    atomicMax(words + 4, u32(value));
    atomicOr(cells + 5, 1 << (value & 22));
    atomicXor(cells + 6, value);
    atomicInc(words + 7, 16);
    atomicDec(words + 8, 10);
    // Each value that is swapped in is either swapped out again or still there, so they sum to the same.
    atomicAdd(cells + 9, atomicExch(cells + 10, value));
    if (atomicCAS(cells + 11, 0, 77) == 0) atomicAdd(cells, 1000000);
}

__device__ void update(i64* cells, i64 value) {
    u64* words = reinterpret_cast<u64*>(cells);
    atomicAdd(words, u64(value));
    atomicMin(cells + 1, value);
    atomicMax(cells + 2, value);
    atomicMax(words + 3, u64(value));
    atomicOr(words + 4, 1ull << (value & 45));
    atomicXor(words + 5, u64(value));
    atomicAdd(words + 6, atomicExch(words + 7, u64(value)));
    if (atomicCAS(words + 8, 0, 1ull << 40) == 0) atomicAdd(words, 1);
}

// Moves what an exchange left behind, which depends on the order, into the sum of the others.
template <class T> __device__ void settle(T* sum) {
    sum[0] += sum[1];
    sum[1] = 0;
}

__global__ void global_words(const int* in, int* out) {
    int* cells = out + 12 * blockIdx.x;
    update(cells, in[global_id()]);
    __syncthreads();
    if (threadIdx.x == 0) settle(cells + 9);
}

__global__ void global_longs(const i64* in, i64* out) {
    i64* cells = out + 9 * blockIdx.x;
    update(cells, in[global_id()]);
    __syncthreads();
    if (threadIdx.x == 0) settle(cells + 6);
}

template <class T, int CELLS, int SUM> __device__ void update_shared(const T* in, T* out) {
    __shared__ T cells[CELLS];
    if (threadIdx.x < CELLS) cells[threadIdx.x] = 0;
    __syncthreads();
    update(cells, in[global_id()]);
    __syncthreads();
    if (threadIdx.x == 0) settle(cells + SUM);
    __syncthreads();
    if (threadIdx.x < CELLS) out[CELLS * blockIdx.x + threadIdx.x] = cells[threadIdx.x];
}

__global__ void shared_words(const int* in, int* out) { update_shared<int, 12, 9>(in, out); }
__global__ void shared_longs(const i64* in, i64* out) { update_shared<i64, 9, 6>(in, out); }

__global__ void clearing_bits(const u32* in, u32* words, u64* longs) {
    __shared__ u32 mask;
    if (threadIdx.x == 0) mask = ~0u;
    __syncthreads();
    u32 value = in[global_id()];
    atomicAnd_block(&mask, ~(1u << (value & 13)));
    atomicAnd_system(words + value % 8, ~(1u << (value >> 27)));
    atomicMin(words + 8, value);
    atomicAnd(longs + value % 4, ~(1ull << (value >> 26)));
    atomicMin(longs + 4, u64(value) << 20);
    __syncthreads();
    if (threadIdx.x == 0) words[9 + blockIdx.x] = mask;
}

// The terms are small whole numbers, so no sum is rounded.
__global__ void float_sums(const int* in, float* singles, double* doubles, half* halves) {
    __shared__ float single;
    __shared__ double twice;
    __shared__ nv_bfloat16 brain[2];
    if (threadIdx.x == 0) single = twice = 0, brain[0] = brain[1] = 0.0f;
    __syncthreads();
    int value = in[global_id()], bin = global_id() % 4;
    atomicAdd(singles + bin, value * 0.5f);
    atomicAdd(doubles + bin, value * 0.25);
    atomicAdd(halves + bin, half(value));
    atomicAdd(reinterpret_cast<half2*>(halves + 4), half2(half(value), half(1)));
    atomicAdd(&single, float(value));
    atomicAdd(&twice, double(value));
    atomicAdd(brain + bin % 2, nv_bfloat16(value & 1));
    __syncthreads();
    if (threadIdx.x == 0) {
        atomicExch(singles + 4 + blockIdx.x, single + 1000 * float(brain[1]));
        atomicAdd(doubles + 4, twice);
    }
}

__global__ void histogram(const u8* in, int n, u32* bins) {
    __shared__ u32 local[64];
    for (int i = threadIdx.x; i < 64; i += blockDim.x) local[i] = 0;
    __syncthreads();
    for (int i = global_id(); i < n; i += thread_count()) atomicAdd(&local[in[i] / 4], 1);
    __syncthreads();
    for (int i = threadIdx.x; i < 64; i += blockDim.x) atomicAdd(&bins[i], local[i]);
}

// Colliding threads must each get a different old value.
__global__ void tickets(u32* counters, u32* taken) {
    int queue = global_id() % 3;
    u32 ticket = atomicAdd(counters + queue, 1);
    atomicAdd(taken + 3 * ticket + queue, ticket + 1);
}

__global__ void compare_and_swap_loops(const float* in, float* largest, u64* product, u16* shorts) {
    float value = in[global_id()];
    int* cell = reinterpret_cast<int*>(largest + global_id() % 2);
    for (int seen = 0, assumed = 1; seen != assumed && __int_as_float(seen) < value;) {
        assumed = seen;
        seen = atomicCAS(cell, assumed, __float_as_int(value));
    }
    u64 old = 0, assumed;
    do {
        assumed = old;
        old = atomicCAS(product, assumed, assumed * (2 * global_id() + 1));
    } while (old != assumed);
    u16 count = 0, before;
    while ((before = atomicCAS(shorts + global_id() % 3, count, u16(count + 3))) != count) count = before;
}

// Lanes of one warp compete too, so the holder must be able to run while the others spin.
__global__ void spin_lock(int* lock, int* totals) {
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    volatile int* guarded = totals;
    guarded[0] = guarded[0] + global_id();
    guarded[1] = guarded[1] + 1;
    __threadfence();
    atomicExch(lock, 0);
}

__global__ void shared_spin_lock(int* out) {
    __shared__ int lock, total;
    if (threadIdx.x == 0) lock = total = 0;
    __syncthreads();
    for (bool done = false; !done;) {
        if (atomicCAS(&lock, 0, 1) == 0) {
            __threadfence_block();
            total += global_id();
            __threadfence_block();
            atomicExch(&lock, 0);
            done = true;
        }
    }
    __syncthreads();
    if (threadIdx.x == 0) out[blockIdx.x] = total;
}

__device__ u32 blocks_done;

__global__ void last_block_reduces(const int* in, int* partial, int* total) {
    __shared__ int sum;
    __shared__ bool is_last;
    if (threadIdx.x == 0) sum = 0;
    __syncthreads();
    atomicAdd(&sum, in[global_id()]);
    __syncthreads();
    if (threadIdx.x == 0) {
        partial[blockIdx.x] = sum;
        __threadfence();
        is_last = atomicInc(&blocks_done, gridDim.x - 1) == gridDim.x - 1;  // it wraps, ready for the next launch
    }
    __syncthreads();
    if (is_last && threadIdx.x < gridDim.x) atomicAdd(total, static_cast<volatile int*>(partial)[threadIdx.x]);
}

// Blocks take numbers as they start, and each waits for the sum of those before it.
__global__ void chained_scan(const int* in, int* next, int* sums, int* ready) {
    if (threadIdx.x != 0) return;
    int me = atomicAdd(next, 1), before = 0;
    if (me > 0) {
        while (static_cast<volatile int*>(ready)[me - 1] == 0) __nanosleep(20);
        __threadfence();
        before = static_cast<volatile int*>(sums)[me - 1];
    }
    sums[me] = before + in[me];
    __threadfence();
    atomicExch(ready + me, 1);
}

__global__ void hash_set(const u32* keys, int* found) {
    __shared__ u32 slots[256], counts[256];
    for (int i = threadIdx.x; i < 256; i += blockDim.x) slots[i] = counts[i] = 0;
    __syncthreads();
    u32 key = keys[global_id()], at = key * 2654435761u >> 24;
    for (u32 old; (old = atomicCAS(slots + at, 0, key)) != 0 && old != key;) at = (at + 1) % 256;
    atomicAdd(counts + at, 1);
    __syncthreads();
    found[global_id()] = counts[at];
}
