/* Reading operands and writing results. It is part of machine.h. */
#pragma once

#define BLEND(type)                                                                   \
    EACH_LANE(lane) {                                                                 \
        type chosen = lanes & BIT[lane] ? (type) - 1 : 0, *cell = (type *)row + lane; \
        *cell = (((const type *)values)[lane] & chosen) | (*cell & (type)~chosen);    \
    }                                                                                 \
    break

INLINE void put_lanes(Lanes lanes, void *restrict row, const void *restrict values, size_t size) {
    switch (size) {
        case 1: BLEND(u8);
        case 2: BLEND(u16);
        case 4: BLEND(u32);
        default: BLEND(u64);
    }
}

/* A row is written in the widest pieces that the processor has, or the next step's loads would stall on the stores. */
typedef u8 Chunk __attribute__((vector_size(32), aligned(1), may_alias));

/* Gives the running lanes their values. */
INLINE void put(const Warp *warp, void *restrict row, const void *restrict values, size_t size) {
    if (!warp->is_whole) {
        put_lanes(warp->active, row, values, size);
        return;
    }
#pragma GCC unroll 8
    for (size_t chunk = 0; chunk < WARP * size / sizeof(Chunk); chunk++)
        ((Chunk *)row)[chunk] = ((const Chunk *)values)[chunk];
}

INLINE void put_truths(Lanes lanes, void *row, Lanes truths) {
    *(Lanes *)row = (*(Lanes *)row & ~lanes) | (truths & lanes);
}

#define WIDEN(type)                                                \
    EACH_LANE(lane) values[lane] = (u64)((const type *)row)[lane]; \
    break

/* An operand of any type, extended by its sign. */
static inline void widen(const u8 *registers, Operand operand, u64 *restrict values) {
    const void *row = registers + operand.row;
    switch (operand.is_signed ? -operand.size : operand.size) {
        case 0:
            EACH_LANE(lane) values[lane] = (*(const Lanes *)row & BIT[lane]) != 0;
            break;
        case 1: WIDEN(u8);
        case 2: WIDEN(u16);
        case 4: WIDEN(u32);
        case -1: WIDEN(s8);
        case -2: WIDEN(s16);
        case -4: WIDEN(s32);
        default: WIDEN(u64);
    }
}

#define NARROW_TO(type)                                 \
    {                                                   \
        type cut[WARP];                                 \
        EACH_LANE(lane) cut[lane] = (type)values[lane]; \
        put_lanes(lanes, row, cut, sizeof(type));       \
    }                                                   \
    break

static inline void put_narrowed(Lanes lanes, u8 *registers, Operand operand, const u64 *values) {
    void *row = registers + operand.row;
    Lanes truths = 0;
    switch (operand.size) {
        case 0:
            EACH_LANE(lane) truths |= (u32)values[lane] & 1 ? BIT[lane] : 0;
            put_truths(lanes, row, truths);
            break;
        case 1: NARROW_TO(u8);
        case 2: NARROW_TO(u16);
        case 4: NARROW_TO(u32);
        default: put_lanes(lanes, row, values, 8);
    }
}

static inline void put_uniform(Lanes lanes, u8 *registers, Operand operand, u64 value) {
    u64 values[WARP];
    EACH_LANE(lane) values[lane] = value;
    put_narrowed(lanes, registers, operand, values);
}

typedef u64 Scalar(const Step *step, u64 a, u64 b, u64 c, u64 d);

/* An operation of any types, from a function of up to four sources. It is slower than those of lanewise.h. */
#define SCALAR(name)                                                           \
    static u64 name##_of(const Step *step, u64 a, u64 b, u64 c, u64 d);        \
    OPERATION(name) { return lane_by_lane(warp, step, registers, name##_of); } \
    static u64 name##_of(const Step *step, u64 a, u64 b, u64 c, u64 d)

const Step *lane_by_lane(Warp *warp, const Step *step, u8 *registers, Scalar *function);
