/* Which accesses synchronization has ordered.
 *
 * Barriers and warp operations order their threads directly. For flags and locks, a warp's fence offers all that it
 * knows to have happened, and a warp that reads a flag acquires whatever was on offer when that flag was last written.
 */
#include "machine.h"

enum { OFFERS_KEPT = 4096 }; /* of so many blocks. An older one counts as having offered everything */

static int bits_for(u64 count) { return count > 1 ? 64 - __builtin_clzll(count - 1) : 0; }

/* A stamp has as many bits for the time as the threads and the blocks leave. At the last time, checking stops. */
void start_clock(Launch *launch) {
    Clock *clock = &launch->clock;
    clock->time_shift = STAMP_THREAD_SHIFT + bits_for(launch->warps * WARP);
    int time_bits = clamp(63 - clock->time_shift - bits_for(launch->blocks), 0, 31);
    clock->block_shift = clock->time_shift + time_bits;
    clock->last = launch->plan.checks_races ? low_ones(time_bits) : 0;
}

void restart_clock(Launch *launch) {
    Clock *clock = &launch->clock;
    clock->now = 1;
    clock->grid_synced = 0;
    clock->first_block = launch->next_block;
}

uint32_t tick(Launch *launch) {
    Clock *clock = &launch->clock;
    clock->now += clock->has_stamps && clock->now < clock->last;
    clock->has_stamps = false;
    return clock->now;
}

void sync_lanes(Warp *warp, Lanes lanes) {
    u32 times[WARP], now = tick(warp->launch);
    EACH_LANE(lane) times[lane] = now;
    put_lanes(lanes, warp->synced, times, sizeof *times);
}

void sync_block(Launch *launch, Block *block) {
    block->synced = tick(launch);
    for (u32 number = 1; number < launch->warps; number++) acquire(block->warps, block->warps[number].acquired);
    for (u32 number = 1; number < launch->warps; number++) block->warps[number].acquired = block->warps->acquired;
}

/* The block's number plus 1, and then the time up to which each of its warps' accesses are offered to the grid. */
static u64 *offers_of(const Launch *launch, u64 block) {
    return launch->clock.offers + block % OFFERS_KEPT * (1 + launch->warps);
}

/* Offers to the grid what a warp knows of one of its cluster's blocks. */
static void offer(const Warp *warp, const Block *block) {
    const Launch *launch = warp->launch;
    u64 *offers = offers_of(launch, block->number);
    if (*offers > block->number + 1) return;
    if (*offers < block->number + 1) memset(offers, 0, (1 + launch->warps) * sizeof *offers);
    *offers++ = block->number + 1;
    for (u32 number = 0; number < launch->warps; number++) {
        const Warp *other = &block->warps[number];
        u32 known = other->offered > block->offered ? other->offered : block->offered;
        if (other != warp && known > warp->acquired) known = warp->acquired;
        if (block == warp->block && known < block->synced) known = block->synced;
        if (offers[number] < known) offers[number] = known;
    }
}

void release(Warp *warp, bool is_narrow) {
    Launch *launch = warp->launch;
    warp->offered = tick(launch);
    warp->block->offered = warp->block->synced;
    if (is_narrow || !launch->plan.checks_races) return;
    if (!launch->clock.offers) {
        u64 kept = launch->blocks < OFFERS_KEPT ? launch->blocks : OFFERS_KEPT;
        launch->clock.offers = claim(launch, kept * (1 + launch->warps) * sizeof(u64));
    }
    for (u32 rank = 0; rank < launch->cluster_size; rank++) offer(warp, warp->block->cluster->blocks[rank]);
}

static bool is_offered_to_grid(const Launch *launch, Place earlier, u32 time) {
    if (!launch->clock.offers) return false;
    const u64 *offers = offers_of(launch, earlier.block);
    return *offers > earlier.block + 1 || (*offers == earlier.block + 1 && time < offers[1 + earlier.thread / WARP]);
}

/* Whether another thread's access comes before what this lane does now. */
bool is_ordered(const Warp *warp, int lane, Place earlier, uint32_t time, bool is_strong) {
    const Launch *launch = warp->launch;
    const Block *block = warp->block;
    u32 comparable = earlier.block < launch->clock.first_block ? 0 : time;
    if (comparable < launch->clock.grid_synced) return true;
    if (is_strong && warp->acquired && comparable <= warp->acquired) return true; /* it may be the flag itself */
    u64 rank = earlier.block - (block->number - block->rank);
    if (rank >= launch->cluster_size) return comparable < warp->acquired && is_offered_to_grid(launch, earlier, time);
    const Warp *other = &block->cluster->blocks[rank]->warps[earlier.thread / WARP];
    if (other->block != block) return time < warp->acquired && (time < other->offered || time < other->block->offered);
    if (other == warp && time < warp->synced[lane] && time < warp->synced[earlier.thread % WARP]) return true;
    return time < block->synced || (time < other->offered && time < warp->acquired);
}
