/* The operations by name. */
#include "machine.h"

static const Named *lanewise(bool is_portable) {
#if defined(__x86_64__)
    /* Every processor that has these two also converts halves. */
    if (!is_portable && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return lanewise_avx2_operations;
#endif
    return lanewise_operations;
}

Operation *find_operation(const char *name, bool is_portable) {
    const Named *tables[] = {
        lanewise(is_portable), access_operations,     async_operations,      atomic_operations,    barrier_operations,
        call_operations,       collective_operations, control_operations,    float_operations,     integer_operations,
        special_operations,    texture_operations,    bulk_operations,       cluster_operations,   matrix_operations,
        mbarrier_operations,   pending_operations,    tensor_map_operations, warpgroup_operations,
    };
    for (size_t table = 0; table < sizeof tables / sizeof *tables; table++)
        for (const Named *each = tables[table]; each->name; each++)
            if (!strcmp(each->name, name)) return each->run;
    return NULL;
}

const Step *lane_by_lane(Warp *warp, const Step *step, u8 *registers, Scalar *function) {
    u64 sources[4][WARP], results[WARP] = {0};
    const u64 *given[4];
    for (int position = 0; position < 4; position++) {
        bool exists = position + 1 < step->count;
        if (exists) widen(registers, step->operands[position + 1], sources[position]);
        given[position] = exists ? sources[position] : results;
    }
    EACH_OF(lane, warp->active)
        results[lane] = function(step, given[0][lane], given[1][lane], given[2][lane], given[3][lane]);
    put_narrowed(warp->active, registers, step->operands[0], results);
    return step + 1;
}
