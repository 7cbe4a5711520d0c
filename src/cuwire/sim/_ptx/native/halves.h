/* Arithmetic on half and bfloat16, by way of float. It is part of lanewise.h.
 *
 * A float has over twice their precision, so rounding twice does no harm to a sum or a product. A fused result goes
 * wrong only if the float was rounded to halfway between two halves. A step in which some lane may be such a tie, or is
 * a NaN, is done again carefully. Converting takes longer than the arithmetic, so a run of like steps, each of which
 * starts from the last one's result, keeps that result as floats.
 */

typedef f32 Floats __attribute__((vector_size(32)));
typedef u32 Words __attribute__((vector_size(32)));
typedef s32 Truths __attribute__((vector_size(32)));
enum { VECTOR = sizeof(Floats) / sizeof(f32), GROUP = 2 * VECTOR /* of halves, which become two vectors */ };
#define EACH_ELEMENT(element) for (int element = 0; element < VECTOR; element++)

/* Storing also leaves the rounded values in `x`. */
#ifdef HAS_AVX2
INLINE void load_f16(Floats *x, const u16 *halves, int part) {
    *x = _mm256_cvtph_ps(_mm_load_si128((const __m128i *)halves + part));
}

INLINE void store_f16(u16 *halves, Floats *x) {
    for (int part = 0; part < 2; part++) {
        __m128i rounded = _mm256_cvtps_ph(x[part], _MM_FROUND_TO_NEAREST_INT);
        _mm_storeu_si128((__m128i *)halves + part, rounded);
        x[part] = _mm256_cvtph_ps(rounded);
    }
}

INLINE void fuse(Floats *x, const Floats *a, const Floats *b, const Floats *c) { *x = _mm256_fmadd_ps(*a, *b, *c); }
INLINE void find_nans(Truths *found, const Floats *x) { *found |= (Truths)_mm256_cmp_ps(x[0], x[1], _CMP_UNORD_Q); }
INLINE bool has_any(const Truths *truths) { return _mm256_movemask_ps((__m256)*truths); }
#else
INLINE void load_f16(Floats *x, const u16 *halves, int part) {
    EACH_ELEMENT(element) (*x)[element] = from_f16(halves[part * VECTOR + element]);
}

INLINE void store_f16(u16 *halves, Floats *x) {
    for (int at = 0; at < GROUP; at++) ((f32 *)x)[at] = from_f16(halves[at] = to_f16(((f32 *)x)[at]));
}

INLINE void fuse(Floats *x, const Floats *a, const Floats *b, const Floats *c) {
    EACH_ELEMENT(element) (*x)[element] = fmaf((*a)[element], (*b)[element], (*c)[element]);
}
INLINE void find_nans(Truths *found, const Floats *x) { *found |= (x[0] != x[0]) | (x[1] != x[1]); }

INLINE bool has_any(const Truths *truths) {
    s32 any = 0;
    EACH_ELEMENT(element) any |= (*truths)[element];
    return any;
}
#endif

/* A bfloat16 is the top of a float, so the parts of a group are its even and its odd elements. */
INLINE void load_bf16(Floats *x, const u16 *halves, int part) {
    *x = (Floats)(part ? *(const Words *)halves & 0xFFFF0000 : *(const Words *)halves << 16);
}

INLINE void store_bf16(u16 *halves, Floats *x) {
    for (int part = 0; part < 2; part++)
        x[part] = (Floats)(((Words)x[part] + 0x7FFF + ((Words)x[part] >> 16 & 1)) & 0xFFFF0000);
    *(Chunk *)halves = (Chunk)((Words)x[0] >> 16 | (Words)x[1]);
}

/* A fused result, with its sources. */
typedef struct {
    Floats x, a, b, c;
} Fused;

/* Any tie ends in twelve zeros, even one between denormal halves. So does a NaN. */
INLINE void find_ties_f16(Truths *found, const Fused *fused) { *found |= (Words)fused->x << 20 == 0; }
INLINE void find_ties_bf16(Truths *found, const Fused *fused) { *found |= (Words)fused->x << 16 == 0x80000000; }

INLINE void find_lost_f16(Floats *lost, const Fused *fused) {
    Floats product = fused->a * fused->b, part = fused->x - product;
    *lost = (product - (fused->x - part)) + (fused->c - part);
}

/* The product of a tie has no bits below the float's last, so only the addend can have lost any. */
INLINE void find_lost_bf16(Floats *lost, const Fused *fused) {
    Floats minus_a = -fused->a, addend;
    fuse(&addend, &minus_a, &fused->b, &fused->x);
    *lost = fused->c - addend;
}

/* A false tie is one that has lost bits. Each format looks first for the rarer of the two signs. */
INLINE void find_doubts_f16(Truths *found, const Fused *fused) { find_ties_f16(found, fused); }

INLINE void find_doubts_bf16(Truths *found, const Fused *fused) {
    Floats minus_a = -fused->a, addend; /* as in find_lost_bf16(), whose subtraction would slow a run by a sixth */
    fuse(&addend, &minus_a, &fused->b, &fused->x);
    *found |= addend != fused->c;
}

/* Moves a float off a false tie, by one place toward the exact value. */
INLINE void nudge(Floats *x, const Truths *ties, const Floats *lost) {
    Truths toward = (((Truths)*x ^ (Truths)*lost) >> 31) | 1;
    *x = (Floats)((Truths)*x + (toward & *ties & ((*lost < 0) | (*lost > 0))));
}

/* A GPU has one NaN, with every bit set but the sign. These floats become that half. */
enum { NAN_f16 = 0x7FFFE000, NAN_bf16 = 0x7FFF0000 };

INLINE void replace_nans(Floats *x, s32 nan) {
    Truths is_nan = *x != *x;
    *x = (Floats)(((Truths)*x & ~is_nan) | (is_nan & nan));
}

INLINE bool feeds_next(const Step *step) { return (step[1].run == step->run) & (step[1].rows[1] == step->rows[0]); }

#define LOAD(format, x, position) load_##format(&x, ROW(u16, position) + group * GROUP, part)
#define EACH_GROUP(count) for (int group = 0; group < count / GROUP; group++)

#define EACH_VECTOR(count) \
    EACH_GROUP(count)      \
        for (int part = 0; part < 2; part++)

/* `count` is that of the halves in a row. */
#define HALVES(name, format, count, is_fused, statement)                                                            \
    __attribute__((noinline)) OPERATION(name##_carefully) {                                                         \
        Floats results[count / GROUP][2], lost;                                                                     \
        u16 halves[count];                                                                                          \
        EACH_VECTOR(count) {                                                                                        \
            Floats a, b, c, *x = &results[group][part];                                                             \
            LOAD(format, a, 1), LOAD(format, b, 2), LOAD(format, c, 3);                                             \
            statement;                                                                                              \
            Truths ties = {0};                                                                                      \
            if (is_fused) {                                                                                         \
                find_ties_##format(&ties, &(Fused){*x, a, b, c});                                                   \
                find_lost_##format(&lost, &(Fused){*x, a, b, c});                                                   \
                nudge(x, &ties, &lost);                                                                             \
            }                                                                                                       \
            replace_nans(x, NAN_##format);                                                                          \
        }                                                                                                           \
        EACH_GROUP(count) store_##format(halves + group * GROUP, results[group]);                                   \
        put(warp, ROW(void, 0), halves, sizeof halves / WARP);                                                      \
        return step + 1;                                                                                            \
    }                                                                                                               \
    INLINE bool name##_needs_care(const Step *step, u8 *registers, Floats(*results)[2]) {                           \
        Truths found = {0};                                                                                         \
        __asm__("" : "+r"(step)); /* or the sources would be kept for this at every step */                         \
        EACH_VECTOR(count) {                                                                                        \
            Fused fused = {results[group][part]};                                                                   \
            Floats lost;                                                                                            \
            Truths ties = fused.x != fused.x;                                                                       \
            LOAD(format, fused.a, 1), LOAD(format, fused.b, 2), LOAD(format, fused.c, 3);                           \
            find_ties_##format(&ties, &fused);                                                                      \
            find_lost_##format(&lost, &fused);                                                                      \
            found |= ties & (lost != 0);                                                                            \
        }                                                                                                           \
        return has_any(&found);                                                                                     \
    }                                                                                                               \
    /* `results` starts as the first source. Says whether the step is done. */                                      \
    INLINE bool name##_quickly(const Step *step, u8 *registers, Floats(*results)[2]) {                              \
        Truths doubts = {0};                                                                                        \
        EACH_VECTOR(count) {                                                                                        \
            Floats *x = &results[group][part], a = *x, b, c;                                                        \
            LOAD(format, b, 2), LOAD(format, c, 3);                                                                 \
            statement;                                                                                              \
            if (is_fused)                                                                                           \
                find_doubts_##format(&doubts, &(Fused){*x, a, b, c});                                               \
            else if (part)                                                                                          \
                find_nans(&doubts, results[group]);                                                                 \
        }                                                                                                           \
        if (UNLIKELY(has_any(&doubts)) && (!is_fused || name##_needs_care(step, registers, results))) return false; \
        u16 *row = ROW(u16, 0);                                                                                     \
        EACH_GROUP(count) store_##format(row + group * GROUP, results[group]);                                      \
        return true;                                                                                                \
    }                                                                                                               \
    __attribute__((noinline)) OPERATION(name##_in_a_run) {                                                          \
        Floats results[count / GROUP][2];                                                                           \
        EACH_VECTOR(count) LOAD(format, results[group][part], 1);                                                   \
        for (; name##_quickly(step, registers, results); step++)                                                    \
            if (!feeds_next(step)) return step + 1;                                                                 \
        return name##_carefully(warp, step, registers);                                                             \
    }                                                                                                               \
    OPERATION(name) {                                                                                               \
        Floats results[count / GROUP][2];                                                                           \
        if (UNLIKELY(!warp->is_whole)) return name##_carefully(warp, step, registers);                              \
        if (UNLIKELY(feeds_next(step)) && !warp->taints) return name##_in_a_run(warp, step, registers);             \
        EACH_VECTOR(count) LOAD(format, results[group][part], 1);                                                   \
        if (UNLIKELY(!name##_quickly(step, registers, results))) return name##_carefully(warp, step, registers);    \
        return step + 1;                                                                                            \
    }

OPERATION(f32_from_f16) {
    Floats results[WARP / VECTOR];
    for (int part = 0; part < WARP / VECTOR; part++) load_f16(&results[part], ROW(u16, 1), part);
    put(warp, ROW(void, 0), results, sizeof(f32));
    return step + 1;
}

#define OF_HALVES(X, type, format, count)                   \
    X(HALVES, add_##type, format, count, false, *x = a + b) \
    X(HALVES, sub_##type, format, count, false, *x = a - b) \
    X(HALVES, mul_##type, format, count, false, *x = a * b) \
    X(HALVES, fma_##type, format, count, true, fuse(x, &a, &b, &c))

#define HALF_OPERATIONS(X)                                                \
    OF_HALVES(X, f16, f16, WARP)                                          \
    OF_HALVES(X, f16x2, f16, 2 * WARP)                                    \
    OF_HALVES(X, bf16, bf16, WARP)                                        \
    OF_HALVES(X, bf16x2, bf16, 2 * WARP)                                  \
    X(UNARY, f32_from_bf16, f32, u16, from_bf16(a))                       \
    X(UNARY, f16_from_f32, u16, f32, to_f16(a))                           \
    X(UNARY, bf16_from_f32, u16, f32, to_bf16(a))                         \
    X(BINARY, f16x2_from_f32, u32, f32, (u32)to_f16(a) << 16 | to_f16(b)) \
    X(BINARY, bf16x2_from_f32, u32, f32, (u32)to_bf16(a) << 16 | to_bf16(b))

HALF_OPERATIONS(DEFINE)
