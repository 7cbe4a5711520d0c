/* The common operations, as loops over all lanes that the compiler vectorizes. They must not trap on any value.
 *
 * Each is listed once, as X(name, result's type, sources' type, an expression of a, b and c).
 */
#include "machine.h"
#include "rounding.h"

#define OF_BITS(X, U, S, bits)                                            \
    X(UNARY, move_##bits, U, U, a)                                        \
    X(BINARY, add_##bits, U, U, a + b)                                    \
    X(BINARY, sub_##bits, U, U, a - b)                                    \
    X(BINARY, mul_##bits, U, U, 1u * a * b)                               \
    X(TERNARY, mad_##bits, U, U, 1u * a * b + c)                          \
    X(BINARY, and_##bits, U, U, a &b)                                     \
    X(BINARY, or_##bits, U, U, a | b)                                     \
    X(BINARY, xor_##bits, U, U, a ^ b)                                    \
    X(BINARY, min_##U, U, U, a < b ? a : b)                               \
    X(BINARY, max_##U, U, U, a > b ? a : b)                               \
    X(BINARY, min_##S, S, S, a < b ? a : b)                               \
    X(BINARY, max_##S, S, S, a > b ? a : b)                               \
    X(UNARY, abs_##S, U, S, a < 0 ? -(U)a : (U)a)                         \
    X(SHIFT, shl_##bits, U, U, b < bits ? 1u * a << (b & (bits - 1)) : 0) \
    X(SHIFT, shr_##U, U, U, b < bits ? a >> (b & (bits - 1)) : 0)         \
    X(SHIFT, shr_##S, S, S, a >> (b < bits ? b : bits - 1))               \
    X(SELECT, select_##bits, U, U, c ? a : b)                             \
    X(TEST, eq_##U, U, U, a == b)                                         \
    X(TEST, lt_##U, U, U, a < b)                                          \
    X(TEST, lt_##S, S, S, a < b)

#define OF_REALS(X, F, U, suffix)                                                                  \
    X(BINARY, add_##F, F, F, a + b)                                                                \
    X(BINARY, sub_##F, F, F, a - b)                                                                \
    X(BINARY, mul_##F, F, F, a *b)                                                                 \
    X(TERNARY, fma_##F, F, F, fma##suffix(a, b, c))                                                \
    X(BINARY, div_##F, F, F, a / b)                                                                \
    X(UNARY, rcp_##F, F, F, 1 / a)                                                                 \
    X(UNARY, sqrt_##F, F, F, sqrt##suffix(a))                                                      \
    X(UNARY, rsqrt_##F, F, F, 1 / sqrt(a))                                                         \
    X(UNARY, abs_##F, F, F, fabs##suffix(a))                                                       \
    X(UNARY, neg_##F, F, F, -a)                                                                    \
    X(BINARY, min_##F, F, F, a == b ? as_##F(F##_bits(a) | F##_bits(b)) : a < b || b != b ? a : b) \
    X(BINARY, max_##F, F, F, a == b ? as_##F(F##_bits(a) & F##_bits(b)) : a > b || b != b ? a : b) \
    X(TEST, eq_##F, F, F, a == b)                                                                  \
    X(TEST, lt_##F, F, F, a < b)                                                                   \
    X(TEST, le_##F, F, F, a <= b)                                                                  \
    X(TEST, ne_##F, F, F, (a < b) | (a > b))                                                       \
    X(TEST, nan_##F, F, F, (a != a) | (b != b))                                                    \
    X(UNARY, F##_from_s32, F, s32, a)                                                              \
    X(UNARY, F##_from_u32, F, u32, a)

#define ALL_OPERATIONS(X)                                         \
    OF_BITS(X, u16, s16, 16)                                      \
    OF_BITS(X, u32, s32, 32)                                      \
    OF_BITS(X, u64, s64, 64)                                      \
    OF_REALS(X, f32, u32, f)                                      \
    OF_REALS(X, f64, u64, )                                       \
    X(BINARY, mul_wide_u16, u32, u16, (u32)a *b)                  \
    X(BINARY, mul_wide_s16, s32, s16, (s32)a *b)                  \
    X(BINARY, mul_wide_u32, u64, u32, (u64)a *b)                  \
    X(BINARY, mul_wide_s32, s64, s32, (s64)a *b)                  \
    X(BINARY, mul_hi_u32, u32, u32, (u64)a *b >> 32)              \
    X(BINARY, mul_hi_s32, s32, s32, (s64)a *b >> 32)              \
    X(UNARY, u64_from_u32, u64, u32, a)                           \
    X(UNARY, u64_from_s32, u64, s32, a)                           \
    X(UNARY, u32_from_u64, u32, u64, a)                           \
    X(UNARY, u32_from_u16, u32, u16, a)                           \
    X(UNARY, u16_from_u32, u16, u32, a)                           \
    X(UNARY, upper_32, u16, u32, a >> 16)                         \
    X(UNARY, upper_64, u32, u64, a >> 32)                         \
    X(BINARY, join_32, u32, u16, (u32)b << 16 | a)                \
    X(BINARY, join_64, u64, u32, (u64)b << 32 | a)                \
    X(UNARY, f64_from_f32, f64, f32, a)                           \
    X(UNARY, f32_from_f64, f32, f64, a)                           \
    X(UNARY, s32_from_f32, s32, f32,                              \
      a >= 0x1p31f ? INT32_MAX                                    \
                   : (s32)(a > -0x1p31f && a < 0x1p31f ? a        \
                           : a < 0                     ? -0x1p31f \
                                                       : 0))      \
    X(UNARY, flush_f32_row, f32, f32, flush_f32(a))               \
    X(FLUSHED, add_f32_ftz, f32, f32, a + b)                      \
    X(FLUSHED, sub_f32_ftz, f32, f32, a - b)                      \
    X(FLUSHED, mul_f32_ftz, f32, f32, a *b)                       \
    X(FLUSHED, fma_f32_ftz, f32, f32, fmaf(a, b, c))              \
    X(FLUSHED, div_f32_ftz, f32, f32, a / b)                      \
    X(FLUSHED, rcp_f32_ftz, f32, f32, 1 / a)                      \
    X(FLUSHED, sqrt_f32_ftz, f32, f32, sqrtf(a))                  \
    X(FLUSHED, rsqrt_f32_ftz, f32, f32, 1 / sqrt(a))

#define COMPUTE(name, Result, expression, ...)            \
    OPERATION(name) {                                     \
        Result results[WARP];                             \
        EACH_LANE(lane) {                                 \
            __VA_ARGS__;                                  \
            results[lane] = expression;                   \
        }                                                 \
        put(warp, ROW(void, 0), results, sizeof(Result)); \
        return step + 1;                                  \
    }
#define AT(type, position) ROW(type, position)[lane]

#define UNARY(name, Result, T, expression) COMPUTE(name, Result, expression, T a = AT(T, 1))
#define BINARY(name, Result, T, expression) COMPUTE(name, Result, expression, T a = AT(T, 1), b = AT(T, 2))
#define TERNARY(name, Result, T, expression) \
    COMPUTE(name, Result, expression, T a = AT(T, 1), b = AT(T, 2), c = AT(T, 3))
#define SHIFT(name, Result, T, expression) COMPUTE(name, Result, expression, T a = AT(T, 1); u32 b = AT(u32, 2))
#define SELECT(name, Result, T, expression) \
    COMPUTE(name, Result, expression, T a = AT(T, 1), b = AT(T, 2); Lanes c = *ROW(Lanes, 3) & BIT[lane])

/* The setting is all ones if the outcome is to be inverted. */
#define TEST(name, Result, T, expression)                                    \
    OPERATION(name) {                                                        \
        Lanes truths = 0;                                                    \
        EACH_LANE(lane) {                                                    \
            T a = AT(T, 1), b = AT(T, 2);                                    \
            truths |= -(Lanes)(expression) & BIT[lane];                      \
        }                                                                    \
        put_truths(warp->active, ROW(Lanes, 0), truths ^ step->settings[0]); \
        return step + 1;                                                     \
    }

/* A result that was rounded up to the smallest normal number may have to be flushed after all. */
#define FLUSHED(name, Result, T, expression)                                                  \
    OPERATION(name) {                                                                         \
        f32 results[WARP];                                                                    \
        int is_doubtful = 0;                                                                  \
        EACH_LANE(lane) {                                                                     \
            __attribute__((unused)) f32 a = flush_f32(AT(f32, 1)), b = flush_f32(AT(f32, 2)), \
                                        c = flush_f32(AT(f32, 3));                            \
            results[lane] = flush_f32(expression);                                            \
            is_doubtful |= fabsf(results[lane]) == FLT_MIN;                                   \
        }                                                                                     \
        if (is_doubtful) return lane_by_lane(warp, step, registers, float_result);            \
        put(warp, ROW(f32, 0), results, sizeof(f32));                                         \
        return step + 1;                                                                      \
    }

#define DEFINE(kind, ...) kind(__VA_ARGS__)
ALL_OPERATIONS(DEFINE)

#include "halves.h"

#define ENTRY(kind, name, ...) NAMED(name),
const Named LANEWISE_OPERATIONS[] = {ALL_OPERATIONS(ENTRY) HALF_OPERATIONS(ENTRY) NAMED(f32_from_f16), {0}};
