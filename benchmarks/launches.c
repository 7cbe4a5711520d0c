/* Launches as a C program makes them. */
#include <cuda.h>
#include <time.h>

typedef CUresult (*Launch)(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream,
                           void **, void **);

/* The nanoseconds for `count` launches of one warp, or a negative number if any failed. */
double launches(Launch launch, CUfunction function, CUstream stream, void **params, int count) {
    struct timespec start, end;
    int failed = 0;
    clock_gettime(CLOCK_MONOTONIC, &start);
    while (count--) failed |= launch(function, 1, 1, 1, 32, 1, 1, 0, stream, params, NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return failed ? -1 : 1e9 * (end.tv_sec - start.tv_sec) + (end.tv_nsec - start.tv_nsec);
}
