/* Finds races in shared and global memory: an access races with a stamp that nothing has ordered before it. */
#include <stdio.h>

#include "stamps.h"

enum { READS_PUT_OFF = 512 };

/* A read of shared memory matters only if a write follows before the next barrier, so stamping it is put off. */
typedef struct Read {
    Stamp stamp;
    Lanes lanes;
    u32 size, offsets[WARP];
} Read;

typedef struct {
    Warp *warp;
    const Step *step;
    Region *region;
    Stamp stamp;        /* that of this access in lane 0 */
    Stamp floor;        /* lower ones are empty, or were left in shared memory by an earlier cluster */
    Stamp first, span;  /* the range of those that the block's last barrier has ordered */
    Stamp block, group; /* the bits that name a block, and those that name a warp */
} Judge;

INLINE Judge judge_of(Warp *warp, const Step *step, Region *region) {
    const Clock *clock = &warp->launch->clock;
    Stamp first = warp->block->number << clock->block_shift, block = ~low_ones(clock->block_shift);
    Stamp warps = low_ones(clock->time_shift) & ~low_ones(STAMP_THREAD_SHIFT + 5);
    Stamp floor = region->space == SHARED ? ((warp->block->number - warp->block->rank) << clock->block_shift) + 1 : 1,
          span = (Stamp)warp->block->synced << clock->time_shift;
    return (Judge){warp, step, region, stamp_now(warp, step), floor, first, span, block, block | warps};
}

INLINE bool is_past(const Judge *judge, Stamp stamp) {
    return stamp < judge->floor || stamp - judge->first < judge->span;
}

/* 0 for one thread, then 1 for one warp, 2 for one block, and 3. */
INLINE int distance(const Judge *judge, Stamp a, Stamp b) {
    return ((a ^ b) & judge->block ? 1 : 0) + ((a ^ b) & judge->group ? 1 : 0) +
           ((a ^ b) & (judge->group | of_lane(0, WARP - 1)) ? 1 : 0);
}

INLINE bool is_suspect(const Judge *judge, Stamp stamp, Stamp own) {
    return !is_past(judge, stamp) && (stamp ^ own) & (judge->group | of_lane(0, WARP - 1));
}

static u32 size_of(const Step *step) { return step->settings[ELEMENT_SIZE] * step->settings[LENGTH]; }

/* Libraries make an atomic on a byte out of one on its word, which leaves the other bytes as they are. */
static bool is_on_neighbour(const Step *wide, const Step *narrow) {
    return wide->flags & (STRONG | PEEKS) && size_of(wide) == WORD && size_of(narrow) < WORD;
}

/* Whether correct code reads like this while another thread writes like that. */
static bool is_tolerated(const Judge *judge, const Step *read, const Step *write, bool is_silent) {
    if (write->flags & SWAPS) return true;
    if (read->flags & COMPARED && (write->flags & (ATOMIC | COUNTS)) == ATOMIC)
        return true; /* a test before atomicMin */
    if (judge->region->space != GLOBAL) return false;
    return is_silent || (read->flags & COMPARED && write->flags & RAISES); /* a test before a flag is raised */
}

static bool has_run(const Warp *warp, int lane, u32 site) {
    __auto_type note = &warp->work[site % WORK_NOTES];
    return note->site == site && note->generation == warp->block->generation && note->lanes & BIT[lane];
}

/* It is reported at the access that comes later in the code, whichever warp happened to run first. */
static _Noreturn void report_race(const Judge *judge, int lane, Stamp earlier, Stamp own, u64 offset) {
    Warp *warp = judge->warp;
    Finding *finding = finding_at(warp, judge->step, lane);
    finding->other = place_of(&warp->launch->clock, earlier);
    finding->address = judge->region->memory.base;
    const Site *sites = warp->launch->sites.items, *here = sites + finding->place.site,
               *there = sites + finding->other.site;
    if (here->chain == there->chain && here->step < there->step && !(earlier & IS_PENDING)) {
        SWAP(finding->place, finding->other);
        SWAP(here, there);
        SWAP(own, earlier);
    }
    const char *verb = here->step->flags & ATOMIC ? "atomic update" : own & IS_WRITE ? "write" : "read";
    const char *did = there->step->flags & ATOMIC ? "updated" : earlier & IS_WRITE ? "wrote" : "read";
    char what[120];
    snprintf(what, sizeof what, "race on %s memory: %s at offset %llu of {memory}",
             judge->region->space == SHARED ? "shared" : "global", verb, (unsigned long long)offset);
    if (earlier & IS_PENDING && !(earlier & IS_WRITE))
        report(warp, "RaceError",
               "%s, which may still be read for thread {thread} at {site}: nothing has waited for that", what);
    if (earlier & IS_PENDING)
        report(warp, "RaceError", "%s, which thread {thread} copies to at {site}, and nothing has waited for that copy",
               what);
    if (distance(judge, earlier, own) == 3)
        report(warp, "RaceError",
               "%s, which thread {thread} of block {block} %s at {site} with nothing to order the two blocks", what,
               did);
    report(warp, "RaceError", "%s, which thread {thread} %s at {site} with no __syncthreads()%s in between", what, did,
           distance(judge, earlier, own) == 1 ? " or __syncwarp()" : "");
}

static bool is_concurrent(const Judge *judge, int lane, Stamp earlier) {
    const Clock *clock = &judge->warp->launch->clock;
    return !is_ordered(judge->warp, lane, place_of(clock, earlier), time_of(clock, earlier), earlier & IS_STRONG);
}

/* Judges an access against a suspect stamp, where at least one of them is a write. `changes` is of a write now. */
static void weigh(const Judge *judge, int lane, Stamp earlier, Stamp own, bool changes, u64 offset) {
    Launch *launch = judge->warp->launch;
    u32 site = place_of(&launch->clock, earlier).site;
    if (!site || (!(earlier & IS_PENDING) && !is_concurrent(judge, lane, earlier))) return;
    const Step *step = judge->step, *other = launch->sites.items[site].step;
    if (is_on_neighbour(other, step) || (is_on_neighbour(step, other) && !changes)) return;
    if (!(own & IS_WRITE)) {
        if (!(earlier & IS_PENDING) && earlier & IS_AGREED && has_run(judge->warp, lane, site)) return;
        if (is_tolerated(judge, step, other, earlier & IS_SILENT)) return;
    } else if (!(earlier & IS_WRITE)) {
        if (is_tolerated(judge, other, step, !changes && !(step->flags & ATOMIC))) return;
    } else if (!changes && !(step->flags & ATOMIC)) {
        return; /* threads may well write the same value: to raise a flag, say */
    }
    report_race(judge, lane, earlier, own, offset);
}

static void judge_stamp(const Judge *judge, int lane, Stamp earlier, Stamp own, bool changes, u64 offset) {
    bool is_pending = earlier & IS_PENDING && earlier >= judge->floor &&
                      ~(own & earlier) & (IS_PENDING | IS_WRITE); /* one copy may follow another to the same place */
    if (UNLIKELY(is_pending || (is_suspect(judge, earlier, own) && !(earlier & own & IS_STRONG))))
        weigh(judge, lane, earlier & (is_pending ? ~(Stamp)0 : ~(Stamp)IS_PENDING), own, changes, offset);
}

/* Keeps a stamp that `own` displaces, if it says more than the one that was kept before. */
INLINE void keep(const Judge *judge, Page *page, u32 cell, Stamp displaced, Stamp own) {
    Stamp *kept = plane_of(judge->warp->launch, judge->region, page, EARLIER) + cell;
    if (is_past(judge, *kept) || distance(judge, displaced, own) > distance(judge, *kept, own))
        *kept = displaced & ~(Stamp)IS_PENDING;
}

INLINE void stamp_read(const Judge *judge, Cells cells, Stamp own) {
    Stamp *readers = plane_of(judge->warp->launch, judge->region, cells.page, READER);
    for (u32 cell = cells.first; cell < cells.end; cell++) {
        if (is_suspect(judge, readers[cell], own)) keep(judge, cells.page, cell, readers[cell], own);
        readers[cell] = own;
    }
}

static void stamp_reads_put_off(Judge judge) {
    __auto_type reads = &judge.region->shadow.reads;
    for (const Read *read = reads->items; read < reads->items + reads->count; read++) {
        if (is_past(&judge, read->stamp)) continue;
        EACH_OF(lane, read->lanes) {
            Cells cells = cells_at(judge.warp->launch, judge.region, read->offsets[lane], read->size);
            stamp_read(&judge, cells, of_lane(read->stamp, lane));
        }
    }
    reads->count = 0;
}

uint32_t *put_off_read(Warp *warp, const Step *step, Region *region, Lanes lanes, uint32_t size) {
    Shadow *shadow = &region->shadow;
    if (shadow->last_write >= warp->block->synced || shadow->pending || warp->launch->cluster_size > 1) return NULL;
    if (shadow->reads_since < warp->block->synced) shadow->reads.count = 0;
    shadow->reads_since = warp->block->synced;
    if (shadow->reads.count == READS_PUT_OFF) {
        const Judge judge = judge_of(warp, step, region);
        prepare_shadow(warp->launch, region);
        stamp_reads_put_off(judge);
    }
    Read *read = APPEND(warp->launch, shadow->reads);
    read->stamp = stamp_now(warp, step);
    read->lanes = lanes;
    read->size = size;
    return read->offsets;
}

INLINE Judge begin_judging(Warp *warp, const Step *step, Region *region) {
    const Judge judge = judge_of(warp, step, region);
    prepare_shadow(warp->launch, region);
    if (region->shadow.reads.count) stamp_reads_put_off(judge);
    return judge;
}

INLINE bool is_harmless(const Judge *judge, Stamp earlier, Stamp own) {
    return !(earlier & IS_PENDING) && !is_suspect(judge, earlier, own);
}

static __attribute__((noinline)) void judge_read(Judge judge, int lane, Cells cells, u64 offset) {
    for (u32 cell = cells.first; cell < cells.end; cell++, offset += cells.page->width) {
        Stamp earlier = stamp_in(cells.page, EARLIER, cell), own = of_lane(judge.stamp, lane);
        judge_stamp(&judge, lane, cells.page->planes[WRITER][cell], own, false, offset);
        if (earlier & IS_WRITE) judge_stamp(&judge, lane, earlier, own, false, offset);
    }
}

/* Whether there is certainly no race, by a quick look. */
INLINE bool can_read(const Judge *judge, Cells cells, Stamp own) {
    if (!cells.page->planes[WRITER]) return true;
    return cells.end == cells.first + 1 && is_harmless(judge, cells.page->planes[WRITER][cells.first], own) &&
           !(stamp_in(cells.page, EARLIER, cells.first) & IS_WRITE);
}

INLINE void check_read(const Judge *judge, int lane, u64 offset, u32 size) {
    Cells cells = cells_at(judge->warp->launch, judge->region, offset, size);
    Stamp own = of_lane(judge->stamp, lane);
    if (!can_read(judge, cells, own)) judge_read(*judge, lane, cells, offset);
    stamp_read(judge, cells, own);
}

void check_reads(Warp *warp, const Step *step, const Piece *piece, uint32_t size) {
    Region *region = piece->region;
    u32 *offsets = region->space == SHARED ? put_off_read(warp, step, region, piece->lanes, size) : NULL;
    if (offsets) {
        EACH_LANE(lane) offsets[lane] = piece->offsets[lane];
        return;
    }
    const Judge judge = begin_judging(warp, step, region);
    Cells row = row_at(piece, size);
    if (row.page && can_read(&judge, row, judge.stamp)) {
        stamp_read(&judge, row, judge.stamp);
        return;
    }
    EACH_OF(lane, piece->lanes) check_read(&judge, lane, piece->offsets[lane], size);
}

static void write_cell(const Judge *judge, int lane, Page *page, u32 cell, Stamp own, bool changes, u64 offset) {
    Stamp *writer = plane_of(judge->warp->launch, judge->region, page, WRITER) + cell, last = *writer;
    bool is_atomic = judge->step->flags & ATOMIC, is_silent = !changes && !is_atomic;
    if (is_silent && last >= judge->floor && !(last & IS_PENDING) && !is_past(judge, last)) {
        bool is_own = !is_suspect(judge, last, own);
        bool is_rival = !is_own && is_concurrent(judge, lane, last);
        if (is_own || is_rival) is_silent = last & IS_SILENT;
        if (is_rival || (is_own && last & IS_AGREED)) own |= IS_AGREED;
    }
    if (!(own & IS_AGREED)) {
        judge_stamp(judge, lane, stamp_in(page, READER, cell), own, changes, offset);
        judge_stamp(judge, lane, stamp_in(page, EARLIER, cell), own, changes, offset);
        judge_stamp(judge, lane, last, own, changes, offset);
    }
    /* A strong write proves nothing of those before it: one block may have cleared what all of them add to. */
    if (own & IS_STRONG && last >= judge->floor) {
        if (!(last & IS_STRONG))
            plane_of(judge->warp->launch, judge->region, page, EARLIER)[cell] = last & ~(Stamp)IS_PENDING;
        else if ((last ^ own) & judge->block && !(stamp_in(page, EARLIER, cell) & IS_WRITE))
            keep(judge, page, cell, last, own);
    }
    *writer = own | (is_silent && !(own & IS_PENDING) ? IS_SILENT : 0);
}

static __attribute__((noinline)) void write_cells(Judge judge, int lane, Cells cells, u64 offset, const u8 *old,
                                                  const u8 *value) {
    u32 width = cells.page->width;
    for (u32 cell = cells.first, start = 0; cell < cells.end; cell++, start += width)
        write_cell(&judge, lane, cells.page, cell, of_lane(judge.stamp, lane),
                   memcmp(old + start, value + start, width), offset + start);
}

/* Whether a write needs only to be stamped: nothing in its one cell is another thread's, unless long past. */
INLINE bool can_write(const Judge *judge, Cells cells, Stamp own) {
    Stamp last = stamp_in(cells.page, WRITER, cells.first);
    return cells.end == cells.first + 1 && !(own & IS_STRONG) && !(last & IS_AGREED) && is_harmless(judge, last, own) &&
           is_harmless(judge, stamp_in(cells.page, READER, cells.first), own) &&
           !is_suspect(judge, stamp_in(cells.page, EARLIER, cells.first), own);
}

INLINE bool write_row(const Judge *judge, const Piece *piece, const u8 *values, u32 size) {
    Cells row = judge->stamp & IS_PENDING ? (Cells){0} : row_at(piece, size);
    if (!row.page || !can_write(judge, row, judge->stamp)) return false;
    u8 *data = judge->region->memory.data + piece->offsets[0];
    Lanes silent = 0;
    EACH_LANE(lane) silent |= memcmp(data + lane * size, values + lane * size, size) ? 0 : BIT[lane];
    Stamp *writer = plane_of(judge->warp->launch, judge->region, row.page, WRITER) + row.first;
    if (!is_past(judge, *writer)) silent &= stamp_in(row.page, SILENT_LANES, row.first);
    if (silent || row.page->planes[SILENT_LANES])
        plane_of(judge->warp->launch, judge->region, row.page, SILENT_LANES)[row.first] = silent;
    *writer = judge->stamp;
    memcpy(data, values, WARP * size);
    return true;
}

INLINE void stamp_write(const Judge *judge, int lane, u64 offset, const u8 *value, u32 size) {
    const u8 *data = judge->region->memory.data + offset;
    Cells cells = cells_at(judge->warp->launch, judge->region, offset, size);
    Stamp own = of_lane(judge->stamp, lane);
    if (can_write(judge, cells, own)) {
        Stamp *writer = plane_of(judge->warp->launch, judge->region, cells.page, WRITER) + cells.first;
        bool is_silent = !memcmp(data, value, size) & !(own & IS_PENDING) &
                         (is_past(judge, *writer) | (*writer & IS_SILENT) / IS_SILENT);
        *writer = own | is_silent * IS_SILENT;
    } else {
        write_cells(*judge, lane, cells, offset, data, value);
    }
}

/* Lane by lane, so that each is judged against the ones before it. */
INLINE void write_lanes(const Judge *judge, const Piece *piece, const u8 *values, u32 size) {
    if (write_row(judge, piece, values, size)) return;
    EACH_OF(lane, piece->lanes) {
        stamp_write(judge, lane, piece->offsets[lane], values + lane * size, size);
        memcpy(judge->region->memory.data + piece->offsets[lane], values + lane * size, size);
    }
}

INLINE Judge begin_writing(Warp *warp, const Step *step, Region *region) {
    Judge judge = begin_judging(warp, step, region);
    judge.stamp |= IS_WRITE | (step->flags & ASYNC ? IS_PENDING : 0);
    region->shadow.last_write = warp->launch->clock.now;
    return judge;
}

/* Whether an atomic needs only to be stamped: its one cell has seen nothing but atomics, and has one to remember. */
INLINE bool can_update(const Judge *judge, Cells cells) {
    Stamp last = stamp_in(cells.page, WRITER, cells.first), earlier = stamp_in(cells.page, EARLIER, cells.first);
    return cells.end == cells.first + 1 && last & IS_STRONG &&
           is_past(judge, stamp_in(cells.page, READER, cells.first)) &&
           (earlier & IS_STRONG || is_past(judge, earlier)) &&
           (earlier & IS_WRITE || !((last ^ judge->stamp) & judge->block));
}

/* For atomics, which have been made. */
void check_updates(Warp *warp, const Step *step, const Piece *piece, Lanes lanes, const u64 *old, const u64 *fresh) {
    const Judge judge = begin_writing(warp, step, piece->region);
    u32 size = size_of(step);
    EACH_OF(lane, lanes) {
        Cells cells = cells_at(warp->launch, piece->region, piece->offsets[lane], size);
        if (can_update(&judge, cells))
            cells.page->planes[WRITER][cells.first] = of_lane(judge.stamp, lane);
        else
            write_cells(judge, lane, cells, piece->offsets[lane], (const u8 *)&old[lane], (const u8 *)&fresh[lane]);
    }
}

void write_checked(Warp *warp, const Step *step, const Piece *piece, uint32_t size, const uint8_t *values) {
    const Judge judge = begin_writing(warp, step, piece->region);
    switch (size) {
        case 2: write_lanes(&judge, piece, values, 2); break;
        case 4: write_lanes(&judge, piece, values, 4); break;
        case 8: write_lanes(&judge, piece, values, 8); break;
        case 16: write_lanes(&judge, piece, values, 16); break;
        default: write_lanes(&judge, piece, values, size);
    }
}

/* One lane's access of any size: a read or, with values, a write that is about to be made. */
void check_run(Warp *warp, const Step *step, int lane, Region *region, uint64_t offset, uint32_t size,
               const uint8_t *values, bool is_pending) {
    Judge judge = values ? begin_writing(warp, step, region) : begin_judging(warp, step, region);
    judge.stamp |= is_pending ? IS_PENDING : 0;
    for (u32 done = 0, part; done < size; done += part) {
        part = size - done < WIDEST_CELL ? 1u << (31 - __builtin_clz(size - done)) : WIDEST_CELL;
        if (!values)
            check_read(&judge, lane, offset + done, part);
        else if (part == WIDEST_CELL)
            stamp_write(&judge, lane, offset + done, values + done, WIDEST_CELL);
        else
            stamp_write(&judge, lane, offset + done, values + done, part);
    }
}

void acquire_flags(Warp *warp, const Piece *piece) {
    const Clock *clock = &warp->launch->clock;
    const Region *region = piece->region;
    if (region->space == GLOBAL && region->memory.base == warp->launch->plan.workspace) return; /* see atomics.c */
    if (!region->shadow.is_checked) acquire(warp, clock->now);
    EACH_OF(lane, region->shadow.pages ? piece->lanes : 0) {
        u64 position = position_of(region, piece->offsets[lane]);
        const Page *page = &region->shadow.pages[position / PAGE];
        Stamp last = stamp_in(page, WRITER, position % PAGE >> page->shift);
        if (last && place_of(clock, last).block >= clock->first_block) acquire(warp, time_of(clock, last));
    }
    if (region->space == GLOBAL) acquire(warp, 1); /* blocks that ended before time last started may have written it */
}
