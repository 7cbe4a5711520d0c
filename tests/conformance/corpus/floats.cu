// Arithmetic and conversions in f32, f64, half and bfloat16.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuComplex.h>

#include "common.cuh"

template <class T> __device__ void basic_arithmetic(T a, T b, T* out) {
    Column<T>(out) << a + b << a - b << a * b << a / b << 1 / a << sqrt(a) << fma(a, b, a) << -fabs(b) << fmin(a, b)
                   << fmax(a, b) << copysign(a, b) << floor(a) << ceil(a) << trunc(a) << rint(a) << round(a)
                   << T((a < b) + 2 * (a >= b) + 4 * (a != b) + 8 * isnan(a) + 16 * isinf(a) + 32 * isfinite(b));
}

__global__ void f32_arithmetic(const float* a, const float* b, float* out) {
    basic_arithmetic(a[global_id()], b[global_id()], out);
}

__global__ void f64_arithmetic(const double* a, const double* b, double* out) {
    basic_arithmetic(a[global_id()], b[global_id()], out);
}

#define ROUNDED(function, ...) \
    function##_rn(__VA_ARGS__) << function##_rz(__VA_ARGS__) << function##_ru(__VA_ARGS__) << function##_rd(__VA_ARGS__)

__global__ void f32_directed_rounding(const float* x, const float* y, float* out) {
    float a = x[global_id()], b = y[global_id()];
    Column<float>(out) << ROUNDED(__fadd, a, b) << ROUNDED(__fmul, a, b) << ROUNDED(__fdiv, a, b) << ROUNDED(__frcp, a)
                       << ROUNDED(__fsqrt, a) << ROUNDED(__fmaf, a, b, b) << __saturatef(a);
}

__global__ void f64_directed_rounding(const double* x, const double* y, double* out) {
    double a = x[global_id()], b = y[global_id()];
    Column<double>(out) << ROUNDED(__dadd, a, b) << ROUNDED(__dmul, a, b) << ROUNDED(__ddiv, a, b)
                        << ROUNDED(__drcp, a) << ROUNDED(__dsqrt, a) << ROUNDED(__fma, a, b, b);
}

__global__ void floats_to_integers(const double* in, i64* out) {
    double d = in[global_id()];
    float f = d;
    Column<i64>(out) << ROUNDED(__float2int, f) << ROUNDED(__float2uint, f) << ROUNDED(__float2ll, f)
                     << ROUNDED(__double2int, d) << ROUNDED(__double2ull, d) << int(f) << i64(d) << llround(d)
                     << __float_as_int(f) << __double2hiint(d) << __double2loint(d);
}

__global__ void integers_to_floats(const i64* in, float* singles, double* doubles) {
    i64 w = in[global_id()] >> (threadIdx.x % 48);
    Column<float>(singles) << ROUNDED(__int2float, w) << ROUNDED(__ull2float, w) << ROUNDED(__double2float, double(w))
                           << float(short(w)) << float(u8(w));
    Column<double>(doubles) << ROUNDED(__ll2double, w) << double(u32(w)) << __hiloint2double(0x40000000 | u16(w), w);
}

// Compensated summation works only if every operation rounds just as it is written.
__global__ void kahan_sum(const float* in, int n, float* out) {
    float sum = 0, lost = 0;
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        float term = in[i] - lost, next = sum + term;
        lost = (next - sum) - term;
        sum = next;
    }
    Column<float>(out) << sum << lost;
}

__global__ void complex_numbers(const double* in, double* out) {
    int i = global_id();
    cuDoubleComplex a = make_cuDoubleComplex(in[4 * i], in[4 * i + 1]), b = {in[4 * i + 2], in[4 * i + 3]};
    cuDoubleComplex product = cuCmul(a, cuConj(b)), quotient = cuCdiv(a, b);
    Column<double>(out) << product.x << product.y << quotient.x << quotient.y << cuCabs(a);
}

__global__ void half_arithmetic(const half* x, const half* y, half* out) {
    half a = x[global_id()], b = y[global_id()];
    Column<half>(out) << a + b << a - b << a * b << -a << __habs(a) << __hfma(a, b, a) << __hfma_relu(a, b, b)
                      << __hadd_sat(a, b) << __hmax(a, b) << __hmin_nan(a, b) << hfloor(a) << hrint(a)
                      << (a < b ? a : b) << half(__hisnan(a) + 2 * __hgeu(a, b));
}

__global__ void half_maths(const half* x, const half* y, half* out) {
    half a = x[global_id()], b = y[global_id()];
    Column<half>(out) << a / b << hsqrt(a) << hrsqrt(a) << hrcp(a) << hexp(a) << hexp2(a) << hexp10(a) << hlog(a)
                      << hlog2(a) << hsin(a) << hcos(a);
}

__global__ void half2_arithmetic(const half* x, const half* y, half* out) {
    half2 a = reinterpret_cast<const half2*>(x)[global_id()], b = reinterpret_cast<const half2*>(y)[global_id()];
    Column<half2>(reinterpret_cast<half2*>(out))
        << a + b << a * b << __hfma2(a, b, a) << __hneg2(a) << __hmax2(a, b) << __hmul2_sat(a, b) << __hlt2(a, b)
        << __lowhigh2highlow(a) << __highs2half2(a, b) << __half2half2(__low2half(b)) << h2trunc(a)
        << (__hbgt2(a, b) ? a : b) << __shfl_xor_sync(FULL_WARP, a, 1);
}

__global__ void half_conversions(const float* in, half* halves, float* singles, int* whole) {
    float f = in[global_id()];
    half h = f;
    float2 pair = __half22float2(__floats2half2_rn(f, -f / 4));
    Column<half>(halves) << ROUNDED(__float2half, f) << __double2half(f) << ROUNDED(__int2half, __float2int_rn(f));
    Column<float>(singles) << float(h) << pair.x << pair.y;
    Column<int>(whole) << ROUNDED(__half2int, h) << __half2short_rz(h) << __half2ushort_rn(h);
}

// NumPy has no bfloat16, so these kernels give their results as float.
__global__ void bf16_arithmetic(const float* x, const float* y, float* out) {
    float f = x[global_id()];
    nv_bfloat16 a = f, b = y[global_id()];
    Column<float>(out) << a + b << a - b << a * b << -a << __habs(a) << __hfma(a, b, a) << __hfma_relu(a, b, b)
                       << __hmax(a, b) << (a < b ? a : b) << hfloor(a) << __float2bfloat16_rz(f)
                       << __float2bfloat16_ru(f) << __int2bfloat16_rn(global_id() * 1237);
}

__global__ void bf16x2_arithmetic(const float* x, const float* y, float* out) {
    float p = x[global_id()], q = y[global_id()];
    nv_bfloat162 a = __floats2bfloat162_rn(p, q), b = __floats2bfloat162_rn(q / 2, 1.5f);
    nv_bfloat162 results[] = {a + b, a * b, __hfma2(a, b, a), __hmin2(a, b), __habs2(a), __hge2(a, b)};
    Column<float> column(out);
    for (nv_bfloat162 result : results) column << __low2float(result) << __high2float(result);
}
