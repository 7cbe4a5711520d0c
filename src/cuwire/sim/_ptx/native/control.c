/* Branches and traps. A target is given by its distance from the step. */
#include "machine.h"

INLINE const Step *go(Warp *warp, const Step *step, const Step *target) {
    if (target <= step && UNLIKELY(!--warp->laps_left || warp->lap_poll)) return end_lap(warp, target);
    if (target < warp->limit) return target;
    park(warp, warp->frame, target, warp->active, READY, 0);
    return NULL;
}

/* Sends some of the running lanes to a step. */
static void send(Warp *warp, const Step *step, const Step *target, Lanes lanes) {
    warp->active = lanes;
    if (go(warp, step, target)) park(warp, warp->frame, target, lanes, READY, 0);
}

OPERATION(jump) { return go(warp, step, step + step->settings[0]); }

OPERATION(branch) {
    Lanes taken = *ROW(Lanes, 0) & warp->active, others = warp->active & ~taken;
    if (!(step->flags & MERGED) && warp->launch->plan.checks_barriers) note_work(warp, step);
    if (!others) return go(warp, step, step + step->settings[0]);
    if (!taken) return go(warp, step, step + step->settings[1]);
    send(warp, step, step + step->settings[0], taken);
    send(warp, step, step + step->settings[1], others);
    return NULL;
}

/* The settings are where its table starts among the routine's jumps, and its length. */
OPERATION(branch_by_table) {
    const Routine *routine = warp->frame->routine;
    const u32 *choices = ROW(u32, 0);
    for (Lanes left = warp->active, same; left; left &= ~same) {
        u32 choice = choices[first_of(left)];
        if (choice >= (u32)step->settings[1]) {
            finding_at(warp, step, first_of(left));
            report(warp, "KernelError", "a jump beyond its table");
        }
        same = like_first(left, choices);
        send(warp, step, routine->steps + routine->jumps[step->settings[0] + choice], same);
    }
    return NULL;
}

OPERATION(trap) {
    finding_at(warp, step, first_of(warp->active));
    report(warp, "Aborted", "the kernel trapped");
}

OPERATION(fence) {
    release(warp, step->flags & NARROW);
    return step + 1;
}

OPERATION(nap) {
    note_poll(warp, SHARED, 0);
    return step + 1;
}

const Named control_operations[] = {
    NAMED(jump), NAMED(branch), NAMED(branch_by_table), NAMED(trap), NAMED(fence), NAMED(nap), {0},
};
