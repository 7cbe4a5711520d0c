// The types and macros that the kernels of PyTorch extensions use. Names and layouts are PyTorch's.
#pragma once
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include "float.h"

#define C10_DEVICE __device__
#define C10_HOST __host__
#define C10_HOST_DEVICE __host__ __device__
#define C10_ALWAYS_INLINE __forceinline__
#define C10_RESTRICT __restrict__
#define C10_UNUSED [[maybe_unused]]
#define C10_LIKELY(condition) (condition)
#define C10_UNLIKELY(condition) (condition)
#define C10_WARP_SIZE 32
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads, blocks)
#define CUDA_KERNEL_ASSERT(condition) assert(condition)
#define CUDA_KERNEL_LOOP_TYPE(index, count, type) \
    int64_t index##_in_full = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; \
    for (type index = index##_in_full; index##_in_full < (count); index = index##_in_full += blockDim.x * gridDim.x)
#define CUDA_KERNEL_LOOP(index, count) CUDA_KERNEL_LOOP_TYPE(index, count, int)

// Arithmetic between two of them, or with an integer, is done in float and rounded. With a float or a double it is theirs.
#define __cuwire_mixed(Type, Other, op) \
    __device__ friend Type operator op(Type a, Other b) { return a op Type(b); } \
    __device__ friend Type operator op(Other a, Type b) { return Type(a) op b; }
#define __cuwire_wider(Type, Other, op) \
    __device__ friend Other operator op(Type a, Other b) { return Other(float(a)) op b; } \
    __device__ friend Other operator op(Other a, Type b) { return a op Other(float(b)); }
#define __cuwire_operator(Type, op) \
    __device__ friend Type operator op(const Type& a, const Type& b) { return float(a) op float(b); } \
    __device__ friend Type& operator op##=(Type& a, const Type& b) { return a = a op b; } \
    __device__ friend float& operator op##=(float& a, const Type& b) { return a op##= float(b); } \
    __cuwire_mixed(Type, int, op) __cuwire_mixed(Type, int64_t, op) \
    __cuwire_wider(Type, float, op) __cuwire_wider(Type, double, op)
#define __cuwire_narrow_float(Type, Native, to_bits, from_bits_) \
    struct alignas(2) Type { \
        unsigned short x; \
        struct from_bits_t {}; \
        __device__ static constexpr from_bits_t from_bits() { return {}; } \
        Type() = default; \
        __device__ constexpr Type(unsigned short bits, from_bits_t) : x(bits) {} \
        __device__ Type(float value) : x(to_bits(Native(value))) {} \
        __device__ Type(const Native& value) : x(to_bits(value)) {} \
        __device__ operator float() const { return float(from_bits_(x)); } \
        __device__ operator Native() const { return from_bits_(x); } \
        __device__ friend Type operator-(const Type& a) { return -float(a); } \
        __cuwire_operator(Type, +) __cuwire_operator(Type, -) __cuwire_operator(Type, *) __cuwire_operator(Type, /) \
    };

namespace c10 {
__cuwire_narrow_float(Half, __half, __half_as_ushort, __ushort_as_half)
__cuwire_narrow_float(BFloat16, __nv_bfloat16, __bfloat16_as_ushort, __ushort_as_bfloat16)
}

namespace at {
using namespace c10;

template <class T> struct __cuwire_summed { using type = T; };
template <> struct __cuwire_summed<c10::Half> { using type = float; };
template <> struct __cuwire_summed<c10::BFloat16> { using type = float; };
template <class T> using opmath_type = typename __cuwire_summed<T>::type;

template <class T, bool = (T(1) / 2 == 0)> struct __cuwire_accumulated { using type = T; };
template <class T> struct __cuwire_accumulated<T, true> { using type = int64_t; };
template <> struct __cuwire_accumulated<bool, true> { using type = bool; };
template <class T, bool is_cuda> struct __cuwire_accumulator : __cuwire_accumulated<opmath_type<T>> {};
template <> struct __cuwire_accumulator<float, false> { using type = double; };
template <class T, bool is_cuda> using acc_type = typename __cuwire_accumulator<T, is_cuda>::type;

template <class T> struct DefaultPtrTraits { using PtrType = T*; };
template <class T> struct RestrictPtrTraits { using PtrType = T* __restrict__; };

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct TensorAccessor {
    typename Traits<T>::PtrType data_;
    const Index *sizes_, *strides_;
    __device__ T* data() const { return data_; }
    __device__ Index size(Index axis) const { return sizes_[axis]; }
    __device__ Index stride(Index axis) const { return strides_[axis]; }
    __device__ decltype(auto) operator[](Index at) const {
        if constexpr (N == 1) return data_[strides_[0] * at];
        else return TensorAccessor<T, N - 1, Traits, Index>{data_ + strides_[0] * at, sizes_ + 1, strides_ + 1};
    }
};

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct GenericPackedTensorAccessor {
    typename Traits<T>::PtrType data_;
    Index sizes_[N], strides_[N];
    __device__ T* data() const { return data_; }
    __device__ Index size(Index axis) const { return sizes_[axis]; }
    __device__ Index stride(Index axis) const { return strides_[axis]; }
    __device__ decltype(auto) operator[](Index at) const {
        return TensorAccessor<T, N, Traits, Index>{data_, sizes_, strides_}[at];
    }
};

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, Traits, int32_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, Traits, int64_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, Traits, Index>;

template <class T> __device__ T ceil_div(T a, T b) { return (a + b - 1) / b; }
}

namespace torch { using namespace at; }

template <class T> struct __cuwire_atomic { __device__ static T add(T* sum, T value) { return atomicAdd(sum, value); } };
template <> struct __cuwire_atomic<int64_t> {
    __device__ static int64_t add(int64_t* sum, int64_t value) { return atomicAdd((unsigned long long*)sum, value); }
};
template <> struct __cuwire_atomic<c10::Half> {
    __device__ static c10::Half add(c10::Half* sum, c10::Half value) { return atomicAdd((__half*)sum, value); }
};
template <> struct __cuwire_atomic<c10::BFloat16> {
    __device__ static c10::BFloat16 add(c10::BFloat16* sum, c10::BFloat16 value) {
        return atomicAdd((__nv_bfloat16*)sum, value);
    }
};
template <class T, class Value> __device__ T gpuAtomicAdd(T* sum, Value value) {
    return __cuwire_atomic<T>::add(sum, value);
}
template <class T, class Value> __device__ void gpuAtomicAddNoReturn(T* sum, Value value) { gpuAtomicAdd(sum, value); }
