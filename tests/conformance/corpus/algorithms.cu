// Whole algorithms, as applications write them.
#include "common.cuh"

extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = global_id();
    if (i < n) y[i] += a * x[i];
}

extern "C" __global__ void tiled_matmul(const float* a, const float* b, float* c, int rows, int inner, int columns) {
    __shared__ float left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int start = 0; start < inner; start += 16) {
        left[y][x] = row < rows && start + x < inner ? a[row * inner + start + x] : 0;
        right[y][x] = column < columns && start + y < inner ? b[(start + y) * columns + column] : 0;
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    if (row < rows && column < columns) c[row * columns + column] = sum;
}

extern "C" __global__ void transpose(const short* in, short* out, int rows, int columns) {
    __shared__ short tile[32][33];
    int left = blockIdx.x * 32, top = blockIdx.y * 32, x = threadIdx.x;
    for (int y = threadIdx.y; y < 32; y += blockDim.y) {
        if (top + y < rows && left + x < columns) tile[y][x] = in[(top + y) * columns + left + x];
    }
    __syncthreads();
    for (int y = threadIdx.y; y < 32; y += blockDim.y) {
        if (left + y < columns && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y];
    }
}

extern "C" __global__ void stencil_3d(const double* in, double* out, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x + 1, y = blockIdx.y * blockDim.y + threadIdx.y + 1;
    int z = blockIdx.z * blockDim.z + threadIdx.z + 1, at = (z * n + y) * n + x;
    if (x >= n - 1 || y >= n - 1 || z >= n - 1) return;
    double around = in[at - 1] + in[at + 1] + in[at - n] + in[at + n] + in[at - n * n] + in[at + n * n];
    out[at] = 0.4 * in[at] + 0.1 * around;
}

extern "C" __global__ void game_of_life(u8* board, int steps) {
    __shared__ u8 cells[2][14][18];
    int x = threadIdx.x, y = threadIdx.y;
    cells[0][y][x] = board[y * 18 + x];
    for (int step = 0; step < steps; step++) {
        __syncthreads();
        int around = 0, alive = cells[step % 2][y][x];
        for (int dy = 13; dy <= 15; dy++) {
            for (int dx = 17; dx <= 19; dx++) around += cells[step % 2][(y + dy) % 14][(x + dx) % 18];
        }
        cells[1 - step % 2][y][x] = around == 3 || (alive && around == 4);
    }
    board[y * 18 + x] = cells[steps % 2][y][x];
}

// 128 complex points to a block of 64 threads.
extern "C" __global__ void fft(const float* in, float* out) {
    __shared__ float2 points[128];
    int t = threadIdx.x;
    const float2* signal = reinterpret_cast<const float2*>(in) + 128 * blockIdx.x;
    for (int i = t; i < 128; i += 64) points[__brev(i) >> 25] = signal[i];
    for (int span = 1; span < 128; span *= 2) {
        __syncthreads();
        int k = t % span, low = 2 * (t - k) + k;
        float sine, cosine;
        sincospif(-float(k) / span, &sine, &cosine);
        float2 a = points[low], b = points[low + span];
        float2 turned = {b.x * cosine - b.y * sine, b.x * sine + b.y * cosine};
        points[low] = {a.x + turned.x, a.y + turned.y};
        points[low + span] = {a.x - turned.x, a.y - turned.y};
    }
    __syncthreads();
    for (int i = t; i < 128; i += 64) reinterpret_cast<float2*>(out)[128 * blockIdx.x + i] = points[i];
}

extern "C" __global__ void bitonic_sort(int* keys) {
    extern __shared__ int sorting[];
    int t = threadIdx.x;
    sorting[t] = keys[global_id()];
    __syncthreads();
    for (int size = 2; size <= blockDim.x; size *= 2) {
        for (int step = size / 2; step; step /= 2) {
            int other = t ^ step;
            if (other > t && (sorting[t] > sorting[other]) == ((t & size) == 0)) {
                int mine = sorting[t];
                sorting[t] = sorting[other], sorting[other] = mine;
            }
            __syncthreads();
        }
    }
    keys[global_id()] = sorting[t];
}

// A sweep up a tree and one down it, by the largest block there is.
extern "C" __global__ void __launch_bounds__(1024) tree_scan(const int* in, int* out) {
    __shared__ int sums[1024];
    int t = threadIdx.x;
    sums[t] = in[t];
    for (int step = 1; step < 1024; step *= 2) {
        __syncthreads();
        if ((t + 1) % (2 * step) == 0) sums[t] += sums[t - step];
    }
    for (int step = 256; step; step /= 2) {
        __syncthreads();
        if ((t + 1) % (2 * step) == 0 && t + step < 1024) sums[t + step] += sums[t];
    }
    __syncthreads();
    out[t] = sums[t];
}

// A warp for each row.
extern "C" __global__ void softmax(const float* in, float* out, int columns) {
    int start = global_id() / 32 * columns;
    float top = __int_as_float(0xff800000), sum = 0;
    for (int k = lane_id(); k < columns; k += 32) top = fmaxf(top, in[start + k]);
    for (int step = 16; step; step /= 2) top = fmaxf(top, __shfl_xor_sync(FULL_WARP, top, step));
    for (int k = lane_id(); k < columns; k += 32) sum += expf(in[start + k] - top);
    for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(FULL_WARP, sum, step);
    for (int k = lane_id(); k < columns; k += 32) out[start + k] = expf(in[start + k] - top) / sum;
}

extern "C" __global__ void layer_norm_and_gelu(const float* in, float* out) {
    __shared__ float2 moments[128];
    int t = threadIdx.x;
    float x = in[global_id()];
    moments[t] = {x, x * x};
    for (int step = 64; step; step /= 2) {
        __syncthreads();
        if (t < step) moments[t].x += moments[t + step].x, moments[t].y += moments[t + step].y;
    }
    __syncthreads();
    float mean = moments[0].x / 128;
    x = (x - mean) * rsqrtf(moments[0].y / 128 - mean * mean + 1e-5f);
    out[global_id()] = 0.5f * x * (1 + erff(x * 0.70710678f));
}

extern "C" __global__ void n_body(const float* bodies, float* forces) {
    __shared__ float4 tile[32];
    const float4* all = reinterpret_cast<const float4*>(bodies);
    float4 me = all[global_id()];
    float3 force = {0, 0, 0};
    for (int start = 0; start < thread_count(); start += 32) {
        tile[threadIdx.x] = all[start + threadIdx.x];
        __syncthreads();
        for (float4 other : tile) {
            float dx = other.x - me.x, dy = other.y - me.y, dz = other.z - me.z;
            float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.5f), pull = other.w * inverse * inverse * inverse;
            force.x += dx * pull, force.y += dy * pull, force.z += dz * pull;
        }
        __syncthreads();
    }
    reinterpret_cast<float3*>(forces)[global_id()] = force;
}

extern "C" __global__ void sparse_product(const int* starts, const int* columns, const double* values, const double* x,
                                          double* y, int rows) {
    int row = global_id();
    if (row >= rows) return;
    double sum = 0;
    for (int k = starts[row]; k < starts[row + 1]; k++) sum += values[k] * x[columns[k]];
    y[row] = sum;
}

extern "C" __global__ void option_prices(const float* spot, const float* years, float* out) {
    float s = spot[global_id()], t = years[global_id()], spread = 0.3f * sqrtf(t);
    float d = (logf(s / 10) + 0.065f * t) / spread;
    out[global_id()] = s * normcdff(d) - 10 * expf(-0.02f * t) * normcdff(d - spread);
}

extern "C" __global__ void crc32(const u8* in, int length, u32* out) {
    __shared__ u32 table[256];
    for (int i = threadIdx.x; i < 256; i += blockDim.x) {
        u32 entry = i;
        for (int bit = 0; bit < 8; bit++) entry = entry >> 1 ^ (entry & 1 ? 0xedb88320 : 0);
        table[i] = entry;
    }
    __syncthreads();
    u32 crc = ~0u;
    for (int k = 0; k < length; k++) crc = table[u8(crc ^ in[length * global_id() + k])] ^ crc >> 8;
    out[global_id()] = ~crc;
}

extern "C" __global__ void random_normals(u64 seed, u32* raw, float* normals) {
    u64 state = seed + global_id();
    auto next = [&] {
        state = state * 6364136223846793005ull + 1442695040888963407ull;
        u32 mixed = (state >> 18 ^ state) >> 27;
        return __funnelshift_r(mixed, mixed, state >> 59);
    };
    for (int k = 0; k < 5; k++) raw[global_id()] = next();
    float radius = sqrtf(-2 * logf((next() % 60000 + 1) / 65536.0f)), angle = (next() >> 8) * (6.2831853f / (1 << 24));
    Column<float>(normals) << radius * cosf(angle) << radius * sinf(angle);
}

// Intrinsics keep the compiler from fusing, since one different rounding could change a count.
extern "C" __global__ void mandelbrot(u8* out, int width, int height) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y, steps = 0;
    if (column >= width || row >= height) return;
    float cx = column / 16.0f - 2, cy = row / 16.0f - 1, x = 0, y = 0;
    for (; steps < 60 && fmaf(x, x, __fmul_rn(y, y)) < 4; steps++) {
        float next = fmaf(x, x, fmaf(-y, y, cx));
        y = fmaf(2 * x, y, cy), x = next;
    }
    out[row * width + column] = steps;
}

// The table is filled one anti-diagonal at a time.
extern "C" __global__ void edit_distance(const u8* a, const u8* b, int* out) {
    __shared__ short table[41][41];
    int i = threadIdx.x + 1;
    table[i][0] = table[0][i] = i;
    if (i == 1) table[0][0] = 0;
    for (int diagonal = 2; diagonal <= 80; diagonal++) {
        __syncthreads();
        int j = diagonal - i;
        if (j < 1 || j > 40) continue;
        int differs = a[global_id()] != b[40 * blockIdx.x + j - 1];
        table[i][j] = min(table[i - 1][j - 1] + differs, min(table[i - 1][j], table[i][j - 1]) + 1);
    }
    out[global_id()] = table[i][40];
}
