/* The integer and bit operations that are too rare to be vectorized. Sources come extended to 64 bits by their signs.
 */
#include "machine.h"

#define BITS(position) (8u * step->operands[position].size)
#define IS_SIGNED(position) (step->operands[position].is_signed)

static u64 shift_left(u64 value, u64 count) { return count < 64 ? value << count : 0; }
static u64 shift_right(u64 value, u64 count, bool is_signed) {
    return is_signed ? (u64)((s64)value >> (count < 63 ? count : 63)) : count < 64 ? value >> count : 0;
}
static u64 extend(u64 value, u64 bits, bool is_signed) {
    return shift_right(shift_left(value, 64 - bits), 64 - bits, is_signed);
}
static u64 saturated(s64 value) { return clamp(value, INT32_MIN, INT32_MAX); }

/* A GPU gives all ones for a division by zero. */
SCALAR(quotient) {
    if (!b) return UINT64_MAX;
    if (IS_SIGNED(1)) return b == UINT64_MAX ? -a : (u64)((s64)a / (s64)b);
    return a / b;
}

SCALAR(rest) { return b ? a - quotient_of(step, a, b, 0, 0) * b : UINT64_MAX; }

SCALAR(high_product) {
    if (BITS(1) < 64) return a * b >> BITS(1);
    return IS_SIGNED(1) ? (u64)((__int128)(s64)a * (s64)b >> 64) : (u64)((unsigned __int128)a * b >> 64);
}

SCALAR(product_of_24) { return extend(a, 24, IS_SIGNED(1)) * extend(b, 24, IS_SIGNED(1)) >> step->settings[0]; }

/* The setting is the sign of the second source. */
SCALAR(saturated_sum) { return saturated(a + step->settings[0] * (s64)b); }

SCALAR(sum_with_carry) { return a + b + c; }
SCALAR(carry) { return ((unsigned __int128)a + b + c) >> BITS(1); }

SCALAR(absolute_difference) { return ((IS_SIGNED(1) ? (s64)a < (s64)b : a < b) ? b - a : a - b) + c; }

/* The settings are the number of parts of the first source, and the byte of the second to start at. */
SCALAR(dot_product) {
    int parts = step->settings[0], bits = 32 / parts;
    for (int part = 0; part < parts; part++)
        c +=
            extend(a >> bits * part, bits, IS_SIGNED(1)) * extend(b >> 8 * (step->settings[1] + part), 8, IS_SIGNED(2));
    return c;
}

/* The settings are the number of parts, and whether they are summed. */
SCALAR(packed_differences) {
    int bits = 32 / step->settings[0];
    u64 packed = 0;
    for (int shift = 0; shift < 32; shift += bits) {
        u64 x = a >> shift & low_ones(bits), y = b >> shift & low_ones(bits), difference = x < y ? y - x : x - y;
        c += difference;
        packed |= difference << shift;
    }
    return step->settings[1] ? c : packed;
}

SCALAR(resize) { return a; }

SCALAR(resize_saturating) {
    u64 highest = low_ones(step->settings[0] - step->settings[1]); /* the result's bits, and whether it is signed */
    if (IS_SIGNED(1) && (s64)a < 0) return step->settings[1] ? (u64)clamp(a, ~highest, 0) : 0;
    return a < highest ? a : highest;
}

SCALAR(pack_saturating) {
    int bits = step->settings[0];
    s64 low = step->settings[1] ? -(1 << (bits - 1)) : 0, high = low + low_ones(bits);
    u64 both = (clamp(a, low, high) & low_ones(bits)) << bits | (clamp(b, low, high) & low_ones(bits));
    return step->count > 3 ? c << 2 * bits | both : both;
}

/* The parts of a value, lowest first. */
SCALAR(join) {
    u64 parts[] = {a, b, c, d}, whole = 0;
    for (int part = 1; part < step->count; part++) whole |= parts[part - 1] << (part - 1) * BITS(1);
    return whole;
}

SCALAR(part) { return a >> step->settings[0]; }

SCALAR(look_up) {
    u64 result = 0;
    for (int row = 0; row < 8; row++)
        if (step->settings[0] >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

/* The first setting of these three is whether a count is clamped, or else wrapped. */
static u64 limited(const Step *step, u64 count) { return !step->settings[0] ? count & 31 : count < 32 ? count : 32; }

SCALAR(funnel) {
    return step->settings[1] ? (b << 32 | a) << limited(step, c) >> 32 : (b << 32 | a) >> limited(step, c);
}
SCALAR(bit_mask) { return low_ones(limited(step, b)) << limited(step, a); }
SCALAR(extend_field) { return extend(a, limited(step, b), IS_SIGNED(1)); }

static u64 bit_length(u64 value) { return value ? 64 - __builtin_clzll(value) : 0; }

SCALAR(count_ones) { return __builtin_popcountll(a); }
SCALAR(leading_zeros) { return BITS(1) - bit_length(a); }

SCALAR(highest_bit) {
    u64 length = bit_length(IS_SIGNED(1) && (s64)a < 0 ? ~a : a);
    return step->settings[0] && length ? BITS(1) - length : length - 1;
}

SCALAR(reverse_bits) {
    u64 reversed = 0;
    for (u32 bit = 0; bit < BITS(1); bit++) reversed = reversed << 1 | (a >> bit & 1);
    return reversed;
}

SCALAR(nth_set_bit) {
    s64 offset = c, left = offset < 0 ? -offset : offset;
    if (!offset) return b < 32 && a >> b & 1 ? b : UINT64_MAX;
    for (u64 place = b; place < 32; place += offset > 0 ? 1 : -1)
        if (a >> place & 1 && !--left) return place;
    return UINT64_MAX;
}

SCALAR(extract_field) {
    u64 start = b & 255, length = c & 255, mask = low_ones(length), field = shift_right(a, start, IS_SIGNED(1)) & mask;
    return IS_SIGNED(1) && length && shift_right(a, start + length - 1, true) & 1 ? field | ~mask : field;
}

SCALAR(insert_field) {
    u64 mask = shift_left(low_ones(d & 255), c & 255);
    return (b & ~mask) | (shift_left(a, c & 255) & mask);
}

/* With a mode, the constant has four selectors to choose among. */
SCALAR(permute) {
    u64 selector = step->constant ? (u64)step->constant >> 16 * (c & 3) : c, result = 0;
    for (int place = 0; place < 4; place++, selector >>= 4) {
        s8 byte = (b << 32 | a) >> 8 * (selector & 7);
        result |= (u64)(u8)(selector & 8 ? byte >> 7 : byte) << 8 * place;
    }
    return result;
}

OPERATION(move_truth) {
    put_truths(warp->active, ROW(Lanes, 0), *ROW(Lanes, 1));
    return step + 1;
}

#define OF_TRUTHS(name, operator)                                                         \
    OPERATION(name) {                                                                     \
        put_truths(warp->active, ROW(Lanes, 0), *ROW(Lanes, 1) operator * ROW(Lanes, 2)); \
        return step + 1;                                                                  \
    }
OF_TRUTHS(and_pred, &)
OF_TRUTHS(or_pred, |)
OF_TRUTHS(xor_pred, ^)

const Named integer_operations[] = {
    NAMED(quotient),
    NAMED(rest),
    NAMED(high_product),
    NAMED(product_of_24),
    NAMED(saturated_sum),
    NAMED(sum_with_carry),
    NAMED(carry),
    NAMED(absolute_difference),
    NAMED(dot_product),
    NAMED(packed_differences),
    NAMED(resize),
    NAMED(resize_saturating),
    NAMED(pack_saturating),
    NAMED(join),
    NAMED(part),
    NAMED(look_up),
    NAMED(funnel),
    NAMED(bit_mask),
    NAMED(extend_field),
    NAMED(count_ones),
    NAMED(leading_zeros),
    NAMED(highest_bit),
    NAMED(reverse_bits),
    NAMED(nth_set_bit),
    NAMED(extract_field),
    NAMED(insert_field),
    NAMED(permute),
    NAMED(move_truth),
    NAMED(and_pred),
    NAMED(or_pred),
    NAMED(xor_pred),
    {0},
};
