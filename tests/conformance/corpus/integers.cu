// Integer arithmetic of every width, and the integer intrinsics.
#include "common.cuh"

template <class S, class U> __device__ void narrow_arithmetic(S a, S b, S* out) {
    U x = a, y = b;
    Column<S>(out) << S(a + b) << S(a - b) << S(a * b) << S(b ? a / b : 0) << S(b ? a % b : 0) << S(y ? x / y : 0)
                   << S(a >> (y & 7)) << S(x >> (y & 7)) << S(x << (y & 7)) << S(a < b) << S(x < y) << S(~a ^ -b);
}

__global__ void bytes(const signed char* a, const signed char* b, signed char* out) {
    narrow_arithmetic<signed char, u8>(a[global_id()], b[global_id()], out);
}

__global__ void shorts(const short* a, const short* b, short* out) {
    narrow_arithmetic<short, u16>(a[global_id()], b[global_id()], out);
}

template <class S, class U> __device__ void wide_arithmetic(S a, S b, S* out) {
    constexpr int bits = 8 * sizeof(S);
    U x = a, y = b;
    int count = y % bits;
    S divisor = (b >> count) | 2;
    Column<S>(out) << x + y << x - y << x * y << a / divisor << a % divisor << x / U(divisor) << x % U(divisor)
                   << (a >> count) << (x >> count) << (x << count) << min(a, b) << max(x, y) << abs(divisor)
                   << (a > b) - (a < b) << ((x & ~y) | (y >> 3));
}

__global__ void ints(const int* a, const int* b, int* out) {
    wide_arithmetic<int, u32>(a[global_id()], b[global_id()], out);
}

__global__ void longs(const i64* a, const i64* b, i64* out) {
    wide_arithmetic<i64, u64>(a[global_id()], b[global_id()], out);
}

__global__ void int128(const u64* a, const u64* b, u64* out) {
    typedef unsigned __int128 u128;
    u64 p = a[global_id()], q = b[global_id()];
    u128 x = u128(p) << 64 | q, y = u128(q >> (p & 63)) * (p >> 20) | 2;
    __int128 s = x;
    u128 results[] = {x + y, x - y, x * y, x / y, x % y, u128(s / __int128(y)), u128(s % 1000003),
                      x << (q & 127), x >> (q & 127), u128(s >> (p & 127)), u128(s < __int128(y)),
                      u128(double(y))};
    Column<u64> column(out);
    for (u128 result : results) column << u64(result) << u64(result >> 64);
}

__global__ void constant_divisors(const i64* in, i64* out) {
    i64 w = in[global_id()];
    int a = w;
    Column<i64>(out) << a / 3 << a / -7 << a % 10 << a / 16 << a % 8 << u32(a) / 7 << u32(a) % 1000 << w / 10
                     << w % 1000000007 << u64(w) / 19 << short(a) / 5 << u8(a) % 3;
}

__global__ void bit_intrinsics(const u64* in, u32* out) {
    u64 w = in[global_id()] >> (threadIdx.x % 64);
    u32 a = w, b = in[global_id()] >> 32;
    Column<u32>(out) << __popc(a) << __popcll(w) << __clz(a) << __clzll(w) << __ffs(a) << __ffsll(w << 9) << __brev(a)
                     << u32(__brevll(w) >> 20) << __byte_perm(a, b, b & 0x7777) << __funnelshift_l(a, b, b)
                     << __funnelshift_r(a, b, b) << __funnelshift_lc(a, b, b & 63) << __funnelshift_rc(a, b, b & 63)
                     << __fns(b, a & 31, 2) << (a << 13 | a >> 19);
}

__global__ void multiply_intrinsics(const i64* x, const i64* y, i64* out) {
    i64 p = x[global_id()], q = y[global_id()];
    int a = p, b = q, c = p >> 40;
    Column<i64>(out) << __mulhi(a, b) << __umulhi(a, b) << __mul64hi(p, q) << __umul64hi(p, q) << __mul24(a, b)
                     << __umul24(a, b) << __sad(a, b, c) << __usad(a, b, c) << __hadd(a, b) << __rhadd(a, b)
                     << __uhadd(a, b) << __urhadd(a, b) << i64(a) * b + c << __dp4a(a, b, c)
                     << __dp4a(u32(a), u32(b), u32(c)) << __dp2a_lo(a, b, c) << __dp2a_hi(a, b, c);
}

__global__ void simd_in_a_word(const u32* x, const u32* y, u32* out) {
    u32 a = x[global_id()], b = y[global_id()];
    Column<u32>(out) << __vadd2(a, b) << __vadd4(a, b) << __vsub4(a, b) << __vaddss2(a, b) << __vaddus4(a, b)
                     << __vsubss4(a, b) << __vabs2(a) << __vneg4(a) << __vavgu4(a, b) << __vmaxs2(a, b)
                     << __vminu4(a, b) << __vcmpgtu4(a, b) << __vsetlts2(a, b) << __vabsdiffu4(a, b) << __vsadu4(a, b);
}

__global__ void bit_fields(const u32* in, int* out) {
    struct Packed {
        int low : 5;
        u32 middle : 11;
        int high : 13;
        u32 flags : 3;
    } packed;
    u32 word = in[global_id()];
    memcpy(&packed, &word, 4);
    Column<int> column(out);
    column << packed.low << packed.middle << packed.high << packed.flags;
    packed.middle += packed.low;
    packed.flags ^= 5;
    memcpy(&word, &packed, 4);
    column << word;
}

// Inline assembly, with a scope and registers of its own, and a carry that crosses instructions.
__global__ void inline_assembly(const u32* x, const u32* y, u32* out) {
    u32 a = x[global_id()], b = y[global_id()], low, middle, high, larger, lane, below;
    asm("add.cc.u32 %0, %3, %4; addc.cc.u32 %1, %4, %4; addc.u32 %2, 0, 0;"
        : "=&r"(low), "=&r"(middle), "=r"(high) : "r"(a), "r"(b));
    asm("{ .reg .pred p; .reg .u32 t; mov.u32 t, %1; setp.lt.u32 p, t, %2; @p mov.u32 t, %2; mov.u32 %0, t; }"
        : "=r"(larger) : "r"(a), "r"(b));
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    asm("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
    Column<u32>(out) << low << middle << high << larger << lane << below;
}
