/* Loops over a warp's lanes. Those over all of them are written for the compiler to vectorize. */
#pragma once
#include "code.h"

#define INLINE static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define SWAP(a, b)            \
    do {                      \
        __auto_type held = a; \
        a = b, b = held;      \
    } while (0)

#define ALL_LANES 0xFFFFFFFFu
#define EACH_LANE(lane) for (int lane = 0; lane < WARP; lane++)
#define EACH_OF(lane, lanes)                                                                       \
    for (Lanes lane##_left = (lanes), lane; lane##_left && (lane = __builtin_ctz(lane##_left), 1); \
         lane##_left &= lane##_left - 1)

#define OPERATION(name) static const Step *name(Warp *warp, const Step *step, uint8_t *registers)
#define NAMED(name) {#name, name}
#define ROW(type, position) ((type *)(registers + step->rows[position]))
#define OPERAND(type, position) ((type *)(registers + step->operands[position].row))

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef float f32;
typedef double f64;

#define EIGHT_BITS(first) first, first << 1, first << 2, first << 3, first << 4, first << 5, first << 6, first << 7
static const Lanes BIT[WARP] = {EIGHT_BITS(1u), EIGHT_BITS(1u << 8), EIGHT_BITS(1u << 16), EIGHT_BITS(1u << 24)};

INLINE int first_of(Lanes lanes) { return __builtin_ctz(lanes); }
/* Those of the lanes whose value is that of the first of them. */
INLINE Lanes like_first(Lanes lanes, const u32 *values) {
    Lanes same = 0;
    u32 first = values[first_of(lanes)];
    EACH_LANE(lane) same |= values[lane] == first ? BIT[lane] : 0;
    return same & lanes;
}

INLINE u64 low_ones(u64 count) { return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX; }
INLINE s64 clamp(s64 value, s64 low, s64 high) { return value < low ? low : value > high ? high : value; }

#define REINTERPRET(name, to, from)                       \
    INLINE to name(from value) {                          \
        to result;                                        \
        __builtin_memcpy(&result, &value, sizeof result); \
        return result;                                    \
    }
REINTERPRET(f32_bits, u32, f32)
REINTERPRET(f64_bits, u64, f64)
REINTERPRET(as_f32, f32, u32)
REINTERPRET(as_f64, f64, u64)
