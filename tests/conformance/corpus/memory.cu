// Every memory space, variables with initialisers, parameters, and launch shapes.
#include "common.cuh"

__global__ void grid_stride(const int* in, int* inout, int n) {
    for (int i = global_id(); i < n; i += thread_count()) inout[i] += in[n - 1 - i];
}

__global__ void indices_in_3d(u32* out) {
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    u32 lane, *mine = out + 3 * (block * blockDim.x * blockDim.y * blockDim.z + thread);
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    mine[0] = threadIdx.x | threadIdx.y << 8 | threadIdx.z << 16;
    mine[1] = blockIdx.x | blockIdx.y << 8 | blockIdx.z << 16 | gridDim.z << 24;
    mine[2] = lane + warpSize;
}

__global__ void static_shared(const int* in, int* out) {
    __shared__ int words[100];
    __shared__ u8 low_bytes[100];
    __shared__ double scale;
    int t = threadIdx.x;
    words[t] = in[global_id()];
    low_bytes[t] = words[t];
    if (t == 99) scale = blockIdx.x + 0.5;
    __syncthreads();
    out[global_id()] = words[99 - t] + low_bytes[t * 7 % 100] * int(2 * scale);
}

__global__ void dynamic_shared(const int* in, i64* out) {
    extern __shared__ i64 pool[];
    __shared__ short offset;
    int n = blockDim.x, t = threadIdx.x;
    i64* squares = pool;
    short* copies = reinterpret_cast<short*>(squares + n);
    int value = in[global_id()];
    squares[t] = i64(value) * value;
    copies[t] = value;
    if (t == 0) offset = 3 + blockIdx.x;
    __syncthreads();
    u32 size;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(size));
    out[global_id()] = squares[(t + offset) % n] - copies[n - 1 - t] + size;
}

__global__ void large_shared(int words, u32* out) {
    extern __shared__ u32 table[];
    for (int i = threadIdx.x; i < words; i += blockDim.x) table[i] = i * 2654435761u + blockIdx.x;
    __syncthreads();
    out[global_id()] = table[words - 1 - threadIdx.x * 61];
}

__global__ void local_array(const u8* in, int* out) {
    int counts[16] = {};
    short recent[5] = {1, 2, 3, 4, 5};
    for (int k = 0; k < 24; k++) {
        u8 value = in[global_id() * 24 + k];
        counts[value % 16] += recent[value % 5];
        recent[k % 5] = value - 100;
    }
    Column<int> column(out);
    for (int k = 0; k < 4; k++) column << counts[(threadIdx.x + 5 * k) % 16];
}

__constant__ float TAPS[5] = {0.0625f, 0.25f, 0.375f, 0.25f, 0.0625f};
__constant__ signed char SHIFTS[2][4] = {{-2, -1, 0, 1}, {7}};

__global__ void constant_memory(const int* in, float* out) {
    int i = global_id();
    float sum = SHIFTS[i & 1][in[i] & 3];
    for (int k = 0; k < 5; k++) sum += TAPS[(k + i) % 5] * in[i + k];
    out[i] = sum;
}

struct Element {
    char symbol[3];
    short number;
    double weight;
    const Element* next;
};
__device__ int primes[8] = {2, 3, 5, 7, 11, 13};
__device__ int* third_prime = &primes[2];
__device__ const char* names[] = {"zero", "one", "", "three\tand \"more\""};
__device__ Element heavier[2] = {{"Be", 4, 9.0122, nullptr}, {"B", 5, 10.81, nullptr}};
__device__ Element elements[3] = {{"H", 1, 1.008, heavier}, {"He", 2, 4.0026, nullptr}, {"Li", -3, 6.94, heavier + 1}};
__constant__ const int* last_prime = primes + 5;
__device__ u64 never_set[4];

__global__ void initialised_variables(int* out) {
    int t = threadIdx.x, chain = 0;
    u32 hash = 0;
    for (const char* c = names[t % 4]; *c; c++) hash = hash * 31 + *c;
    for (const Element* e = &elements[t % 3]; e; e = e->next) chain += e->symbol[1] + e->number * int(e->weight * 100);
    Column<int>(out) << primes[t % 8] << third_prime[t % 3 - 1] << last_prime[-(t % 6)] << hash << chain
                     << int(never_set[t % 4]) + 1;
}

__device__ int mailbox[64];

__global__ void written_variables(const int* in, int* out) {
    static __device__ int sender;
    mailbox[threadIdx.x] = in[threadIdx.x];
    if (threadIdx.x == 5) sender = in[5] & 63;
    __syncthreads();
    out[threadIdx.x] = mailbox[threadIdx.x ^ sender];
}

__constant__ int CONSTANTS[4] = {10, 20, 30, 40};
__device__ __noinline__ int read_anywhere(const int* p, int at) { return p[at]; }
__device__ __noinline__ void add_anywhere(int* p, int value) { *p += value; }

// One load and one store reach a different space in each lane.
__global__ void generic_pointers(int* inout, int* out) {
    __shared__ int shared[64][4];
    int t = threadIdx.x, local[4];
    for (int k = 0; k < 4; k++) shared[t][k] = 100 * t + k, local[k] = -t - k;
    int* writable[] = {inout + 4 * global_id(), shared[t], local};
    add_anywhere(writable[t % 3] + t % 4, 1000);
    const int* p = t % 5 == 4 ? CONSTANTS : writable[t % 3];
    Column<int>(out) << read_anywhere(p, t % 4) << read_anywhere(p, 3 - t % 4)
                     << __isGlobal(writable[t % 3]) + 2 * __isShared(p) + 4 * __isLocal(p);
}

struct Settings {
    signed char bias;
    double scale;
    short table[6];
    int count;
};

__global__ void struct_parameter(u8 first, Settings settings, bool negate, int3 steps, double* out) {
    int t = threadIdx.x;
    settings.table[t % 6] += t;  // each thread changes a copy of its own
    double sum = settings.table[t % 6] + settings.table[t / 2 % settings.count] * settings.scale + settings.bias;
    out[t] = (negate ? -sum : sum) + first + steps.x * t + steps.y - steps.z;
}

__device__ __noinline__ int look_up(const Settings& settings, int at) { return settings.table[at] + settings.bias; }

__global__ void grid_constant_parameter(const __grid_constant__ Settings settings, int* out) {
    out[threadIdx.x] = look_up(settings, threadIdx.x % settings.count);
}

__global__ void scalar_parameters(signed char a, u16 b, int c, i64 d, float e, double f, const int* none, double* out) {
    double values[] = {double(a), double(b), double(c), double(d), e, f, double(none == nullptr)};
    out[threadIdx.x] = values[threadIdx.x];
}

__global__ void vector_accesses(const int* in, int* out) {
    __shared__ int4 stage[48];
    int t = threadIdx.x;
    int4 quad = reinterpret_cast<const int4*>(in)[t];
    short2 pair = reinterpret_cast<const short2*>(in)[t];
    uchar4 pixel = reinterpret_cast<const uchar4*>(in)[t + 48];
    longlong2 wide = reinterpret_cast<const longlong2*>(in)[47 - t];
    stage[t] = make_int4(quad.w, quad.x ^ pair.y, quad.y ^ pixel.z, wide.y >> 16);
    __syncthreads();
    reinterpret_cast<int4*>(out)[t] = stage[47 - t];
    reinterpret_cast<uchar4*>(out + 192)[t] = make_uchar4(pixel.w, pixel.x, pair.x, quad.z);
    reinterpret_cast<int2*>(out + 240)[t] = reinterpret_cast<int2*>(stage)[t];
}

__global__ void cache_hints(const float* __restrict__ in, float* __restrict__ out) {
    int i = global_id(), n = thread_count();
    float4 quad = __ldg(reinterpret_cast<const float4*>(in) + i);
    __stcg(out + i, quad.x + quad.w);
    __stcs(out + n + i, __ldg(in + i) - __ldca(in + n + i));
    __stwt(out + 2 * n + i, __ldcg(in + 2 * n + i) + __ldcs(in + 3 * n + i));
    __stwb(out + 3 * n + i, __ldcv(in + i) + __ldlu(in + i + 1));
}

__global__ void copy_and_fill(const u8* in, u8* out) {
    int t = global_id(), length = t % 23;
    u8 buffer[32];
    memset(buffer, t, sizeof buffer);
    memcpy(buffer + t % 7, in + 3 * t + 1, length);
    memcpy(out + 40 * t + 1, buffer, sizeof buffer);
    memset(out + 40 * t + 33, 0xA5, t % 8);
}

__global__ void array_of_structs(const int* in, int* out) {
    struct Particle {
        char kind;
        int position[3];
        short charge;
        i64 id;
    };
    __shared__ Particle particles[40];
    int t = threadIdx.x;
    Particle mine;
    mine.kind = t % 3, mine.charge = -t, mine.id = i64(in[t]) * 4096;
    for (int k = 0; k < 3; k++) mine.position[k] = in[40 * k + t];
    particles[t] = mine;
    __syncthreads();
    Particle other = particles[t * 11 % 40];
    Column<int>(out) << other.position[other.kind] << other.charge << int(other.id >> 8);
}

__global__ void device_heap(int* out) {
    struct Node {
        int value;
        Node* next;
    };
    __shared__ int* common;
    int t = threadIdx.x;
    if (t == 0) common = static_cast<int*>(malloc(blockDim.x * sizeof(int)));
    __syncthreads();
    Node* head = nullptr;
    for (int k = 0; k <= t % 4; k++) head = new Node{global_id() + k, head};
    int digest = 0;
    while (head) {
        Node* next = head->next;
        digest = digest * 7 + head->value;
        delete head;
        head = next;
    }
    common[t] = digest;
    __syncthreads();
    out[global_id()] = common[blockDim.x - 1 - t];
    __syncthreads();
    if (t == 0) free(common);
}
