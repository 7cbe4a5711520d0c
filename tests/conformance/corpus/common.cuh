#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

constexpr u32 FULL_WARP = 0xffffffffu;

__device__ inline int global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int thread_count() { return gridDim.x * blockDim.x; }
__device__ inline int lane_id() { return threadIdx.x % 32; }

// Writes a thread's results down its own column: result k of thread i is out[k * thread_count() + i].
template <class T> struct Column {
    T* next;
    __device__ explicit Column(T* out) : next(out + global_id()) {}
    __device__ Column& operator<<(T value) {
        *next = value;
        next += thread_count();
        return *this;
    }
};
