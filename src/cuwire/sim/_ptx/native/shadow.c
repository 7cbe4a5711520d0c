/* The memory that holds stamps. */
#include "stamps.h"

#define MAX_SHADOW_BYTES (UINT64_C(256) << 20) /* beyond which the stamps of global memory are forgotten */

static u64 extent_of(const Region *region) {
    return (position_of(region, region->memory.size) / LARGEST_ACCESS + 1) * LARGEST_ACCESS;
}

static u64 pages_in(const Region *region) { return extent_of(region) / PAGE + 1; }

static size_t cells_in(const Region *region, const Page *page) {
    return (((extent_of(region) < PAGE ? extent_of(region) : PAGE) - 1) >> page->shift) + 1;
}

Stamp *new_plane(Launch *launch, const Region *region, const Page *page) {
    size_t size = cells_in(region, page) * sizeof(Stamp);
    if (region->space == GLOBAL) launch->clock.shadow_bytes += size;
    return claim(launch, size);
}

static void free_planes(Launch *launch, const Region *region, const Page *page) {
    for (int plane = 0; plane <= SILENT_LANES; plane++) {
        if (page->planes[plane] && region->space == GLOBAL)
            launch->clock.shadow_bytes -= cells_in(region, page) * sizeof(Stamp);
        give_back(launch, page->planes[plane]);
    }
}

static Stamp stamp_at(const Page *page, int plane, u32 position) {
    u32 cell = position >> page->shift;
    Stamp stamp = page->planes[plane][cell];
    if (!page->has_rows || !stamp) return stamp;
    int lane = position >> __builtin_ctz(page->width) & (WARP - 1);
    return of_lane(stamp, lane) | (plane == WRITER && stamp_in(page, SILENT_LANES, cell) >> lane & 1 ? IS_SILENT : 0);
}

void refine(Launch *launch, const Region *region, Page *page, u32 width) {
    const Page coarse = *page;
    if (coarse.width && coarse.width < width) width = coarse.width;
    Page fine = {.width = width, .shift = __builtin_ctz(width)};
    size_t count = cells_in(region, &fine);
    for (int plane = 0; plane < PLANES; plane++) {
        Stamp *stamps = fine.planes[plane] = coarse.planes[plane] ? new_plane(launch, region, &fine) : NULL;
        for (size_t cell = 0; stamps && cell < count; cell++)
            stamps[cell] = stamp_at(&coarse, plane, cell << fine.shift);
    }
    free_planes(launch, region, &coarse);
    *page = fine;
}

void forget_shadow(Launch *launch, Region *region) {
    for (u64 page = 0; region->shadow.pages && page < pages_in(region); page++)
        free_planes(launch, region, &region->shadow.pages[page]);
    give_back(launch, region->shadow.pages);
    region->shadow.pages = NULL;
}

void prepare_shadow(Launch *launch, Region *region) {
    if (launch->clock.shadow_bytes > MAX_SHADOW_BYTES)
        for (u32 rank = 0; rank < launch->regions.count; rank++) forget_shadow(launch, launch->regions.items[rank]);
    if (!region->shadow.pages) region->shadow.pages = claim(launch, pages_in(region) * sizeof(Page));
}
