/* Follows undefined values, and reports one only when it matters.
 *
 * Correct code often loads such a value and throws it away: CUB's partial tiles do, and so do hoisted loads.
 */
#include "machine.h"

enum {
    STRUCT_BYTES = 64,    /* how far a struct's unwritten part is taken to lie from a written one */
    MARKED_ORIGINS = 128, /* as many as a mark can name */
};
#define WRITTEN_BYTES UINT64_C(0x0101010101010101)

/* 0 within CUB, which passes unused scratch cells and lanes to an operator that may branch on them. */
uint32_t origin_at(Warp *warp, const Step *step, Cause cause, uint64_t base) {
    Launch *launch = warp->launch;
    u32 number = site_of(warp, step);
    Site *site = &launch->sites.items[number];
    bool is_local = base - LOCAL_WINDOW < WINDOW_SIZE;
    if (cause != UNWRITTEN || is_local || base - SHARED_WINDOW < WINDOW_SIZE) {
        bool is_cubs = site->whose == CUBS;
        if (site->whose == UNASKED) obey(launch, launch->host.is_cubs(launch->host.self, number, &is_cubs));
        site->whose = is_cubs ? CUBS : USERS;
        if (is_cubs) return 0;
    }
    Origin wanted = {number, cause, is_local ? LOCAL_WINDOW : base};
    for (u32 tried = 0; tried < launch->origins.count; tried++) {
        u32 candidate = (site->origin + tried) % launch->origins.count;
        const Origin *known = &launch->origins.items[candidate];
        if (known->site == wanted.site && known->cause == cause && known->base == wanted.base)
            return site->origin = candidate;
    }
    *APPEND(launch, launch->origins) = wanted;
    return site->origin = launch->origins.count - 1;
}

static bool has_written_byte(const u8 *marks, size_t size) {
    u8 any = 0;
    for (size_t byte = 0; byte < size; byte++) any |= marks[byte];
    return any & WRITTEN;
}

/* Whether this may be the padding, or an unused member, of a struct that something wrote. */
static bool is_near_written(const Region *region, int lane, u64 offset) {
    u64 first = (u64)lane * region->stride, word = (offset - first) / 8 * 8;
    s64 start = clamp(word - STRUCT_BYTES, 0, region->memory.size),
        end = clamp(word + STRUCT_BYTES + 8, 0, region->memory.size);
    return has_written_byte(region->memory.marks + first + start, end - start);
}

/* Once a region has no gap, its loads need no look at the marks. The search is spread over enough loads to pay for it.
 */
static void notice_if_written(Region *region) {
    if (!region->has_new_marks || ++region->loads * 64 < region->memory.size) return;
    u8 all = WRITTEN;
    for (u64 byte = 0; byte < region->memory.size; byte++) all &= region->memory.marks[byte];
    region->is_written = all;
    region->has_new_marks = false;
    region->loads = 0;
}

INLINE Lanes lanes_unwritten(const Piece *piece, const u8 *marks, size_t size) {
    Lanes lanes = 0;
    EACH_OF(lane, piece->lanes) {
        u64 some = 0;
        memcpy(&some, marks + piece->offsets[lane], size);
        if (UNLIKELY(!(some & WRITTEN_BYTES))) lanes |= BIT[lane];
    }
    return lanes;
}

/* Adds the lanes that would read an undefined value, `start` bytes into their access. Any written byte defines it. */
void find_unwritten(Warp *warp, const Step *step, const Piece *piece, uint32_t start, uint32_t size, bool is_copied,
                    Taint *found) {
    Region *region = piece->region;
    const u8 *marks = region->memory.marks + start;
    Lanes lanes = 0;
    switch (size) {
        case 2: lanes = lanes_unwritten(piece, marks, 2); break;
        case 4: lanes = lanes_unwritten(piece, marks, 4); break;
        case 8: lanes = lanes_unwritten(piece, marks, 8); break;
        default:
            EACH_OF(lane, piece->lanes) lanes |= has_written_byte(marks + piece->offsets[lane], size) ? 0 : BIT[lane];
    }
    EACH_OF(lane, lanes) {
        if (is_copied && !marks[piece->offsets[lane]] && is_near_written(region, lane, piece->offsets[lane] + start))
            continue;
        u32 origin = origin_at(warp, step, UNWRITTEN, region->memory.base), earlier = marks[piece->offsets[lane]] / 2;
        if (!origin) return;
        found->origins[lane] =
            earlier && earlier < warp->launch->origins.count && region->space != GLOBAL ? earlier : origin;
        found->origins[lane] |= AS_LOADED;
        found->lanes |= BIT[lane];
    }
    if (region->space != LOCAL) notice_if_written(region);
}

INLINE void mark_lanes(const Piece *piece, u8 *marks, size_t size) {
    EACH_OF(lane, piece->lanes) memset(marks + piece->offsets[lane], WRITTEN, size);
}

/* Shared and local memory may hold an undefined value. It is as if nothing had been written there. */
void mark_piece(Warp *warp, const Step *step, const Piece *piece, uint32_t start, uint32_t size, const Taint *taint) {
    Region *region = piece->region;
    Lanes undefined = taint ? taint->lanes & piece->lanes : 0;
    if (!region->memory.marks || (region->is_written && !undefined)) return;
    u8 *marks = region->memory.marks + start;
    switch (size) {
        case 2: mark_lanes(piece, marks, 2); break;
        case 4: mark_lanes(piece, marks, 4); break;
        case 8: mark_lanes(piece, marks, 8); break;
        case 16: mark_lanes(piece, marks, 16); break;
        default: mark_lanes(piece, marks, size);
    }
    region->has_new_marks = true;
    EACH_OF(lane, undefined) {
        u32 origin = taint->origins[lane] & ~AS_LOADED;
        bool is_named = region->space == LOCAL || origin_numbered(warp->launch, origin)->cause != UNWRITTEN;
        memset(marks + piece->offsets[lane], is_named && origin < MARKED_ORIGINS ? 2 * origin : 0, size);
        region->is_written = false;
    }
}

/* Without marks to copy, all the bytes are written. */
void mark_run(Region *region, uint64_t offset, uint32_t size, const uint8_t *marks) {
    if (!region->memory.marks || (region->is_written && !marks)) return;
    u8 *own = region->memory.marks + offset, all = WRITTEN;
    for (u32 at = 0; at < size; at++) all &= own[at] = marks ? marks[at] : WRITTEN;
    region->is_written &= all;
    region->has_new_marks = true;
}

void start_taints(Launch *launch, Frame *frame) {
    if (frame->taints) return;
    size_t rows = frame->routine->register_bytes / ROW_UNIT;
    if (!frame->taint_storage) frame->taint_storage = claim(launch, rows * sizeof(Taint));
    frame->taints = frame->taint_storage;
    for (size_t each = 0; each < rows; each++) frame->taints[each].lanes = frame->taints[each].flight = 0;
    if (launch->warp->frame == frame) launch->warp->taints = frame->taints;
}

void set_taint(Launch *launch, Frame *frame, uint32_t row, Lanes lanes, const Taint *taint) {
    Lanes undefined = taint->lanes & lanes;
    if (!frame->taints && !undefined) return;
    start_taints(launch, frame);
    Taint *own = &frame->taints[row / ROW_UNIT];
    own->lanes = (own->lanes & ~lanes) | undefined;
    EACH_OF(lane, undefined) own->origins[lane] = taint->origins[lane];
}

static Finding *use_of_undefined(Warp *warp, const Step *step, const Taint *taint, Lanes lanes) {
    int lane = first_of(taint->lanes & lanes);
    Finding *finding = finding_at(warp, step, lane);
    finding->origin = taint->origins[lane] & ~AS_LOADED;
    return finding;
}

void require_defined(Warp *warp, const Step *step, const Taint *taint, Lanes lanes, const char *use) {
    if (!taint || !(taint->lanes & lanes)) return;
    use_of_undefined(warp, step, taint, lanes);
    report(warp, "UninitializedError", "%s", use);
}

void require_written(Warp *warp, const Step *step, const Piece *piece, uint32_t size, const char *use) {
    if (!may_be_unwritten(warp->launch, piece->region)) return;
    Taint taint;
    taint.lanes = 0;
    find_unwritten(warp, step, piece, 0, size, false, &taint);
    require_defined(warp, step, &taint, piece->lanes, use);
}

static Lanes lanes_with_zero(const Warp *warp, Operand operand) {
    u64 values[WARP];
    Lanes zeros = 0;
    widen(warp->frame->registers, operand, values);
    EACH_LANE(lane) zeros |= values[lane] ? 0 : BIT[lane];
    return zeros;
}

static Lanes lanes_as_loaded(const Taint *taint) {
    Lanes lanes = 0;
    EACH_OF(lane, taint->lanes) lanes |= taint->origins[lane] & AS_LOADED ? BIT[lane] : 0;
    return lanes;
}

/* Of the lanes in which some source is undefined, those in which the results are. */
static Lanes spread(const Warp *warp, const Step *step, Lanes any) {
    const Operand *sources = step->operands + step->results;
    u32 constants = warp->frame->routine->constant_bytes;
    const Taint *a = taint_of(warp->frame, sources[0].row),
                *b = step->count - step->results > 1 ? taint_of(warp->frame, sources[1].row) : a;
    switch (step->taint) {
        case TAINT_ALL: /* parts are put together, and one may be a struct's padding */
            for (const Operand *source = sources; source < step->operands + step->count; source++)
                if (source->row >= constants) any &= taint_of(warp->frame, source->row)->lanes;
            return any;
        case TAINT_AND: /* one defined operand can settle the result: `i < n && x[i]` often loses its branch */
            return any & ~(lanes_with_zero(warp, sources[0]) & ~a->lanes) &
                   ~(lanes_with_zero(warp, sources[1]) & ~b->lanes);
        case TAINT_OR:
            if (!sources->size)
                return any & (lanes_with_zero(warp, sources[0]) | a->lanes) &
                       (lanes_with_zero(warp, sources[1]) | b->lanes);
            /* To set a bit field among unwritten ones, code first clears its bits, or else sets them all by a constant.
             */
            if (sources[0].row < constants || sources[1].row < constants) return 0;
            return any & ((a->lanes & b->lanes) | lanes_as_loaded(a) | lanes_as_loaded(b));
        case TAINT_SELECT: {
            Lanes chosen = *(const Lanes *)(warp->frame->registers + sources[2].row);
            return any & (taint_of(warp->frame, sources[2].row)->lanes | (a->lanes & chosen) | (b->lanes & ~chosen));
        }
        default: return any;
    }
}

/* Runs before each step of a frame that has had an undefined value, or a result of wgmma. */
void follow_taints(Warp *warp, const Step *step) {
    Taint *taints = warp->taints, result;
    Lanes any = 0;
    if (warp->last_flight > warp->landed_flight) follow_flights(warp, step);
    for (int position = step->results; position < step->count; position++) {
        const Taint *taint = &taints[step->operands[position].row / ROW_UNIT];
        if (step->operands[position].decides && taint->lanes & warp->active) {
            use_of_undefined(warp, step, taint, warp->active)->operand = position;
            report(warp, "UninitializedError", "%s", "");
        }
        any |= taint->lanes & warp->active;
    }
    if (step->taint == TAINT_OWN) return;
    result.lanes = any ? spread(warp, step, any) : 0;
    u32 kept = step->taint == TAINT_MOVE || step->taint == TAINT_OR || step->taint == TAINT_SELECT ? ~0u : ~AS_LOADED;
    for (int position = step->results; result.lanes && position < step->count; position++) {
        const Taint *taint = &taints[step->operands[position].row / ROW_UNIT];
        EACH_OF(lane, taint->lanes & result.lanes) result.origins[lane] = taint->origins[lane] & kept;
    }
    for (int position = 0; position < step->results; position++) {
        u32 row = step->operands[position].row;
        if (result.lanes)
            set_taint(warp->launch, warp->frame, row, warp->active, &result);
        else
            taints[row / ROW_UNIT].lanes &= ~warp->active;
    }
}
