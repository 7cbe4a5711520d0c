/* Floating-point arithmetic and conversions in every form. The approximate ones give the correctly rounded value, or
 * nearly. */
#include <fenv.h>

#include "machine.h"
#include "rounding.h"

enum {
    ADD,
    SUBTRACT,
    MULTIPLY,
    FUSE,
    DIVIDE,
    RECIPROCAL,
    ROOT, /* these are rounded by a mode */
    ROUGH_DIVIDE,
    ROUGH_RECIPROCAL,
    ROUGH_ROOT,
    RECIPROCAL_ROOT,
    SINE,
    COSINE,
    LOG2,
    EXP2,
    TANH,
    ABSOLUTE,
    NEGATE,
    MINIMUM,
    MAXIMUM,
    COPY_SIGN,
};
enum { FINITE, INFINITE, NUMBER, NOT_A_NUMBER, NORMAL, SUBNORMAL };

static double in_double(int function, double a, double b, double c) {
    switch (function) {
        case ADD: return a + b;
        case SUBTRACT: return a - b;
        case MULTIPLY: return a * b;
        case FUSE: return fma(a, b, c);
        case DIVIDE: return a / b;
        case RECIPROCAL: return 1 / a;
        default: return sqrt(a);
    }
}

static const int PROCESSOR_MODES[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD, FE_TONEAREST};

/* The values are volatile, or the compiler could move the arithmetic past the change of mode. */
static double in_double_by_mode(int function, volatile double a, volatile double b, volatile double c, Mode mode) {
    fesetround(PROCESSOR_MODES[mode]);
    volatile double result = in_double(function, a, b, c);
    fesetround(FE_TONEAREST);
    return result;
}

double fused(double a, double b, double c, Mode mode) {
    return mode == NEAREST ? fma(a, b, c) : in_double_by_mode(FUSE, a, b, c, mode);
}

/* By symmetry for the downward mode, in which an exact zero is negative. */
static double sum_for(Mode mode, double a, double b) {
    return mode == DOWNWARD ? -sum_to_odd(-a, -b) : sum_to_odd(a, b);
}

/* A product of narrower numbers is exact, and an inexact quotient or root is too far from a tie for a double to hide
 * that. */
static double before_narrowing(int function, double a, double b, double c, Mode mode) {
    switch (function) {
        case ADD: return sum_for(mode, a, b);
        case SUBTRACT: return sum_for(mode, a, -b);
        case FUSE: return sum_for(mode, a * b, c);
        default: return in_double(function, a, b, c);
    }
}

static double approximately(int function, double a, double b) {
    switch (function) {
        case ROUGH_DIVIDE:
            return fabs(b) > 0x1p126 ? a * copysign(0, b) : a / b; /* a GPU multiplies by the reciprocal */
        case ROUGH_RECIPROCAL: return 1 / a;
        case ROUGH_ROOT: return sqrt(a);
        case RECIPROCAL_ROOT: return 1 / sqrt(a);
        case SINE: return sin(a);
        case COSINE: return cos(a);
        case LOG2: return log2(a);
        case EXP2: return exp2(a);
        default: return tanh(a);
    }
}

static double upper_word(double x) { return as_f64(f64_bits(x) >> 32 << 32); }

static double compute(const Step *step, double a, double b, double c) {
    int function = step->settings[FUNCTION], options = step->settings[OPTIONS];
    Format format = step->settings[FORMAT];
    Mode mode = step->settings[MODE];
    if (function <= ROOT && format == F64)
        return mode == NEAREST ? in_double(function, a, b, c) : in_double_by_mode(function, a, b, c, mode);
    if (function <= ROOT)
        return narrow(before_narrowing(function, a, b, c, mode), format, mode, !(options & FLUSHES) || format == BF16);
    if (function <= TANH && format == F64 && options & FLUSHES)
        return upper_word(approximately(function, upper_word(a), b));
    if (function <= TANH)
        return format == F32 ? (f32)approximately(function, a, b)
                             : narrow(approximately(function, a, b), format, NEAREST, true);
    switch (function) {
        case ABSOLUTE: return fabs(a);
        case NEGATE: return -a;
        case COPY_SIGN: return copysign(b, a);
        default: return extreme(function == MINIMUM, a, b, options & KEEPS_NAN);
    }
}

static u64 finish(double x, Format format, int options) {
    if (options & SATURATES) x = x > 0 ? x < 1 ? x : 1 : 0;
    if (options & RELU && x <= 0) x = 0;
    if (options & STAYS_FINITE && fabs(x) > largest(format)) x = copysign(largest(format), x);
    return pack(x, format);
}

static u64 one_result(const Step *step, u64 a, u64 b, u64 c) {
    Format format = step->settings[FORMAT];
    double x = unpack(a, format), y = unpack(b, format), z = unpack(c, format);
    int options = step->settings[OPTIONS];
    if (!(options & FLUSHES)) return finish(compute(step, x, y, z), format, options);
    return finish(flush(compute(step, flush(x, format), flush(y, format), flush(z, format)), format), format, options);
}

u64 float_result(const Step *step, u64 a, u64 b, u64 c, u64 unused) {
    u64 low = one_result(step, a, b, c);
    return step->settings[OPTIONS] & IN_PAIRS ? one_result(step, a >> 16, b >> 16, c >> 16) << 16 | low : low;
}

OPERATION(float_arithmetic) { return lane_by_lane(warp, step, registers, float_result); }

SCALAR(classify) {
    double x = unpack(a, step->settings[FORMAT]);
    bool is_subnormal = x != 0 && fabs(x) < smallest_normal(step->settings[FORMAT]);
    switch (step->settings[FUNCTION]) {
        case FINITE: return isfinite(x) != 0;
        case INFINITE: return isinf(x) != 0;
        case NUMBER: return x == x;
        case NOT_A_NUMBER: return x != x;
        case NORMAL: return isfinite(x) && !is_subnormal;
        default: return is_subnormal;
    }
}

SCALAR(flush_denormal) {
    return pack(flush(unpack(a, step->settings[FORMAT]), step->settings[FORMAT]), step->settings[FORMAT]);
}

static double whole(double x, Mode mode) {
    return mode == TOWARD_ZERO ? trunc(x) : mode == DOWNWARD ? floor(x) : mode == UPWARD ? ceil(x) : rint(x);
}

static double source_of(const Step *step, u64 bits) {
    Format format = step->settings[SOURCE_FORMAT];
    double x = unpack(bits, format);
    if (step->settings[OPTIONS] & FLUSHES && format == F32) x = flush(x, format);
    return step->settings[OPTIONS] & TO_WHOLE ? whole(x, step->settings[MODE]) : x;
}

/* It always saturates. */
SCALAR(float_to_integer) {
    double x = source_of(step, a);
    int bits = 8 * step->operands[0].size, magnitude = bits - step->operands[0].is_signed;
    if (x != x) return bits == 64 || step->settings[SOURCE_FORMAT] == F64 ? UINT64_C(1) << (bits - 1) : 0;
    if (x >= power_of_two(magnitude)) return low_ones(magnitude);
    if (x >= 0) return (u64)x;
    return magnitude == bits ? 0 : x < -power_of_two(magnitude) ? ~low_ones(magnitude) : (u64)(s64)x;
}

static double from_integer(const Step *step, u64 value) {
    Format format = step->settings[FORMAT];
    Mode mode = step->settings[MODE];
    double low = (u32)value,
           high = (step->operands[1].is_signed ? (double)(s32)(value >> 32) : (double)(value >> 32)) * 0x1p32;
    if (format != F64) return narrow(sum_to_odd(high, low), format, mode, true);
    return mode == NEAREST || !value ? high + low : in_double_by_mode(ADD, high, low, 0, mode);
}

static u64 converted(const Step *step, u64 bits) {
    Format format = step->settings[FORMAT];
    int options = step->settings[OPTIONS];
    if (step->settings[SOURCE_FORMAT] == INTEGER) return finish(from_integer(step, bits), format, options);
    double x = source_of(step, bits);
    if (step->settings[MODE] == NEAREST_AWAY && x != x)
        return finish(as_f32(bits >> 13 << 13), format, options); /* even a NaN just loses its low bits */
    return finish(narrow(x, format, step->settings[MODE], !(options & FLUSHES && format == F32)), format, options);
}

/* For a pair, the first source gives the upper half. */
SCALAR(convert_to_float) {
    return step->settings[OPTIONS] & IN_PAIRS ? converted(step, a) << 16 | converted(step, b) : converted(step, a);
}

/* It saturates. An e4m3 is rounded and packed as the top of a half that is 256 times smaller. */
static u64 eight_bits_of(const Step *step, f32 x) {
    bool is_e4m3 = step->settings[FORMAT] == E4M3;
    if (x != x) return 0x7F;
    if (step->settings[OPTIONS] & RELU && x <= 0) return 0;
    double size = fmin(fabs(x), is_e4m3 ? 448 : 57344) / (is_e4m3 ? 256 : 1);
    return to_f16(narrow(size, step->settings[FORMAT], NEAREST, true)) >> (is_e4m3 ? 7 : 8) | (signbit(x) ? 0x80 : 0);
}

SCALAR(to_eight_bits) { return eight_bits_of(step, as_f32(a)) << 8 | eight_bits_of(step, as_f32(b)); }

SCALAR(from_eight_bits) {
    u64 pair = 0;
    for (int part = 0; part < 2; part++, a >>= 8)
        pair |= finish(step->settings[FORMAT] == E4M3 ? from_e4m3(a) : from_e5m2(a), F16, step->settings[OPTIONS])
                << 16 * part;
    return pair;
}

const Named float_operations[] = {
    NAMED(float_arithmetic), NAMED(classify),      NAMED(flush_denormal),  NAMED(float_to_integer),
    NAMED(convert_to_float), NAMED(to_eight_bits), NAMED(from_eight_bits), {0},
};
