/* One thread's bulk copy, as bulk.c makes it and tensor_maps.c cuts it into runs of bytes. */
#pragma once
#include "machine.h"

enum { CHUNK = 16, NO_REDUCTION = -1 };

/* The operands of a bulk copy. The mask has a bit for each block that gets the data, or is 0 for just the target's. */
enum { TARGET, SOURCE, BARRIER, MASK, SIZE_OR_CORNER };

/* Where a run starts. */
typedef struct {
    Region *region;
    u64 offset;
} Spot;

typedef struct {
    Warp *warp;
    const Step *step;
    int lane;
    u64 target, source;
    int reduction; /* one of atomics.c's, with the type of its elements */
    Operand element;
    Barrier barrier; /* which tracks it if it goes to shared memory. Otherwise it joins its thread's group */
} Transfer;

/* Makes one copy, and returns how many bytes its barrier is told of. */
typedef u32 Mover(Transfer *transfer, const u8 *registers);

const Step *run_transfers(Warp *warp, const Step *step, u8 *registers, Mover *move);
Spot spot_at(const Transfer *transfer, const Access *access, u64 address);
void read_run(const Transfer *transfer, Spot source, u32 size, bool goes_to_global);
void write_run(const Transfer *transfer, Spot target, u32 size, const u8 *values, const u8 *marks);
void keep_pending(const Transfer *transfer, Spot spot, u32 size, bool writes);

INLINE Spot past(Spot spot, u64 distance) { return (Spot){spot.region, spot.offset + distance}; }
INLINE u8 *data_at(Spot spot) { return spot.region->memory.data + spot.offset; }
INLINE const u8 *marks_at(Spot spot) {
    return spot.region->is_written ? NULL : spot.region->memory.marks + spot.offset;
}
