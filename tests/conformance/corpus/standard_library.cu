// libcu++: cuda::atomic and cuda::std.
#include <cuda/atomic>
#include <cuda/std/array>
#include <cuda/std/bit>
#include <cuda/std/complex>
#include <cuda/std/limits>
#include <cuda/std/tuple>

#include "common.cuh"

template <class T> using DeviceAtomic = cuda::atomic_ref<T, cuda::thread_scope_device>;

__global__ void atomic_references(const int* in, int* words, u64* longs, float* sum) {
    int value = in[global_id()];
    DeviceAtomic<int>(words[0]).fetch_add(value, cuda::memory_order_relaxed);
    DeviceAtomic<int>(words[1]).fetch_sub(value, cuda::memory_order_acq_rel);
    DeviceAtomic<int>(words[2]).fetch_max(value);
    DeviceAtomic<int>(words[3]).fetch_min(value);
    cuda::atomic_ref<int>(words[4]) ^= value;
    DeviceAtomic<float>(*sum).fetch_add(value);
    DeviceAtomic<u64> product(*longs);
    u64 seen = product.load(cuda::memory_order_acquire);
    while (!product.compare_exchange_weak(seen, seen * (value | 1))) {}
}

// One warp publishes plain data with a releasing store, and another acquires it.
__global__ void message_passing(const int* in, int* out) {
    __shared__ int message[32], flags[32];
    int lane = lane_id();
    if (threadIdx.x < 32) flags[lane] = 0;
    __syncthreads();
    cuda::atomic_ref<int, cuda::thread_scope_block> flag(flags[lane]);
    if (threadIdx.x >= 32) {
        message[lane] = in[32 * blockIdx.x + lane] * 2;
        flag.store(1, cuda::memory_order_release);
    } else {
        while (flag.load(cuda::memory_order_acquire) == 0) {}
        out[32 * blockIdx.x + lane] = message[lane];
    }
}

__device__ cuda::atomic<u32, cuda::thread_scope_device> arrivals{0};

__global__ void atomic_variable(u32* out) {
    if (++arrivals == thread_count()) *out = arrivals.exchange(0);
}

__global__ void containers_and_bits(const u32* in, u32* out) {
    namespace std = cuda::std;
    u32 x = in[global_id()];
    std::array<u32, 4> parts = {x & 255, x >> 8 & 255, x >> 16 & 255, x >> 24};
    std::swap(parts[x % 4], parts[0]);
    auto [low, high] = std::make_tuple(parts.front(), u64(parts.back()) << 33);
    Column<u32>(out) << low << u32(high >> 30) << std::popcount(x) << std::countr_zero(x) << std::rotl(x, 7)
                     << std::bit_ceil(parts[1]) << std::bit_cast<u32>(float(x))
                     << (std::make_tuple(parts[0], parts[1]) < std::make_tuple(parts[2], parts[3]))
                     << std::numeric_limits<u32>::max() - x;
}

__global__ void complex_functions(const float* in, float* out) {
    typedef cuda::std::complex<float> Complex;
    int i = global_id();
    Complex a(in[4 * i], in[4 * i + 1]), b(in[4 * i + 2], in[4 * i + 3]);
    Complex results[] = {a * b, a / b, exp(a), sqrt(b), Complex(abs(a), arg(a))};
    Column<float> column(out);
    for (Complex result : results) column << result.real() << result.imag();
}
