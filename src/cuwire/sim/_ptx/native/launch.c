/* A launch's life: its memory, its findings, and how it is stopped. */
#include <Python.h>
#include <fenv.h>
#include <stdarg.h>

#include "machine.h"

enum { ALIGNMENT = 64 };

/* Memory is claimed for the launch, and not freed piece by piece, so that a finding can stop it anywhere. */
typedef struct Claim {
    struct Claim *next, **link;
    void *start;
} Claim;

void *claim(Launch *launch, size_t size) {
    char *start = PyMem_RawCalloc(1, size + sizeof(Claim) + ALIGNMENT);
    if (!start) {
        launch->is_out_of_memory = true;
        obey(launch, STOP);
    }
    char *memory = start + sizeof(Claim);
    memory += -(uintptr_t)memory % ALIGNMENT;
    Claim *header = (Claim *)memory - 1;
    *header = (Claim){launch->claims, &launch->claims, start};
    if (header->next) header->next->link = &header->next;
    launch->claims = header;
    return memory;
}

void give_back(Launch *launch, void *memory) {
    if (!memory) return;
    Claim *header = (Claim *)memory - 1;
    *header->link = header->next;
    if (header->next) header->next->link = header->link;
    PyMem_RawFree(header->start);
}

void *grow(Launch *launch, void *items, uint32_t *room, size_t size) {
    uint32_t more = *room ? 2 * *room : 16;
    void *larger = claim(launch, more * size);
    if (items) memcpy(larger, items, *room * size);
    give_back(launch, items);
    *room = more;
    return larger;
}

void obey(Launch *launch, int answer) {
    if (answer != GO_ON) longjmp(launch->escape, answer);
}

Launch *new_launch(const Plan *plan, const Host *host) {
    Launch *launch = PyMem_RawCalloc(1, sizeof *launch);
    if (!launch) return NULL;
    launch->plan = *plan;
    launch->host = *host;
    launch->last_block = launch->blocks = (u64)plan->grid[0] * plan->grid[1] * plan->grid[2];
    launch->threads = plan->block[0] * plan->block[1] * plan->block[2];
    launch->cluster_size = plan->cluster[0] * plan->cluster[1] * plan->cluster[2];
    launch->warps = (launch->threads + WARP - 1) / WARP;
    Memory parameters = {PARAMETER_WINDOW, plan->parameter_bytes, (u8 *)plan->parameters, NULL, .is_read_only = true};
    launch->parameters = (Region){.memory = parameters, .space = PARAMETER, .is_written = true};
    return launch;
}

void free_launch(Launch *launch) {
    while (launch->claims) give_back(launch, launch->claims + 1);
    PyMem_RawFree(launch);
}

static void begin(Launch *launch) {
    APPEND(launch, launch->sites); /* no site or origin has the number 0 */
    APPEND(launch, launch->origins);
    Callee *kernel = claim(launch, sizeof *kernel);
    kernel->routine = launch->plan.kernel;
    launch->kernel = new_chain(launch, kernel, NULL, 0);
    start_clock(launch);
}

/* The warp that was running stays stopped. `more_threads` is how many that haven't started may still do so. */
static void wind_down(Launch *launch, u64 more_threads) {
    launch->warp->is_halted = true;
    if (launch->is_ending) return;
    launch->is_ending = true;
    u64 last = launch->next_block + more_threads / launch->threads;
    launch->last_block = last < launch->blocks ? last : launch->blocks;
}

static void run_until_stopped(Launch *launch) {
    switch (setjmp(launch->escape)) {
        case GO_ON: begin(launch); break;
        case WIND_DOWN: wind_down(launch, 0); break;
        case WIND_DOWN_GRID: wind_down(launch, 1 << 15); break;
        default: return;
    }
    run_grid(launch);
}

bool run_launch(Launch *launch) {
    fenv_t callers; /* another library may have changed the rounding, or have denormals flushed */
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    run_until_stopped(launch);
    fesetenv(&callers);
    return !launch->is_out_of_memory;
}

Finding *finding_of(Warp *warp, Place place) {
    Launch *launch = warp->launch;
    launch->warp = warp;
    launch->finding = (Finding){.place = place, .other = place, .operand = -1};
    return &launch->finding;
}

Finding *finding_at(Warp *warp, const Step *step, int lane) {
    return finding_of(warp, (Place){warp->block->number, warp->number * WARP + lane, site_of(warp, step)});
}

void report(Warp *warp, const char *error, const char *format, ...) {
    Launch *launch = warp->launch;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(launch->finding.problem, sizeof launch->finding.problem, format, arguments);
    va_end(arguments);
    launch->finding.error = error;
    longjmp(launch->escape, launch->host.report(launch->host.self, &launch->finding));
}

Place running_place(Launch *launch, int lane) {
    Warp *warp = launch->warp;
    uint32_t site = warp->frame->chain->sites[launch->step - warp->frame->routine->steps];
    return (Place){warp->block->number, warp->number * WARP + (lane < 0 ? first_of(warp->active) : lane), site};
}

const Origin *origin_numbered(const Launch *launch, uint32_t number) { return &launch->origins.items[number]; }

const Routine *site_step(const Launch *launch, uint32_t site, uint32_t *index, uint32_t *caller) {
    const Site *found = &launch->sites.items[site];
    const Routine *routine = found->chain->callee->routine;
    *index = found->step - routine->steps;
    *caller = found->chain->call;
    return routine;
}
