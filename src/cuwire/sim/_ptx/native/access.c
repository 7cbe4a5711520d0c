/* Loads and stores. Memory is sequentially consistent, so scopes and cache hints change no value.
 *
 * The operands of a load are its elements and the address; those of a store, the address and its elements. The constant
 * is added to the address.
 */
#include "machine.h"

/* For the sizes of an element. */
#define BY_SIZE(size, function, ...)             \
    switch (size) {                              \
        case 1: function(__VA_ARGS__, 1); break; \
        case 2: function(__VA_ARGS__, 2); break; \
        case 4: function(__VA_ARGS__, 4); break; \
        default: function(__VA_ARGS__, 8);       \
    }

#define BY_ANY_SIZE(size, function, ...)    \
    if (size == 16)                         \
        function(__VA_ARGS__, 16);          \
    else if (size > 8 || size & (size - 1)) \
        function(__VA_ARGS__, size);        \
    else                                    \
        BY_SIZE(size, function, __VA_ARGS__)

INLINE void gather(const Piece *piece, const u8 *data, u8 *restrict values, size_t size) {
    if (piece->lanes == ALL_LANES)
        EACH_LANE(lane) memcpy(values + lane * size, data + piece->offsets[lane], size);
    else
        EACH_OF(lane, piece->lanes) memcpy(values + lane * size, data + piece->offsets[lane], size);
}

INLINE void scatter(const Piece *piece, u8 *data, const u8 *restrict values, size_t size) {
    EACH_OF(lane, piece->lanes) memcpy(data + piece->offsets[lane], values + lane * size, size);
}

INLINE void interleave(u8 *values, size_t stride, const u8 *row, size_t size) {
    EACH_LANE(lane) memcpy(values + lane * stride, row + lane * size, size);
}

void read_piece(Warp *warp, const Step *step, const Piece *piece, uint32_t size, uint8_t *values) {
    if (is_watched(warp->launch, piece->region)) check_reads(warp, step, piece, size);
    BY_ANY_SIZE(size, gather, piece, piece->region->memory.data, values);
}

void write_piece(Warp *warp, const Step *step, const Piece *piece, uint32_t size, const uint8_t *values) {
    if (piece->region->space != LOCAL) note_work(warp, step);
    if (is_watched(warp->launch, piece->region)) {
        write_checked(warp, step, piece, size, values);
    } else {
        BY_ANY_SIZE(size, scatter, piece, piece->region->memory.data, values);
    }
}

static void poll(Warp *warp, const Piece *piece, u32 size) {
    u64 seen = 0;
    EACH_OF(lane, piece->lanes) {
        u64 value = 0;
        memcpy(&value, piece->region->memory.data + piece->offsets[lane], size < 8 ? size : 8);
        seen = seen * 31 + value + piece->offsets[lane];
    }
    note_poll(warp, piece->region->space, seen);
    acquire_flags(warp, piece);
}

/* The variant of a load has a bit for each element that looks like part of a struct's copy. */
static void load_piece(Warp *warp, const Step *step, u8 *registers, const Piece *piece) {
    Launch *launch = warp->launch;
    Region *region = piece->region;
    u32 size = step->settings[ELEMENT_SIZE], length = step->settings[LENGTH];
    if (step->flags & ACQUIRES && region->space != LOCAL) poll(warp, piece, size * length);
    if (is_watched(launch, region)) check_reads(warp, step, piece, size * length);
    for (u32 element = 0; element < length; element++) {
        u32 row = step->operands[element].row;
        BY_SIZE(size, gather, piece, region->memory.data + element * size, registers + row);
        Taint taint;
        taint.lanes = 0;
        if (may_be_unwritten(launch, region))
            find_unwritten(warp, step, piece, element * size, size, step->settings[VARIANT] >> element & 1, &taint);
        if (taint.lanes || warp->taints) set_taint(launch, warp->frame, row, piece->lanes, &taint);
    }
}

static void store_piece(Warp *warp, const Step *step, u8 *registers, const Piece *piece, const Operand *elements) {
    u32 size = step->settings[ELEMENT_SIZE], length = step->settings[LENGTH];
    u8 vectors[WARP * LARGEST_ACCESS];
    for (u32 element = 0; element < length; element++) {
        const Taint *taint = taint_of(warp->frame, elements[element].row);
        if (piece->region->space == GLOBAL)
            require_defined(warp, step, taint, piece->lanes, "is stored in global memory");
        if (length > 1)
            BY_SIZE(size, interleave, vectors + element * size, size * length, registers + elements[element].row);
    }
    write_piece(warp, step, piece, size * length, length > 1 ? vectors : registers + elements->row);
    if (!warp->taints)
        mark_piece(warp, step, piece, 0, size * length, NULL);
    else
        for (u32 element = 0; element < length; element++)
            mark_piece(warp, step, piece, element * size, size, taint_of(warp->frame, elements[element].row));
}

/* A vector whose last element nothing needs is read without it. */
INLINE u32 alignment_of(u32 size) { return size > 1 ? 2u << (31 - __builtin_clz(size - 1)) : 1; }

static Access access_of(const Step *step, const char *verb, bool writes) {
    u32 size = step->settings[ELEMENT_SIZE] * step->settings[LENGTH];
    return (Access){verb, step->settings[SPACE], size, alignment_of(size), writes};
}

INLINE void gather_all(u8 *row, const u8 *data, const u32 *offsets, size_t size) {
    EACH_LANE(lane) memcpy(row + lane * size, data + offsets[lane], size);
}

/* The inner loop of most kernels: a whole warp reads a shared variable that has no gap, and has had its barrier. */
INLINE bool load_tile(Warp *warp, const Step *step, u8 *registers) {
    Operand address = step->operands[step->results];
    if (step->settings[SPACE] != SHARED || address.size != 4 || step->flags & STRONG || warp->active != ALL_LANES)
        return false;
    const u32 *addresses = (const u32 *)(registers + address.row);
    u32 size = step->settings[ELEMENT_SIZE], total = size * step->results,
        number = (addresses[0] + (u32)step->constant) / SLOT - 1;
    if (number >= warp->launch->plan.shared_count) return false;
    Region *region = &warp->block->shared[number];
    if (may_be_unwritten(warp->launch, region)) return false;

    u32 offsets[WARP], start = step->constant - region->memory.base, room = region->memory.size - total, signs = 0,
                       all_bits = 0;
    EACH_LANE(lane) {
        offsets[lane] = addresses[lane] + start;
        signs |= room - offsets[lane];
        all_bits |= offsets[lane];
    }
    if ((s32)(signs | all_bits | room) < 0 || (all_bits | region->memory.base) & (alignment_of(total) - 1))
        return false;
    if (is_watched(warp->launch, region)) {
        u32 *kept = put_off_read(warp, step, region, ALL_LANES, total);
        if (!kept) return false;
        memcpy(kept, offsets, sizeof offsets);
    }
    for (int element = 0; element < step->results; element++) {
        u32 row = step->operands[element].row;
        BY_SIZE(size, gather_all, registers + row, region->memory.data + element * size, offsets);
        if (warp->taints) warp->taints[row / ROW_UNIT].lanes = 0;
    }
    return true;
}

OPERATION(load) {
    if (load_tile(warp, step, registers)) return step + 1;
    Access access = access_of(step, "read", false);
    u64 addresses[WARP];
    Piece piece;
    addresses_in(access.space, registers, step->operands[step->results], step->constant, addresses);
    for (Lanes left = warp->active; left; left &= ~piece.lanes) {
        locate(warp, step, &access, addresses, left, &piece);
        load_piece(warp, step, registers, &piece);
    }
    return step + 1;
}

OPERATION(store) {
    Access access = access_of(step, "write", true);
    u64 addresses[WARP];
    Piece piece;
    addresses_in(access.space, registers, step->operands[0], step->constant, addresses);
    if (step->flags & RELEASES) release(warp, step->flags & NARROW);
    for (Lanes left = warp->active; left; left &= ~piece.lanes) {
        locate(warp, step, &access, addresses, left, &piece);
        store_piece(warp, step, registers, &piece, step->operands + 1);
    }
    return step + 1;
}

/* For ldmatrix and stmatrix. The last operand has the lanes that name a row. */
INLINE const Step *with_some_lanes(Operation *run, Warp *warp, const Step *step, u8 *registers) {
    warp->active = *OPERAND(Lanes, step->count - 1);
    run(warp, step, registers);
    warp->active = ALL_LANES;
    return step + 1;
}

OPERATION(load_rows) { return with_some_lanes(load, warp, step, registers); }
OPERATION(store_rows) { return with_some_lanes(store, warp, step, registers); }

/* For accesses by name, which have no address. The constant is an offset whose bounds the assembler checked. */
static void locate_argument(Warp *warp, const Step *step, Piece *piece) {
    piece->region = &warp->frame->locals;
    piece->lanes = warp->active;
    EACH_LANE(lane) piece->offsets[lane] = (u64)lane * piece->region->stride + step->constant;
}

OPERATION(load_argument) {
    Piece piece;
    locate_argument(warp, step, &piece);
    load_piece(warp, step, registers, &piece);
    return step + 1;
}

OPERATION(store_argument) {
    Piece piece;
    locate_argument(warp, step, &piece);
    store_piece(warp, step, registers, &piece, step->operands);
    return step + 1;
}

INLINE void repeat(const Warp *warp, u8 *row, const u8 *value, size_t size) {
    u64 values[WARP];
    EACH_LANE(lane) memcpy((u8 *)values + lane * size, value, size);
    put(warp, row, values, size);
}

OPERATION(load_parameter) {
    u32 size = step->settings[ELEMENT_SIZE];
    for (int element = 0; element < step->results; element++) {
        const u8 *value = warp->launch->plan.parameters + step->constant + element * size;
        BY_SIZE(size, repeat, warp, OPERAND(u8, element), value);
    }
    return step + 1;
}

const Named access_operations[] = {
    NAMED(load),          NAMED(store),          NAMED(load_rows),      NAMED(store_rows),
    NAMED(load_argument), NAMED(store_argument), NAMED(load_parameter), {0},
};
