/* wgmma: four warps multiply together, with B, and perhaps A, in shared memory.
 *
 * The last warp to arrive does the work of all four. Until one of them waits, the operands count as being read, and
 * until its own warp does, each result is in flight.
 */
#include "matrices.h"

enum { WARPGROUP = 4, CHUNK = 16, CORE_ROWS = 8, DEPTH_BYTES = 32 };
enum { DESCRIPTOR_OF_A, DESCRIPTOR_OF_B, ADDS }; /* the operands after C's */

/* What a descriptor says, in bytes. A span is the width of the swizzle, or of one chunk if there is none. */
typedef struct {
    u32 start, leading, stride, span, first_row;
    bool is_transposed;
} Layout;

static Layout layout_of(u64 descriptor, bool is_transposed) {
    static const u32 SPANS[] = {CHUNK, 128, 64, 32};
#define FIELD(shift) ((descriptor >> (shift) & 0x3FFF) * CHUNK)
    return (Layout){FIELD(0), FIELD(16), FIELD(32), SPANS[descriptor >> 62], descriptor >> 49 & 7, is_transposed};
}

/* A line is a row of A or a column of B. Its elements lie together, unless the layout is transposed. */
static u32 place_of_chunk(const Layout *layout, u32 line, u32 k, u32 element_size) {
    u32 across = (layout->is_transposed ? line : k) * element_size, down = layout->is_transposed ? k : line;
    u32 next_span = layout->leading, next_core = layout->stride;
    if (layout->is_transposed && layout->span == CHUNK) SWAP(next_span, next_core);
    u32 place = across / layout->span * next_span + across % layout->span;
    place += down / CORE_ROWS * next_core + down % CORE_ROWS * layout->span;
    return swizzled(layout->start + place, layout->span, layout->first_row);
}

static Region *variable_at(Warp *warp, const Step *step, u32 place) {
    for (Region *region = warp->block->shared; region < warp->block->shared + warp->launch->plan.shared_count; region++)
        if (place - region->memory.base % PLACES < region->memory.size) return region;
    finding_at(warp, step, 0);
    report(warp, "OutOfBoundsError", "the descriptor points at byte %u of shared memory, outside every variable",
           place);
}

static void find_unwritten_lines(Warp *warp, const Step *step, const Piece *chunk, int matrix, u32 line, u32 each_word,
                                 Factors *factors) {
    for (u32 word = 0; word < CHUNK / WORD; word++) {
        Taint taint;
        taint.lanes = 0;
        find_unwritten(warp, step, chunk, word * WORD, WORD, false, &taint);
        for (u32 at = 0; taint.lanes && at < (each_word ?: 1); at++)
            note_undefined(factors, matrix, line + word * each_word + at, taint.origins[0] & ~AS_LOADED);
    }
}

static Warp *leader_of(Warp *warp) { return warp - warp->number % WARPGROUP; }

/* Reads `count` lines, from line `first` of the operand, into the factor from its line `target` on. */
static void read_lines(Warp *warp, const Step *step, int matrix, u32 first, u32 count, u32 target, Factors *factors) {
    const u8 *registers = warp->frame->registers;
    const Product *product = product_of(step, registers);
    u64 descriptor = *OPERAND(const u64, first_register(product, MATRICES) + DESCRIPTOR_OF_A + matrix - A);
    Layout layout = layout_of(descriptor, product->is_transposed[matrix - A]);
    Piece chunk = {variable_at(warp, step, layout.start), BIT[0]};
    Region *region = chunk.region;
    u32 size = DEPTH_BYTES / product->k, each = CHUNK / size, lowest = UINT32_MAX, highest = 0;
    u32 line_step = matrix == A ? product->k : 1, k_step = matrix == A ? 1 : product->n;
    bool is_checked = is_watched(warp->launch, region);
    for (u32 line = 0; line < count; line += layout.is_transposed ? each : 1) {
        for (u32 k = 0; k < product->k; k += layout.is_transposed ? 1 : each) {
            s64 offset = (s64)place_of_chunk(&layout, first + line, k, size) - (s64)(region->memory.base % PLACES);
            if (offset < 0 || offset + CHUNK > (s64)region->memory.size) {
                finding_at(warp, step, 0)->address = region->memory.base;
                report(warp, "OutOfBoundsError",
                       "wgmma's read of %c is out of bounds, at offset %lld of {memory}, whose size is %lld bytes",
                       matrix == A ? 'A' : 'B', (long long)offset, (long long)region->memory.size);
            }
            chunk.offsets[0] = offset;
            lowest = offset < lowest ? offset : lowest;
            highest = offset > highest ? offset : highest;
            if (is_checked) check_run(warp, step, 0, region, offset, CHUNK, NULL, true);
            if (may_be_unwritten(warp->launch, region))
                find_unwritten_lines(warp, step, &chunk, matrix, target + line, layout.is_transposed * WORD / size,
                                     factors);
            f32 values[CHUNK],
                *place = (matrix == A ? factors->a : factors->b) + (target + line) * line_step + k * k_step;
            decode_elements(product->types[matrix], region->memory.data + offset, CHUNK, values);
            for (u32 at = 0; at < each; at++) place[at * (layout.is_transposed ? line_step : k_step)] = values[at];
        }
    }
    if (is_checked && count)
        join_group(leader_of(warp), OF_PRODUCTS,
                   pending_access(warp, step, 0, region, lowest, highest + CHUNK - lowest, false));
}

static void put_in_flight(Warp *warp, const Step *step) {
    if (!warp->launch->plan.checks_races) return;
    start_taints(warp->launch, warp->frame);
    warp->last_flight = warp->groups[OF_PRODUCTS][0] + 1;
    for (int number = 0; number < step->results; number++) {
        Taint *taint = &warp->frame->taints[step->operands[number].row / ROW_UNIT];
        taint->flight = warp->last_flight;
        taint->flight_site = site_of(warp, step);
    }
}

/* For the race check, each warp reads its own rows of A, and a share of B. */
static void multiply_together(Warp *leader, const Step *step) {
    const Product *product = product_of(step, leader->frame->registers);
    Factors factors;
    factors.has_undefined = false;
    for (u32 number = 0, cores = product->n / CORE_ROWS; number < WARPGROUP; number++) {
        u32 first = cores * number / WARPGROUP * CORE_ROWS, end = cores * (number + 1) / WARPGROUP * CORE_ROWS;
        read_lines(leader + number, step, B, first, end - first, first, &factors);
    }
    for (Warp *warp = leader; warp < leader + WARPGROUP; warp++) {
        const u8 *registers = warp->frame->registers;
        memset(factors.origins[0], 0, sizeof factors.origins[0]);
        if (product->counts[A])
            read_factor(warp, step, A, &factors);
        else
            read_lines(warp, step, A, (warp - leader) * product->m, product->m, 0, &factors);
        accumulate(warp, step, &factors, *OPERAND(const Lanes, first_register(product, MATRICES) + ADDS) & 1);
        put_in_flight(warp, step);
    }
    for (Warp *warp = leader; warp < leader + WARPGROUP; warp++) release(warp, true);
}

OPERATION(warpgroup_product) {
    Warp *leader = leader_of(warp);
    park(warp, warp->frame, step, warp->active, AT_WARPGROUP, 0);
    if (leader->number + WARPGROUP > warp->launch->warps) return NULL;
    for (const Warp *each = leader; each < leader + WARPGROUP; each++)
        if (each->path_count != 1 || each->paths->state != AT_WARPGROUP || each->paths->step != step) return NULL;
    multiply_together(leader, step);
    for (Warp *each = leader; each < leader + WARPGROUP; each++) wake(each, each->paths, each->paths->lanes);
    return NULL;
}

/* One warp's wait shows that the whole warpgroup has read its operands, so one thread may then give them back. */
OPERATION(wait_for_products) {
    Warp *leader = leader_of(warp);
    u32 before = leader->pending[OF_PRODUCTS].count;
    s64 landed = (s64)warp->groups[OF_PRODUCTS][0] - step->constant;
    if (landed > warp->landed_flight) warp->landed_flight = landed;
    land_groups(leader, warp, OF_PRODUCTS, ALL_LANES, step->constant, false);
    if (leader->pending[OF_PRODUCTS].count < before) {
        for (Warp *each = leader; each < leader + WARPGROUP; each++) release(each, true);
        leader->products_landed = leader->offered;
    }
    acquire(warp, leader->products_landed);
    return step + 1;
}

/* Runs before each step while results are in flight. They may be moved, and be added to by the next wgmma. */
void follow_flights(Warp *warp, const Step *step) {
    const Taint *moved = NULL;
    int own =
        step->run == warpgroup_product ? first_register(product_of(step, warp->frame->registers), C) : step->count;
    for (int position = step->results; position < own; position++) {
        const Taint *taint = taint_of(warp->frame, step->operands[position].row);
        if (taint->flight > warp->landed_flight) moved = taint;
    }
    if (moved && !(step->flags & PASSES_ON)) {
        finding_at(warp, step, first_of(warp->active))->other.site = moved->flight_site;
        report(warp, "RaceError", "read of a result of the wgmma at {site}, which no wgmma.wait_group has waited for");
    }
    u32 flight = moved ? moved->flight : 0, site = moved ? moved->flight_site : 0;
    for (int position = 0; position < step->results; position++) {
        Taint *taint = &warp->taints[step->operands[position].row / ROW_UNIT];
        taint->flight = flight, taint->flight_site = site;
    }
}

const Named warpgroup_operations[] = {NAMED(warpgroup_product), NAMED(wait_for_products), {0}};
