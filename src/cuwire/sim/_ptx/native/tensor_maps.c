/* Bulk copies of a box between a tensor and shared memory. The tensor's side of one is the address of its map. */
#include "bulk.h"
#include "rounding.h"

enum { MAX_RANK = 5, MAX_BOX = 256, MARK = 0x70616D74, TILE_ALIGNMENT = 128, MAP_ALIGNMENT = 64 };

/* As ../../_driver/api/tensor_maps.py writes it. */
typedef struct {
    u64 address, strides[MAX_RANK - 1];
    u32 last[MAX_RANK], box[MAX_RANK], steps[MAX_RANK], mark;
    u8 rank, type, swizzle, fills_nan;
} TensorMap;

/* By CUtensorMapDataType. */
static const struct {
    u8 size, format;
    bool is_signed, flushes;
} TYPES[] = {
    {1, INTEGER}, {2, INTEGER}, {4, INTEGER}, {4, INTEGER, true},    {8, INTEGER}, {8, INTEGER, true},     {2, F16},
    {4, F32},     {8, F64},     {2, BF16},    {4, F32, false, true}, {4, TF32},    {4, TF32, false, true},
};

static bool is_valid(const TensorMap *map) {
    if (map->mark != MARK || map->rank - 1u >= MAX_RANK || map->swizzle > 3) return false;
    for (int axis = 0; axis < map->rank; axis++)
        if (map->box[axis] - 1 >= MAX_BOX || map->steps[axis] - 1 >= MAX_BOX) return false;
    if (map->type >= sizeof TYPES / sizeof *TYPES) return false;
    u32 row = map->box[0] * TYPES[map->type].size;
    return !(row % CHUNK) && (!map->swizzle || row <= (u32)CHUNK << map->swizzle);
}

#define REFUSE(error, ...) \
    (finding_at(transfer->warp, transfer->step, transfer->lane), report(transfer->warp, error, __VA_ARGS__))

static TensorMap map_at(const Transfer *transfer, u64 address) {
    bool is_parameter = address - PARAMETER_WINDOW < SLOT; /* which are aligned in the constant bank, and not here */
    Access access = {"read of a tensor map", GLOBAL, sizeof(TensorMap), is_parameter ? CHUNK : MAP_ALIGNMENT, false};
    if (address - LOCAL_WINDOW < WINDOW_SIZE)
        REFUSE("OutOfBoundsError", "the tensor map is a local copy. Declare the parameter `const __grid_constant__`");
    TensorMap map;
    memcpy(&map, data_at(spot_at(transfer, &access, address)), sizeof map);
    if (!is_valid(&map)) REFUSE("KernelError", "these bytes are not a tensor map that cuTensorMapEncodeTiled() made");
    int rank = transfer->step->count - SIZE_OR_CORNER;
    if (map.rank != rank) REFUSE("KernelError", "the copy has %d coordinate(s), and its tensor map %d", rank, map.rank);
    return map;
}

/* A row of the box: which of its bytes are inside the tensor, and where the first of those is. */
typedef struct {
    u32 size, start, end;
    Spot inside;
} Row;

static Row row_of(const Transfer *transfer, const TensorMap *map, const s64 *corner, u32 number, bool writes) {
    u32 each = TYPES[map->type].size;
    s64 start = clamp(-corner[0], 0, map->box[0]), end = clamp(map->last[0] + 1ll - corner[0], start, map->box[0]);
    u64 address = map->address + (corner[0] + start) * each;
    for (int axis = 1; axis < map->rank; axis++) {
        u32 length = (map->box[axis] - 1) / map->steps[axis] + 1;
        s64 index = corner[axis] + number % length * map->steps[axis];
        if (index < 0 || index > map->last[axis]) end = start;
        address += index * map->strides[axis - 1];
        number /= length;
    }
    Row row = {map->box[0] * each, start * each, end * each};
    Access access = {writes ? "tensor write" : "tensor read", GLOBAL, row.end - row.start, CHUNK, writes};
    if (access.size) row.inside = spot_at(transfer, &access, address);
    return row;
}

static Spot chunk_of(Spot tile, const TensorMap *map, u32 offset) {
    u32 start = (tile.region->memory.base + tile.offset) % SLOT;
    return past(tile, swizzled(start + offset, CHUNK << map->swizzle, 0) - start);
}

static void round_to_tf32(u8 *values, u32 size) {
    for (u32 *word = (u32 *)values; word < (u32 *)(values + size); word++) {
        f32 x = as_f32(*word);
        *word = x != x ? 0x7FFFE000 : f32_bits(narrow(x, TF32, NEAREST, true));
    }
}

static void load_row(const Transfer *transfer, const TensorMap *map, Row row, Spot tile, u32 offset) {
    _Alignas(u64) u8 values[MAX_BOX * 8], marks[MAX_BOX * 8];
    for (u16 *half = (u16 *)values; half < (u16 *)(values + row.size); half++) *half = map->fills_nan ? 0x7FF7 : 0;
    memset(marks, WRITTEN, row.size);
    if (row.start < row.end) {
        read_run(transfer, row.inside, row.end - row.start, false);
        memcpy(values + row.start, data_at(row.inside), row.end - row.start);
        if (marks_at(row.inside)) memcpy(marks + row.start, marks_at(row.inside), row.end - row.start);
        if (TYPES[map->type].format == TF32) round_to_tf32(values + row.start, row.end - row.start);
    }
    for (u32 at = 0; at < row.size; at += CHUNK)
        write_run(transfer, chunk_of(tile, map, offset + at), CHUNK, values + at, marks + at);
}

static void store_row(const Transfer *transfer, const TensorMap *map, Row row, Spot tile, u32 offset) {
    if (row.start == row.end) return;
    u8 values[MAX_BOX * 8];
    for (u32 at = 0; at < row.end; at += CHUNK) {
        Spot chunk = chunk_of(tile, map, offset + at);
        read_run(transfer, chunk, CHUNK, true);
        memcpy(values + at, data_at(chunk), CHUNK);
    }
    /* A GPU stores whole chunks, even past the end of the tensor's row. */
    u32 size = clamp(row.inside.region->memory.size - row.inside.offset, 0, row.end + -row.end % CHUNK);
    write_run(transfer, row.inside, size, values, NULL);
    keep_pending(transfer, row.inside, size, true);
}

static u32 move_box(Transfer *transfer, const u8 *registers) {
    const Step *step = transfer->step;
    bool stores = step->settings[SPACE] != SHARED;
    TensorMap map = map_at(transfer, stores ? transfer->target : transfer->source);
    s64 corner[MAX_RANK];
    u64 rows = 1;
    for (int axis = 0; axis < map.rank; axis++) {
        corner[axis] = OPERAND(const s32, SIZE_OR_CORNER + axis)[transfer->lane];
        if (stores && corner[axis] < 0)
            REFUSE("OutOfBoundsError", "a box that is stored can't start before its tensor");
        if (axis) rows *= (map.box[axis] - 1) / map.steps[axis] + 1;
    }
    u32 each = TYPES[map.type].size, pitch = map.swizzle ? (u32)CHUNK << map.swizzle : map.box[0] * each;
    if (corner[0] * each % CHUNK)
        REFUSE("MisalignedError", "the box starts %lld bytes into a row, which must be a multiple of 16",
               (long long)corner[0] * each);
    transfer->element = (Operand){.size = each, .is_signed = TYPES[map.type].is_signed};
    if (transfer->reduction != NO_REDUCTION)
        transfer->reduction = reduction_for(transfer->reduction, TYPES[map.type].format, TYPES[map.type].flushes);

    Access access = {stores ? "read of a box" : "write of a box", SHARED, clamp(rows * pitch, 0, SLOT), TILE_ALIGNMENT,
                     !stores};
    Spot tile = spot_at(transfer, &access, stores ? transfer->source : transfer->target);
    for (u32 number = 0; number < rows; number++)
        (stores ? store_row : load_row)(transfer, &map, row_of(transfer, &map, corner, number, stores), tile,
                                        number * pitch);
    keep_pending(transfer, tile, access.size, !stores);
    return rows * map.box[0] * each;
}

OPERATION(copy_tensor) { return run_transfers(warp, step, registers, move_box); }

const Named tensor_map_operations[] = {NAMED(copy_tensor), {0}};
