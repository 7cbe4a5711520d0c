/* Finds races in shared and global memory.
 *
 * Each cell has the stamps of its last write, of its last read, and of one earlier access by a thread as far as possible
 * from those. An access races with a stamp that nothing has ordered before it. A page's cells are as wide as the
 * narrowest access to it so far, and each of its three planes of stamps is made when first needed.
 */
#include <stdio.h>

#include "machine.h"

enum { PAGE = 4096, WIDEST_SHIFT = 4, LARGEST_ACCESS = 64, READS_PUT_OFF = 512, WORD = 4 };
#define MAX_SHADOW_BYTES (UINT64_C(256) << 20) /* beyond which the stamps of global memory are forgotten */

/* From its top, a stamp has a block, a time, a thread, a site and these. */
enum {
    IS_WRITE = 1,
    IS_STRONG = 2,
    IS_SILENT = 4,   /* it wrote the value that was there */
    IS_AGREED = 8,   /* other threads wrote the same value at the same time */
    IS_PENDING = 16, /* an asynchronous copy that nothing has waited for */
};
enum { WRITER, READER, EARLIER, PLANES };

typedef struct Page {
    Stamp *planes[PLANES];
    int fineness; /* by how many halvings its cells are narrower than twice the widest; 0 before its first use */
} Page;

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
    Stamp floor;        /* lower ones are empty, or were left in shared memory by an earlier block */
    Stamp first, span;  /* the range of those that the block's last barrier has ordered */
    Stamp block, group; /* the bits that name a block, and those that name a warp */
} Judge;

INLINE Stamp of_lane(Stamp stamp, int lane) { return stamp + ((Stamp)lane << STAMP_THREAD_SHIFT); }

static u32 time_of(const Clock *clock, Stamp stamp) { return stamp >> clock->time_shift & low_ones(clock->block_shift - clock->time_shift); }

static Place place_of(const Clock *clock, Stamp stamp) {
    u32 thread = (stamp & low_ones(clock->time_shift)) >> STAMP_THREAD_SHIFT;
    return (Place){stamp >> clock->block_shift, thread, stamp >> STAMP_FLAG_BITS & low_ones(STAMP_SITE_BITS)};
}

static Stamp stamp_now(Warp *warp, const Step *step) {
    Clock *clock = &warp->launch->clock;
    u32 site = site_of(warp, step);
    clock->has_stamps = true;
    return warp->block->number << clock->block_shift | (Stamp)clock->now << clock->time_shift |
           (Stamp)warp->number * WARP << STAMP_THREAD_SHIFT | (site >> STAMP_SITE_BITS ? 0 : site << STAMP_FLAG_BITS) |
           (step->flags & STRONG ? IS_STRONG : 0);
}

INLINE Judge judge_of(Warp *warp, const Step *step, Region *region) {
    const Clock *clock = &warp->launch->clock;
    Stamp first = warp->block->number << clock->block_shift, block = ~low_ones(clock->block_shift);
    Stamp warps = low_ones(clock->time_shift) & ~low_ones(STAMP_THREAD_SHIFT + 5);
    Stamp floor = region->space == SHARED ? first + 1 : 1, span = (Stamp)warp->block->synced << clock->time_shift;
    return (Judge){warp, step, region, stamp_now(warp, step), floor, first, span, block, block | warps};
}

INLINE bool is_past(const Judge *judge, Stamp stamp) { return stamp < judge->floor || stamp - judge->first < judge->span; }

/* 0 for one thread, then 1 for one warp, 2 for one block, and 3. */
INLINE int distance(const Judge *judge, Stamp a, Stamp b) {
    return ((a ^ b) & judge->block ? 1 : 0) + ((a ^ b) & judge->group ? 1 : 0) + ((a ^ b) & (judge->group | of_lane(0, WARP - 1)) ? 1 : 0);
}

INLINE bool is_suspect(const Judge *judge, Stamp stamp, Stamp own) {
    return !is_past(judge, stamp) && (stamp ^ own) & (judge->group | of_lane(0, WARP - 1));
}

/* Pages start at a multiple of the largest access, so that none spans two. */
INLINE u64 position_of(const Region *region, u64 offset) { return offset + region->memory.base % LARGEST_ACCESS; }
static u64 extent_of(const Region *region) { return (position_of(region, region->memory.size) / LARGEST_ACCESS + 1) * LARGEST_ACCESS; }
static u64 pages_in(const Region *region) { return extent_of(region) / PAGE + 1; }
INLINE int shift_of(const Page *page) { return WIDEST_SHIFT + 1 - page->fineness; }
static size_t cells_in(const Region *region, const Page *page) { return (extent_of(region) < PAGE ? extent_of(region) : PAGE) >> shift_of(page); }

static Stamp *new_plane(Launch *launch, const Region *region, const Page *page) {
    size_t size = cells_in(region, page) * sizeof(Stamp);
    if (region->space == GLOBAL) launch->clock.shadow_bytes += size;
    return claim(launch, size);
}

static void refine(Launch *launch, const Region *region, Page *page, int fineness) {
    int halvings = fineness - page->fineness;
    page->fineness = fineness;
    for (int plane = 0; plane < PLANES; plane++) {
        Stamp *coarse = page->planes[plane];
        if (!coarse) continue;
        page->planes[plane] = new_plane(launch, region, page);
        for (size_t cell = 0; cell < cells_in(region, page); cell++) page->planes[plane][cell] = coarse[cell >> halvings];
        give_back(launch, coarse);
    }
}

void forget_shadow(Launch *launch, Region *region) {
    for (u64 page = 0; region->shadow.pages && page < pages_in(region); page++)
        for (int plane = 0; plane < PLANES; plane++) give_back(launch, region->shadow.pages[page].planes[plane]);
    give_back(launch, region->shadow.pages);
    region->shadow.pages = NULL;
}

static void prepare(Launch *launch, Region *region) {
    if (launch->clock.shadow_bytes > MAX_SHADOW_BYTES) {
        for (u32 rank = 0; rank < launch->regions.count; rank++) forget_shadow(launch, launch->regions.items[rank]);
        launch->clock.shadow_bytes = 0;
    }
    if (!region->shadow.pages) region->shadow.pages = claim(launch, pages_in(region) * sizeof(Page));
}

/* Some neighbouring cells of a page. */
typedef struct {
    Page *page;
    u32 first, end;
} Cells;

INLINE Cells cells_at(Launch *launch, const Region *region, u64 offset, u32 size) {
    u64 position = position_of(region, offset);
    Page *page = &region->shadow.pages[position / PAGE];
    int fineness = WIDEST_SHIFT + 1 - __builtin_ctz(size | 1 << WIDEST_SHIFT);
    if (UNLIKELY(page->fineness < fineness)) refine(launch, region, page, fineness);
    return (Cells){page, position % PAGE >> shift_of(page), (position % PAGE + size) >> shift_of(page)};
}

INLINE Stamp *plane_of(Launch *launch, const Region *region, Page *page, int plane) {
    if (UNLIKELY(!page->planes[plane])) page->planes[plane] = new_plane(launch, region, page);
    return page->planes[plane];
}

INLINE Stamp stamp_in(const Page *page, int plane, u32 cell) { return page->planes[plane] ? page->planes[plane][cell] : 0; }

static u32 size_of(const Step *step) { return step->settings[ELEMENT_SIZE] * step->settings[LENGTH]; }

/* Libraries make an atomic on a byte out of one on its word, which leaves the other bytes as they are. */
static bool is_on_neighbour(const Step *wide, const Step *narrow) {
    return wide->flags & (STRONG | PEEKS) && size_of(wide) == WORD && size_of(narrow) < WORD;
}

/* Whether correct code reads like this while another thread writes like that. */
static bool is_tolerated(const Judge *judge, const Step *read, const Step *write, bool is_silent) {
    if (write->flags & SWAPS) return true;
    if (read->flags & COMPARED && (write->flags & (ATOMIC | COUNTS)) == ATOMIC) return true; /* a test before atomicMin */
    if (judge->region->space != GLOBAL) return false;
    return is_silent || (read->flags & COMPARED && write->flags & UNIFORM); /* a test before a flag is raised */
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
    const Site *sites = warp->launch->sites.items, *here = sites + finding->place.site, *there = sites + finding->other.site;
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
    if (earlier & IS_PENDING)
        report(warp, "RaceError", "%s, which thread {thread} copies to at {site}, and nothing has waited for that copy", what);
    if (distance(judge, earlier, own) == 3)
        report(warp, "RaceError", "%s, which thread {thread} of block {block} %s at {site} with nothing to order the two blocks", what, did);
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

INLINE void judge_stamp(const Judge *judge, int lane, Stamp earlier, Stamp own, bool changes, u64 offset) {
    bool is_pending = earlier & IS_PENDING && earlier >= judge->floor && !(own & IS_PENDING);
    if (UNLIKELY(is_pending || (is_suspect(judge, earlier, own) && !(earlier & own & IS_STRONG))))
        weigh(judge, lane, earlier & (is_pending ? ~(Stamp)0 : ~(Stamp)IS_PENDING), own, changes, offset);
}

/* Keeps a stamp that `own` displaces, if it says more than the one that was kept before. */
INLINE void keep(const Judge *judge, Page *page, u32 cell, Stamp displaced, Stamp own) {
    Stamp *kept = plane_of(judge->warp->launch, judge->region, page, EARLIER) + cell;
    if (is_past(judge, *kept) || distance(judge, displaced, own) > distance(judge, *kept, own)) *kept = displaced;
}

INLINE void stamp_read(const Judge *judge, Cells cells, Stamp own) {
    Stamp *readers = plane_of(judge->warp->launch, judge->region, cells.page, READER);
    for (u32 cell = cells.first; cell < cells.end; cell++) {
        if (is_suspect(judge, readers[cell], own)) keep(judge, cells.page, cell, readers[cell], own);
        readers[cell] = own;
    }
}

static void stamp_reads_put_off(const Judge *judge) {
    __auto_type reads = &judge->region->shadow.reads;
    for (const Read *read = reads->items; reads->count && read < reads->items + reads->count; read++) {
        if (is_past(judge, read->stamp)) continue;
        EACH_OF(lane, read->lanes) {
            Cells cells = cells_at(judge->warp->launch, judge->region, read->offsets[lane], read->size);
            stamp_read(judge, cells, of_lane(read->stamp, lane));
        }
    }
    reads->count = 0;
}

static void put_off(const Judge *judge, const Piece *piece, u32 size) {
    __auto_type reads = &judge->region->shadow.reads;
    if (reads->count && is_past(judge, reads->items[reads->count - 1].stamp)) reads->count = 0;
    if (reads->count == READS_PUT_OFF) stamp_reads_put_off(judge);
    Read *read = APPEND(judge->warp->launch, *reads);
    read->stamp = judge->stamp;
    read->lanes = piece->lanes;
    read->size = size;
    EACH_LANE(lane) read->offsets[lane] = piece->offsets[lane];
}

void check_reads(Warp *warp, const Step *step, const Piece *piece, uint32_t size) {
    Region *region = piece->region;
    const Judge judge = judge_of(warp, step, region);
    prepare(warp->launch, region);
    if (region->space == SHARED && region->shadow.last_write < warp->block->synced && !region->shadow.pending_copies) {
        put_off(&judge, piece, size);
        return;
    }
    if (region->shadow.reads.count) stamp_reads_put_off(&judge);
    EACH_OF(lane, piece->lanes) {
        Cells cells = cells_at(warp->launch, region, piece->offsets[lane], size);
        Stamp own = of_lane(judge.stamp, lane);
        for (u32 cell = cells.first; cells.page->planes[WRITER] && cell < cells.end; cell++) {
            u64 offset = piece->offsets[lane] + ((cell - cells.first) << shift_of(cells.page));
            Stamp earlier = stamp_in(cells.page, EARLIER, cell);
            judge_stamp(&judge, lane, cells.page->planes[WRITER][cell], own, false, offset);
            if (earlier & IS_WRITE) judge_stamp(&judge, lane, earlier, own, false, offset);
        }
        stamp_read(&judge, cells, own);
    }
}

INLINE void write_cell(const Judge *judge, int lane, Page *page, u32 cell, Stamp own, bool changes, u64 offset) {
    Stamp *writer = plane_of(judge->warp->launch, judge->region, page, WRITER) + cell, last = *writer;
    bool is_atomic = judge->step->flags & ATOMIC, is_silent = !changes && !is_atomic;
    if (is_silent && last >= judge->floor && !(last & IS_PENDING) && !is_past(judge, last)) {
        bool is_own = !is_suspect(judge, last, own);
        if (is_own || is_concurrent(judge, lane, last)) is_silent = last & IS_SILENT;
        if (is_own ? last & IS_AGREED : is_concurrent(judge, lane, last)) own |= IS_AGREED;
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

INLINE void write_lanes(const Judge *judge, const Piece *piece, const u8 *values, u32 size) {
    Stamp flags = IS_WRITE | (judge->step->flags & ASYNC ? IS_PENDING : 0);
    EACH_OF(lane, piece->lanes) {
        u8 *data = judge->region->memory.data + piece->offsets[lane];
        const u8 *value = values + lane * size;
        Cells cells = cells_at(judge->warp->launch, judge->region, piece->offsets[lane], size);
        u32 width = 1 << shift_of(cells.page);
        for (u32 cell = cells.first, start = 0; cell < cells.end; cell++, start += width) {
            bool changes = width == size ? memcmp(data, value, size) : memcmp(data + start, value + start, width);
            write_cell(judge, lane, cells.page, cell, of_lane(judge->stamp | flags, lane), changes, piece->offsets[lane] + start);
        }
        memcpy(data, value, size);
    }
}

/* Lane by lane, so that each is judged against the ones before it. */
void write_checked(Warp *warp, const Step *step, const Piece *piece, uint32_t size, const uint8_t *values) {
    const Judge judge = judge_of(warp, step, piece->region);
    prepare(warp->launch, piece->region);
    if (piece->region->shadow.reads.count) stamp_reads_put_off(&judge);
    piece->region->shadow.last_write = warp->launch->clock.now;
    switch (size) {
        case 4: write_lanes(&judge, piece, values, 4); break;
        case 16: write_lanes(&judge, piece, values, 16); break;
        default: write_lanes(&judge, piece, values, size);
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
        Stamp last = stamp_in(page, WRITER, position % PAGE >> shift_of(page));
        if (last && place_of(clock, last).block >= clock->first_block) acquire(warp, time_of(clock, last));
    }
    if (region->space == GLOBAL) acquire(warp, 1); /* blocks that ended before time last started may have written it */
}

Stamp stamp_of_copy(Warp *warp, const Step *step, int lane) { return of_lane(stamp_now(warp, step) | IS_WRITE, lane); }

/* A copy counts as written when its thread waits for it, or hands it to an mbarrier. */
void restamp_copy(Launch *launch, Copy *copy) {
    Clock *clock = &launch->clock;
    copy->stamp += (Stamp)(clock->now - time_of(clock, copy->stamp)) << clock->time_shift;
    clock->has_stamps = true;
}

void land_copy(Launch *launch, const Copy *copy) {
    Region *region = copy->region;
    Cells cells = cells_at(launch, region, copy->offset, copy->size);
    Stamp *writers = plane_of(launch, region, cells.page, WRITER);
    for (u32 cell = cells.first; cell < cells.end; cell++)
        if (writers[cell] & IS_PENDING) writers[cell] = copy->stamp | (writers[cell] & IS_AGREED);
    region->shadow.pending_copies--;
    region->shadow.last_write = launch->clock.now;
}
