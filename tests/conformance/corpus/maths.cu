// The maths library. Overloads choose the f32 or the f64 function.
#include "common.cuh"

template <class T> __device__ void exponentials(T a, T b, Column<T> out) {
    out << exp(a) << exp2(a) << exp10(a) << expm1(a) << log(b) << log2(b) << log10(b) << log1p(b) << pow(b, a)
        << pow(a, T(3)) << cbrt(a) << rcbrt(a) << rsqrt(b) << hypot(a, b);
}

template <class T> __device__ void circular(T a, T b, Column<T> out) {
    T sine, cosine;
    sincos(b, &sine, &cosine);
    out << sin(a) << cos(a) << tan(a) << sine << cosine << sinpi(a) << cospi(a) << asin(a / 8) << acos(a / 8) << atan(a)
        << atan2(a, b);
}

template <class T> __device__ void hyperbolic(T a, T b, Column<T> out) {
    out << sinh(a) << cosh(a) << tanh(a) << asinh(a) << acosh(b) << atanh(a / 8);
}

template <class T> __device__ void statistical(T a, T b, Column<T> out) {
    out << erf(a) << erfc(a) << erfcx(a) << erfinv(a / 8) << erfcinv(b / 16) << normcdf(a) << normcdfinv(b / 32)
        << tgamma(a) << lgamma(b);
}

// Each of these has one right answer.
template <class T> __device__ void exact(T a, T b, Column<T> out) {
    int exponent, quotient;
    T whole, fraction = modf(a, &whole), mantissa = frexp(a, &exponent), rest = remquo(b, a, &quotient);
    bool ordinary = isfinite(a) && isfinite(b) && a != 0;
    out << fmod(b, a) << remainder(b, a) << rest << T(ordinary ? quotient % 8 : 0) << whole << fraction << mantissa
        << T(ordinary ? exponent : 0) << ldexp(a, int(threadIdx.x) * 4 - 140) << logb(b) << nextafter(a, b)
        << fdim(a, b) << nearbyint(a);
}

// Beyond some size, reducing the argument takes a table of the bits of 2/pi and a loop over local memory.
template <class T> __device__ void large_angles(T a, T b, Column<T> out) {
    T angle = ldexp(a, int(b));
    out << sin(angle) << cos(angle) << tan(angle);
}

#define BOTH_PRECISIONS(family)                                                  \
    __global__ void f32_##family(const float* a, const float* b, float* out) {    \
        family(a[global_id()], b[global_id()], Column<float>(out));               \
    }                                                                             \
    __global__ void f64_##family(const double* a, const double* b, double* out) { \
        family(a[global_id()], b[global_id()], Column<double>(out));              \
    }

BOTH_PRECISIONS(exponentials)
BOTH_PRECISIONS(circular)
BOTH_PRECISIONS(hyperbolic)
BOTH_PRECISIONS(statistical)
BOTH_PRECISIONS(exact)
BOTH_PRECISIONS(large_angles)

__global__ void f32_bessel_and_norms(const float* x, const float* y, float* out) {
    float a = x[global_id()], b = y[global_id()];
    Column<float>(out) << j0f(b) << j1f(b) << y0f(b) << y1f(b) << cyl_bessel_i0f(a) << cyl_bessel_i1f(a)
                       << norm3df(a, b, 2) << rnorm4df(a, b, 2, 3) << rhypotf(a, b);
}

__global__ void f64_bessel_and_norms(const double* x, const double* y, double* out) {
    double a = x[global_id()], b = y[global_id()];
    Column<double>(out) << j0(b) << j1(b) << y0(b) << y1(b) << cyl_bessel_i0(a) << cyl_bessel_i1(a) << norm3d(a, b, 2)
                        << rnorm4d(a, b, 2, 3) << rhypot(a, b);
}

__global__ void fast_intrinsics(const float* x, const float* y, float* out) {
    float a = x[global_id()], b = y[global_id()], sine, cosine;
    __sincosf(a, &sine, &cosine);
    Column<float>(out) << __expf(a) << __exp10f(a) << __logf(b) << __log2f(b) << __log10f(b) << __powf(b, a)
                       << __sinf(a) << __cosf(a) << __tanf(a / 3) << sine * cosine << __fdividef(a, b)
                       << __frsqrt_rn(b);
}
