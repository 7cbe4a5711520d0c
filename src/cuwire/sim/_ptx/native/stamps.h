/* The record that races.c keeps of each access, and where shadow.c keeps them.
 *
 * A cell of memory has the stamps of its last write, of its last read, and of one earlier access by a thread as far as
 * possible from those. Each of these three planes is made for a page when it is first needed.
 */
#pragma once
#include "machine.h"

/* From its top, a stamp has a block, a time, a thread, a site and these. */
enum {
    IS_WRITE = 1,
    IS_STRONG = 2,
    IS_SILENT = 4,   /* it wrote the value that was there */
    IS_AGREED = 8,   /* other threads wrote the same value at the same time */
    IS_PENDING = 16, /* an asynchronous access that nothing has waited for */
};
enum { WRITER, READER, EARLIER, PLANES, SILENT_LANES = PLANES };
enum { PAGE = 4096, WIDEST_CELL = 16 };

/* Its cells are as wide as the narrowest access to it so far. But while each access has been a whole warp's, to a row
 * of 32 elements of one size, a cell is such a row. It then has lane 0's stamp, and the lanes whose write was silent.
 */
typedef struct Page {
    Stamp *planes[PLANES + 1];
    uint16_t width; /* of an element, or 0 before its first use */
    uint8_t shift;  /* from a position to a cell */
    bool has_rows;
} Page;

INLINE Stamp of_lane(Stamp stamp, int lane) { return stamp + ((Stamp)lane << STAMP_THREAD_SHIFT); }

INLINE u32 time_of(const Clock *clock, Stamp stamp) {
    return (stamp & low_ones(clock->block_shift)) >> clock->time_shift;
}

INLINE Place place_of(const Clock *clock, Stamp stamp) {
    u32 thread = (stamp & low_ones(clock->time_shift)) >> STAMP_THREAD_SHIFT;
    return (Place){stamp >> clock->block_shift, thread, stamp >> STAMP_FLAG_BITS & low_ones(STAMP_SITE_BITS)};
}

/* That of lane 0. A site whose number doesn't fit is left out, and so is never reported. */
INLINE Stamp stamp_now(Warp *warp, const Step *step) {
    Clock *clock = &warp->launch->clock;
    u32 site = site_of(warp, step);
    clock->has_stamps = true;
    return warp->block->number << clock->block_shift | (Stamp)clock->now << clock->time_shift |
           (Stamp)warp->number * WARP << STAMP_THREAD_SHIFT | (site >> STAMP_SITE_BITS ? 0 : site << STAMP_FLAG_BITS) |
           (step->flags & STRONG ? IS_STRONG : 0);
}

/* shadow.c */
void prepare_shadow(Launch *launch, Region *region);
void refine(Launch *launch, const Region *region, Page *page, u32 width);
Stamp *new_plane(Launch *launch, const Region *region, const Page *page);

/* Pages start at a multiple of the largest access, so that none spans two. */
INLINE u64 position_of(const Region *region, u64 offset) { return offset + region->memory.base % LARGEST_ACCESS; }

/* Some neighbouring cells of a page. */
typedef struct {
    Page *page;
    u32 first, end;
} Cells;

INLINE Cells cells_at(Launch *launch, const Region *region, u64 offset, u32 size) {
    u64 position = position_of(region, offset);
    Page *page = &region->shadow.pages[position / PAGE];
    u32 width = 1u << __builtin_ctz(size | WIDEST_CELL);
    if (UNLIKELY(page->has_rows || page->width - 1u >= width)) refine(launch, region, page, width);
    return (Cells){page, position % PAGE >> page->shift, (position % PAGE + size) >> page->shift};
}

/* The cell of a whole warp's access to a row; or no page, if it is another kind of access or of page. */
INLINE Cells row_at(const Piece *piece, u32 size) {
    u64 start = piece->offsets[0], position = position_of(piece->region, start), strays = 0;
    if (piece->lanes != ALL_LANES || size > WIDEST_CELL || size & (size - 1) || position & (WARP * size - 1))
        return (Cells){0};
    Page *page = &piece->region->shadow.pages[position / PAGE];
    if (page->width && !(page->has_rows && page->width == size)) return (Cells){0};
    for (int lane = 0; lane < WARP; lane++, start += size) strays |= piece->offsets[lane] ^ start;
    if (strays) return (Cells){0};
    page->width = size;
    page->shift = __builtin_ctz(WARP * size);
    page->has_rows = true;
    return (Cells){page, position % PAGE >> page->shift, (position % PAGE >> page->shift) + 1};
}

INLINE Stamp *plane_of(Launch *launch, const Region *region, Page *page, int plane) {
    if (UNLIKELY(!page->planes[plane])) page->planes[plane] = new_plane(launch, region, page);
    return page->planes[plane];
}

INLINE Stamp stamp_in(const Page *page, int plane, u32 cell) {
    return page->planes[plane] ? page->planes[plane][cell] : 0;
}
