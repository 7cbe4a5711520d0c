/* Asynchronous copies, and mbarrier.
 *
 * A copy moves its bytes at once. For the race check they are pending until a wait covers them.
 */
#include "machine.h"

enum { MAX_PENDING = 1 << 14, LARGEST_COPY = 16 };

/* An mbarrier's word has its phase, the arrivals that each phase needs, and those that this one still does. */
enum { PHASE = 63, EXPECTED = 20, COUNT = (1 << 20) - 1 };
enum { ARRIVES, DROPS, TRACKS_COPIES };

/* Lands a lane's groups but the latest few; or, for a negative number, also the copies that are in no group yet. */
static void land_groups(Warp *warp, Lanes lanes, int64_t left_alone) {
    u32 kept = 0;
    for (u32 position = 0; position < warp->copies.count; position++) {
        Copy *copy = &warp->copies.items[position];
        if (lanes & BIT[copy->lane] && warp->groups[copy->lane] - copy->group > left_alone) {
            restamp_copy(warp->launch, copy);
            land_copy(warp->launch, copy);
        } else {
            warp->copies.items[kept++] = *copy;
        }
    }
    warp->copies.count = kept;
}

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
    if (warp->copies.count > MAX_PENDING) land_groups(warp, ALL_LANES, -1);

    Access access = {"write", SHARED, size, size, true};
    Piece piece;
    addresses_in(SHARED, registers, step->operands[0], step->constant, addresses);
    for (Lanes left = warp->active; left; left &= ~piece.lanes) {
        locate(warp, step, &access, addresses, left, &piece);
        write_piece(warp, step, &piece, size, values);
        mark_piece(warp, step, &piece, 0, size, &taint);
        EACH_OF(lane, is_watched(warp->launch, piece.region) ? piece.lanes : 0) {
            Copy copy = {piece.region,
                         piece.offsets[lane],
                         size,
                         warp->groups[lane],
                         warp->launch->clock.now,
                         stamp_of_copy(warp, step, lane),
                         0,
                         lane};
            *APPEND(warp->launch, warp->copies) = copy;
            piece.region->shadow.pending_copies++;
        }
    }
    return step + 1;
}

OPERATION(commit_copies) {
    EACH_OF(lane, warp->active) warp->groups[lane]++;
    tick(warp->launch); /* which tells a later copy to the same place from these */
    return step + 1;
}

OPERATION(wait_for_copies) {
    land_groups(warp, warp->active, step->constant);
    return step + 1;
}

static Phase *phase_of(Warp *warp, u64 address) {
    Block *block = warp->block;
    for (u32 position = 0; position < block->phases.count; position++)
        if (block->phases.items[position].address == address) return &block->phases.items[position];
    Phase *phase = APPEND(warp->launch, block->phases);
    *phase = (Phase){address, 0};
    return phase;
}

static void hand_over_copies(Warp *warp, int lane, u64 barrier) {
    u32 kept = 0;
    for (u32 position = 0; position < warp->copies.count; position++) {
        Copy copy = warp->copies.items[position];
        if (copy.lane == lane && warp->block->copies.count < MAX_PENDING * MAX_WARPS) {
            copy.barrier = barrier;
            restamp_copy(warp->launch, &copy);
            *APPEND(warp->launch, warp->block->copies) = copy;
        } else {
            warp->copies.items[kept++] = copy;
        }
    }
    warp->copies.count = kept;
}

static void land_phase(Warp *warp, u64 barrier) {
    __auto_type copies = &warp->block->copies;
    u32 kept = 0;
    for (u32 position = 0; position < copies->count; position++) {
        if (copies->items[position].barrier == barrier)
            land_copy(warp->launch, &copies->items[position]);
        else
            copies->items[kept++] = copies->items[position];
    }
    copies->count = kept;
}

/* Finds each running lane's mbarrier. Its address is the first source. */
static void locate_barriers(Warp *warp, const Step *step, u8 *registers, u64 *addresses, u8 **words) {
    Access access = {"atomic update", step->settings[SPACE], 8, 8, true};
    Piece piece;
    addresses_in(access.space, registers, step->operands[step->results], step->constant, addresses);
    for (Lanes left = warp->active; left; left &= ~piece.lanes) {
        locate(warp, step, &access, addresses, left, &piece);
        require_written(warp, step, &piece, 8, "is used as an mbarrier");
        EACH_OF(lane, piece.lanes) words[lane] = piece.region->memory.data + piece.offsets[lane];
    }
}

/* The result is the barrier's word as the lane found it. */
OPERATION(mbarrier_arrive) {
    const u32 *counts = OPERAND(u32, step->results + 1);
    u64 addresses[WARP], old[WARP] = {0};
    u8 *words[WARP];
    locate_barriers(warp, step, registers, addresses, words);
    note_work(warp, step);
    EACH_OF(lane, warp->active) {
        memcpy(&old[lane], words[lane], 8);
        u64 phase = old[lane] >> PHASE, pending = (old[lane] - counts[lane]) & COUNT;
        u64 expected = ((old[lane] >> EXPECTED) - (step->settings[VARIANT] == DROPS ? counts[lane] : 0)) & COUNT;
        if (step->settings[VARIANT] == TRACKS_COPIES) hand_over_copies(warp, lane, addresses[lane] + phase);
        u64 word = (phase ^ !pending) << PHASE | expected << EXPECTED | (pending ? pending : expected);
        memcpy(words[lane], &word, 8);
        if (!pending) phase_of(warp, addresses[lane])->completed = tick(warp->launch);
    }
    release(warp, true);
    if (step->results) put_narrowed(warp->active, registers, step->operands[0], old);
    return step + 1;
}

/* Whether the phase of the given parity is over. */
OPERATION(mbarrier_test) {
    const u32 *parities = ROW(u32, 2);
    u64 addresses[WARP], last = 0;
    u8 *words[WARP];
    Lanes over = 0;
    locate_barriers(warp, step, registers, addresses, words);
    EACH_OF(lane, warp->active) {
        u64 word, parity = parities[lane] & 1;
        memcpy(&word, words[lane], 8);
        if (word >> PHASE == parity) continue;
        over |= BIT[lane];
        if (last == addresses[lane] + parity) continue;
        land_phase(warp, last = addresses[lane] + parity);
        acquire(warp, phase_of(warp, addresses[lane])->completed);
    }
    if (over != warp->active) note_poll(warp, SHARED, over);
    put_truths(warp->active, ROW(Lanes, 0), over);
    return step + 1;
}

const Named async_operations[] = {
    NAMED(copy_async), NAMED(commit_copies), NAMED(wait_for_copies), NAMED(mbarrier_arrive), NAMED(mbarrier_test), {0},
};
