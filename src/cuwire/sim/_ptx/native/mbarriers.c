/* mbarrier. Its word has its phase, the bytes and the arrivals that this phase still needs, and those of each phase. */
#include "machine.h"

enum { PHASE = 63, BYTES = 40, EXPECTED = 20, COUNT = (1 << 20) - 1, SIGNED_COUNT = 2 * COUNT + 1 };
enum { ARRIVES, DROPS, TRACKS_COPIES };

static u64 word_of(const Barrier *barrier) {
    u64 word;
    memcpy(&word, barrier->word, sizeof word);
    return word;
}

u64 current_phase(const Barrier *barrier) { return barrier->address + (word_of(barrier) >> PHASE); }

static Phase *last_phase(Launch *launch, const Barrier *barrier) {
    __auto_type phases = &barrier->block->phases;
    for (Phase *phase = phases->items; phase < phases->items + phases->count; phase++)
        if (phase->address == barrier->address) return phase;
    Phase *phase = APPEND(launch, *phases);
    *phase = (Phase){barrier->address, 0};
    return phase;
}

void locate_barriers(Warp *warp, const Step *step, Space space, const u64 *addresses, Lanes lanes, Barrier *found) {
    Access access = {"atomic update", space, 8, 8, true};
    Piece piece;
    for (Lanes left = lanes; left; left &= ~piece.lanes) {
        locate(warp, step, &access, addresses, left, &piece);
        require_written(warp, step, &piece, 8, "is used as an mbarrier");
        const Memory *memory = &piece.region->memory;
        Block *block = piece.region->block ? piece.region->block : warp->block;
        EACH_OF(lane, piece.lanes)
            found[lane] = (Barrier){memory->data + piece.offsets[lane], memory->base + piece.offsets[lane], block};
    }
}

void update_barrier(Warp *warp, const Barrier *barrier, u32 arrivals, u32 drops, s32 bytes) {
    u64 old = word_of(barrier), phase = old >> PHASE, pending = (old - arrivals) & COUNT;
    u64 expected = ((old >> EXPECTED) - drops) & COUNT, due = ((old >> BYTES) + bytes) & SIGNED_COUNT;
    bool is_over = !pending && !due;
    u64 word = (phase ^ is_over) << PHASE | due << BYTES | expected << EXPECTED | (is_over ? expected : pending);
    memcpy(barrier->word, &word, sizeof word);
    if (is_over) last_phase(warp->launch, barrier)->completed = tick(warp->launch);
    warp->block->cluster->idle_rounds = 0;
}

static void locate_operand(Warp *warp, const Step *step, const u8 *registers, Barrier *found) {
    u64 addresses[WARP];
    addresses_in(step->settings[SPACE], registers, step->operands[step->results], step->constant, addresses);
    locate_barriers(warp, step, step->settings[SPACE], addresses, warp->active, found);
}

/* The sources are the address, the arrivals and the bytes to expect. The result is the word as the lane found it. */
OPERATION(mbarrier_arrive) {
    const u32 *counts = OPERAND(u32, step->results + 1), *bytes = OPERAND(u32, step->results + 2);
    Barrier barriers[WARP];
    u64 old[WARP] = {0};
    locate_operand(warp, step, registers, barriers);
    note_work(warp, step);
    EACH_OF(lane, warp->active) {
        const Barrier *barrier = &barriers[lane];
        old[lane] = word_of(barrier);
        if (step->settings[VARIANT] == TRACKS_COPIES)
            hand_over_copies(warp, lane, barrier->block, current_phase(barrier));
        update_barrier(warp, barrier, counts[lane], step->settings[VARIANT] == DROPS ? counts[lane] : 0, bytes[lane]);
    }
    release(warp, true);
    if (step->results) put_narrowed(warp->active, registers, step->operands[0], old);
    return step + 1;
}

/* One wrong count of bytes stalls a whole pipeline, so a barrier that is short of bytes has the first say. */
static void report_if_deadlocked(Warp *warp, const Step *step, int lane, const Barrier *barrier) {
    u64 word = word_of(barrier);
    s32 bytes = (s32)(word >> BYTES << 11) >> 11;
    if (warp->block->cluster->deadlocked_rounds < (bytes ? 1 : 2)) return;
    finding_at(warp, step, lane);
    if (bytes < 0) report(warp, "BarrierError", "deadlock: this mbarrier got %d more bytes than it expected", -bytes);
    report(warp, "BarrierError", "deadlock: this mbarrier's phase still needs %u arrival(s) and %d bytes",
           (u32)word & COUNT, bytes);
}

/* Whether the phase of the given parity is over. */
OPERATION(mbarrier_test) {
    const u32 *parities = ROW(u32, 2);
    Barrier barriers[WARP];
    u64 last = 0;
    Lanes over = 0;
    locate_operand(warp, step, registers, barriers);
    EACH_OF(lane, warp->active) {
        const Barrier *barrier = &barriers[lane];
        u64 phase = barrier->address + (parities[lane] & 1);
        if (phase == current_phase(barrier)) continue;
        over |= BIT[lane];
        if (last == phase) continue;
        land_phase(warp->launch, barrier->block, last = phase);
        acquire(warp, last_phase(warp->launch, barrier)->completed);
    }
    if (over != warp->active) {
        int lane = first_of(warp->active & ~over);
        report_if_deadlocked(warp, step, lane, &barriers[lane]);
        warp->has_tested_in_vain = true;
        note_poll(warp, SHARED, over);
    }
    put_truths(warp->active, ROW(Lanes, 0), over);
    return step + 1;
}

const Named mbarrier_operations[] = {NAMED(mbarrier_arrive), NAMED(mbarrier_test), {0}};
