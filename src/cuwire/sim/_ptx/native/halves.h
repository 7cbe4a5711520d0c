/* Arithmetic on half and bfloat16, by way of float. It is part of lanewise.h.
 *
 * A float has over twice their precision, so rounding twice does no harm to a sum or a product. A fused result goes wrong
 * only if the float lies halfway between two halves, and such lanes are done again.
 */

typedef f32 Floats __attribute__((vector_size(32)));
typedef u32 Words __attribute__((vector_size(32)));
enum { GROUP = sizeof(Floats) / sizeof(f32) };
#define EACH_IN_GROUP(element) for (int element = 0; element < GROUP; element++)

#ifdef HAS_AVX2
INLINE void load_f16(Floats *x, const u16 *halves) { *x = _mm256_cvtph_ps(_mm_load_si128((const __m128i *)halves)); }

INLINE void load_bf16(Floats *x, const u16 *halves) {
    *x = (Floats)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_load_si128((const __m128i *)halves)), 16);
}

/* A NaN may come out wrong, and so is among the doubtful. */
INLINE void store_f16(u16 *halves, const Floats *x) { _mm_storeu_si128((__m128i *)halves, _mm256_cvtps_ph(*x, _MM_FROUND_TO_NEAREST_INT)); }

INLINE void store_bf16(u16 *halves, const Floats *x) {
    __m256i rounded = (__m256i)(((Words)*x + 0x7FFF + ((Words)*x >> 16 & 1)) >> 16);
    _mm_storeu_si128((__m128i *)halves, _mm_packus_epi32(_mm256_castsi256_si128(rounded), _mm256_extracti128_si256(rounded, 1)));
}

INLINE void fuse(Floats *a, const Floats *b, const Floats *c) { *a = _mm256_fmadd_ps(*a, *b, *c); }
INLINE bool has_any(const Words *truths) { return _mm256_movemask_ps((__m256)*truths); }
#else
INLINE void load_f16(Floats *x, const u16 *halves) { EACH_IN_GROUP(element)(*x)[element] = from_f16(halves[element]); }
INLINE void load_bf16(Floats *x, const u16 *halves) { EACH_IN_GROUP(element)(*x)[element] = from_bf16(halves[element]); }
INLINE void store_f16(u16 *halves, const Floats *x) { EACH_IN_GROUP(element) halves[element] = to_f16((*x)[element]); }
INLINE void store_bf16(u16 *halves, const Floats *x) { EACH_IN_GROUP(element) halves[element] = to_bf16((*x)[element]); }
INLINE void fuse(Floats *a, const Floats *b, const Floats *c) { EACH_IN_GROUP(element)(*a)[element] = fmaf((*a)[element], (*b)[element], (*c)[element]); }

INLINE bool has_any(const Words *truths) {
    u32 any = 0;
    EACH_IN_GROUP(element) any |= (*truths)[element];
    return any;
}
#endif

/* Among the denormal halves, a tie has its lowest set bit anywhere above the twelfth. */
#define MAY_TIE_f16(bits) ((Words)((bits & 0x1FFF) == 0x1000) | ((Words)((bits & 0xFFF) == 0) & (Words)((bits << 1) - 1 < (113u << 24) - 1)))
#define MAY_TIE_bf16(bits) ((Words)((bits & 0xFFFF) == 0x8000))

/* `count` is that of the halves in a row. */
static __attribute__((noinline)) void redo(const Warp *warp, const Step *step, const u8 *registers, const Words *doubts, u16 *results, int count) {
    for (int group = 0; group < count / GROUP; group++) {
        if (!has_any(&doubts[group])) continue;
        EACH_IN_GROUP(element) {
            int at = group * GROUP + element;
            if (doubts[group][element] && warp->active & BIT[at * WARP / count])
                results[at] = float_result(step, ROW(u16, 1)[at], ROW(u16, 2)[at], ROW(u16, 3)[at], 0);
        }
    }
}

#define HALVES(name, format, count, is_fused, statement)                                        \
    OPERATION(name) {                                                                           \
        u16 results[count];                                                                     \
        Words doubts[count / GROUP], any = {0};                                                 \
        for (int group = 0; group < count / GROUP; group++) {                                   \
            Floats a, b, c;                                                                     \
            load_##format(&a, ROW(u16, 1) + group * GROUP);                                     \
            load_##format(&b, ROW(u16, 2) + group * GROUP);                                     \
            load_##format(&c, ROW(u16, 3) + group * GROUP);                                     \
            statement;                                                                          \
            Words bits = (Words)a;                                                              \
            any |= doubts[group] = (Words)(a != a) | (is_fused ? MAY_TIE_##format(bits) : (Words){0}); \
            store_##format(results + group * GROUP, &a);                                        \
        }                                                                                       \
        if (UNLIKELY(has_any(&any))) redo(warp, step, registers, doubts, results, count);       \
        put(warp, ROW(void, 0), results, sizeof results / WARP);                                \
        return step + 1;                                                                        \
    }

#define FROM_HALVES(name, format)                                                               \
    OPERATION(name) {                                                                           \
        Floats results[WARP / GROUP];                                                           \
        for (int group = 0; group < WARP / GROUP; group++) load_##format(&results[group], ROW(u16, 1) + group * GROUP); \
        put(warp, ROW(void, 0), results, sizeof(f32));                                          \
        return step + 1;                                                                        \
    }

#define OF_HALVES(X, type, format, count)                  \
    X(HALVES, add_##type, format, count, false, a += b)    \
    X(HALVES, sub_##type, format, count, false, a -= b)    \
    X(HALVES, mul_##type, format, count, false, a *= b)    \
    X(HALVES, fma_##type, format, count, true, fuse(&a, &b, &c))

#define HALF_OPERATIONS(X)                                 \
    OF_HALVES(X, f16, f16, WARP)                           \
    OF_HALVES(X, f16x2, f16, 2 * WARP)                     \
    OF_HALVES(X, bf16, bf16, WARP)                         \
    OF_HALVES(X, bf16x2, bf16, 2 * WARP)                   \
    X(FROM_HALVES, f32_from_f16, f16)                      \
    X(FROM_HALVES, f32_from_bf16, bf16)                    \
    X(UNARY, f16_from_f32, u16, f32, to_f16(a))            \
    X(UNARY, bf16_from_f32, u16, f32, to_bf16(a))          \
    X(BINARY, f16x2_from_f32, u32, f32, (u32)to_f16(a) << 16 | to_f16(b)) \
    X(BINARY, bf16x2_from_f32, u32, f32, (u32)to_bf16(a) << 16 | to_bf16(b))

HALF_OPERATIONS(DEFINE)
