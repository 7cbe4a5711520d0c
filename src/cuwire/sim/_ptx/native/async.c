/* cp.async, by which each thread copies a few bytes to shared memory. */
#include "machine.h"

enum { LARGEST_COPY = 16 };

static void read_source(Warp *warp, const Step *step, const u64 *addresses, Lanes lanes, u32 count, u8 *values,
                        Taint *taint) {
    u32 size = step->settings[ELEMENT_SIZE];
    Access access = {"read", GLOBAL, count, size, false};
    Piece piece;
    for (Lanes left = lanes; left; left &= ~piece.lanes) {
        u8 given[WARP * LARGEST_COPY];
        locate(warp, step, &access, addresses, left, &piece);
        read_piece(warp, step, &piece, count, count == size ? values : given);
        if (count < size)
            EACH_OF(lane, piece.lanes) memcpy(values + lane * size, given + lane * count, count);
        if (may_be_unwritten(warp->launch, piece.region)) find_unwritten(warp, step, &piece, 0, count, false, taint);
    }
}

/* The operands are the target, the source, and how many bytes to read. The rest are zeros. */
OPERATION(copy_async) {
    u32 size = step->settings[ELEMENT_SIZE];
    const u32 *counts = ROW(u32, 2);
    u8 values[WARP * LARGEST_COPY] = {0};
    u64 addresses[WARP];
    Taint taint = {0};
    addresses_in(GLOBAL, registers, step->operands[1], 0, addresses);
    for (Lanes left = warp->active, same; left; left &= ~same) {
        u32 count = counts[first_of(left)];
        same = like_first(left, counts);
        if (count) read_source(warp, step, addresses, same, count < size ? count : size, values, &taint);
    }

    Access access = {"write", SHARED, size, size, true};
    Piece piece;
    addresses_in(SHARED, registers, step->operands[0], step->constant, addresses);
    for (Lanes left = warp->active; left; left &= ~piece.lanes) {
        locate(warp, step, &access, addresses, left, &piece);
        write_piece(warp, step, &piece, size, values);
        mark_piece(warp, step, &piece, 0, size, &taint);
        EACH_OF(lane, is_watched(warp->launch, piece.region) ? piece.lanes : 0)
            join_group(warp, OF_COPIES,
                       pending_access(warp, step, lane, piece.region, piece.offsets[lane], size, true));
    }
    return step + 1;
}

const Named async_operations[] = {NAMED(copy_async), {0}};
