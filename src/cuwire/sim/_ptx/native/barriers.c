/* The barriers of a block. Threads that have exited are not waited for. */
#include "machine.h"

#define PROBLEM "not all threads reach this barrier: "

/* A barrier's operands are its result if it votes, its number, its count of threads, and its vote. */
enum { ACTION, IS_ALIGNED };
enum { SYNC, ARRIVE, COUNT_VOTES, ALL_VOTE, ANY_VOTES };

#define EACH_WAITER(path, warp, number)                                            \
    for (Path *path = (warp)->paths + (warp)->path_count; path-- > (warp)->paths;) \
        if (path->state == AT_BARRIER && path->barrier == (number))

static Place place_of(Warp *warp, const Path *path) {
    return (Place){warp->block->number, warp->number * WARP + first_of(path->lanes),
                   site_in(warp->launch, path->frame, path->step)};
}

static bool lies_beyond(Launch *launch, u32 previous, u32 barrier, u32 work) {
    u32 sites[] = {previous, barrier, work},
        *known = launch->harmless[(previous * 3 + barrier * 7 + work) % WORK_NOTES];
    bool answer = false;
    if (memcmp(known, sites, sizeof sites))
        obey(launch, launch->host.lies_beyond(launch->host.self, previous, barrier, work, &answer));
    if (!answer) memcpy(known, sites, sizeof sites);
    return answer;
}

/* It is a bug for threads to skip a barrier, do work that lies beyond it, and exit. */
static void check_exits(Launch *launch, Block *block, u32 site) {
    for (Warp *warp = block->warps; warp < block->warps + launch->warps; warp++) {
        for (int position = 0; warp->alive != warp->existing && position < WORK_NOTES; position++) {
            __auto_type note = &warp->work[position];
            Lanes lanes = note->generation == block->generation ? note->lanes & ~warp->alive : 0;
            /* `{ out[i] = 0; return; }` often shares the kernel's last store. */
            if (lanes && launch->sites.items[note->site].step->flags & MERGED) lanes &= warp->has_waited;
            if (!lanes || !lies_beyond(launch, block->last_barrier, site, note->site)) continue;
            finding_of(warp, (Place){block->number, warp->number * WARP + first_of(lanes), site});
            report(warp, "BarrierError", PROBLEM "this thread went on past it while others waited there");
        }
    }
}

static void check_waiters(Launch *launch, Block *block, int number) {
    Place first = {0}, aligned = {0};
    EACH_OF(position, block->full_warps[number]) {
        Warp *warp = &block->warps[position];
        EACH_WAITER(path, warp, number) {
            Place place = place_of(warp, path);
            if (!first.site) first = place;
            if (!path->step->settings[IS_ALIGNED]) continue;
            if (!aligned.site) aligned = place;
            if (place.site == aligned.site) continue;
            finding_of(warp, place)->other = aligned;
            report(warp, "BarrierError", PROBLEM "thread {thread} is at another barrier, at {site}");
        }
    }
    if (first.site && block->has_new_exits) check_exits(launch, block, first.site);
    block->has_new_exits = false;
    block->last_barrier = first.site;
}

static void open_barrier(Launch *launch, Block *block, int number) {
    u32 passing = block->full_warps[number], waiting = 0, voters = 0, votes = 0;
    if (launch->plan.checks_barriers && !block->needed[number]) check_waiters(launch, block, number);
    EACH_OF(position, passing) {
        Warp *warp = &block->warps[position];
        EACH_WAITER(path, warp, number) {
            waiting |= BIT[position];
            if (!path->step->results) continue;
            voters += __builtin_popcount(path->lanes);
            votes += __builtin_popcount(path->lanes & warp->votes);
        }
    }
    bool is_whole = !(block->warps_alive & ~waiting);
    if (is_whole) {
        sync_block(launch, block);
        block->generation = ++launch->generations;
    }
    block->full_warps[number] = 0;
    EACH_OF(position, passing) {
        Warp *warp = &block->warps[position];
        warp->arrived[number] = 0;
        if (!is_whole && waiting & BIT[position]) acquire(warp, tick(launch));
        EACH_WAITER(path, warp, number) {
            int action = path->step->settings[ACTION];
            u32 tally = action == COUNT_VOTES ? votes : action == ALL_VOTE ? votes == voters : votes > 0;
            if (path->step->results) put_uniform(path->lanes, path->frame->registers, path->step->operands[0], tally);
            wake(warp, path, path->lanes);
        }
    }
}

/* After some of a warp's lanes have arrived or exited. A GPU counts whole warps. */
void settle_barriers(Launch *launch, Block *block, Warp *warp) {
    EACH_OF(number, block->barriers_used) {
        u32 *full = &block->full_warps[number], needed = block->needed[number];
        if (warp->arrived[number] && !(warp->alive & ~warp->arrived[number])) *full |= BIT[warp->number];
        if (!*full || (needed ? (u32)__builtin_popcount(*full) * WARP < needed : block->warps_alive & ~*full)) continue;
        open_barrier(launch, block, number);
        warp->yields = true; /* so that the first warp goes on first */
    }
}

OPERATION(barrier) {
    const u32 *numbers = OPERAND(u32, step->results), *counts = OPERAND(u32, step->results + 1);
    for (Lanes left = warp->active, same; left; left &= ~same) {
        u32 number = numbers[first_of(left)] % BARRIERS, count = counts[first_of(left)];
        same = like_first(left, numbers);
        warp->arrived[number] |= same;
        warp->block->barriers_used |= 1u << number;
        warp->block->needed[number] = count;
        if (count) release(warp, true);
        if (step->results) put_truths(same, &warp->votes, *OPERAND(Lanes, 3));
        if (step->settings[ACTION] == ARRIVE) {
            park(warp, warp->frame, step + 1, same, READY, 0);
        } else {
            warp->has_waited |= same;
            park(warp, warp->frame, step, same, AT_BARRIER, number);
        }
    }
    settle_barriers(warp->launch, warp->block, warp);
    return NULL;
}

/* Called when no lane of the cluster can run. */
void check_no_barrier_waits(Warp *warp) {
    Block *block = warp->block;
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        if (path->state != AT_BARRIER) continue;
        u32 arrived = 0, alive = 0, needed = block->needed[path->barrier];
        for (const Warp *each = block->warps; each < block->warps + warp->launch->warps; each++) {
            arrived += __builtin_popcount(each->arrived[path->barrier]);
            alive += __builtin_popcount(each->alive);
        }
        finding_of(warp, place_of(warp, path));
        report(warp, "BarrierError", PROBLEM "deadlock, with %u of the %u threads that it waits for", arrived,
               needed ? needed : alive);
    }
}

const Named barrier_operations[] = {NAMED(barrier), {0}};
