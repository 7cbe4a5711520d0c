// wmma, mma and ldmatrix. Matrices are in row-major order, but one that is called `bt` is the transpose of B.
#include <mma.h>

#include "tensor_cores.cuh"

using namespace nvcuda::wmma;

// Each warp computes one tile of a * bt', which is 32 x 32 with an inner dimension of 64.
template <int M, int N, int K, class In, class Stored, class Out> __device__ void by_tiles(const Stored* a, const Stored* bt, Out* c) {
    int tile = global_id() / 32, row = tile / (32 / N) * M, column = tile % (32 / N) * N;
    fragment<matrix_a, M, N, K, In, row_major> left;
    fragment<matrix_b, M, N, K, In, col_major> right;
    fragment<accumulator, M, N, K, Out> sum;
    fill_fragment(sum, Out(0));
    for (int k = 0; k < 64; k += K) {
        load_matrix_sync(left, a + row * 64 + k, 64);
        load_matrix_sync(right, bt + column * 64 + k, 64);
        mma_sync(sum, left, right, sum);
    }
    store_matrix_sync(c + row * 32 + column, sum, 32, mem_row_major);
}

__global__ void wmma_halves(const half* a, const half* bt, float* c) { by_tiles<16, 16, 16, half>(a, bt, c); }
__global__ void wmma_half_sums(const half* a, const half* bt, half* c) { by_tiles<16, 16, 16, half>(a, bt, c); }
__global__ void wmma_tall(const half* a, const half* bt, float* c) { by_tiles<32, 8, 16, half>(a, bt, c); }
__global__ void wmma_wide(const nv_bfloat16* a, const nv_bfloat16* bt, float* c) { by_tiles<8, 32, 16, nv_bfloat16>(a, bt, c); }
__global__ void wmma_tf32(const float* a, const float* bt, float* c) { by_tiles<16, 16, 8, precision::tf32>(a, bt, c); }
__global__ void wmma_doubles(const double* a, const double* bt, double* c) { by_tiles<8, 8, 4, double>(a, bt, c); }
__global__ void wmma_bytes(const signed char* a, const signed char* bt, int* c) { by_tiles<16, 16, 16, signed char>(a, bt, c); }

// c = alpha * a * b + beta * c for any sizes. Nothing writes the rows and columns of the tiles that are beyond c.
__global__ void wmma_ragged(const half* a, const half* b, float* c, int m, int n, int inner, float alpha, float beta) {
    __shared__ __align__(32) half a_tile[16][24], b_tile[16][24];
    __shared__ __align__(32) float c_tile[16][20];
    int top = blockIdx.y * 16, start = blockIdx.x * 16;
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0.f);
    for (int k = 0; k < inner; k += 16) {
        for (int i = threadIdx.x; i < 256; i += 32) {
            int y = i / 16, x = i % 16;
            if (top + y < m) a_tile[y][x] = k + x < inner ? a[(top + y) * inner + k + x] : half(0);
            if (start + x < n) b_tile[y][x] = k + y < inner ? b[(k + y) * n + start + x] : half(0);
        }
        __syncwarp();
        load_matrix_sync(left, *a_tile, 24);
        load_matrix_sync(right, *b_tile, 24);
        mma_sync(sum, left, right, sum);
    }
    for (float& element : sum.x) element *= alpha;
    store_matrix_sync(*c_tile, sum, 20, mem_col_major);
    for (int i = threadIdx.x; i < 256; i += 32) {
        int y = i / 16, x = i % 16;
        if (top + y < m && start + x < n) c[(top + y) * n + start + x] = c_tile[x][y] + beta * c[(top + y) * n + start + x];
    }
}

// Like much real code, it counts on the order of an accumulator's elements.
__global__ void wmma_row_maxima(const float* x, float* maxima) {
    fragment<accumulator, 16, 16, 16, float> tile;
    load_matrix_sync(tile, x, 16, mem_row_major);
    for (int part = 0; part < 2; part++) {
        float most = fmaxf(fmaxf(tile.x[2 * part], tile.x[2 * part + 1]), fmaxf(tile.x[2 * part + 4], tile.x[2 * part + 5]));
        for (int step = 1; step < 4; step *= 2) most = fmaxf(most, __shfl_xor_sync(FULL_WARP, most, step));
        if (!member()) maxima[group() + 8 * part] = most;
    }
}

DEFINE_MMA(mma_bf16, "m16n8k16.row.col.f32.bf16.bf16.f32", float, "+f")
DEFINE_MMA(mma_tf32, "m16n8k8.row.col.f32.tf32.tf32.f32", float, "+f")
DEFINE_MMA(mma_s8, "m16n8k32.row.col.satfinite.s32.s8.s8.s32", int, "+r")

// These three have the sizes of by_tiles(), with a warp for each tile of 16 x 8.
__global__ void mma_from_global(const nv_bfloat16* a, const nv_bfloat16* bt, float* c) {
    int row = global_id() / 128 * 16, column = global_id() / 32 % 4 * 8;
    float sum[4] = {};
    for (int k = 0; k < 64; k += 16) {
        u32 left[4];
        load_rows(left, a + row * 64 + k, 128);
        const nv_bfloat16* right = bt + (column + group()) * 64 + k + member() * 2;
        mma_bf16(sum, left, word_at(right), word_at(right + 8));
    }
    store_sums(c + row * 32 + column, 32, sum);
}

__device__ void split(u32 value, u32& large, u32& small) {
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(large) : "f"(__uint_as_float(value)));
    small = __float_as_uint(__uint_as_float(value) - __uint_as_float(large));
}

// Three products of tf32 parts give nearly the precision of floats.
__global__ void mma_split_floats(const float* a, const float* bt, float* c) {
    int row = global_id() / 128 * 16, column = global_id() / 32 % 4 * 8;
    float sum[4] = {};
    for (int k = 0; k < 64; k += 8) {
        u32 left[4], large[4], small[4], b_large[2], b_small[2];
        load_rows(left, a + row * 64 + k, 256);
        for (int i = 0; i < 4; i++) split(left[i], large[i], small[i]);
        for (int i = 0; i < 2; i++) split(word_at(bt + (column + group()) * 64 + k + member() + 4 * i), b_large[i], b_small[i]);
        mma_tf32(sum, small, b_large[0], b_large[1]);
        mma_tf32(sum, large, b_small[0], b_small[1]);
        mma_tf32(sum, large, b_large[0], b_large[1]);
    }
    store_sums(c + row * 32 + column, 32, sum);
}

__global__ void mma_bytes(const int4* a, const int4* bt, int* c) {
    __shared__ int4 a_tile[32][5], b_tile[32][5];
    int t = threadIdx.x, row = t / 128 * 16, column = t / 32 % 4 * 8, sum[4] = {};
    (t < 128 ? a_tile : b_tile)[t % 128 / 4][t % 4] = (t < 128 ? a : bt)[t % 128];
    __syncthreads();
    u32 left[4], right[4];
    load_matrices(right, &b_tile[column + t % 8][lane_id() / 8]);
    for (int k = 0; k < 2; k++) {
        load_matrices(left, &a_tile[row + t % 16][2 * k + lane_id() / 16]);
        mma_s8(sum, left, right[2 * k], right[2 * k + 1]);
    }
    store_sums(c + row * 32 + column, 32, sum);
}

// The inclusive sums of 64 doubles, as two products with triangles of ones.
__device__ void mma_f64(double (&d)[2], double a, double b) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+d"(d[0]), "+d"(d[1]) : "d"(a), "d"(b));
}

__global__ void mma_scan(const double* x, double* sums) {
    double d[2] = {};
    for (int k = member(); k < 8; k += 4) {
        double total = 0;
        for (int i = 0; i < 8; i++) total += x[k * 8 + i];
        mma_f64(d, x[group() * 8 + k], k <= group());
        mma_f64(d, k < group(), total);
    }
    for (int i = 0; i < 2; i++) sums[2 * threadIdx.x + i] = d[i];
}

// Four warps make 64 x 64 of c. Three stages of asynchronous copies bring tiles whose 16-byte chunks are swizzled.
__global__ void mma_pipelined(const half* a, const half* b, float* c, int n, int inner) {
    constexpr int STAGES = 3;
    __shared__ int4 a_tiles[STAGES][64][4], b_tiles[STAGES][32][8];
    int t = threadIdx.x, lane = lane_id(), top = t / 64 * 32, start = t / 32 % 2 * 32;
    auto request = [&](int tile) {
        auto copy = [](int4* target, const half* source) {
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(target)), "l"(source) : "memory");
        };
        for (int i = t; i < 256 && tile * 32 < inner; i += 128) {
            copy(&a_tiles[tile % STAGES][i / 4][i % 4 ^ i / 8 % 4], a + (blockIdx.y * 64 + i / 4) * inner + tile * 32 + i % 4 * 8);
            copy(&b_tiles[tile % STAGES][i / 8][i % 8 ^ i / 8 % 8], b + (tile * 32 + i / 8) * n + blockIdx.x * 64 + i % 8 * 8);
        }
        asm volatile("cp.async.commit_group;");
    };
    float sums[2][4][4] = {};
    request(0), request(1);
    for (int tile = 0; tile * 32 < inner; tile++) {
        asm volatile("cp.async.wait_group 1;" ::: "memory");
        __syncthreads();
        request(tile + 2);
        for (int k = 0; k < 2; k++) {
            u32 left[2][4], right[2][4];
            for (int i = 0; i < 2; i++) {
                int row = top + 16 * i + lane % 16, depth = 16 * k + lane % 16;
                load_matrices(left[i], &a_tiles[tile % STAGES][row][(2 * k + lane / 16) ^ row / 2 % 4]);
                load_transposed(right[i], &b_tiles[tile % STAGES][depth][(start / 8 + 2 * i + lane / 16) ^ depth % 8]);
            }
            for (int i = 0; i < 2; i++)
                for (int j = 0; j < 4; j++) mma_f16(sums[i][j], left[i], right[j / 2][j % 2 * 2], right[j / 2][j % 2 * 2 + 1]);
        }
    }
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 4; j++)
            store_sums(c + (blockIdx.y * 64 + top + 16 * i) * n + blockIdx.x * 64 + start + 8 * j, n, sums[i][j]);
}

// Causal attention with heads of 16, and a softmax that is rescaled as it goes. A warp has 16 queries.
__global__ void mma_attention(const half* queries, const int4* keys, const int4* values, float* out, int length) {
    __shared__ int4 key_tile[16][3], value_tile[16][3];
    int t = threadIdx.x, lane = lane_id(), top = global_id() / 32 * 16;
    u32 query[4], key[4], value[4];
    load_rows(query, queries + top * 16, 32);
    float sums[2][4] = {}, most[2] = {-INFINITY, -INFINITY}, totals[2] = {};
    for (int start = 0; start < length; start += 16) {
        __syncthreads();
        (t < 32 ? key_tile : value_tile)[lane / 2][lane % 2] = (t < 32 ? keys : values)[start * 2 + lane];
        __syncthreads();
        if (start > top) continue;
        float scores[2][4] = {};
        load_matrices(key, &key_tile[lane % 8 + lane / 16 * 8][lane / 8 % 2]);
        for (int j = 0; j < 2; j++) mma_f16(scores[j], query, key[2 * j], key[2 * j + 1]);
        for (int part = 0; part < 2; part++) {
            float before = most[part];
            for (int i = 0; i < 4; i++) {
                float& score = scores[i / 2][2 * part + i % 2];
                score = start + i / 2 * 8 + member() * 2 + i % 2 > top + group() + 8 * part ? -INFINITY : score / 4;
                most[part] = fmaxf(most[part], score);
            }
            for (int step = 1; step < 4; step *= 2) most[part] = fmaxf(most[part], __shfl_xor_sync(FULL_WARP, most[part], step));
            float shrink = expf(before - most[part]);
            totals[part] *= shrink;
            for (int i = 0; i < 4; i++) {
                float& score = scores[i / 2][2 * part + i % 2];
                totals[part] += score = expf(score - most[part]);
                sums[i / 2][2 * part + i % 2] *= shrink;
            }
        }
        u32 weights[4];
        for (int i = 0; i < 4; i++) weights[i] = pair_of(scores[i / 2][i % 2 * 2], scores[i / 2][i % 2 * 2 + 1]);
        load_transposed(value, &value_tile[lane % 16][lane / 16]);
        for (int j = 0; j < 2; j++) mma_f16(sums[j], weights, value[2 * j], value[2 * j + 1]);
    }
    for (float& total : totals)
        for (int step = 1; step < 4; step *= 2) total += __shfl_xor_sync(FULL_WARP, total, step);
    for (int j = 0; j < 2; j++) {
        for (int i = 0; i < 4; i++) sums[j][i] /= totals[i / 2];
        store_sums(out + top * 16 + 8 * j, 16, sums[j]);
    }
}

// A few rows times a matrix, as in decoding. Nothing writes the other rows of the tile.
__global__ void mma_few_rows(const int4* a, const half* bt, float* c, int rows) {
    __shared__ int4 tile[16][9];
    int t = threadIdx.x, column = t / 32 * 8;
    if (t < rows * 8) tile[t / 8][t % 8] = a[t];
    __syncthreads();
    float sum[4] = {};
    for (int k = 0; k < 4; k++) {
        u32 left[4];
        load_matrices(left, &tile[t % 16][2 * k + lane_id() / 16]);
        const half* right = bt + (column + group()) * 64 + 16 * k + member() * 2;
        mma_f16(sum, left, word_at(right), word_at(right + 8));
    }
    for (int i = 0; i < 4; i++)
        if (group() + i / 2 * 8 < rows) c[(group() + i / 2 * 8) * 32 + column + member() * 2 + i % 2] = sum[i];
}

// Transposes 16 x 32 halves in registers.
__global__ void movmatrix_transpose(const u32* x, u32* transposed) {
    int row = threadIdx.x / 128, column = threadIdx.x / 32 % 4;
    u32 pair = x[(row * 8 + group()) * 16 + column * 4 + member()];
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    transposed[(column * 8 + group()) * 8 + row * 4 + member()] = pair;
}
