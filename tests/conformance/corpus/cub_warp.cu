// CUB's warp primitives. Each kernel runs in blocks of 64 threads.
#include "common.cuh"
#include "cub_prelude.cuh"

#include <cub/warp/warp_exchange.cuh>
#include <cub/warp/warp_load.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cub/warp/warp_store.cuh>

struct Larger {
    template <class T> __device__ T operator()(T a, T b) const { return a < b ? b : a; }
};

__global__ void warp_reduce(const int* in, int* out, double* fractions) {
    __shared__ cub::WarpReduce<int>::TempStorage ints[3][2];
    __shared__ cub::WarpReduce<double>::TempStorage doubles[2];
    int warp = threadIdx.x / 32, value = in[global_id()], at = global_id() / 32;
    int sum = cub::WarpReduce<int>(ints[0][warp]).Sum(value);
    int partial = cub::WarpReduce<int>(ints[1][warp]).Sum(value, 19);
    int largest = cub::WarpReduce<int>(ints[2][warp]).Reduce(value, Larger());
    double eighths = cub::WarpReduce<double>(doubles[warp]).Sum(value / 8.0);
    if (lane_id() != 0) return;
    out[3 * at] = sum, out[3 * at + 1] = partial, out[3 * at + 2] = largest;
    fractions[at] = eighths;
}

__global__ void warp_segmented_reduce(const int* in, int* out) {
    __shared__ cub::WarpReduce<int>::TempStorage storage[2];
    int value = in[global_id()], is_head = lane_id() == 0 || value % 5 == 0;
    int sum = cub::WarpReduce<int>(storage[threadIdx.x / 32]).HeadSegmentedSum(value, is_head);
    if (is_head) out[global_id()] = sum;
}

// A size that is no power of two makes CUB work through shared memory.
__global__ void warps_of_seven(const int* in, int* out) {
    __shared__ cub::WarpReduce<int, 7>::TempStorage reducing[2];
    __shared__ cub::WarpScan<int, 7>::TempStorage scanning[2];
    if (lane_id() >= 7) return;
    int warp = threadIdx.x / 32, value = in[global_id()], prefix;
    int sum = cub::WarpReduce<int, 7>(reducing[warp]).Sum(value);
    cub::WarpScan<int, 7>(scanning[warp]).InclusiveSum(value, prefix);
    Column<int>(out) << (lane_id() == 0 ? sum : 0) << prefix;
}

__global__ void warp_scan(const int* in, i64* out) {
    __shared__ cub::WarpScan<int>::TempStorage whole[2];
    __shared__ cub::WarpScan<i64, 8>::TempStorage eighths[8];
    __shared__ cub::WarpScan<float, 16>::TempStorage halves[4];
    int value = in[global_id()], before, total;
    i64 wide;
    float highest;
    cub::WarpScan<int>(whole[threadIdx.x / 32]).ExclusiveSum(value, before, total);
    cub::WarpScan<i64, 8>(eighths[threadIdx.x / 8]).InclusiveSum(i64(value) * 1000000007, wide);
    cub::WarpScan<float, 16>(halves[threadIdx.x / 16]).InclusiveScan(float(value), highest, Larger());
    Column<i64>(out) << before << total << wide << i64(highest);
}

__global__ void warp_merge_sort(int* keys) {
    typedef cub::WarpMergeSort<int, 3, 16> Sort;
    __shared__ Sort::TempStorage storage[4];
    int mine[3];
    for (int k = 0; k < 3; k++) mine[k] = keys[3 * global_id() + k];
    Sort(storage[threadIdx.x / 16]).Sort(mine, [](int a, int b) { return a < b; });
    for (int k = 0; k < 3; k++) keys[3 * global_id() + k] = mine[k];
}

__global__ void warp_load_exchange_store(const int* in, int* out) {
    typedef cub::WarpLoad<int, 4, cub::WARP_LOAD_TRANSPOSE, 16> Load;
    typedef cub::WarpExchange<int, 4, 16> Exchange;
    typedef cub::WarpStore<int, 4, cub::WARP_STORE_VECTORIZE, 16> Store;
    __shared__ Load::TempStorage loading[4];
    __shared__ Exchange::TempStorage exchanging[4];
    __shared__ Store::TempStorage storing[4];
    int team = threadIdx.x / 16, start = global_id() / 16 * 64, items[4], striped[4];
    Load(loading[team]).Load(in + start, items, 50, -1);
    Exchange(exchanging[team]).BlockedToStriped(items, striped);
    Store(storing[team]).Store(out + start, striped);
}
