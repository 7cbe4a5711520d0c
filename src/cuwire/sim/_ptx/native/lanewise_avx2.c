/* The common operations again, for an x86-64 processor with AVX2. */
#if defined(__x86_64__)
#include <immintrin.h>

#include "machine.h"
#include "rounding.h"

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,f16c")
#endif

#define HAS_AVX2
#define LANEWISE_OPERATIONS lanewise_avx2_operations
#include "lanewise.h"

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
