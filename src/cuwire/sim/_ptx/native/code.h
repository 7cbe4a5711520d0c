/* Decoded code, as the assembler lays it out. The enumerations here have twins in ../code.py. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum { WARP = 32, ROW_UNIT = 64 };

typedef uint32_t Lanes; /* a bit for each thread of a warp */
typedef struct Step Step;
typedef struct Warp Warp;

/* Returns the step to run next, or null if the running lanes have stopped. */
typedef const Step *Operation(Warp *warp, const Step *step, uint8_t *registers);

typedef struct {
    const char *name;
    Operation *run;
} Named;

/* A register or a constant. Its row has a value for each lane; a predicate's row is one set of lanes. */
typedef struct {
    uint32_t row; /* an offset among the frame's registers, a multiple of ROW_UNIT */
    uint8_t size; /* of a value, or 0 for a predicate */
    bool is_signed;
    bool decides; /* whether it is a bug for the value to be undefined */
} Operand;

/* Which of a step's sources make its results undefined. */
typedef enum { TAINT_ANY, TAINT_ALL, TAINT_MOVE, TAINT_AND, TAINT_OR, TAINT_SELECT, TAINT_OWN } TaintRule;

typedef enum { GENERIC, GLOBAL, SHARED, LOCAL, PARAMETER } Space;

enum {
    STRONG = 1,       /* atomic or volatile: two such accesses never race */
    ATOMIC = 2,       /* reads and writes at once */
    SWAPS = 4,        /* a compare-and-swap */
    COUNTS = 8,       /* an atomic whose repetition would change the result, such as a sum */
    ACQUIRES = 16,    /* a strong read whose value is used */
    RELEASES = 32,    /* offers earlier accesses to those who acquire */
    NARROW = 64,      /* and only to its own cluster */
    COMPARED = 128,   /* a load whose value is only compared */
    PEEKS = 256,      /* the load that a loop of compare-and-swaps starts with */
    RAISES = 512,     /* a store of one value by all threads, to a place that they have tested */
    MERGED = 1024,    /* its operands depend on the path taken, as when the compiler makes one store of two */
    ASYNC = 2048,     /* a copy that needs a wait */
    PASSES_ON = 4096, /* it only moves its sources, perhaps to local memory */
    IS_SIGNED_REDUCTION = 8192,
};

/* The settings of a step that uses memory. */
enum { SPACE, ELEMENT_SIZE, LENGTH, VARIANT };

struct Step {
    Operation *run;
    uint32_t rows[4];        /* those of the first operands again, for speed */
    const Operand *operands; /* the results, and then the sources */
    int64_t constant;
    int32_t settings[4];
    uint16_t results, count, flags;
    uint8_t taint;
};

/* A variable's place in each thread's local memory. */
typedef struct {
    uint32_t offset, size;
} Span;

typedef struct {
    void *owner; /* its Python object */
    const Step
        *steps; /* in an order that puts a loop's body before its exits; null for one of the driver's functions */
    uint32_t step_count;
    const uint8_t *constants; /* the first rows of a frame */
    uint32_t constant_bytes, register_bytes, local_bytes;
    const Span *spans; /* its results and parameters, its other variables, and the arguments of its calls */
    uint32_t result_count, parameter_count, variable_count;
    const uint32_t *jumps; /* the steps in its tables of labels */
} Routine;

/* Those of an operation by its name, or null. The portable ones need no instructions beyond the baseline's. */
Operation *find_operation(const char *name, bool is_portable);
