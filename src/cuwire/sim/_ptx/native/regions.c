/* What lies at each address, and whether an access may use it.
 *
 * A shared or local variable has a slot of addresses to itself, so that overrunning one never lands in the next.
 */
#include <stdio.h>

#include "machine.h"

void prepare_shared(Launch *launch, Block *block) {
    const Plan *plan = &launch->plan;
    if (!block->shared) {
        block->data = claim(launch, plan->shared_bytes + WORD);
        block->marks = claim(launch, plan->shared_bytes + WORD);
        block->shared = claim(launch, plan->shared_count * sizeof(Region));
    }
    for (u32 number = 0; number < plan->shared_count; number++) {
        SharedVariable variable = plan->shared[number];
        Region *region = &block->shared[number];
        u32 start = variable.address % PLACES;
        region->memory =
            (Memory){SHARED_WINDOW + variable.address, variable.size, block->data + start, block->marks + start, false};
        region->space = SHARED;
        region->block = block;
        region->is_written = variable.is_reserved;
        region->shadow.is_checked = plan->checks_races && !variable.is_reserved;
        region->shadow.last_write = region->shadow.reads_since = region->shadow.pending = region->shadow.reads.count =
            0;
        memset(region->memory.data, variable.is_reserved ? 0 : POISON, variable.size);
        memset(region->memory.marks, variable.is_reserved ? WRITTEN : 0, variable.size);
    }
}

void addresses_in(Space space, const uint8_t *registers, Operand operand, int64_t offset,
                  uint64_t *restrict addresses) {
    u64 window = space == SHARED ? SHARED_WINDOW : LOCAL_WINDOW;
    bool is_in_window = space == SHARED || space == LOCAL;
    const u32 *narrow = (const u32 *)(registers + operand.row);
    const u64 *wide = (const u64 *)narrow;
    if (operand.size == 4 && is_in_window)
        EACH_LANE(lane) addresses[lane] = window + (u32)(narrow[lane] + (u32)offset);
    else if (operand.size == 4)
        EACH_LANE(lane) addresses[lane] = narrow[lane] + (u64)offset;
    else if (is_in_window)
        EACH_LANE(lane) addresses[lane] = window + (u32)(wide[lane] + offset);
    else
        EACH_LANE(lane) addresses[lane] = wide[lane] + offset;
    if (space == PARAMETER) /* a function's parameter counts as local */
        EACH_LANE(lane)
            if (addresses[lane] < PARAMETER_WINDOW) addresses[lane] = LOCAL_WINDOW + (u32)addresses[lane];
}

static bool holds(const Region *region, u64 address) {
    return region && address - region->memory.base < region->memory.size;
}

/* How many of the known allocations start at or before the address. */
static u32 rank_of(const Launch *launch, u64 address) {
    u32 low = 0, high = launch->regions.count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (launch->regions.items[middle]->memory.base <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static Region *find_global(Launch *launch, u64 address) {
    u32 rank = rank_of(launch, address);
    if (rank && holds(launch->regions.items[rank - 1], address)) return launch->regions.items[rank - 1];
    Memory memory = {0};
    obey(launch, launch->host.find(launch->host.self, address, &memory));
    if (!memory.size) return NULL;
    Region *region = claim(launch, sizeof *region);
    *region = (Region){.memory = memory, .space = GLOBAL, .is_written = !memory.marks};
    region->shadow.is_checked = launch->plan.checks_races && memory.base != launch->plan.workspace;
    rank = rank_of(launch, memory.base);
    APPEND(launch, launch->regions);
    Region **place = launch->regions.items + rank;
    memmove(place + 1, place, (launch->regions.count - 1 - rank) * sizeof *place);
    return *place = region;
}

void forget_memory(Launch *launch, uint64_t base) {
    u32 rank = rank_of(launch, base);
    if (!rank || launch->regions.items[rank - 1]->memory.base != base) return;
    Region **place = launch->regions.items + rank - 1;
    forget_shadow(launch, *place);
    if (!(*place)->shadow.pending) give_back(launch, *place);
    memmove(place, place + 1, (launch->regions.count-- - rank) * sizeof *place);
    memset(launch->cached, 0, sizeof launch->cached);
}

/* The variable in whose slot the address is. Only the calls that the running lanes are in count. */
static Region *find_in_window(Warp *warp, u64 address) {
    Launch *launch = warp->launch;
    if (address - SHARED_WINDOW < WINDOW_SIZE) return shared_variable_at(warp, address);
    if (address - PARAMETER_WINDOW < SLOT) return &launch->parameters;
    for (Frame *frame = warp->frame; frame; frame = frame->caller)
        for (Region *region = frame->variables; region < frame->variables + frame->routine->variable_count; region++)
            if (region->memory.base && address - region->memory.base < SLOT) return region;
    return NULL;
}

static bool is_in_window(u64 address) { return address - SHARED_WINDOW < PARAMETER_WINDOW + SLOT - SHARED_WINDOW; }

static Region *find(Warp *warp, u64 address) {
    if (is_in_window(address)) return find_in_window(warp, address);
    Region **cached = &warp->launch->cached[address / SLOT % REGION_CACHE];
    return holds(*cached, address) ? *cached : (*cached = find_global(warp->launch, address));
}

bool peek(Launch *launch, int lane, uint64_t address, Memory *found) {
    Region *region = is_in_window(address) ? find_in_window(launch->warp, address) : NULL;
    if (!region) return false;
    *found = region->memory;
    found->data += (size_t)lane * region->stride;
    found->marks = region->is_written ? NULL : found->marks + (size_t)lane * region->stride;
    return true;
}

/* A variable of another block is seen in another slot. */
static u64 base_of(const Warp *warp, const Region *region) {
    if (!region->block || region->block == warp->block) return region->memory.base;
    return address_in(warp, region->memory.base, region->block->rank);
}

/* The highest offset that the access may start at, or a negative number. */
static s64 room_in(const Region *region, const Step *step, const Access *access) {
    s64 room = region->memory.size - access->size;
    if (step->flags & (STRONG | PEEKS) && access->size == WORD && region->space != PARAMETER)
        room +=
            -(region->memory.base + region->memory.size) % WORD; /* an atomic on a byte is made of one on its word */
    return room;
}

static bool admits(const Region *region, const Access *access) {
    bool is_private = region->space == SHARED || region->space == LOCAL;
    return !(access->space == GLOBAL && is_private) && !(access->writes && region->memory.is_read_only);
}

static _Noreturn void refuse(Warp *warp, const Step *step, const Access *access, u64 address, int lane) {
    Region *region = find(warp, address);
    if (!region && is_in_window(address)) region = find_in_window(warp, address + SLOT);
    Finding *finding = finding_at(warp, step, lane);
    char what[64];
    snprintf(what, sizeof what, "%s%s %u byte%s", access->verb, strstr(access->verb, " of ") ? "'s" : " of",
             access->size, access->size > 1 ? "s" : "");
    finding->address = region ? region->memory.base : address;
    finding->size = access->size;
    if (!region && address - SHARED_WINDOW < WINDOW_SIZE) check_rank(warp, step, lane, address, what);
    if (!region) report(warp, NULL, "%s", what);
    long long offset = address - base_of(warp, region), size = region->memory.size;
    if (offset < 0 || offset > room_in(region, step, access))
        report(warp, "OutOfBoundsError", "%s out of bounds, at offset %lld of {memory}, whose size is %lld bytes", what,
               offset, size);
    if (access->writes && region->memory.is_read_only)
        report(warp, "OutOfBoundsError", "%s at offset %lld of {memory}, which this device may only read", what,
               offset);
    if (address % access->alignment)
        report(warp, "MisalignedError",
               "%s at offset %lld of {memory} is misaligned: its address must be a multiple of %u", what, offset,
               access->alignment);
    report(warp, "OutOfBoundsError", "%s takes a %s address for a global one", what,
           region->space == SHARED ? "shared" : "local");
}

/* Finds the region of the first of the lanes, and the others that use it. */
void locate(Warp *warp, const Step *step, const Access *access, const uint64_t *restrict addresses, Lanes lanes,
            Piece *restrict piece) {
    int first = first_of(lanes);
    Region *region = find(warp, addresses[first]);
    s64 room = region && admits(region, access) ? room_in(region, step, access) : -1;
    if (room < 0) refuse(warp, step, access, addresses[first], first);

    if (UNLIKELY(region->block && region->block != warp->block)) visit(warp, step, first, region);

    u64 base = base_of(warp, region), low_bits = access->alignment - 1, signs = 0, all_bits = 0;
    EACH_LANE(lane) {
        u64 offset = piece->offsets[lane] = addresses[lane] - base;
        signs |= offset | (room - offset);
        all_bits |= addresses[lane];
    }
    if ((s64)signs < 0 || all_bits & low_bits) { /* it may be a lane that isn't running */
        EACH_OF(lane, lanes)
            if (piece->offsets[lane] > (u64)room || addresses[lane] & low_bits) lanes &= ~BIT[lane];
        if (!(lanes & BIT[first])) refuse(warp, step, access, addresses[first], first);
    }
    if (region->stride)
        EACH_LANE(lane) piece->offsets[lane] += (u64)lane * region->stride;
    piece->region = region;
    piece->lanes = lanes;
}
