/* The blocks of a cluster: their barrier, and the addresses of each other's shared memory.
 *
 * The shared window repeats. A block's own variables come first, and then those of each rank, each time after
 * a slot that only the operands of wgmma use.
 */
#include "machine.h"

static u32 slots_of_a_block(const Launch *launch) { return launch->plan.shared_count + 1; }

static u32 rank_at(const Warp *warp, u32 address) {
    u32 repeat = address / SLOT / slots_of_a_block(warp->launch);
    return repeat ? repeat - 1 : warp->block->rank;
}

uint64_t address_in(const Warp *warp, uint64_t address, uint32_t rank) {
    u32 slots = slots_of_a_block(warp->launch), repeat = rank < MAX_CLUSTER ? rank + 1 : MAX_CLUSTER + 1;
    u32 slot = (u32)address / SLOT % slots + (rank == warp->block->rank ? 0 : repeat * slots);
    return (address & ~(WINDOW_SIZE - SLOT)) | (u32)(slot * SLOT);
}

/* The variable of the first slot that holds the address, or else is nearest to it. */
static Region *operand_at(const Launch *launch, const Block *block, s32 address) {
    Region *nearest = NULL;
    s32 least = INT32_MAX;
    for (Region *region = block->shared; region < block->shared + launch->plan.shared_count; region++) {
        s32 start = region->memory.base - SHARED_WINDOW, last = start + region->memory.size - 1;
        s32 distance = address < start ? start - address : address - last;
        if (start < SLOT && distance < least) nearest = region, least = distance;
    }
    return nearest;
}

Region *shared_variable_at(const Warp *warp, uint32_t address) {
    u32 slots = slots_of_a_block(warp->launch), slot = address / SLOT, rank = rank_at(warp, address);
    if (slot >= slots && (rank >= warp->launch->cluster_size || rank == warp->block->rank)) return NULL;
    const Block *block = warp->block->cluster->blocks[rank];
    return slot % slots ? &block->shared[slot % slots - 1] : operand_at(warp->launch, block, address % SLOT);
}

void check_rank(Warp *warp, const Step *step, int lane, uint32_t address, const char *what) {
    u32 rank = rank_at(warp, address), size = warp->launch->cluster_size;
    if (rank < size || rank > MAX_CLUSTER || !warp->block->cluster->has_mapped) return;
    finding_at(warp, step, lane);
    report(warp, "OutOfBoundsError", "%s in the shared memory of rank %u%s, but the cluster has %u block(s)", what,
           rank, rank == MAX_CLUSTER ? " or more" : "", size);
}

/* A block's shared memory goes when the block does, so its exit must come after the others' last access. */
void check_last_visit(Warp *warp, const Block *block) {
    if (!block->visit.time) return;
    for (const Warp *each = block->warps; each < block->warps + warp->launch->warps; each++)
        if (block->visit.time <= each->acquired) return;
    finding_of(warp, block->visit.place)->address = block->visit.variable;
    report(warp, "RaceError",
           "access to {memory} of the block of rank %u, which may have exited. End the kernel with cluster.sync()",
           block->rank);
}

void visit(Warp *warp, const Step *step, int lane, const Region *region) {
    Clock *clock = &warp->launch->clock;
    if (clock->now >= clock->last) return;
    Block *owner = region->block;
    clock->has_stamps = true; /* so that it has a time of its own */
    owner->visit.time = tick(warp->launch);
    owner->visit.place = (Place){warp->block->number, warp->number * WARP + lane, site_of(warp, step)};
    owner->visit.variable = region->memory.base;
    if (!owner->warps_alive) check_last_visit(warp, owner);
}

OPERATION(map_address) {
    u64 addresses[WARP];
    widen(registers, step->operands[1], addresses);
    EACH_LANE(lane) addresses[lane] = address_in(warp, addresses[lane], ROW(u32, 2)[lane]);
    put_narrowed(warp->active, registers, step->operands[0], addresses);
    warp->block->cluster->has_mapped = true;
    return step + 1;
}

OPERATION(rank_of_address) {
    u64 values[WARP];
    widen(registers, step->operands[1], values);
    EACH_LANE(lane) values[lane] = rank_at(warp, values[lane]);
    put_narrowed(warp->active, registers, step->operands[0], values);
    return step + 1;
}

/* After some lanes have arrived or exited. */
void settle_cluster(Launch *launch, Cluster *cluster) {
    if (!cluster->has_arrivals) return;
    EACH_WARP(warp, launch, cluster)
    if (warp->alive & ~warp->at_cluster) return;
    cluster->has_arrivals = false;
    cluster->met = tick(launch);
    EACH_WARP(warp, launch, cluster) {
        warp->at_cluster = 0;
        for (Path *path = warp->paths + warp->path_count; path-- > warp->paths;) {
            if (path->state != AT_CLUSTER) continue;
            acquire(warp, cluster->met);
            wake(warp, path, path->lanes);
        }
    }
}

/* Called when no lane of the cluster can run, and none is at another barrier. */
void check_no_cluster_waits(Warp *warp) {
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        warp->frame = path->frame;
        finding_at(warp, path->step, first_of(path->lanes));
        report(warp, "BarrierError", "not all threads of the cluster reach this barrier: deadlock");
    }
}

OPERATION(arrive_at_cluster) {
    warp->at_cluster |= warp->active;
    warp->block->cluster->has_arrivals = true;
    release(warp, true);
    park(warp, warp->frame, step + 1, warp->active, READY, 0); /* so that the lanes that it wakes get their place */
    settle_cluster(warp->launch, warp->block->cluster);
    return NULL;
}

OPERATION(wait_for_cluster) {
    Lanes waiting = warp->active & warp->at_cluster, passing = warp->active & ~waiting;
    if (waiting) park(warp, warp->frame, step, waiting, AT_CLUSTER, 0);
    if (passing) park(warp, warp->frame, step + 1, passing, READY, 0);
    if (passing) acquire(warp, warp->block->cluster->met);
    return NULL;
}

const Named cluster_operations[] = {
    NAMED(map_address), NAMED(rank_of_address), NAMED(arrive_at_cluster), NAMED(wait_for_cluster), {0},
};
