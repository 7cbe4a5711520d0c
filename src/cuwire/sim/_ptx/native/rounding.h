/* PTX's floating-point formats, and rounding to them in each mode. Any number is held as a double on its way. */
#pragma once
#include <float.h>
#include <math.h>

#include "rows.h"

typedef enum { F64, F32, TF32, F16, BF16, INTEGER, E4M3, E5M2 } Format;
typedef enum { NEAREST, TOWARD_ZERO, DOWNWARD, UPWARD, NEAREST_AWAY } Mode;

/* The settings of a floating-point step, and its options. */
enum { FUNCTION, FORMAT, MODE, OPTIONS, SOURCE_FORMAT = FUNCTION };
enum { FLUSHES = 1, SATURATES = 2, RELU = 4, IN_PAIRS = 8, KEEPS_NAN = 16, STAYS_FINITE = 32, TO_WHOLE = 64 };

static const struct {
    int precision, max_exponent;
} FORMATS[] = {[F64] = {53, 1023}, [F32] = {24, 127}, [TF32] = {11, 127}, [F16] = {11, 15},
               [BF16] = {8, 127},  [E4M3] = {4, 15},  [E5M2] = {3, 15}};

enum { HALF_NAN = 0x7FFF };

INLINE double power_of_two(int exponent) { return as_f64((u64)(exponent + 1023) << 52); }
INLINE double smallest_normal(Format format) { return power_of_two(1 - FORMATS[format].max_exponent); }
INLINE double largest(Format format) {
    return (2 - power_of_two(1 - FORMATS[format].precision)) * power_of_two(FORMATS[format].max_exponent);
}

INLINE double flush(double x, Format format) { return fabs(x) < smallest_normal(format) ? copysign(0, x) : x; }
INLINE f32 flush_f32(f32 x) { return as_f32(f32_bits(x) & (f32_bits(x) & 0x7F800000 ? 0xFFFFFFFF : 0x80000000)); }

/* These four have no branch, so that loops over them vectorize. They round to nearest. */
INLINE f32 from_f16(u16 half) {
    u32 size = (half & 0x7FFFu) << 13;
    u32 bits = size < 0x0400u << 13 ? f32_bits((f32)(half & 0x3FF) * 0x1p-24f)
                                    : size + (size < 0x7C00u << 13 ? 112u << 23 : 224u << 23);
    return as_f32(bits | (half & 0x8000u) << 16);
}

INLINE u16 to_f16(f32 x) {
    u32 size = f32_bits(x) & 0x7FFFFFFF, normal = (size - (112u << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
    u32 denormal = f32_bits(as_f32(size) + 0.5f) - f32_bits(0.5f); /* the sum's last place is that of a denormal half */
    u32 half = size < 113u << 23 ? denormal : normal < 0x7C00 ? normal : 0x7C00;
    return size > 0x7F800000 ? HALF_NAN : half | (f32_bits(x) >> 16 & 0x8000);
}

INLINE f32 from_bf16(u16 half) { return as_f32((u32)half << 16); }
INLINE u16 to_bf16(f32 x) { return x != x ? HALF_NAN : (f32_bits(x) + 0x7FFF + (f32_bits(x) >> 16 & 1)) >> 16; }

INLINE f32 from_e5m2(u8 bits) { return from_f16(bits << 8); }
INLINE f32 from_e4m3(u8 bits) {
    return (bits & 0x7F) == 0x7F ? NAN : 256 * from_f16((bits & 0x80) << 8 | (bits & 0x7F) << 7);
}

INLINE double unpack(u64 bits, Format format) {
    return format == F64    ? as_f64(bits)
           : format == F16  ? from_f16(bits)
           : format == BF16 ? from_bf16(bits)
                            : as_f32(bits);
}

/* The number must be one that the format has. */
INLINE u64 pack(double x, Format format) {
    return format == F64 ? f64_bits(x) : format == F16 ? to_f16(x) : format == BF16 ? to_bf16(x) : f32_bits(x);
}

/* Rounds a number that is exact, or rounded to odd. Without denormals, it gets full precision before it is judged too
 * small. */
static inline double narrow(double x, Format format, Mode mode, bool has_denormals) {
    if (format == F64 || x == 0 || !isfinite(x)) return x;
    u64 size = f64_bits(fabs(x));
    int precision = FORMATS[format].precision, lowest = 1 - FORMATS[format].max_exponent,
        exponent = (int)(size >> 52) - 1023;
    int dropped = 53 - precision + (has_denormals && exponent < lowest ? lowest - exponent : 0);
    bool is_away = mode == (x < 0 ? DOWNWARD : UPWARD), is_nearest = mode == NEAREST || mode == NEAREST_AWAY;
    if (dropped > 52) {
        double least = power_of_two(lowest - precision + 1);
        bool is_kept = is_away || (is_nearest && fabs(x) > least / 2) || (mode == NEAREST_AWAY && fabs(x) == least / 2);
        return copysign(is_kept ? least : 0, x);
    }
    u64 unit = UINT64_C(1) << dropped, is_odd = dropped == 52 || size & unit;
    size += mode == NEAREST ? unit / 2 - 1 + is_odd : is_nearest ? unit / 2 : is_away ? unit - 1 : 0;
    double rounded = as_f64(size & -unit);
    if (rounded > largest(format)) rounded = is_away || is_nearest ? INFINITY : largest(format);
    return copysign(has_denormals ? rounded : flush(rounded, format), x);
}

/* Exactly what rounding the sum lost. */
INLINE double error_of_sum(double a, double b) {
    double sum = a + b, part = sum - a;
    return (a - (sum - part)) + (b - part);
}

/* Of the two neighbours of an inexact sum, the one whose last bit is set. Rounding that again does no harm. */
INLINE double sum_to_odd(double a, double b) {
    double sum = a + b, error = error_of_sum(a, b);
    if (!(fabs(error) > 0) || f64_bits(sum) & 1) return sum;
    return as_f64(f64_bits(sum) + ((error > 0) == (sum > 0) ? 1 : -1));
}

INLINE double extreme(bool is_minimum, double a, double b, bool keeps_nan) {
    if (a != a || b != b) return keeps_nan ? NAN : a != a ? b : a;
    bool is_less = a == b ? signbit(a) : a < b;
    return is_less == is_minimum ? a : b;
}

double fused(double a, double b, double c, Mode mode);

/* Any form of arithmetic. The vectorized operations that flush denormals leave their hard cases to it. */
u64 float_result(const Step *step, u64 a, u64 b, u64 c, u64 unused);
