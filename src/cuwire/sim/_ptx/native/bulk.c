/* Bulk copies and reductions, and stores that an mbarrier tracks.
 *
 * The space in a step's settings is its target's, the variant is its reduction, and the constant its source's space.
 */
#include "bulk.h"

Spot spot_at(const Transfer *transfer, const Access *access, u64 address) {
    u64 addresses[WARP];
    Piece piece;
    EACH_LANE(lane) addresses[lane] = address;
    locate(transfer->warp, transfer->step, access, addresses, BIT[transfer->lane], &piece);
    return (Spot){piece.region, piece.offsets[transfer->lane]};
}

static void require_run(const Transfer *transfer, Spot spot, u32 size, const char *use) {
    if (!may_be_unwritten(transfer->warp->launch, spot.region)) return;
    Piece piece = {spot.region, BIT[transfer->lane]};
    for (u32 start = 0; start < size; start += CHUNK) {
        piece.offsets[transfer->lane] = spot.offset + start;
        require_written(transfer->warp, transfer->step, &piece, size - start < CHUNK ? size - start : CHUNK, use);
    }
}

/* Reductions in global memory are atomic, and nothing need wait for them. Nor do the reads there stay pending. */
static bool stays_pending(const Transfer *transfer, Spot spot, bool writes) {
    return spot.region->space == SHARED || (writes && transfer->reduction == NO_REDUCTION);
}

void read_run(const Transfer *transfer, Spot source, u32 size, bool goes_to_global) {
    if (is_watched(transfer->warp->launch, source.region))
        check_run(transfer->warp, transfer->step, transfer->lane, source.region, source.offset, size, NULL,
                  stays_pending(transfer, source, false));
    if (goes_to_global) require_run(transfer, source, size, "is stored in global memory");
}

static void overwrite(const Transfer *transfer, Spot target, u32 size, const u8 *values) {
    if (is_watched(transfer->warp->launch, target.region))
        check_run(transfer->warp, transfer->step, transfer->lane, target.region, target.offset, size, values,
                  stays_pending(transfer, target, true));
    memmove(data_at(target), values, size);
}

/* Without marks, all the values are defined. */
void write_run(const Transfer *transfer, Spot target, u32 size, const u8 *values, const u8 *marks) {
    if (transfer->reduction == NO_REDUCTION) {
        overwrite(transfer, target, size, values);
        mark_run(target.region, target.offset, size, target.region->space == SHARED ? marks : NULL);
        return;
    }
    require_run(transfer, target, size, "is updated by a reduction");
    for (u32 start = 0, each = transfer->element.size; start + each <= size; start += each) {
        u64 old = 0, operand = 0;
        memcpy(&old, data_at(target) + start, each);
        memcpy(&operand, values + start, each);
        u64 fresh = reduced(transfer->reduction, transfer->element, old, operand);
        overwrite(transfer, past(target, start), each, (const u8 *)&fresh);
    }
}

/* For a range that holds the runs that have been read or written. */
void keep_pending(const Transfer *transfer, Spot spot, u32 size, bool writes) {
    Warp *warp = transfer->warp;
    if (!is_watched(warp->launch, spot.region) || !stays_pending(transfer, spot, writes)) return;
    Pending access = pending_access(warp, transfer->step, transfer->lane, spot.region, spot.offset, size, writes);
    if (transfer->barrier.word)
        join_phase(warp->launch, transfer->barrier.block, current_phase(&transfer->barrier), access);
    else
        join_group(warp, OF_BULK_COPIES, access);
}

static void run_tracked(Transfer transfer, const u8 *registers, u64 barrier, Mover *move) {
    u64 addresses[WARP];
    Barrier found[WARP];
    EACH_LANE(lane) addresses[lane] = barrier;
    locate_barriers(transfer.warp, transfer.step, SHARED, addresses, BIT[transfer.lane], found);
    transfer.barrier = found[transfer.lane];
    update_barrier(transfer.warp, &transfer.barrier, 0, 0, -move(&transfer, registers));
}

const Step *run_transfers(Warp *warp, const Step *step, u8 *registers, Mover *move) {
    u64 targets[WARP], sources[WARP], barriers[WARP];
    addresses_in(step->settings[SPACE], registers, step->operands[TARGET], 0, targets);
    addresses_in(step->constant, registers, step->operands[SOURCE], 0, sources);
    addresses_in(SHARED, registers, step->operands[BARRIER], 0, barriers);
    note_work(warp, step);
    EACH_OF(lane, warp->active) {
        Operand element = {.size = step->settings[ELEMENT_SIZE], .is_signed = step->flags & IS_SIGNED_REDUCTION};
        Transfer transfer = {warp, step, lane, targets[lane], sources[lane], step->settings[VARIANT], element};
        u16 mask = OPERAND(u16, MASK)[lane];
        if (step->settings[SPACE] != SHARED)
            move(&transfer, registers);
        else if (!mask)
            run_tracked(transfer, registers, barriers[lane], move);
        EACH_OF(rank, step->settings[SPACE] == SHARED ? mask : 0) {
            warp->block->cluster->has_mapped = true;
            transfer.target = address_in(warp, targets[lane], rank);
            run_tracked(transfer, registers, address_in(warp, barriers[lane], rank), move);
        }
    }
    release(warp, true);
    return step + 1;
}

static u32 move_bytes(Transfer *transfer, const u8 *registers) {
    const Step *step = transfer->step;
    u32 size = OPERAND(const u32, SIZE_OR_CORNER)[transfer->lane];
    if (size % CHUNK) {
        finding_at(transfer->warp, step, transfer->lane);
        report(transfer->warp, "MisalignedError", "a bulk copy of %u bytes: its size must be a multiple of 16", size);
    }
    if (!size) return 0;
    Spot source = spot_at(transfer, &(Access){"bulk read", step->constant, size, CHUNK, false}, transfer->source);
    Spot target =
        spot_at(transfer, &(Access){"bulk write", step->settings[SPACE], size, CHUNK, true}, transfer->target);
    read_run(transfer, source, size, target.region->space == GLOBAL);
    write_run(transfer, target, size, data_at(source), marks_at(source));
    keep_pending(transfer, source, size, false);
    keep_pending(transfer, target, size, true);
    return size;
}

OPERATION(copy_bulk) { return run_transfers(warp, step, registers, move_bytes); }

/* Its last operands are the elements. */
static u32 move_registers(Transfer *transfer, const u8 *registers) {
    const Step *step = transfer->step;
    u32 each = step->settings[ELEMENT_SIZE], size = each * step->settings[LENGTH];
    u8 values[LARGEST_ACCESS], marks[LARGEST_ACCESS];
    for (u32 start = 0, position = SIZE_OR_CORNER; start < size; start += each, position++) {
        const Taint *taint = taint_of(transfer->warp->frame, step->operands[position].row);
        memcpy(values + start, OPERAND(const u8, position) + transfer->lane * each, each);
        memset(marks + start, taint && taint->lanes & BIT[transfer->lane] ? 0 : WRITTEN, each);
    }
    Spot target = spot_at(transfer, &(Access){"write", SHARED, size, size, true}, transfer->target);
    write_run(transfer, target, size, values, marks);
    keep_pending(transfer, target, size, true);
    return size;
}

OPERATION(store_async) { return run_transfers(warp, step, registers, move_registers); }

const Named bulk_operations[] = {NAMED(copy_bulk), NAMED(store_async), {0}};
