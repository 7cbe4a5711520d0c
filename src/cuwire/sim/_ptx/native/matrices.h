/* A warp's matrix product, D = A * B + C, as ../instructions/matrices.py describes it. */
#pragma once
#include "machine.h"

typedef enum { OF_F16, OF_BF16, OF_TF32, OF_F32, OF_F64, OF_E4M3, OF_E5M2, OF_S4, OF_U4, OF_S8, OF_U8, OF_S32 } Element;
enum { D, A, B, C, MATRICES };
enum { MAX_COLUMNS = 256, MAX_A = 16 * 64, MAX_B = 32 * MAX_COLUMNS, MAX_D = 16 * MAX_COLUMNS };

/* The operands are the registers of D, A, B and C, any that the operation adds, a table for each matrix, and this.
 * A table has the place of each element in the row-major matrix, in the order of the registers' bytes.
 */
typedef struct {
    u16 m, n, k;
    u8 types[MATRICES], counts[MATRICES]; /* of registers */
    u8 rounding, saturates, is_negated, is_transposed[2];
} Product;

/* A and B as floats, which hold each of their types but f64 exactly. */
typedef struct {
    f32 a[MAX_A], b[MAX_B];
    u32 origins[2][MAX_COLUMNS]; /* of an undefined value in each row of A and in each column of B, or 0 */
    bool has_undefined;
} Factors;

INLINE const Product *product_of(const Step *step, const u8 *registers) {
    return OPERAND(const Product, step->count - 1);
}

INLINE int first_register(const Product *product, int matrix) {
    int position = 0;
    while (matrix--) position += product->counts[matrix];
    return position;
}

/* Gives how many there were. */
u32 decode_elements(Element type, const u8 *bytes, u32 size, f32 *values);
void note_undefined(Factors *factors, int matrix, u32 line, u32 origin);
void read_factor(const Warp *warp, const Step *step, int matrix, Factors *factors);
void accumulate(Warp *warp, const Step *step, const Factors *factors, bool adds);
