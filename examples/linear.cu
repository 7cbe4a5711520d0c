// y = x w^T on the tensor cores, as in a linear layer: x is m by k, w is n by k, and y is m by n.
#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda;

// Copies a TILE by DEPTH corner of a matrix to shared memory, with zeros beyond the matrix's edges.
template <int TILE, int DEPTH>
__device__ void stage(half (*tile)[DEPTH + 8], const half* matrix, int rows, int k, int first_row, int first_column) {
    bool is_aligned = k % 8 == 0 && reinterpret_cast<size_t>(matrix) % 16 == 0;
    for (int at = 8 * threadIdx.x; at < TILE * DEPTH; at += 8 * blockDim.x) {
        int row = first_row + at / DEPTH, column = first_column + at % DEPTH;
        half* to = &tile[at / DEPTH][at % DEPTH];
        size_t from = size_t(row) * k + column;
        if (is_aligned && row < rows && column < k) {
            *reinterpret_cast<int4*>(to) = *reinterpret_cast<const int4*>(matrix + from);
        } else {
            for (int i = 0; i < 8; i++) to[i] = row < rows && column + i < k ? matrix[from + i] : half(0);
        }
    }
}

// A block of four warps makes a TILE by TILE square of y, and each warp a quarter of that.
template <int TILE, int DEPTH>
__global__ void __launch_bounds__(128) linear(const half* x, const half* w, half* y, int m, int n, int k) {
    constexpr int PIECES = TILE / 32;  // of 16 by 16, along a side of a warp's quarter
    __shared__ alignas(32) half xs[TILE][DEPTH + 8], ws[TILE][DEPTH + 8];  // padded against bank conflicts
    __shared__ alignas(32) float finished[4][16 * 16];
    int warp = threadIdx.x / 32, top = warp / 2 * TILE / 2, left = warp % 2 * TILE / 2;

    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums[PIECES][PIECES];
    for (auto& row : sums)
        for (auto& sum : row) wmma::fill_fragment(sum, 0);

    for (int start = 0; start < k; start += DEPTH) {
        stage<TILE, DEPTH>(xs, x, m, k, blockIdx.y * TILE, start);
        stage<TILE, DEPTH>(ws, w, n, k, blockIdx.x * TILE, start);
        __syncthreads();
        for (int depth = 0; depth < DEPTH; depth += 16) {
            wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
            wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b[PIECES];
            for (int j = 0; j < PIECES; j++) wmma::load_matrix_sync(b[j], &ws[left + 16 * j][depth], DEPTH + 8);
            for (int i = 0; i < PIECES; i++) {
                wmma::load_matrix_sync(a, &xs[top + 16 * i][depth], DEPTH + 8);
                for (int j = 0; j < PIECES; j++) wmma::mma_sync(sums[i][j], a, b[j], sums[i][j]);
            }
        }
        __syncthreads();  // before the next round overwrites the tiles
    }

#pragma unroll
    for (int piece = 0; piece < PIECES * PIECES; piece++) {
        int i = piece / PIECES, j = piece % PIECES;
        wmma::store_matrix_sync(finished[warp], sums[i][j], 16, wmma::mem_row_major);
        __syncwarp();
        for (int at = threadIdx.x % 32; at < 16 * 16; at += 32) {
            int row = blockIdx.y * TILE + top + 16 * i + at / 16, column = blockIdx.x * TILE + left + 16 * j + at % 16;
            if (row < m && column < n) y[size_t(row) * n + column] = finished[warp][at];
        }
        __syncwarp();
    }
}
