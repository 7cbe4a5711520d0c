/* Who runs next.
 *
 * Within a warp, the lanes at the lowest step run first, so that branches rejoin. A warp runs until it must wait, and a
 * cluster of blocks until it ends. Only while one spins on global memory are later ones started beside it.
 */
#include "machine.h"

enum {
    LAPS_IN_SLICE = 4096,
    SLICES_OF_PATIENCE = 1024,           /* after which any loop is taken to be waiting */
    MAX_RESIDENT_WARPS = 132 * 64,       /* as on an H100 */
    POLL_NANOSECONDS = 20 * 1000 * 1000, /* between looks for Ctrl-C, each of which needs the GIL */
    IDLE_ROUNDS = 1 << 16,
    IDLE_NANOSECONDS = 1000 * 1000 * 1000, /* that make a deadlock. A wait may have a time limit */
};

void park(Warp *warp, Frame *frame, const Step *step, Lanes lanes, PathState state, int barrier) {
    for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        if (path->step == step && path->frame == frame && path->state == state && path->barrier == barrier) {
            path->lanes |= lanes;
            return;
        }
    }
    warp->paths[warp->path_count++] = (Path){frame, step, lanes, state, barrier};
}

/* Lets waiting lanes go on. The last path may take this one's position, so a loop over them must run backwards. */
void wake(Warp *warp, Path *path, Lanes lanes) {
    Path woken = *path;
    if (!(path->lanes &= ~lanes)) *path = warp->paths[--warp->path_count];
    park(warp, woken.frame, woken.step + 1, lanes, READY, 0);
}

/* Lanes inside a call count as being at that call. */
static bool is_before(const Path *first, const Path *second) {
    const Frame *a = first->frame, *b = second->frame;
    const Step *in_a = first->step, *in_b = second->step;
    while (a != b) {
        if (a->depth >= b->depth)
            in_a = a->call, a = a->caller;
        else
            in_b = b->call, b = b->caller;
    }
    return in_a < in_b;
}

static const Step *lowest_ready_within(const Warp *warp, const Frame *frame) {
    const Step *lowest = frame->routine->steps + frame->routine->step_count;
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        const Frame *inner = path->frame;
        const Step *step = path->step;
        while (inner->depth > frame->depth) step = inner->call, inner = inner->caller;
        if (path->state == READY && inner == frame && step < lowest) lowest = step;
    }
    return lowest;
}

/* Makes the lowest ready path the running one, and returns its step. */
static const Step *choose(Warp *warp) {
    Path *lowest = NULL;
    for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        if (path->state == READY && (!lowest || is_before(path, lowest))) lowest = path;
    if (!lowest) return NULL;
    const Step *step = lowest->step;
    warp->frame = lowest->frame;
    warp->active = lowest->lanes;
    *lowest = warp->paths[--warp->path_count];
    warp->is_whole = warp->active == warp->alive;
    warp->taints = warp->frame->taints;
    warp->limit = lowest_ready_within(warp, warp->frame);
    return step;
}

static void look_for_interrupt(Launch *launch) {
    u64 now = nanoseconds(CLOCK_MONOTONIC);
    if (now - launch->last_poll < POLL_NANOSECONDS) return;
    if (launch->last_poll) obey(launch, launch->host.poll(launch->host.self));
    launch->last_poll = now;
}

void note_poll(Warp *warp, Space space, uint64_t seen) {
    unsigned reach = space == GLOBAL ? POLL_OF_GRID : POLL_OF_BLOCK;
    warp->seen = warp->seen * 31 + seen;
    if (space == GLOBAL) warp->block->cluster->idle_rounds = 0;
    if (reach > warp->lap_poll) warp->lap_poll = reach;
    if (reach > warp->slice_poll) warp->slice_poll = reach;
}

/* Comes at a jump back, if the lap polled memory or was the slice's last. A lap that saw nothing new is a spin. */
const Step *end_lap(Warp *warp, const Step *target) {
    unsigned spin = warp->seen == warp->seen_before ? warp->lap_poll : NO_POLL;
    warp->seen_before = warp->seen;
    warp->seen = 0;
    warp->lap_poll = NO_POLL;
    if (!warp->laps_left) {
        Launch *launch = warp->launch;
        spin = ++launch->slices % SLICES_OF_PATIENCE ? warp->slice_poll : POLL_OF_GRID;
        warp->laps_left = LAPS_IN_SLICE;
        warp->slice_poll = NO_POLL;
        warp->yields = true;
        warp->is_halted = launch->is_ending;
        look_for_interrupt(launch);
    } else if (!spin && target < warp->limit) {
        return target;
    }
    warp->block->cluster->waits_for_grid |= spin == POLL_OF_GRID;
    park(warp, warp->frame, target, warp->active, spin ? SPINNING : READY, 0);
    return NULL;
}

static bool end_spins(Warp *warp) {
    bool has_any = false;
    for (int position = warp->path_count; position--;) {
        Path path = warp->paths[position];
        if (path.state != SPINNING) continue;
        warp->paths[position] = warp->paths[--warp->path_count];
        park(warp, path.frame, path.step, path.lanes, READY, 0);
        has_any = true;
    }
    return has_any;
}

/* Gives a warp its turn, and says whether it ran. */
static bool run_warp(Warp *warp) {
    bool has_run = false;
    warp->launch->warp = warp;
    for (warp->yields = false; !warp->yields; has_run = true) {
        const Step *step = choose(warp);
        if (!step && warp->path_count) {
            settle_collectives(warp);
            step = choose(warp);
        }
        if (!step) return end_spins(warp) || has_run;
        warp->has_tested_in_vain &= has_run;
        u8 *registers = warp->frame->registers;
        do {
            if (UNLIKELY(warp->taints)) follow_taints(warp, step);
            step = step->run(warp, step, registers);
        } while (step);
    }
    return true;
}

static void count_idle_round(Cluster *cluster) {
    if (!cluster->idle_rounds++) cluster->deadlocked_rounds = 0;
    if (cluster->idle_rounds == IDLE_ROUNDS) cluster->idle_since = nanoseconds(CLOCK_MONOTONIC);
    if (cluster->idle_rounds > IDLE_ROUNDS && nanoseconds(CLOCK_MONOTONIC) - cluster->idle_since > IDLE_NANOSECONDS)
        cluster->deadlocked_rounds++;
}

/* Says whether the cluster is over. */
static bool run_cluster(Launch *launch, Cluster *cluster) {
    for (cluster->waits_for_grid = false; cluster->blocks_alive;) {
        bool has_run = false;
        EACH_WARP(warp, launch, cluster) {
            if (!warp->alive || warp->is_halted || !run_warp(warp)) continue;
            has_run = true;
            if (!warp->has_tested_in_vain) cluster->idle_rounds = 0;
        }
        if (launch->plan.checks_barriers) count_idle_round(cluster);
        if (cluster->waits_for_grid && !launch->is_ending) return !cluster->blocks_alive;
        if (has_run) continue;
        if (launch->is_ending) break;
        EACH_WARP(warp, launch, cluster) check_no_collective_waits(warp);
        EACH_WARP(warp, launch, cluster) check_no_barrier_waits(warp);
        EACH_WARP(warp, launch, cluster) check_no_cluster_waits(warp);
    }
    return true;
}

static Block *new_block(Launch *launch) {
    Block *block = claim(launch, sizeof *block + launch->warps * sizeof(Warp));
    const u32 *shape = launch->plan.block;
    for (u32 thread = 0; thread < launch->threads; thread++) {
        Warp *warp = &block->warps[thread / WARP];
        warp->launch = launch;
        warp->block = block;
        warp->number = thread / WARP;
        warp->laps_left = LAPS_IN_SLICE;
        warp->existing |= BIT[thread % WARP];
        warp->thread_index[0][thread % WARP] = thread % shape[0];
        warp->thread_index[1][thread % WARP] = thread / shape[0] % shape[1];
        warp->thread_index[2][thread % WARP] = thread / shape[0] / shape[1];
    }
    return block;
}

static void start_warp(Launch *launch, Warp *warp) {
    warp->alive = warp->existing;
    warp->has_waited = warp->offered = warp->acquired = warp->at_cluster = 0;
    warp->last_flight = warp->products_landed = 0;
    warp->landed_flight = warp->groups[OF_PRODUCTS][0];
    for (int kind = 0; kind < GROUP_KINDS; kind++) warp->pending[kind].count = 0;
    warp->lap_poll = warp->slice_poll = NO_POLL;
    memset(warp->arrived, 0, sizeof warp->arrived);
    memset(warp->synced, 0, sizeof warp->synced);
    Frame *frame = open_frame(warp, launch->kernel, NULL, NULL);
    enter_frame(launch, frame, warp->alive);
    park(warp, frame, frame->routine->steps, warp->alive, READY, 0);
}

static void unravel(u64 number, const u32 *shape, u32 *index) {
    index[0] = number % shape[0];
    index[1] = number / shape[0] % shape[1];
    index[2] = number / shape[0] / shape[1];
}

static void start_block(Launch *launch, Cluster *cluster, u32 rank) {
    Block *block = cluster->blocks[rank] = cluster->blocks[rank] ?: new_block(launch);
    block->cluster = cluster;
    block->rank = rank;
    block->number = launch->next_block++;
    block->generation = ++launch->generations;
    unravel(rank, launch->plan.cluster, block->index);
    for (int axis = 0; axis < 3; axis++) block->index[axis] += cluster->index[axis] * launch->plan.cluster[axis];
    block->warps_alive = low_ones(launch->warps);
    block->synced = block->offered = block->last_barrier = block->pending.count = block->phases.count = 0;
    block->visit.time = 0;
    block->has_new_exits = false;
    memset(block->full_warps, 0, sizeof block->full_warps);
    prepare_shared(launch, block);
    for (u32 number = 0; number < launch->warps; number++) start_warp(launch, &block->warps[number]);
}

static Cluster *start_cluster(Launch *launch) {
    if (!launch->resident) restart_clock(launch);
    Cluster *cluster = launch->spare ? launch->spare : claim(launch, sizeof *cluster);
    launch->spare = cluster->next;
    u32 clusters[3];
    for (int axis = 0; axis < 3; axis++) clusters[axis] = launch->plan.grid[axis] / launch->plan.cluster[axis];
    unravel(launch->next_block / launch->cluster_size, clusters, cluster->index);
    cluster->next = NULL;
    cluster->blocks_alive = launch->cluster_size;
    cluster->met = cluster->idle_rounds = cluster->deadlocked_rounds = cluster->has_arrivals = 0;
    for (u32 rank = 0; rank < launch->cluster_size; rank++) start_block(launch, cluster, rank);
    launch->resident_count += launch->cluster_size;
    return cluster;
}

/* Each round gives the resident clusters a turn, oldest first, and starts one more. */
void run_grid(Launch *launch) {
    while (launch->resident || launch->next_block < launch->last_block) {
        bool has_room =
            launch->next_block < launch->last_block && launch->resident_count * launch->warps < MAX_RESIDENT_WARPS;
        for (Cluster **link = &launch->resident; *link || has_room;) {
            if (!*link) *link = start_cluster(launch), has_room = false;
            Cluster *cluster = *link;
            if (!run_cluster(launch, cluster)) {
                link = &cluster->next;
                continue;
            }
            *link = cluster->next;
            launch->resident_count -= launch->cluster_size;
            if (cluster->blocks_alive) continue; /* it was cut short, and is in no state to be used again */
            cluster->next = launch->spare;
            launch->spare = cluster;
        }
        look_for_interrupt(launch);
    }
}
