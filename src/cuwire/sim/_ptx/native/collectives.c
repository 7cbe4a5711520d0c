/* What the threads of a warp do together. Each operation waits for the threads in its mask, wherever they are.
 *
 * The operands are the results, the mask, and the other sources. Lanes at different steps of the same settings can
 * meet.
 */
#include "machine.h"

enum { KIND, MODE, TYPE };
enum { WARP_SYNC, SHUFFLE, VOTE, MATCH, REDUCE, ELECT };
enum { UP, DOWN, BUTTERFLY, INDEX };
enum { ALL, ANY, UNANIMOUS, BALLOT };
enum { SUM, LEAST, GREATEST, AND, OR, XOR };

static const char *const NAMES[] = {"bar.warp.sync", "shfl.sync",  "vote.sync",
                                    "match.sync",    "redux.sync", "elect.sync"};

/* The lanes that take part, with what they brought and what they get. */
typedef struct {
    Lanes lanes, masks[WARP];
    u64 sources[3][WARP], results[2][WARP];
    Taint given, moved;
} Party;

static const u32 *masks_of(const Path *path) {
    return (const u32 *)(path->frame->registers + path->step->operands[path->step->results].row);
}

static void join(Party *party, const Path *path) {
    const Step *step = path->step;
    const Operand *sources = step->operands + step->results + 1;
    for (int position = 0; position < step->count - step->results - 1; position++) {
        u64 values[WARP];
        widen(path->frame->registers, sources[position], party->lanes ? values : party->sources[position]);
        if (party->lanes) put_lanes(path->lanes, party->sources[position], values, sizeof *values);
    }
    const Taint *taint = step->settings[KIND] == SHUFFLE ? taint_of(path->frame, sources->row) : NULL;
    EACH_OF(lane, taint ? taint->lanes & path->lanes : 0) {
        party->given.lanes |= BIT[lane];
        party->given.origins[lane] = taint->origins[lane];
    }
    put_lanes(party->lanes ? path->lanes : ALL_LANES, party->masks, masks_of(path), sizeof *party->masks);
    party->lanes |= path->lanes;
}

/* An absent lane gives an undefined value, for which `moved` has a Cause in place of an origin, and no lane. */
static Lanes shuffle(const Warp *warp, int mode, Party *party) {
    Lanes from_absent = 0;
    party->moved.lanes = 0;
    EACH_OF(lane, party->lanes) {
        int own = lane, distance = party->sources[1][lane] & 31, limits = party->sources[2][lane],
            segment = limits >> 8 & 31;
        int bound = (own & segment) | (limits & 31 & ~segment);
        int source = mode == UP          ? own - distance
                     : mode == DOWN      ? own + distance
                     : mode == BUTTERFLY ? own ^ distance
                                         : (own & segment) | (distance & ~segment);
        bool is_in_range = mode == UP ? source >= bound : source <= bound;
        if (!is_in_range) source = own;
        party->results[0][lane] = party->lanes & BIT[source] ? party->sources[0][source] : 0;
        party->results[1][lane] = is_in_range;
        if (!(party->lanes & party->masks[lane] & BIT[source])) {
            from_absent |= BIT[lane];
            party->moved.origins[lane] = !(warp->existing & BIT[source])    ? LANE_ABSENT
                                         : party->masks[lane] & BIT[source] ? LANE_EXITED
                                                                            : LANE_UNMASKED;
        } else if (party->given.lanes & BIT[source]) {
            party->moved.lanes |= BIT[lane];
            party->moved.origins[lane] = party->given.origins[source];
        }
    }
    return from_absent;
}

static void vote(int mode, Party *party) {
    Lanes truths = 0;
    EACH_OF(lane, party->lanes) truths |= party->sources[0][lane] ? BIT[lane] : 0;
    EACH_OF(lane, party->lanes) {
        Lanes ballot = truths & party->masks[lane];
        bool all = ballot == (party->masks[lane] & party->lanes);
        party->results[0][lane] = mode == BALLOT ? ballot
                                  : mode == ANY  ? ballot != 0
                                  : mode == ALL  ? all
                                                 : all || !ballot;
    }
}

static void match(int mode, Party *party) {
    EACH_OF(lane, party->lanes) {
        Lanes members = party->masks[lane] & party->lanes, same = 0;
        EACH_OF(other, members) same |= party->sources[0][other] == party->sources[0][lane] ? BIT[other] : 0;
        party->results[0][lane] = mode == ALL && same != members ? 0 : same;
        party->results[1][lane] = same == members;
    }
}

static s64 combine(int mode, s64 a, s64 b) {
    switch (mode) {
        case SUM: return a + b;
        case LEAST: return a < b ? a : b;
        case GREATEST: return a > b ? a : b;
        case AND: return a & b;
        case OR: return a | b;
        default: return a ^ b;
    }
}

static void reduce(int mode, Party *party) {
    Lanes last = 0;
    s64 total = 0;
    EACH_OF(lane, party->lanes) {
        Lanes members = (party->masks[lane] & party->lanes) | BIT[lane];
        if (members != last) {
            total = party->sources[0][lane];
            EACH_OF(other, members & ~BIT[lane]) total = combine(mode, total, party->sources[0][other]);
        }
        last = members;
        party->results[0][lane] = total;
    }
}

static void elect(Party *party) {
    EACH_OF(lane, party->lanes) {
        party->results[0][lane] = first_of((party->masks[lane] & party->lanes) | BIT[lane]);
        party->results[1][lane] = party->results[0][lane] == lane;
    }
}

/* Returns the lanes that shuffled from absent ones. */
static Lanes compute(Warp *warp, const Step *step, Party *party) {
    sync_lanes(warp, party->lanes);
    switch (step->settings[KIND]) {
        case SHUFFLE: return shuffle(warp, step->settings[MODE], party);
        case VOTE: vote(step->settings[MODE], party); break;
        case MATCH: match(step->settings[MODE], party); break;
        case REDUCE: reduce(step->settings[MODE], party); break;
        case ELECT: elect(party); break;
    }
    return 0;
}

static void deliver(Warp *warp, Party *party, const Path *path, Lanes from_absent) {
    Launch *launch = warp->launch;
    const Step *step = path->step;
    for (int position = 0; position < step->results; position++)
        put_narrowed(path->lanes, path->frame->registers, step->operands[position], party->results[position]);
    if (step->settings[KIND] != SHUFFLE) return;
    warp->frame = path->frame; /* whose site an origin names */
    EACH_OF(lane, launch->plan.checks_uninitialized ? from_absent & path->lanes : 0)
        if ((party->moved.origins[lane] = origin_at(warp, step, party->moved.origins[lane], 0)))
            party->moved.lanes |= BIT[lane];
    set_taint(launch, path->frame, step->rows[0], path->lanes, &party->moved);
    if (step->results > 1 && path->frame->taints) path->frame->taints[step->rows[1] / ROW_UNIT].lanes &= ~path->lanes;
}

OPERATION(collective) {
    Path path = {warp->frame, step, warp->active, AT_COLLECTIVE, 0};
    const u32 *masks = masks_of(&path);
    Lanes wanted = 0, inside = 0;
    EACH_LANE(lane) {
        wanted |= path.lanes & BIT[lane] ? masks[lane] : 0;
        inside |= masks[lane] & BIT[lane];
    }
    if (warp->launch->plan.checks_barriers && path.lanes & ~inside) {
        int lane = first_of(path.lanes & ~inside);
        finding_at(warp, step, lane);
        report(warp, "BarrierError", "the mask 0x%08x leaves out the thread that uses it", masks[lane]);
    }
    if (wanted & warp->alive & ~path.lanes) {
        park(warp, path.frame, step, path.lanes, AT_COLLECTIVE, 0);
        return NULL;
    }
    Party party;
    party.lanes = party.given.lanes = 0;
    join(&party, &path);
    deliver(warp, &party, &path, compute(warp, step, &party));
    return step + 1;
}

static _Noreturn void report_part_of_warp(Warp *warp, const Path *path) {
    warp->frame = path->frame;
    finding_at(warp, path->step, first_of(path->lanes));
    report(warp, "BarrierError", "only %d of a warp's 32 threads reach this matrix instruction, which needs them all",
           __builtin_popcount(path->lanes));
}

/* Comes before an instruction that all 32 lanes must run as one. */
OPERATION(gather_warp) {
    if (warp->active == ALL_LANES) {
        sync_lanes(warp, ALL_LANES);
        return step + 1;
    }
    park(warp, warp->frame, step, warp->active, AT_WHOLE_WARP, 0);
    if (warp->path_count > 1) return NULL;
    if (warp->paths->lanes != ALL_LANES) report_part_of_warp(warp, warp->paths);
    warp->paths->state = READY;
    return NULL;
}

static bool can_meet(const Path *path, const Step *step) {
    return path->state == AT_COLLECTIVE && !memcmp(path->step->settings, step->settings, sizeof step->settings);
}

static bool settle(Warp *warp, const Step *step) {
    Party party = {0};
    Lanes ready = 0;
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        if (can_meet(path, step)) join(&party, path);
    EACH_OF(lane, party.lanes) {
        Lanes missing = party.masks[lane] & warp->alive;
        EACH_OF(other, party.lanes) missing &= party.masks[other] == party.masks[lane] ? ~BIT[other] : ALL_LANES;
        ready |= missing ? 0 : BIT[lane];
    }
    if (!(party.lanes = ready)) return false;
    Lanes from_absent = compute(warp, step, &party);
    for (Path *path = warp->paths + warp->path_count; path-- > warp->paths;) {
        Path passing = *path;
        if (!can_meet(path, step) || !(passing.lanes &= ready)) continue;
        deliver(warp, &party, &passing, from_absent);
        wake(warp, path, passing.lanes);
    }
    return true;
}

/* Called when no lane of the warp is ready. */
void settle_collectives(Warp *warp) {
    for (int position = 0; position < warp->path_count; position++)
        if (warp->paths[position].state == AT_COLLECTIVE && settle(warp, warp->paths[position].step)) position = -1;
}

/* Called when no lane of the cluster can run. */
void check_no_collective_waits(Warp *warp) {
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        if (path->state == AT_WHOLE_WARP) report_part_of_warp(warp, path);
        if (path->state != AT_COLLECTIVE && path->state != AT_WARPGROUP) continue;
        int lane = first_of(path->lanes);
        warp->frame = path->frame;
        finding_at(warp, path->step, lane);
        if (path->state == AT_WARPGROUP)
            report(warp, "BarrierError", "not all four warps of a warpgroup reach this wgmma: deadlock");
        report(warp, "BarrierError", "not all threads in the mask 0x%08x reach this %s with that mask: deadlock",
               masks_of(path)[lane], NAMES[path->step->settings[KIND]]);
    }
}

const Named collective_operations[] = {NAMED(collective), NAMED(gather_warp), {0}};
