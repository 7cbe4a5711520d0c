// Heat spreading along a rod. This is a whole program for nvcc, and heat.py runs its kernels as they stand.
#include <cuda_runtime.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                                   \
    if (cudaError_t status = (call)) {                                \
        std::fprintf(stderr, "%s\n", cudaGetErrorString(status));     \
        std::exit(EXIT_FAILURE);                                      \
    }

constexpr int BLOCK = 128;
__constant__ float rate = 0.25f;

__global__ void warm(float* rod, uint32_t n) {
    uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) rod[i] = std::sin(M_PI * i / (n - 1));
}

template <class T> __global__ void step(const T* now, T* next, uint32_t n) {
    uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) next[i] = i == 0 || i == n - 1 ? 0 : now[i] + rate * (now[i - 1] - 2 * now[i] + now[i + 1]);
}

int main() {
    const uint32_t n = 65, grid = (n + BLOCK - 1) / BLOCK;
    float *now, *next;
    CHECK(cudaMalloc(&now, n * sizeof(float)));
    CHECK(cudaMalloc(&next, n * sizeof(float)));
    warm<<<grid, BLOCK>>>(now, n);
    for (int i = 0; i < 200; ++i) {
        step<<<grid, BLOCK>>>(now, next, n);
        std::swap(now, next);
    }
    std::vector<float> rod(n);
    CHECK(cudaMemcpy(rod.data(), now, n * sizeof(float), cudaMemcpyDeviceToHost));
    std::printf("The middle of the rod has cooled to %.4f\n", *std::max_element(rod.begin(), rod.end()));
}
