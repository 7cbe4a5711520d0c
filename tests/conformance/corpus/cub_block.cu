// CUB's block primitives.
#include "common.cuh"
#include "cub_prelude.cuh"

#include <cub/block/block_adjacent_difference.cuh>
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

template <class T, int N> __device__ void read(const T* in, T (&items)[N]) {
    for (int k = 0; k < N; k++) items[k] = in[N * global_id() + k];
}

template <class T, int N> __device__ void write(T* out, const T (&items)[N]) {
    for (int k = 0; k < N; k++) out[N * global_id() + k] = items[k];
}

template <int THREADS, cub::BlockReduceAlgorithm ALGORITHM> __device__ void reduce(const int* in, int* out) {
    typedef cub::BlockReduce<int, THREADS, ALGORITHM> Reduce;
    __shared__ typename Reduce::TempStorage storage;
    int items[2];
    read(in, items);
    int sum = Reduce(storage).Sum(items);
    __syncthreads();
    int partial = Reduce(storage).Sum(items[0], 75);
    __syncthreads();
    int least = Reduce(storage).Reduce(items[1], [](int a, int b) { return min(a, b); });
    if (threadIdx.x == 0) out[3 * blockIdx.x] = sum, out[3 * blockIdx.x + 1] = partial, out[3 * blockIdx.x + 2] = least;
}

__global__ void reduce_by_warps(const int* in, int* out) { reduce<100, cub::BLOCK_REDUCE_WARP_REDUCTIONS>(in, out); }
__global__ void reduce_by_raking(const int* in, int* out) { reduce<100, cub::BLOCK_REDUCE_RAKING>(in, out); }
__global__ void reduce_commutative(const int* in, int* out) {
    reduce<128, cub::BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY>(in, out);
}

__global__ void reduce_structs_in_2d(const float* in, float* value, int* index) {
    struct Best {
        float value;
        int index;
    };
    typedef cub::BlockReduce<Best, 12, cub::BLOCK_REDUCE_WARP_REDUCTIONS, 8> Reduce;
    __shared__ Reduce::TempStorage storage;
    int t = threadIdx.y * 12 + threadIdx.x;
    Best best = Reduce(storage).Reduce(Best{in[96 * blockIdx.x + t], t},
                                       [](Best a, Best b) { return b.value > a.value ? b : a; });
    if (t == 0) value[blockIdx.x] = best.value, index[blockIdx.x] = best.index;
}

template <int THREADS, cub::BlockScanAlgorithm ALGORITHM> __device__ void scan(const int* in, int* sums, int* out) {
    typedef cub::BlockScan<int, THREADS, ALGORITHM> Scan;
    __shared__ typename Scan::TempStorage storage;
    int items[3], total, highest;
    read(in, items);
    Scan(storage).InclusiveScan(items[0], highest, [](int a, int b) { return max(a, b); });
    __syncthreads();
    Scan(storage).ExclusiveSum(items, items, total);
    write(sums, items);
    Column<int>(out) << highest << total;
}

__global__ void scan_by_raking(const int* in, int* sums, int* out) { scan<80, cub::BLOCK_SCAN_RAKING>(in, sums, out); }
__global__ void scan_memoized(const int* in, int* sums, int* out) {
    scan<128, cub::BLOCK_SCAN_RAKING_MEMOIZE>(in, sums, out);
}
__global__ void scan_by_warps(const int* in, int* sums, int* out) {
    scan<96, cub::BLOCK_SCAN_WARP_SCANS>(in, sums, out);
}

// One block walks through an array whose last tile is partial, with its storage in a union.
__global__ void running_scan(const int* in, int n, int* out) {
    typedef cub::BlockLoad<int, 64, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE> Load;
    typedef cub::BlockScan<int, 64> Scan;
    typedef cub::BlockStore<int, 64, 4, cub::BLOCK_STORE_TRANSPOSE> Store;
    __shared__ union {
        Load::TempStorage load;
        Scan::TempStorage scan;
        Store::TempStorage store;
    } storage;
    int carried = 0, items[4];
    auto carry = [&](int total) { return (carried += total) - total; };
    for (int start = 0; start < n; start += 256) {
        Load(storage.load).Load(in + start, items, min(256, n - start), 0);
        __syncthreads();
        Scan(storage.scan).InclusiveSum(items, items, carry);
        __syncthreads();
        Store(storage.store).Store(out + start, items, min(256, n - start));
        __syncthreads();
    }
}

// With no default given, the items past the end stay unset, and travel through shared memory like the others.
__global__ void partial_tile_without_default(const short* in, int n, short* out) {
    typedef cub::BlockLoad<short, 64, 4, cub::BLOCK_LOAD_TRANSPOSE> Load;
    typedef cub::BlockStore<short, 64, 4, cub::BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED> Store;
    __shared__ Load::TempStorage loading;
    __shared__ Store::TempStorage storing;
    short items[4];
    int start = 256 * blockIdx.x, valid = min(256, n - start);
    Load(loading).Load(in + start, items, valid);
    for (int k = 0; k < 4; k++) {
        if (4 * threadIdx.x + k < valid) items[k] += threadIdx.x;
    }
    Store(storing).Store(out + start, items, valid);
}

__global__ void exchange(const int* in, int* out) {
    typedef cub::BlockExchange<int, 64, 4> Exchange;
    __shared__ Exchange::TempStorage storage;
    int items[4], ranks[4];
    cub::LoadDirectBlockedVectorized(threadIdx.x, const_cast<int*>(in) + 256 * blockIdx.x, items);
    for (int k = 0; k < 4; k++) ranks[k] = (4 * threadIdx.x + k) * 37 % 256;
    Exchange(storage).BlockedToStriped(items, items);
    __syncthreads();
    Exchange(storage).ScatterToBlocked(items, items, ranks);
    __syncthreads();
    Exchange(storage).WarpStripedToBlocked(items, items);
    cub::StoreDirectStriped<64>(threadIdx.x, out + 256 * blockIdx.x, items);
}

__global__ void radix_sort_keys(int* keys) {
    typedef cub::BlockRadixSort<int, 64, 4> Sort;
    __shared__ Sort::TempStorage storage;
    int items[4];
    read(keys, items);
    Sort(storage).Sort(items);
    write(keys, items);
}

__global__ void radix_sort_pairs_descending(float* keys, int* origins) {
    typedef cub::BlockRadixSort<float, 96, 2, int, 5> Sort;
    __shared__ Sort::TempStorage storage;
    float items[2];
    int places[2] = {2 * global_id(), 2 * global_id() + 1};
    read(keys, items);
    Sort(storage).SortDescendingBlockedToStriped(items, places);
    write(keys, items);
    write(origins, places);
}

__global__ void merge_sort_pairs(int* keys, int* origins) {
    typedef cub::BlockMergeSort<int, 64, 3, int> Sort;
    __shared__ Sort::TempStorage storage;
    int items[3], places[3];
    read(keys, items);
    for (int k = 0; k < 3; k++) places[k] = 3 * global_id() + k;
    Sort(storage).StableSort(items, places, [](int a, int b) { return a > b; });
    write(keys, items);
    write(origins, places);
}

__global__ void merge_sort_partial_tile(int* keys, int n) {
    typedef cub::BlockMergeSort<int, 64, 3> Sort;
    __shared__ Sort::TempStorage storage;
    int items[3];
    cub::LoadDirectBlocked(threadIdx.x, keys, items, n, 0);
    Sort(storage).Sort(items, [](int a, int b) { return a < b; }, n, 0x7fffffff);
    cub::StoreDirectBlocked(threadIdx.x, keys, items, n);
}

template <cub::BlockHistogramAlgorithm ALGORITHM> __device__ void count(const u8* in, u32* out) {
    typedef cub::BlockHistogram<u8, 64, 4, 40, ALGORITHM> Histogram;
    __shared__ typename Histogram::TempStorage storage;
    __shared__ u32 bins[40];
    u8 items[4];
    read(in, items);
    Histogram(storage).Histogram(items, bins);
    __syncthreads();
    if (threadIdx.x < 40) out[40 * blockIdx.x + threadIdx.x] = bins[threadIdx.x];
}

__global__ void histogram_by_atomics(const u8* in, u32* out) { count<cub::BLOCK_HISTO_ATOMIC>(in, out); }
__global__ void histogram_by_sorting(const u8* in, u32* out) { count<cub::BLOCK_HISTO_SORT>(in, out); }

__global__ void discontinuities(const int* in, int* flags, int* steps) {
    typedef cub::BlockDiscontinuity<int, 48> Discontinuity;
    typedef cub::BlockAdjacentDifference<int, 48> Difference;
    __shared__ Discontinuity::TempStorage flagging;
    __shared__ Difference::TempStorage subtracting;
    int items[3], heads[3], tails[3], differences[3];
    read(in, items);
    Discontinuity(flagging).FlagHeadsAndTails(heads, tails, items, [](int a, int b) { return a != b; });
    Difference(subtracting).SubtractLeft(items, differences, [](int a, int b) { return a - b; });
    for (int k = 0; k < 3; k++) heads[k] += 2 * tails[k];
    write(flags, heads);
    write(steps, differences);
}
