/* The state of a launch, and what the executor's files ask of each other. */
#pragma once
#include <setjmp.h>
#include <string.h>
#include <time.h>

#include "host.h"
#include "rows.h"

enum { MAX_WARPS = 32, BARRIERS = 16, WORK_NOTES = 64, REGION_CACHE = 256 };
enum { WORD = 4, LARGEST_ACCESS = 64, POISON = 0xFF /* what memory holds before its first write */ };

typedef uint64_t Stamp;
typedef struct Block Block;
typedef struct Cluster Cluster;
typedef struct Callee Callee;
typedef struct Frame Frame;
typedef struct Chain Chain;

#define LIST(type)            \
    struct {                  \
        type *items;          \
        uint32_t count, room; \
    }
#define APPEND(launch, list)                                                                                          \
    ((list).count == (list).room ? (list).items = grow(launch, (list).items, &(list).room, sizeof *(list).items) : 0, \
     &(list).items[(list).count++])

/* What races.c knows of a region. */
typedef struct {
    struct Page *pages;
    LIST(struct Read) reads;
    uint32_t last_write, reads_since; /* times */
    uint32_t pending;                 /* how many accesses are */
    bool is_checked;
} Shadow;

/* An allocation or a variable. Each lane has its own copy of a local one, `stride` bytes after the last. */
typedef struct {
    Memory memory;
    Space space;
    Block *block; /* whose shared memory it is in */
    uint32_t stride;
    bool is_written, has_new_marks;
    uint64_t loads; /* since its marks were last searched for a gap */
    Shadow shadow;
} Region;

/* The lanes whose addresses lie in one region. */
typedef struct {
    Region *region;
    Lanes lanes;
    uint64_t offsets[WARP]; /* from the region's data */
} Piece;

typedef struct {
    const char *verb;
    Space space;
    uint32_t size, alignment;
    bool writes;
} Access;

/* The lanes in which a register is undefined, each with the number of its Origin. */
typedef struct {
    Lanes lanes;
    uint32_t origins[WARP];
    uint32_t flight, flight_site; /* if wgmma made it: the number of its group, counting from 1 */
} Taint;
#define AS_LOADED 0x80000000u /* with an origin: no bits have been cleared or shifted since */

struct Callee {
    uint64_t address;
    const Routine *routine;
    Frame *spare;
    Callee *next;
};

/* A routine as reached by one chain of calls. A recursive call goes back to the chain of the outer one. */
struct Chain {
    Callee *callee;
    Chain *caller;
    uint32_t call;    /* the site that it was called from */
    uint32_t sites[]; /* by step, 0 until it is needed */
};

typedef struct Call {
    Chain *chain;
    struct Call *next;
} Call;

typedef struct {
    Chain *chain;
    const Step *step;
    Call *calls;     /* where it has led */
    uint32_t origin; /* the last that it was */
    enum { UNASKED, USERS, CUBS } whose;
} Site;

/* An open call. The lanes of a warp that came by the same calls share it. */
struct Frame {
    const Routine *routine;
    Chain *chain;
    Frame *caller, *child, *sibling;
    const Step *call;
    uint32_t depth;
    Lanes lanes;
    uint8_t *registers;
    Taint *taints, *taint_storage; /* by row; `taints` is null until a value is undefined */
    Region locals;                 /* all its variables, for accesses by name */
    Region variables[];            /* each has an address once something asks for it */
};

typedef enum { READY, SPINNING, AT_BARRIER, AT_COLLECTIVE, AT_WHOLE_WARP, AT_WARPGROUP, AT_CLUSTER } PathState;

/* Lanes at one step. */
typedef struct {
    Frame *frame;
    const Step *step;
    Lanes lanes;
    PathState state;
    int barrier;
} Path;

/* An asynchronous access that nothing has waited for. */
typedef struct {
    Region *region;
    uint64_t offset;
    uint32_t size, group, issued;
    Stamp stamp;
    uint64_t phase; /* the address of the mbarrier that tracks it, if any, plus the parity of the phase */
    int lane;
} Pending;

typedef enum { OF_COPIES, OF_BULK_COPIES, OF_PRODUCTS, GROUP_KINDS } GroupKind;
enum { EVERY_GROUP = -1 };

struct Warp {
    /* The running path. */
    Lanes active;
    bool is_whole; /* no other lane's registers matter, so a result may fill its row */
    Taint *taints;
    Frame *frame;
    const Step *limit; /* a jump to here or beyond passes lanes that are ready */

    Launch *launch;
    Block *block;
    uint32_t number, last_slot;
    Lanes existing, alive;
    bool is_halted, yields, slots_have_wrapped, has_tested_in_vain;
    int path_count;
    Path paths[WARP];
    uint32_t thread_index[3][WARP];

    /* For telling a loop that waits from one that works. */
    uint32_t laps_left;
    uint64_t seen, seen_before;
    enum { NO_POLL, POLL_OF_BLOCK, POLL_OF_GRID } lap_poll, slice_poll;

    Lanes arrived[BARRIERS], votes, has_waited, at_cluster;
    struct {
        uint32_t site;
        Lanes lanes;
        uint64_t generation;
    } work[WORK_NOTES];

    uint32_t offered, acquired, synced[WARP]; /* times, for races.c */
    LIST(Pending) pending[GROUP_KINDS];       /* a warpgroup's products are in its first warp's */
    uint32_t groups[GROUP_KINDS][WARP];       /* how many each lane has committed */
    uint32_t last_flight, landed_flight, products_landed;
};

typedef struct {
    uint64_t address;
    uint32_t completed; /* when its last phase ended */
} Phase;

typedef struct {
    uint8_t *word;
    uint64_t address; /* as its own block sees it */
    Block *block;
} Barrier;

struct Block {
    Cluster *cluster;
    uint32_t rank, offered;                  /* all that it did before this time is on offer to its cluster */
    uint64_t number, generation;             /* a generation lasts from one barrier of the whole block to the next */
    uint32_t index[3], synced, last_barrier; /* the time and the site of its last one */
    bool has_new_exits;
    uint32_t warps_alive, full_warps[BARRIERS]; /* a bit for each warp */
    uint32_t barriers_used;
    uint32_t needed[BARRIERS]; /* how many threads, or 0 for all */
    uint8_t *data, *marks;
    Region *shared;
    LIST(Pending) pending;
    LIST(Phase) phases;
    struct {
        uint32_t time;
        Place place;
        uint64_t variable;
    } visit; /* the last access to its shared memory by another block */
    Warp warps[];
};

/* Blocks that start and take their turns together. A launch without clusters has one block in each. */
struct Cluster {
    Block *blocks[MAX_CLUSTER];
    uint32_t index[3], blocks_alive, met; /* when its barrier last opened */
    bool waits_for_grid, has_arrivals, has_mapped;
    uint32_t idle_rounds, deadlocked_rounds; /* in which its warps only waited for mbarriers */
    uint64_t idle_since;
    Cluster *next;
};

#define EACH_WARP(warp, launch, cluster)                                                                  \
    for (Block **each_block = (cluster)->blocks; each_block < (cluster)->blocks + (launch)->cluster_size; \
         each_block++)                                                                                    \
        for (Warp *warp = (*each_block)->warps; warp < (*each_block)->warps + (launch)->warps; warp++)

/* Time moves on at each synchronization, and starts again whenever no block is resident. */
typedef struct {
    uint32_t now, last, grid_synced;
    bool has_stamps; /* of the time `now` */
    int time_shift, block_shift;
    uint64_t first_block; /* since time started */
    uint64_t shadow_bytes;
    uint64_t *offers;
} Clock;

struct Launch {
    Plan plan;
    Host host;
    uint64_t blocks, next_block, last_block, generations;
    uint32_t threads, warps, cluster_size, resident_count, slices;
    Cluster *resident, *spare;
    Warp *warp;       /* the one that is running */
    const Step *step; /* which called back */
    uint64_t last_poll;
    jmp_buf escape;
    bool is_ending, is_out_of_memory;
    Finding finding;
    struct Claim *claims;

    Chain *kernel;
    Callee *callees;
    LIST(Site) sites;
    LIST(Origin) origins;
    LIST(struct Symbol) symbols;
    LIST(struct Texture) textures;
    LIST(Region *) regions; /* of global memory, by address */
    Region *cached[REGION_CACHE], parameters;
    uint32_t harmless[WORK_NOTES][3]; /* sites for which the host's lies_beyond() said no */
    Clock clock;
};

#include "results.h"

/* launch.c */
void *claim(Launch *launch, size_t size); /* zeros, which last as long as the launch */
void give_back(Launch *launch, void *memory);
void *grow(Launch *launch, void *items, uint32_t *room, size_t size);
void obey(Launch *launch, int answer);
Finding *finding_of(Warp *warp, Place place);
Finding *finding_at(Warp *warp, const Step *step, int lane);
_Noreturn void report(Warp *warp, const char *error, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* schedule.c */
void run_grid(Launch *launch);
void park(Warp *warp, Frame *frame, const Step *step, Lanes lanes, PathState state, int barrier);
void wake(Warp *warp, Path *path, Lanes lanes);
const Step *end_lap(Warp *warp, const Step *target);
void note_poll(Warp *warp, Space space, uint64_t seen);

static inline uint64_t nanoseconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

/* calls.c */
Chain *new_chain(Launch *launch, Callee *callee, Chain *caller, uint32_t call);
Frame *open_frame(Warp *warp, Chain *chain, Frame *caller, const Step *call);
void enter_frame(Launch *launch, Frame *frame, Lanes lanes);
uint32_t new_site(Launch *launch, Chain *chain, const Step *step);

static inline uint32_t site_in(Launch *launch, const Frame *frame, const Step *step) {
    uint32_t site = frame->chain->sites[step - frame->routine->steps];
    return site ? site : new_site(launch, frame->chain, step);
}

static inline uint32_t site_of(Warp *warp, const Step *step) { return site_in(warp->launch, warp->frame, step); }

/* regions.c */
void prepare_shared(Launch *launch, Block *block);
void addresses_in(Space space, const uint8_t *registers, Operand operand, int64_t offset, uint64_t *addresses);
void locate(Warp *warp, const Step *step, const Access *access, const uint64_t *addresses, Lanes lanes, Piece *piece);

/* access.c. Values lie one lane's after another's. */
void read_piece(Warp *warp, const Step *step, const Piece *piece, uint32_t size, uint8_t *values);
void write_piece(Warp *warp, const Step *step, const Piece *piece, uint32_t size, const uint8_t *values);

/* taints.c */
void follow_taints(Warp *warp, const Step *step);
uint32_t origin_at(Warp *warp, const Step *step, Cause cause, uint64_t base);
void find_unwritten(Warp *warp, const Step *step, const Piece *piece, uint32_t start, uint32_t size, bool is_copied,
                    Taint *found);
void mark_piece(Warp *warp, const Step *step, const Piece *piece, uint32_t start, uint32_t size, const Taint *taint);
void mark_run(Region *region, uint64_t offset, uint32_t size, const uint8_t *marks);
void start_taints(Launch *launch, Frame *frame);
void set_taint(Launch *launch, Frame *frame, uint32_t row, Lanes lanes, const Taint *taint);
void require_defined(Warp *warp, const Step *step, const Taint *taint, Lanes lanes, const char *use);
void require_written(Warp *warp, const Step *step, const Piece *piece, uint32_t size, const char *use);

static inline const Taint *taint_of(const Frame *frame, uint32_t row) {
    return frame->taints ? &frame->taints[row / ROW_UNIT] : NULL;
}

static inline bool may_be_unwritten(const Launch *launch, const Region *region) {
    return !region->is_written && launch->plan.checks_uninitialized;
}

/* order.c */
void start_clock(Launch *launch);
void restart_clock(Launch *launch);
uint32_t tick(Launch *launch);
void sync_lanes(Warp *warp, Lanes lanes);
void sync_block(Launch *launch, Block *block);
void release(Warp *warp, bool is_narrow);
bool is_ordered(const Warp *warp, int lane, Place earlier, uint32_t time, bool is_strong);

static inline void acquire(Warp *warp, uint32_t time) {
    warp->acquired = time > warp->acquired ? time : warp->acquired;
}

/* races.c */
enum { STAMP_FLAG_BITS = 5, STAMP_SITE_BITS = 17, STAMP_THREAD_SHIFT = STAMP_FLAG_BITS + STAMP_SITE_BITS };
void check_reads(Warp *warp, const Step *step, const Piece *piece, uint32_t size);
/* For shared memory that nothing has written since the last barrier: where to put the lanes' offsets. Otherwise null.
 */
uint32_t *put_off_read(Warp *warp, const Step *step, Region *region, Lanes lanes, uint32_t size);
void write_checked(Warp *warp, const Step *step, const Piece *piece, uint32_t size, const uint8_t *values);
void check_updates(Warp *warp, const Step *step, const Piece *piece, Lanes lanes, const u64 *old, const u64 *fresh);
void acquire_flags(Warp *warp, const Piece *piece);
void forget_shadow(Launch *launch, Region *region);
void check_run(Warp *warp, const Step *step, int lane, Region *region, uint64_t offset, uint32_t size,
               const uint8_t *values, bool is_pending);

static inline bool is_watched(const Launch *launch, const Region *region) {
    return region->shadow.is_checked && launch->clock.now < launch->clock.last;
}

/* pending.c. A wait leaves a lane's latest few groups alone; or none, nor the accesses that are in no group yet. */
Pending pending_access(Warp *warp, const Step *step, int lane, Region *region, u64 offset, u32 size, bool writes);
void join_group(Warp *owner, GroupKind kind, Pending access);
void land_groups(Warp *owner, const Warp *waiter, GroupKind kind, Lanes lanes, s64 left_alone, bool only_reads);
void join_phase(Launch *launch, Block *block, u64 phase, Pending access);
void hand_over_copies(Warp *warp, int lane, Block *block, u64 phase);
void land_phase(Launch *launch, Block *block, u64 phase);

/* mbarriers.c */
void locate_barriers(Warp *warp, const Step *step, Space space, const u64 *addresses, Lanes lanes, Barrier *found);
u64 current_phase(const Barrier *barrier);
void update_barrier(Warp *warp, const Barrier *barrier, u32 arrivals, u32 drops, s32 bytes);

/* clusters.c. An address may be generic, or one in the shared window. */
uint64_t address_in(const Warp *warp, uint64_t address, uint32_t rank);
Region *shared_variable_at(const Warp *warp, uint32_t address);
void check_rank(Warp *warp, const Step *step, int lane, uint32_t address, const char *what);
void visit(Warp *warp, const Step *step, int lane, const Region *region);
void check_last_visit(Warp *warp, const Block *block);
void settle_cluster(Launch *launch, Cluster *cluster);
void check_no_cluster_waits(Warp *warp);

/* atomics.c */
u64 reduced(int variant, Operand type, u64 old, u64 operand);
int reduction_for(int variant, int format, bool flushes); /* of floats, from that of integers */

/* warpgroups.c */
void follow_flights(Warp *warp, const Step *step);

/* Where a byte of shared memory lies, if the 16-byte chunks in each `span` are reordered by their row of 128 bytes. */
static inline uint32_t swizzled(uint32_t place, uint32_t span, uint32_t first_row) {
    return place ^ (place / 128 - first_row) % (span / 16) * 16;
}

/* barriers.c */
void settle_barriers(Launch *launch, Block *block, Warp *warp);
void check_no_barrier_waits(Warp *warp);

/* Notes a write that others can see, or a branch. Lanes that return early do neither beyond a barrier. */
static inline void note_work(Warp *warp, const Step *step) {
    uint32_t site = site_of(warp, step);
    __auto_type note = &warp->work[site % WORK_NOTES];
    bool is_same = note->site == site && note->generation == warp->block->generation;
    note->lanes = (is_same ? note->lanes : 0) | warp->active;
    note->site = site;
    note->generation = warp->block->generation;
}

/* collectives.c */
void settle_collectives(Warp *warp);
void check_no_collective_waits(Warp *warp);

/* Each file's operations, ending with a null name. */
extern const Named access_operations[], async_operations[], atomic_operations[], barrier_operations[],
    bulk_operations[], call_operations[], cluster_operations[], matrix_operations[], mbarrier_operations[],
    pending_operations[], tensor_map_operations[], warpgroup_operations[], collective_operations[],
    control_operations[], float_operations[], integer_operations[], special_operations[], texture_operations[],
    lanewise_operations[], lanewise_avx2_operations[];
