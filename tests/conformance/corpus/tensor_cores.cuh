// The matrix instructions that C++ has no names for.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "common.cuh"

__device__ inline u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }
__device__ inline u32 word_at(const void* pointer) { return *static_cast<const u32*>(pointer); }

__device__ inline u32 pair_of(float low, float high) {
    half2 pair = __floats2half2_rn(low, high);
    return reinterpret_cast<u32&>(pair);
}

// A lane holds parts of the rows group() and group() + 8 of a fragment.
__device__ inline int group() { return lane_id() / 4; }
__device__ inline int member() { return lane_id() % 4; }

__device__ inline void load_matrices(u32 (&r)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(shared_address(row)) : "memory");
}

__device__ inline void load_transposed(u32 (&r)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(shared_address(row)) : "memory");
}

#define DEFINE_MMA(name, form, T, kind)                                                                          \
    __device__ inline void name(T (&d)[4], const u32 (&a)[4], u32 b0, u32 b1) {                                  \
        asm volatile("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                     : kind(d[0]), kind(d[1]), kind(d[2]), kind(d[3])                                            \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                            \
    }
DEFINE_MMA(mma_f16, "m16n8k16.row.col.f32.f16.f16.f32", float, "+f")

// Stores a 16 x 8 accumulator.
template <class T> __device__ void store_sums(T* corner, int stride, const T* d) {
#pragma unroll
    for (int i = 0; i < 4; i++) corner[(group() + i / 2 * 8) * stride + member() * 2 + i % 2] = d[i];
}

// A's fragment, from 16 rows of 32 bytes. The stride is in bytes.
__device__ inline void load_rows(u32 (&a)[4], const void* corner, int stride) {
#pragma unroll
    for (int i = 0; i < 4; i++)
        a[i] = word_at(static_cast<const u8*>(corner) + (group() + i % 2 * 8) * stride + member() * 4 + i / 2 * 16);
}
