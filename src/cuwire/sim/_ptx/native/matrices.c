/* Matrix products on tensor cores, and moves of their fragments. All lanes run each of these.
 *
 * The product of two elements is exact in a float, and the sums are rounded to nearest, in the order of k. A GPU cuts
 * the terms short instead, so the last bits differ.
 */
#include "matrices.h"

#include "rounding.h"

enum { ROW_BYTES = WARP * WORD, BLOCK_ROWS = 4, BLOCK_COLUMNS = 8 };

u32 decode_elements(Element type, const u8 *restrict bytes, u32 size, f32 *restrict values) {
    const u16 *halves = (const u16 *)bytes;
    const u32 *words = (const u32 *)bytes;
#define EACH(count, value)                                   \
    for (u32 at = 0; at < (count); at++) values[at] = value; \
    return count
    switch (type) {
        case OF_F16: EACH(size / 2, from_f16(halves[at]));
        case OF_BF16: EACH(size / 2, from_bf16(halves[at]));
        case OF_TF32: EACH(size / 4, as_f32(words[at] >> 13 << 13));
        case OF_E4M3: EACH(size, from_e4m3(bytes[at]));
        case OF_E5M2: EACH(size, from_e5m2(bytes[at]));
        case OF_S4: EACH(size * 2, (s8)(bytes[at / 2] << (at % 2 ? 0 : 4)) >> 4);
        case OF_U4: EACH(size * 2, bytes[at / 2] >> at % 2 * 4 & 15);
        case OF_S8: EACH(size, (s8)bytes[at]);
        case OF_U8: EACH(size, bytes[at]);
        default: memcpy(values, bytes, size); return size / 4; /* the bits of an s32 stay as they are */
    }
}

static const u16 *table_of(const Step *step, const u8 *registers, int matrix) {
    return OPERAND(const u16, step->count - 1 - MATRICES + matrix);
}

static u32 elements_in_a_lane(Element type) {
    return type == OF_S4 || type == OF_U4 ? 8 : type >= OF_E4M3 && type != OF_S32 ? 4 : type <= OF_BF16 ? 2 : 1;
}

static void gather_matrix(const Step *step, const u8 *registers, int matrix, f32 *restrict dense) {
    const Product *product = product_of(step, registers);
    const u16 *places = table_of(step, registers, matrix);
    for (int number = 0, first = first_register(product, matrix); number < product->counts[matrix]; number++) {
        f32 values[WARP * 8];
        u32 count = decode_elements(product->types[matrix], OPERAND(const u8, first + number), ROW_BYTES, values);
        for (u32 at = 0; at < count; at++) memcpy(&dense[*places++], &values[at], sizeof *values);
    }
}

/* Runs the statement for each undefined element of a matrix in registers, which has a `place` and an `origin`. */
#define EACH_UNDEFINED(matrix, statement)                                                                         \
    for (int number = 0, each = elements_in_a_lane(product->types[matrix]); number < product->counts[matrix];     \
         number++) {                                                                                              \
        const Taint *taint = taint_of(warp->frame, step->operands[first_register(product, matrix) + number].row); \
        EACH_OF(lane, taint->lanes)                                                                               \
            for (int element = 0; element < each; element++) {                                                    \
                u32 place = table_of(step, registers, matrix)[(number * WARP + lane) * each + element];           \
                u32 origin = taint->origins[lane] & ~AS_LOADED;                                                   \
                statement;                                                                                        \
            }                                                                                                     \
    }

void note_undefined(Factors *factors, int matrix, u32 line, u32 origin) {
    if (!factors->has_undefined) memset(factors->origins, 0, sizeof factors->origins);
    factors->has_undefined = true;
    factors->origins[matrix - A][line] = origin;
}

void read_factor(const Warp *warp, const Step *step, int matrix, Factors *factors) {
    const u8 *registers = warp->frame->registers;
    const Product *product = product_of(step, registers);
    if (product->types[matrix] != OF_F64) gather_matrix(step, registers, matrix, matrix == A ? factors->a : factors->b);
    if (warp->frame->taints)
        EACH_UNDEFINED(matrix,
                       note_undefined(factors, matrix, matrix == A ? place / product->k : place % product->n, origin));
}

/* Only the rows and columns that had an undefined value give one, so a tile may be partly filled. */
static void spread_undefined(Warp *warp, const Step *step, const Factors *factors, bool adds) {
    if (!factors->has_undefined && !warp->frame->taints) return;
    const u8 *registers = warp->frame->registers;
    const Product *product = product_of(step, registers);
    u32 origins[MAX_D], size = product->m * product->n;
    bool has_any = factors->has_undefined;
    memset(origins, 0, size * sizeof *origins);
    if (adds && warp->frame->taints) EACH_UNDEFINED(C, (origins[place] = origin, has_any = true));
    for (u32 place = 0; factors->has_undefined && place < size; place++)
        origins[place] = origins[place] ?: factors->origins[0][place / product->n] ?: factors->origins[1][place % product->n];
    const u16 *places = table_of(step, registers, D);
    for (int number = 0, each = elements_in_a_lane(product->types[D]); number < step->results; number++) {
        Taint taint;
        taint.lanes = 0;
        for (int lane = 0; has_any && lane < WARP;
             lane++, places += each) /* as with any pair, both must be undefined */
            if ((taint.origins[lane] = origins[places[0]]) && origins[places[each - 1]]) taint.lanes |= BIT[lane];
        set_taint(warp->launch, warp->frame, step->operands[number].row, ALL_LANES, &taint);
    }
}

static void multiply(const Product *product, const Factors *factors, f32 *restrict terms) {
    u32 n = product->n, depth = product->k;
    f32 sign = product->is_negated ? -1 : 1;
    for (u32 top = 0; top < product->m; top += BLOCK_ROWS) {
        for (u32 left = 0; left < n; left += BLOCK_COLUMNS) {
            f32 sums[BLOCK_ROWS][BLOCK_COLUMNS] = {0};
            for (u32 k = 0; k < depth; k++)
                for (int row = 0; row < BLOCK_ROWS; row++)
                    for (int at = 0; at < BLOCK_COLUMNS; at++)
                        sums[row][at] += factors->a[(top + row) * depth + k] * factors->b[k * n + left + at];
            for (int row = 0; row < BLOCK_ROWS; row++)
                for (int at = 0; at < BLOCK_COLUMNS; at++)
                    terms[(top + row) * n + left + at] = sign * sums[row][at] + 0;
        }
    }
}

static void put_sums(const Step *step, u8 *registers, const f32 *terms, const f32 *addends) {
    const Product *product = product_of(step, registers);
    const u16 *places = table_of(step, registers, D);
    for (int number = 0; number < step->results; number++) {
        if (product->types[D] == OF_F32) {
            EACH_LANE(lane) OPERAND(f32, number)[lane] = terms[places[lane]] + addends[places[lane]];
        } else if (product->types[D] == OF_F16) {
            f32 sums[2 * WARP];
            for (int at = 0; at < 2 * WARP; at++) sums[at] = terms[places[at]] + addends[places[at]];
            for (int at = 0; at < 2 * WARP; at++) OPERAND(u16, number)[at] = to_f16(sums[at]);
        } else {
            EACH_LANE(lane) {
                s64 sum = (s64)terms[places[lane]] + ((const s32 *)addends)[places[lane]];
                OPERAND(u32, number)[lane] = product->saturates ? clamp(sum, INT32_MIN, INT32_MAX) : sum;
            }
        }
        places += WARP * elements_in_a_lane(product->types[D]);
    }
}

/* Doubles are fused one by one, with the instruction's rounding. */
static void accumulate_doubles(const Step *step, u8 *registers) {
    const Product *product = product_of(step, registers);
    f64 dense[MATRICES][16 * 16];
    for (int matrix = A; matrix <= C; matrix++)
        for (int at = 0, first = first_register(product, matrix); at < product->counts[matrix] * WARP; at++)
            dense[matrix][table_of(step, registers, matrix)[at]] = OPERAND(f64, first + at / WARP)[at % WARP];
    for (int at = 0; at < step->results * WARP; at++) {
        u32 place = table_of(step, registers, D)[at], row = place / product->n, column = place % product->n;
        f64 sum = dense[C][place];
        for (u32 k = 0; k < product->k; k++)
            sum = fused(dense[A][row * product->k + k], dense[B][k * product->n + column], sum, product->rounding);
        OPERAND(f64, at / WARP)[at % WARP] = sum;
    }
}

void accumulate(Warp *warp, const Step *step, const Factors *factors, bool adds) {
    u8 *registers = warp->frame->registers;
    const Product *product = product_of(step, registers);
    spread_undefined(warp, step, factors, adds);
    if (product->types[D] == OF_F64) return accumulate_doubles(step, registers);
    f32 terms[MAX_D], addends[MAX_D];
    if (adds)
        gather_matrix(step, registers, C, addends);
    else
        memset(addends, 0, product->m * product->n * sizeof *addends);
    multiply(product, factors, terms);
    put_sums(step, registers, terms, addends);
}

OPERATION(matrix_product) {
    Factors factors;
    factors.has_undefined = false;
    read_factor(warp, step, A, &factors);
    read_factor(warp, step, B, &factors);
    accumulate(warp, step, &factors, true);
    return step + 1;
}

/* The last operand is a table. For each half of the results, it has the place of a half among the other sources. */
OPERATION(rearrange_halves) {
    enum { HALVES = 2 * WARP, MOST = 4 };
    const u16 *places = OPERAND(const u16, step->count - 1);
    u16 halves[MOST * HALVES];
    u32 origins[MOST * WARP];
    bool has_undefined = false;
    for (int number = 0; step->results + number < step->count - 1; number++) {
        const Taint *taint = taint_of(warp->frame, step->operands[step->results + number].row);
        memcpy(halves + number * HALVES, OPERAND(u16, step->results + number), ROW_BYTES);
        if (!taint || !taint->lanes) continue;
        if (!has_undefined) memset(origins, 0, sizeof origins);
        has_undefined = true;
        EACH_OF(lane, taint->lanes) origins[number * WARP + lane] = taint->origins[lane];
    }
    for (int number = 0; number < step->results; number++, places += HALVES) {
        u16 *row = OPERAND(u16, number);
        for (int at = 0; at < HALVES; at++) row[at] = halves[places[at]];
        Taint taint;
        taint.lanes = 0;
        for (int lane = 0; has_undefined && lane < WARP; lane++)
            if ((taint.origins[lane] = origins[places[2 * lane] / 2]) && origins[places[2 * lane + 1] / 2])
                taint.lanes |= BIT[lane];
        if (warp->taints) set_taint(warp->launch, warp->frame, step->operands[number].row, ALL_LANES, &taint);
    }
    return step + 1;
}

/* The sources are the address and the stride of a wmma fragment. The constant is the size of a GPU's accesses. */
OPERATION(check_rows) {
    u64 addresses[WARP];
    widen(registers, step->operands[0], addresses);
    u32 size = step->constant;
    if (!((*addresses | *ROW(u32, 1)) % size)) return step + 1;
    finding_at(warp, step, 0);
    report(
        warp, "MisalignedError",
        "the fragment's rows must start at multiples of %u bytes, but the first is %u past one, and they are %u apart",
        size, (u32)*addresses % size, *ROW(u32, 1));
}

const Named matrix_operations[] = {NAMED(matrix_product), NAMED(rearrange_halves), NAMED(check_rows), {0}};
