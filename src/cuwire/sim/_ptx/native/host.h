/* What the executor and Python ask of each other. */
#pragma once
#include <stddef.h>

#include "code.h"

/* Where the other spaces lie among generic addresses. A process has nothing here. ../addresses.py has the same. */
#define SHARED_WINDOW (UINT64_C(0xB0) << 40)
#define LOCAL_WINDOW (UINT64_C(0xB1) << 40)
#define PARAMETER_WINDOW (UINT64_C(0xB2) << 40)
#define WINDOW_SIZE (UINT64_C(1) << 32)
enum { SLOT = 1 << 20, SLOTS = 2048, PLACES = 1 << 18, MAX_ARGUMENTS = 8, MAX_LEVELS = 17, MAX_CLUSTER = 16 };

typedef struct Launch Launch;

/* A byte's mark is WRITTEN, or else twice the number of the Origin of the undefined value in it, or 0. */
enum { WRITTEN = 1 };

typedef struct {
    uint64_t base, size;
    uint8_t *data, *marks; /* no marks if every byte counts as written */
    bool is_read_only;
} Memory;

typedef struct {
    uint32_t address, size; /* in the shared window. The address within its slot is its place in the block's memory */
    bool is_reserved;       /* the driver's own: it starts as zeros, and nothing is checked in it */
} SharedVariable;

typedef struct {
    uint64_t block;        /* blocks are numbered cluster by cluster */
    uint32_t thread, site; /* a site is a step, with the calls that led to it */
} Place;

typedef enum { UNWRITTEN, LANE_EXITED, LANE_ABSENT, LANE_UNMASKED } Cause;

/* Where an undefined value came from. */
typedef struct {
    uint32_t site;
    Cause cause;
    uint64_t base; /* of the memory that was read */
} Origin;

typedef struct {
    const char *error; /* the exception's name, or null for an address that Python explains */
    char problem[400]; /* Python fills in {memory} from `address`, and {thread}, {block} and {site} from `other` */
    Place place, other;
    uint64_t address, size;
    uint32_t origin; /* of an undefined value. `problem` then says what it was used for */
    int operand;     /* unless this is the operand that held it */
} Finding;

typedef struct {
    Memory memory;
    uint64_t start, pitch;
    int64_t extent[3];
} Level;

typedef enum { WRAP, CLAMP, MIRROR, BORDER } AddressMode;

/* A texture or a surface object. */
typedef struct {
    Level levels[MAX_LEVELS];
    int level_count, channels, channel_size, address_modes[3];
    char kind; /* of a channel: f, i or u */
    bool is_3d, is_linear, is_filtered, is_normalized, reads_integers, is_srgb, blends_levels;
    double level_bias, level_range[2];
    float border[4];
} Image;

/* What a callback returns. After WIND_DOWN, other warps run on a little, as they may have more to say. */
enum { STOP = -1, GO_ON, WIND_DOWN, WIND_DOWN_GRID };

typedef struct {
    void *self;
    int (*find)(void *self, uint64_t address, Memory *found); /* leaves it alone if the device has nothing there */
    int (*symbol)(void *self, uint32_t number, uint64_t *value);
    int (*routine)(void *self, uint64_t address, const Routine **found);
    int (*image)(void *self, uint64_t handle, bool is_surface, Place place, Image *found);
    int (*builtin)(void *self, const Routine *routine, Lanes lanes, uint64_t *values); /* MAX_ARGUMENTS for each lane */
    int (*is_cubs)(void *self, uint32_t site, bool *answer);
    int (*lies_beyond)(void *self, uint32_t previous, uint32_t barrier, uint32_t work, bool *answer);
    int (*report)(void *self, const Finding *finding);
    int (*poll)(void *self);
} Host;

typedef struct {
    const Routine *kernel;
    uint32_t grid[3], cluster[3], block[3], multiprocessors;
    const uint8_t *parameters;
    uint32_t parameter_bytes;
    const SharedVariable *shared;
    uint32_t shared_count, shared_bytes;
    uint64_t workspace; /* the address of grid.sync()'s state */
    bool checks_barriers, checks_races, checks_uninitialized;
} Plan;

Launch *new_launch(const Plan *plan, const Host *host);
bool run_launch(Launch *launch); /* false if there was too little memory */
void free_launch(Launch *launch);

/* For callbacks. */
Place running_place(Launch *launch, int lane);
const Origin *origin_numbered(const Launch *launch, uint32_t number);
const Routine *site_step(const Launch *launch, uint32_t site, uint32_t *index, uint32_t *caller);
bool peek(Launch *launch, int lane, uint64_t address, Memory *found); /* shared, local or parameter memory */
void forget_memory(Launch *launch, uint64_t base);
