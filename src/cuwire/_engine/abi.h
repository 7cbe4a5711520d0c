/* Calls any C function whose arguments have been laid out as machine words.
 *
 * On x86-64 and AArch64 Linux, integers fill the integer registers and then the stack, eight bytes each, and floats
 * fill their own registers whatever their position. The caller cleans up, so surplus arguments do no harm.
 */
#pragma once
#include <stdint.h>

#if !defined(__linux__) || !(defined(__x86_64__) || defined(__aarch64__)) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "cuwire needs Linux on x86-64 or AArch64"
#endif

#define MAX_PARAMS 16
#define MAX_WORDS 48 /* a cudaEglFrame by value takes 35 */
#define MAX_FLOATS 8

#define SIX(type) type, type, type, type, type, type
#define SIX_OF(array, i) array[i], array[i + 1], array[i + 2], array[i + 3], array[i + 4], array[i + 5]
#define TWENTY_FOUR(type) SIX(type), SIX(type), SIX(type), SIX(type)
#define TWENTY_FOUR_OF(array, i) SIX_OF(array, i), SIX_OF(array, i + 6), SIX_OF(array, i + 12), SIX_OF(array, i + 18)

typedef uint64_t (*call_6)(SIX(uint64_t));
typedef uint64_t (*call_12)(SIX(uint64_t), SIX(uint64_t));
typedef uint64_t (*call_24)(TWENTY_FOUR(uint64_t));
typedef uint64_t (*call_all)(TWENTY_FOUR(uint64_t), TWENTY_FOUR(uint64_t), SIX(double), double, double);

/* `words` holds MAX_WORDS integers, then MAX_FLOATS floats as bits. The first `count` are in use. */
static inline uint64_t call_with_words(void *function, const uint64_t *words, int count) {
    double floats[MAX_FLOATS];
    if (__builtin_expect(count <= 6, 1)) return ((call_6)function)(SIX_OF(words, 0));
    if (count <= 12) return ((call_12)function)(SIX_OF(words, 0), SIX_OF(words, 6));
    if (count <= 24) return ((call_24)function)(TWENTY_FOUR_OF(words, 0));
    __builtin_memcpy(floats, words + MAX_WORDS, sizeof floats);
    return ((call_all)function)(TWENTY_FOUR_OF(words, 0), TWENTY_FOUR_OF(words, 24),
                                SIX_OF(floats, 0), floats[6], floats[7]);
}

#define MAX_RETURNED 64
typedef struct { char bytes[MAX_RETURNED]; } returned_struct;

/* For a function that returns a struct of 17 to MAX_RETURNED bytes, and takes at most 12 words and no floats. Any
 * such struct comes back in the same way, through memory whose address the compiler passes out of sight. */
static inline returned_struct call_for_struct(void *function, const uint64_t *words) {
    return ((returned_struct (*)(SIX(uint64_t), SIX(uint64_t)))function)(SIX_OF(words, 0), SIX_OF(words, 6));
}
