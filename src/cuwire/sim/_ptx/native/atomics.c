/* Atomic operations, which take effect one lane at a time.
 *
 * The operands are the old value if it is wanted, the address, and one or two sources.
 */
#include "machine.h"
#include "rounding.h"

enum {
    ADD,
    MIN,
    MAX,
    AND,
    OR,
    XOR,
    EXCHANGE,
    COMPARE_AND_SWAP,
    INCREMENT,
    DECREMENT,
    ADD_F32,
    ADD_F64,
    ADD_F16,
    ADD_BF16,
    MIN_F16,
    MIN_BF16,
    MAX_F16,
    MAX_BF16,
    ADD_FLUSHED_F32
};

/* Of one value, or of each half of a pair. */
static u64 combine_halves(int variant, u64 old, u64 operand) {
    Format format = (variant - ADD_F16) % 2 ? BF16 : F16;
    u64 both = 0;
    for (int shift = 0; shift < 32; shift += 16) {
        double a = unpack(old >> shift & 0xFFFF, format), b = unpack(operand >> shift & 0xFFFF, format);
        double x = variant < MIN_F16 ? narrow(sum_to_odd(a, b), format, NEAREST, true)
                                     : extreme(variant < MAX_F16, a, b, false);
        both |= pack(x, format) << shift;
    }
    return both;
}

INLINE u64 updated(int variant, Operand type, Space space, u64 old, u64 a, u64 b) {
    int unused = 64 - 8 * type.size;
    bool is_less = type.is_signed ? (s64)(old << unused) < (s64)(a << unused) : old < a;
    switch (variant) {
        case ADD: return old + a;
        case MIN: return is_less ? old : a;
        case MAX: return is_less ? a : old;
        case AND: return old & a;
        case OR: return old | a;
        case XOR: return old ^ a;
        case EXCHANGE: return a;
        case COMPARE_AND_SWAP: return old << unused == a << unused ? b : old;
        case INCREMENT: return old >= a ? 0 : old + 1;
        case DECREMENT: return !old || old > a ? a : old - 1;
        case ADD_F32: /* in global memory it flushes denormals */
            return f32_bits(space == GLOBAL ? flush_f32(flush_f32(as_f32(old)) + flush_f32(as_f32(a)))
                                            : as_f32(old) + as_f32(a));
        case ADD_F64: return f64_bits(as_f64(old) + as_f64(a));
        default: return combine_halves(variant, old, a);
    }
}

u64 reduced(int variant, Operand type, u64 old, u64 operand) {
    bool flushes = variant == ADD_FLUSHED_F32;
    return updated(flushes ? ADD_F32 : variant, type, flushes ? GLOBAL : SHARED, old, operand, 0);
}

int reduction_for(int variant, int format, bool flushes) {
    if (format == INTEGER || variant > MAX) return variant;
    if (format == F16 || format == BF16) return ADD_F16 + 2 * variant + (format == BF16);
    return variant != ADD ? variant : format == F64 ? ADD_F64 : flushes ? ADD_FLUSHED_F32 : ADD_F32;
}

/* grid.sync() flips the top bit of a word when the last block arrives, which orders all that came before. */
static void notice_grid_sync(Launch *launch, const Region *region, u64 old, u64 fresh) {
    if (region->memory.base == launch->plan.workspace && (old ^ fresh) >> 31 & 1)
        launch->clock.grid_synced = tick(launch);
}

typedef struct {
    u64 a[WARP], b[WARP], old[WARP];
} Values;

INLINE void update_lanes(Warp *warp, const Step *step, const Piece *piece, Values *values, size_t size) {
    Region *region = piece->region;
    Operand type = step->operands[step->results + 1];
    int variant = step->settings[VARIANT];
    bool ignores_zero = variant == ADD || variant == OR || variant == XOR;
    if (step->flags & ACQUIRES) acquire_flags(warp, piece);
    if (step->flags & RELEASES) release(warp, step->flags & NARROW || region->space != GLOBAL);
    u64 fresh[WARP], seen = 0;
    Lanes acting = piece->lanes;
    EACH_OF(lane, piece->lanes) {
        u8 *cell = region->memory.data + piece->offsets[lane];
        u64 old = 0;
        memcpy(&old, cell, size);
        fresh[lane] = updated(variant, type, region->space, old, values->a[lane], values->b[lane]);
        notice_grid_sync(warp->launch, region, old, fresh[lane]);
        memcpy(cell, &fresh[lane], size);
        if (ignores_zero && !values->a[lane]) acting &= ~BIT[lane];
        values->old[lane] = old;
        seen = seen * 31 + old + piece->offsets[lane];
    }
    if (step->flags & ACQUIRES) note_poll(warp, region->space, seen);
    if (is_watched(warp->launch, region)) check_updates(warp, step, piece, acting, values->old, fresh);
}

OPERATION(atomic) {
    u32 size = step->settings[ELEMENT_SIZE];
    Access access = {"atomic update", step->settings[SPACE], size, size, true};
    u64 addresses[WARP];
    Values values = {0};
    Piece piece;
    addresses_in(access.space, registers, step->operands[step->results], step->constant, addresses);
    widen(registers, step->operands[step->results + 1], values.a);
    if (step->settings[VARIANT] == COMPARE_AND_SWAP) widen(registers, step->operands[step->results + 2], values.b);
    note_work(warp, step);
    for (Lanes left = warp->active; left; left &= ~piece.lanes) {
        locate(warp, step, &access, addresses, left, &piece);
        if (step->settings[VARIANT] != EXCHANGE) require_written(warp, step, &piece, size, "is updated by an atomic");
        switch (size) {
            case 2: update_lanes(warp, step, &piece, &values, 2); break;
            case 4: update_lanes(warp, step, &piece, &values, 4); break;
            default: update_lanes(warp, step, &piece, &values, size);
        }
        mark_piece(warp, step, &piece, 0, size, NULL);
    }
    if (step->results) put_narrowed(warp->active, registers, step->operands[0], values.old);
    return step + 1;
}

const Named atomic_operations[] = {NAMED(atomic), {0}};
