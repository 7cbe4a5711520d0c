# The executor's C interface.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "host.h" nogil:
    ctypedef bint flag "bool"
    enum: MAX_ARGUMENTS, MAX_LEVELS, STOP, GO_ON

    ctypedef struct Operation
    ctypedef struct Launch

    ctypedef struct Operand:
        uint32_t row
        uint8_t size
        flag is_signed, decides

    ctypedef struct Step:
        Operation *run
        uint32_t rows[4]
        const Operand *operands
        int64_t constant
        int32_t settings[4]
        uint16_t results, count, flags
        uint8_t taint

    ctypedef struct Span:
        uint32_t offset, size

    ctypedef struct Routine:
        void *owner
        const Step *steps
        const uint8_t *constants
        const Span *spans
        const uint32_t *jumps
        uint32_t step_count, constant_bytes, register_bytes, local_bytes, result_count, parameter_count, variable_count

    ctypedef struct Memory:
        uint64_t base, size
        uint8_t *data
        uint8_t *marks
        flag is_read_only

    ctypedef struct SharedVariable:
        uint32_t address, size
        flag is_reserved

    ctypedef struct Place:
        uint64_t block
        uint32_t thread, site

    ctypedef struct Origin:
        uint32_t site
        int cause
        uint64_t base

    ctypedef struct Finding:
        const char *error
        const char *problem
        Place place, other
        uint64_t address, size
        uint32_t origin
        int operand

    ctypedef struct Level:
        Memory memory
        uint64_t start, pitch
        int64_t extent[3]

    ctypedef struct Image:
        Level levels[17]
        int level_count, channels, channel_size
        int address_modes[3]
        char kind
        flag is_3d, is_linear, is_filtered, is_normalized, reads_integers, is_srgb, blends_levels
        double level_bias
        double level_range[2]
        float border[4]

    ctypedef struct Host:
        void *self
        int (*find)(void *, uint64_t, Memory *) noexcept nogil
        int (*symbol)(void *, uint32_t, uint64_t *) noexcept nogil
        int (*routine)(void *, uint64_t, const Routine **) noexcept nogil
        int (*image)(void *, uint64_t, flag, Place, Image *) noexcept nogil
        int (*builtin)(void *, const Routine *, uint32_t, uint64_t *) noexcept nogil
        int (*is_cubs)(void *, uint32_t, flag *) noexcept nogil
        int (*lies_beyond)(void *, uint32_t, uint32_t, uint32_t, flag *) noexcept nogil
        int (*report)(void *, const Finding *) noexcept nogil
        int (*poll)(void *) noexcept nogil

    ctypedef struct Plan:
        const Routine *kernel
        uint32_t grid[3]
        uint32_t cluster[3]
        uint32_t block[3]
        const uint8_t *parameters
        const SharedVariable *shared
        uint32_t multiprocessors, parameter_bytes, shared_count, shared_bytes
        uint64_t workspace
        flag checks_barriers, checks_races, checks_uninitialized

    Operation *find_operation(const char *name, flag is_portable)
    Launch *new_launch(const Plan *plan, const Host *host)
    flag run_launch(Launch *launch)
    void free_launch(Launch *launch)
    Place running_place(Launch *launch, int lane)
    const Origin *origin_numbered(const Launch *launch, uint32_t number)
    const Routine *site_step(const Launch *launch, uint32_t site, uint32_t *index, uint32_t *caller)
    flag peek(Launch *launch, int lane, uint64_t address, Memory *found)
    void forget_memory(Launch *launch, uint64_t base)
