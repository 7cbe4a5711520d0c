// Branches, loops and calls, with every lane taking its own path.
#include "common.cuh"

__global__ void dense_switch(const u8* program, u32* out) {
    u32 x = global_id();
    for (int pc = 0; pc < 16; pc++) {
        switch (program[16 * global_id() + pc] % 14) {
            case 0: x += 7; break;
            case 1: x *= 13; break;
            case 2: x ^= x >> 3;  // falls through
            case 3: x -= pc; break;
            case 4: x = __brev(x); break;
            case 5: continue;
            case 6: x = x / (pc + 1) + 5; break;
            case 7: pc++; break;
            case 8: x = ~x; break;
            case 9: x += __popc(x); break;
            case 10: x = x << 5 | x >> 27; break;
            case 11:
                if (x % 8 == 0) {
                    out[global_id()] = pc;
                    return;
                }
                break;
            default: x |= 0x100;
        }
        x++;
    }
    out[global_id()] = x;
}

__global__ void sparse_switch(const int* in, int* out) {
    int value = in[global_id()], result;
    switch (value * value * value) {
        case -125: result = 1; break;
        case -8: case 8: result = value * 50; break;
        case 0: result = threadIdx.x; break;
        case 343: result = in[0]; break;
        default: result = -value;
    }
    out[global_id()] = result;
}

__global__ void nested_loops(const int* in, int* out) {
    int limit = in[global_id()], sum = 0;
    for (int i = 0; i < limit; i++) {
        if (i % 3 == 1) continue;
        for (int j = i;; j++) {
            if ((i + j + limit) % 5 == 0) break;
            int k = j;
            do {
                if (k & 4) continue;
                sum += k ^ i;
            } while ((k /= 2) > 1);
        }
        if (sum > 900) break;
    }
    out[global_id()] = sum;
}

// The loop has two entries, so no nesting of structured loops describes it.
__global__ void gotos(const int* in, int* out) {
    int x = in[global_id()], steps = 0;
    if (x & 1) goto odd;
even:
    x = x / 2 + steps % 2;
    if (++steps > 20) goto done;
    if (x % 3 == 0) goto even;
odd:
    x = x * 3 + in[x % 64] % 4;
    if (x > 5000) goto done;
    steps++;
    goto even;
done:
    Column<int>(out) << x << steps;
}

__global__ void collatz(int* out) {
    int steps = 0;
    for (u64 x = global_id() + 1; x != 1; steps++) x = x % 2 ? 3 * x + 1 : x / 2;
    out[global_id()] = steps;
}

// The guarded loads would be out of bounds.
__global__ void short_circuits(const int* in, int n, int* out) {
    int i = global_id();
    const int* maybe = i % 3 ? nullptr : in + i % n;
    out[i] = (i < n && in[i] > 50) + 2 * (i == 0 || i > n || in[i - 1] % 2) + 4 * (maybe ? *maybe : -1);
}

__global__ void binary_search(const int* keys, int* out) {
    int low = 0, high = 1000, key = keys[global_id()];
    while (low < high) {
        int middle = (low + high) / 2;
        if (middle * middle < key) low = middle + 1;
        else high = middle;
    }
    out[global_id()] = low;
}

__device__ __noinline__ double mixed(signed char a, u16 b, bool c, float d, i64 e) {
    return (c ? a : b) + double(d) + e;
}
__device__ __noinline__ signed char narrowed(int x) { return x * 5; }
__device__ __noinline__ void divide(int x, int by, int& quotient, int* rest) { quotient = x / by, *rest = x % by; }

__global__ void plain_calls(const int* in, double* out) {
    int x = in[global_id()], quotient = 0, rest = 0;
    if (x % 4) divide(x, 7, quotient, &rest);
    Column<double>(out) << mixed(x, x, x & 1, x / 4.0f, i64(x) * 65536) << narrowed(x) << quotient << rest;
}

struct Bundle {
    u8 tag;
    short parts[3];
    double weight;
    float2 where;
};

__device__ __noinline__ Bundle advance(Bundle bundle, int at) {
    bundle.parts[at] += bundle.tag++;
    bundle.weight *= 2;
    bundle.where = make_float2(bundle.where.y, -bundle.where.x);
    return bundle;
}

__global__ void structs_by_value(const int* in, double* out) {
    int x = in[global_id()];
    Bundle first = {u8(x), {1, short(-x), 3}, x / 8.0, {1.5f, float(x)}}, last = first;
    for (int k = 0; k <= x % 4; k++) last = advance(last, (x + k) % 3);
    Column<double>(out) << last.tag << last.parts[0] << last.parts[1] << last.parts[2] << last.weight << last.where.x
                        << first.parts[x % 3];
}

// The recursions are shallow, to fit in the default stack even when built for debugging.
__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ int pong(int n, int x);
__device__ __noinline__ int ping(int n, int x) { return n == 0 ? x : 2 * pong(n - 1, x + n) + 1; }
__device__ __noinline__ int pong(int n, int x) { return n == 0 ? -x : ping(n - 1, x ^ n) - n; }

__global__ void recursion(const int* in, int* out) {
    int n = in[global_id()];
    Column<int>(out) << fibonacci(n) << ping(n, threadIdx.x);
}

// Each level has an array of its own, and writes to its caller's.
__device__ __noinline__ int descend(int depth, int* above) {
    int mine[3] = {above[0] + depth, above[1] * 2, above[2] - 1};
    int below = depth ? descend(depth - 1, mine) : 0;
    above[depth % 3] += mine[(depth + 1) % 3];
    return below + mine[(depth + 2) % 3];
}

__global__ void recursion_with_frames(const int* in, int* out) {
    int top[3] = {global_id(), 1, 2}, result = descend(in[global_id()], top);
    Column<int>(out) << result << top[0] << top[1] << top[2];
}

typedef int (*Operation)(int, int);
__device__ int add(int a, int b) { return a + b; }
__device__ int subtract(int a, int b) { return a - b; }
__device__ int gcd(int a, int b) {
    while (b) {
        int rest = a % b;
        a = b, b = rest;
    }
    return a;
}
__device__ Operation operations[] = {add, subtract, gcd};
__device__ __noinline__ int twice(Operation operation, int a, int b) { return operation(operation(a, b), b); }

__global__ void function_pointers(const int* in, int* out) {
    int x = in[global_id()];
    Operation chosen = operations[x % 3];
    Column<int>(out) << chosen(x, 360) << twice(x & 4 ? add : gcd, x, 84) << (chosen == subtract);
}

struct Shape {
    int size;
    __device__ explicit Shape(int size) : size(size) {}
    __device__ virtual ~Shape() {}
    __device__ virtual int area() const = 0;
    __device__ virtual int corners() const { return 0; }
};
struct Square : Shape {
    using Shape::Shape;
    __device__ int area() const override { return size * size; }
    __device__ int corners() const override { return 4; }
};
struct Ring : Shape {
    int hole;
    __device__ Ring(int size, int hole) : Shape(size), hole(hole) {}
    __device__ int area() const override { return 3 * (size * size - hole * hole); }
};
__device__ __noinline__ int describe(const Shape& shape) { return 10 * shape.area() + shape.corners(); }

__global__ void virtual_calls(const int* in, int* out) {
    int x = in[global_id()];
    Square square(x);
    Ring ring(x, 2);
    Shape* made = x % 3 ? static_cast<Shape*>(new Square(x + 1)) : new Ring(x, 1);
    Column<int>(out) << describe(x & 1 ? static_cast<Shape&>(square) : ring) << describe(*made);
    delete made;
}

template <class F> __device__ __noinline__ void repeat(int times, F body) {
    for (int k = 0; k < times; k++) body(k);
}

__global__ void lambdas(const int* in, int* out) {
    int x = in[global_id()], sum = 0;
    repeat(x % 7, [&sum, x](int k) { repeat(k, [&](int j) { sum += x * j + k; }); });
    out[global_id()] = sum;
}
