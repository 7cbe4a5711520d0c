/* Special registers, and the addresses of variables. */
#include "machine.h"

enum {
    BLOCK_X,
    BLOCK_Y,
    BLOCK_Z,
    WARP_NUMBER,
    MULTIPROCESSOR,
    CLOCK,
    WALL_CLOCK,
    ACTIVE_LANES,
    RANK,
    CLUSTER_X,
    IN_CLUSTER_X = CLUSTER_X + 3
};

typedef struct Symbol {
    u64 value;
    bool is_known;
} Symbol;

OPERATION(thread_index) {
    put(warp, ROW(u32, 0), warp->thread_index[step->settings[0]], sizeof(u32));
    return step + 1;
}

static u64 special_value(const Warp *warp, int which) {
    switch (which) {
        case WARP_NUMBER: return warp->number;
        case MULTIPROCESSOR: return warp->block->number % warp->launch->plan.multiprocessors;
        case CLOCK: return nanoseconds(CLOCK_MONOTONIC);
        case WALL_CLOCK: return nanoseconds(CLOCK_REALTIME);
        case ACTIVE_LANES: return warp->active;
        case RANK: return warp->block->rank;
    }
    if (which >= IN_CLUSTER_X)
        return warp->block->index[which - IN_CLUSTER_X] % warp->launch->plan.cluster[which - IN_CLUSTER_X];
    return which >= CLUSTER_X ? warp->block->cluster->index[which - CLUSTER_X] : warp->block->index[which];
}

INLINE const Step *broadcast(Warp *warp, const Step *step, u8 *registers, u64 value) {
    u32 words[WARP];
    EACH_LANE(lane) words[lane] = value;
    if (step->operands->size == sizeof *words)
        put(warp, ROW(u32, 0), words, sizeof *words);
    else
        put_uniform(warp->active, registers, step->operands[0], value);
    return step + 1;
}

/* The settings say which, and how far to shift it down. */
OPERATION(special) {
    return broadcast(warp, step, registers, special_value(warp, step->settings[0]) >> step->settings[1]);
}

/* A value that Python gives once for each launch: a variable's address, or the grid's size. */
OPERATION(symbol) {
    Launch *launch = warp->launch;
    u32 number = step->settings[0];
    while (launch->symbols.count <= number) APPEND(launch, launch->symbols);
    Symbol *known = &launch->symbols.items[number];
    if (!known->is_known) obey(launch, launch->host.symbol(launch->host.self, number, &known->value));
    known->is_known = true;
    return broadcast(warp, step, registers, known->value + step->constant);
}

static bool is_taken(const Frame *frame, u64 base) {
    for (; frame; frame = frame->caller)
        for (u32 number = 0; number < frame->routine->variable_count; number++)
            if (frame->variables[number].memory.base == base) return true;
    return false;
}

/* Slots are given in turn, so that a pointer into a finished call stays invalid for long. */
static u64 free_slot(Warp *warp, const Step *step) {
    for (int tries = 0; tries < SLOTS; tries++) {
        warp->slots_have_wrapped |= warp->last_slot == SLOTS - 1;
        warp->last_slot = warp->last_slot % (SLOTS - 1) + 1;
        u64 base = LOCAL_WINDOW + (u64)warp->last_slot * SLOT;
        if (!warp->slots_have_wrapped || !is_taken(warp->frame, base)) return base;
    }
    finding_at(warp, step, first_of(warp->active));
    report(warp, "KernelError", "more than %d calls with local variables are open", SLOTS);
}

OPERATION(local_address) {
    Memory *memory = &warp->frame->variables[step->settings[0]].memory;
    if (!memory->base) memory->base = free_slot(warp, step);
    return broadcast(warp, step, registers, memory->base - LOCAL_WINDOW + step->constant);
}

const Named special_operations[] = {NAMED(thread_index), NAMED(special), NAMED(symbol), NAMED(local_address), {0}};
