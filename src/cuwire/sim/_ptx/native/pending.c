/* Asynchronous accesses that nothing has waited for.
 *
 * A copy moves its bytes at once, and wgmma reads its operands at once. For the race check their stamps are pending
 * until a wait covers them: that of their group, or that of the mbarrier that tracks them.
 */
#include "stamps.h"

enum { MAX_PENDING = 1 << 14 };

/* An access counts as made when its thread waits for it, or hands it to an mbarrier. */
static void restamp(Launch *launch, Pending *access) {
    Clock *clock = &launch->clock;
    access->stamp += (Stamp)(clock->now - time_of(clock, access->stamp)) << clock->time_shift;
    clock->has_stamps = true;
}

static void land(Launch *launch, const Pending *access) {
    const Clock *clock = &launch->clock;
    Region *region = access->region;
    Place own = place_of(clock, access->stamp);
    bool writes = access->stamp & IS_WRITE;
    u64 position = position_of(region, access->offset), end = position + access->size;
    while (region->shadow.pages && position < end) {
        const Page *page = &region->shadow.pages[position / PAGE];
        Stamp *stamps = page->planes[writes ? WRITER : READER];
        u64 stop = end / PAGE > position / PAGE ? PAGE : end % PAGE;
        for (u32 cell = position % PAGE >> page->shift; stamps && cell << page->shift < stop; cell++) {
            if (!(stamps[cell] & IS_PENDING)) continue;
            Place other = place_of(clock, stamps[cell]);
            bool is_own = other.block == own.block && other.thread == own.thread;
            if (is_own ? time_of(clock, stamps[cell]) <= access->issued : writes) stamps[cell] = access->stamp;
        }
        position += PAGE - position % PAGE;
    }
    region->shadow.pending--;
    if (writes) region->shadow.last_write = clock->now;
}

Pending pending_access(Warp *warp, const Step *step, int lane, Region *region, u64 offset, u32 size, bool writes) {
    Stamp stamp = of_lane(stamp_now(warp, step) | (writes ? IS_WRITE : 0), lane);
    region->shadow.pending++;
    return (Pending){region, offset, size, .issued = warp->launch->clock.now, .stamp = stamp, .lane = lane};
}

void land_groups(Warp *owner, const Warp *waiter, GroupKind kind, Lanes lanes, s64 left_alone, bool only_reads) {
    __auto_type list = &owner->pending[kind];
    u32 kept = 0;
    for (Pending *access = list->items; access < list->items + list->count; access++) {
        bool is_due = (s32)(waiter->groups[kind][access->lane] - access->group) > left_alone;
        if (is_due && lanes & BIT[access->lane] && !(only_reads && access->stamp & IS_WRITE)) {
            restamp(owner->launch, access);
            land(owner->launch, access);
        } else {
            list->items[kept++] = *access;
        }
    }
    list->count = kept;
}

void join_group(Warp *owner, GroupKind kind, Pending access) {
    if (owner->pending[kind].count > MAX_PENDING) land_groups(owner, owner, kind, ALL_LANES, EVERY_GROUP, false);
    access.group = owner->groups[kind][access.lane];
    *APPEND(owner->launch, owner->pending[kind]) = access;
}

void join_phase(Launch *launch, Block *block, u64 phase, Pending access) {
    access.phase = phase;
    restamp(launch, &access);
    if (block->pending.count < MAX_PENDING * MAX_WARPS)
        *APPEND(launch, block->pending) = access;
    else
        land(launch, &access);
}

void hand_over_copies(Warp *warp, int lane, Block *block, u64 phase) {
    __auto_type list = &warp->pending[OF_COPIES];
    u32 kept = 0;
    for (Pending *copy = list->items; copy < list->items + list->count; copy++) {
        if (copy->lane == lane)
            join_phase(warp->launch, block, phase, *copy);
        else
            list->items[kept++] = *copy;
    }
    list->count = kept;
}

void land_phase(Launch *launch, Block *block, u64 phase) {
    __auto_type list = &block->pending;
    u32 kept = 0;
    for (Pending *access = list->items; access < list->items + list->count; access++) {
        if (access->phase == phase)
            land(launch, access);
        else
            list->items[kept++] = *access;
    }
    list->count = kept;
}

/* The first setting of these two is the kind of group. */
OPERATION(commit_group) {
    EACH_OF(lane, warp->active) warp->groups[step->settings[0]][lane]++;
    tick(warp->launch); /* which tells a later access to the same place from these */
    return step + 1;
}

/* The second is whether it waits only for their sources to have been read. */
OPERATION(wait_for_groups) {
    land_groups(warp, warp, step->settings[0], warp->active, step->constant, step->settings[1]);
    return step + 1;
}

const Named pending_operations[] = {NAMED(commit_group), NAMED(wait_for_groups), {0}};
