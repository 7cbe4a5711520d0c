/* Calls, returns and exits, with the frames that hold registers and local variables. */
#include "machine.h"

enum { MAX_CALL_DEPTH = 1000, LONGEST_ROW = WARP * 8 };

uint32_t new_site(Launch *launch, Chain *chain, const Step *step) {
    *APPEND(launch, launch->sites) = (Site){.chain = chain, .step = step};
    return chain->sites[step - chain->callee->routine->steps] = launch->sites.count - 1;
}

Chain *new_chain(Launch *launch, Callee *callee, Chain *caller, uint32_t call) {
    Chain *chain = claim(launch, sizeof *chain + callee->routine->step_count * sizeof *chain->sites);
    *chain = (Chain){callee, caller, call};
    return chain;
}

static Frame *new_frame(Launch *launch, const Routine *routine) {
    Frame *frame = claim(launch, sizeof *frame + routine->variable_count * sizeof(Region));
    size_t local_bytes = (size_t)routine->local_bytes * WARP;
    frame->routine = routine;
    frame->registers = claim(launch, routine->register_bytes + LONGEST_ROW);
    memcpy(frame->registers, routine->constants, routine->constant_bytes);
    Memory locals = {LOCAL_WINDOW, routine->local_bytes, claim(launch, local_bytes), claim(launch, local_bytes), false};
    frame->locals = (Region){.memory = locals, .space = LOCAL, .stride = routine->local_bytes};
    for (u32 number = 0; number < routine->variable_count; number++) {
        Span span = routine->spans[number];
        frame->variables[number] = frame->locals;
        frame->variables[number].memory =
            (Memory){0, span.size, locals.data + span.offset, locals.marks + span.offset, false};
    }
    return frame;
}

Frame *open_frame(Warp *warp, Chain *chain, Frame *caller, const Step *call) {
    for (Frame *open = caller ? caller->child : NULL; open; open = open->sibling)
        if (open->call == call && open->chain == chain) return open;
    Callee *callee = chain->callee;
    Frame *frame = callee->spare ? callee->spare : new_frame(warp->launch, callee->routine);
    callee->spare = frame->sibling;
    frame->chain = chain;
    frame->caller = caller;
    frame->call = call;
    frame->depth = caller ? caller->depth + 1 : 0;
    frame->taints = NULL;
    frame->sibling = caller ? caller->child : NULL;
    if (caller) caller->child = frame;
    for (u32 number = 0; number < frame->routine->variable_count; number++) frame->variables[number].memory.base = 0;
    return frame;
}

void enter_frame(Launch *launch, Frame *frame, Lanes lanes) {
    size_t stride = frame->locals.stride;
    frame->lanes |= lanes;
    if (!stride) return;
    size_t copies = lanes == ALL_LANES ? WARP : 1;
    EACH_OF(lane, lanes == ALL_LANES ? 1 : lanes) {
        memset(frame->locals.memory.data + lane * stride, POISON, copies * stride);
        memset(frame->locals.memory.marks + lane * stride, 0, copies * stride);
    }
}

static void leave_frame(Frame *frame, Lanes lanes) {
    if (frame->lanes &= ~lanes) return;
    if (frame->caller) {
        Frame **link = &frame->caller->child;
        while (*link != frame) link = &(*link)->sibling;
        *link = frame->sibling;
    }
    frame->sibling = frame->chain->callee->spare;
    frame->chain->callee->spare = frame;
}

static void pass(Frame *to, u32 to_offset, const Frame *from, u32 from_offset, u32 size, Lanes lanes) {
    const Region *target = &to->locals, *source = &from->locals;
    EACH_OF(lane, lanes) {
        size_t here = (size_t)lane * target->stride + to_offset, there = (size_t)lane * source->stride + from_offset;
        memcpy(target->memory.data + here, source->memory.data + there, size);
        memcpy(target->memory.marks + here, source->memory.marks + there, size);
    }
}

/* A call's settings are where its results and arguments start among the routine's spans, and how many they are. */
static const Span *spans_of(const Frame *caller, const Step *call) {
    return caller->routine->spans + call->settings[0];
}

static bool fits(const Routine *routine, const Frame *caller, const Step *call) {
    u32 count = routine->result_count + routine->parameter_count;
    if (count != (u32)call->settings[1]) return false;
    for (u32 position = 0; position < count; position++)
        if (routine->spans[position].size > spans_of(caller, call)[position].size) return false;
    return true;
}

static Callee *callee_at(Warp *warp, u64 address) {
    Launch *launch = warp->launch;
    for (Callee *known = launch->callees; known; known = known->next)
        if (known->address == address) return known;
    const Routine *routine = NULL;
    obey(launch, launch->host.routine(launch->host.self, address, &routine));
    if (!routine) return NULL;
    Callee *callee = claim(launch, sizeof *callee);
    *callee = (Callee){address, routine, NULL, launch->callees};
    return launch->callees = callee;
}

static Chain *chain_to(Warp *warp, const Step *step, u64 address, int lane) {
    Launch *launch = warp->launch;
    u32 site = site_of(warp, step);
    launch->step = step;
    for (Call *call = launch->sites.items[site].calls; call; call = call->next)
        if (call->chain->callee->address == address) return call->chain;
    Callee *callee = callee_at(warp, address);
    if (!callee || !fits(callee->routine, warp->frame, step)) {
        finding_at(warp, step, lane);
        report(warp, "KernelError",
               "a call through the pointer 0x%llx, which is not a function of that type in this module",
               (unsigned long long)address);
    }
    Chain *chain = warp->frame->chain;
    while (chain && chain->callee != callee) chain = chain->caller;
    Call *call = claim(launch, sizeof *call);
    *call =
        (Call){chain ? chain : new_chain(launch, callee, warp->frame->chain, site), launch->sites.items[site].calls};
    launch->sites.items[site].calls = call;
    return call->chain;
}

/* The driver's functions are in Python. Their results and parameters are few, and have up to 8 bytes each. */
static void call_builtin(Warp *warp, const Step *step, const Routine *routine, Lanes lanes) {
    Launch *launch = warp->launch;
    Piece piece = {.region = &warp->frame->locals, .lanes = lanes};
    const Memory *memory = &piece.region->memory;
    const Span *given = spans_of(warp->frame, step);
    u64 values[WARP][MAX_ARGUMENTS] = {0};
    EACH_LANE(lane) piece.offsets[lane] = (u64)lane * piece.region->stride;
    for (u32 position = routine->result_count; position < (u32)step->settings[1]; position++) {
        u32 offset = given[position].offset, size = routine->spans[position].size;
        Taint taint = {0};
        if (launch->plan.checks_uninitialized) find_unwritten(warp, step, &piece, offset, size, false, &taint);
        require_defined(warp, step, &taint, lanes, "is passed to one of the driver's functions");
        EACH_OF(lane, lanes) memcpy(&values[lane][position], memory->data + piece.offsets[lane] + offset, size);
    }
    obey(launch, launch->host.builtin(launch->host.self, routine, lanes, *values));
    if (!routine->result_count) return;
    EACH_OF(lane, lanes) memcpy(memory->data + piece.offsets[lane] + given->offset, values[lane], routine->spans->size);
    mark_piece(warp, step, &piece, given->offset, routine->spans->size, NULL);
}

static void call_with(Warp *warp, const Step *step, Chain *chain, Lanes lanes) {
    const Routine *routine = chain->callee->routine;
    Frame *caller = warp->frame;
    if (!routine->steps) {
        call_builtin(warp, step, routine, lanes);
        park(warp, caller, step + 1, lanes, READY, 0);
        return;
    }
    if (caller->depth == MAX_CALL_DEPTH) {
        finding_at(warp, step, first_of(lanes));
        report(warp, "KernelError", "calls are nested more than %d deep", MAX_CALL_DEPTH);
    }
    Frame *frame = open_frame(warp, chain, caller, step);
    enter_frame(warp->launch, frame, lanes);
    for (u32 position = routine->result_count; position < (u32)step->settings[1]; position++) {
        Span own = routine->spans[position];
        pass(frame, own.offset, caller, spans_of(caller, step)[position].offset, own.size, lanes);
    }
    park(warp, frame, routine->steps, lanes, READY, 0);
}

OPERATION(call) {
    if (!--warp->laps_left) return end_lap(warp, step); /* recursion may go on for ever with no loop */
    const u64 *addresses = ROW(u64, 0);
    for (Lanes left = warp->active, same; left; left &= ~same) {
        u64 address = addresses[first_of(left)];
        same = 0;
        EACH_OF(lane, left) same |= addresses[lane] == address ? BIT[lane] : 0;
        call_with(warp, step, chain_to(warp, step, address, first_of(left)), same);
    }
    return NULL;
}

OPERATION(exit_thread) {
    for (Frame *frame = warp->frame; frame; frame = frame->caller) leave_frame(frame, warp->active);
    warp->alive &= ~warp->active;
    if (!warp->alive) warp->block->warps_alive &= ~BIT[warp->number];
    if (!warp->block->warps_alive) warp->block->cluster->blocks_alive--;
    warp->block->has_new_exits = true;
    settle_barriers(warp->launch, warp->block, warp);
    settle_cluster(warp->launch, warp->block->cluster);
    if (!warp->block->warps_alive) check_last_visit(warp, warp->block);
    return NULL;
}

OPERATION(return_to_caller) {
    Frame *frame = warp->frame, *caller = frame->caller;
    if (!caller) return exit_thread(warp, step, registers);
    for (u32 position = 0; position < frame->routine->result_count; position++) {
        Span own = frame->routine->spans[position];
        pass(caller, spans_of(caller, frame->call)[position].offset, frame, own.offset, own.size, warp->active);
    }
    park(warp, caller, frame->call + 1, warp->active, READY, 0);
    leave_frame(frame, warp->active);
    return NULL;
}

const Named call_operations[] = {NAMED(call), NAMED(exit_thread), NAMED(return_to_caller), {0}};
