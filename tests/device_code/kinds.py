"""Each kind of thing that stands beside kernels in files written for nvcc, with the values that its kernel k stores.

nvcc 13.0 compiles each with --expt-relaxed-constexpr, to a kernel that stores the same.
"""

HOST_CODE = {
    "main and a launcher": (
        [6],
        """
        #include <stdio.h>
        #include <cuda_runtime.h>
        #include <sys/time.h>
        #include <vector>
        #define CHECK(call) do { if ((call) != cudaSuccess) { fprintf(stderr, "}"); exit(1); } } while (0)
        static int calls; std::vector<float> samples(3); const char* title = "a { title"; double (*chosen)(double);
        __global__ void k(double* o) { o[0] = 6; }
        template <int N> void launch(double* o) try { k<<<1, N>>>(o); } catch (...) { calls = -1; }
        template void launch<2>(double*);
        int main(int argc, char** argv) {
            #pragma unroll
            for (int i = 0; i < 2; ++i) { double* o; CHECK(cudaMalloc(&o, 8)); k << <1, 1 >> > (o); }
        }""",
    ),
    "host members": (
        [7, 24],
        """
        #include <iostream>
        #include <string>
        struct Grid {
            int rows{3}, columns = 4; float* data; FILE* log;
            static int made;
            static constexpr int margin = 0;
            __device__ Grid() {}
            explicit Grid(const std::string& path) : rows{1}, columns(2) { std::cout << path; ++made; }
            __host__ void load(std::istream& in);
            __host__ __device__ int sides() const { return rows + columns + margin; }
            Grid& operator+=(const Grid&) { throw 1; }
            friend std::ostream& operator<<(std::ostream& out, const Grid& grid) { return out << grid.rows; }
        private:
            template <class T> static T scaled(T x) { return x; }
        };
        int Grid::made = 0;
        void Grid::load(std::istream& in) { in >> rows; }
        __global__ void k(double* o) { o[0] = Grid().sides(); o[1] = sizeof(Grid); }""",
    ),
    "host members that decide a layout": (
        [16, 0, 0, 12, 64, 16],
        """
        #include <fstream>
        #include <string>
        #include <type_traits>
        #include <vector>
        struct Printed { virtual void print(std::ofstream&) {} int x; };
        struct Owner { float* data; ~Owner() { cudaFree(data); } };
        struct Loaded { Loaded(std::ofstream&); int x; char y; };
        struct Packed : Loaded { char z; int w; };
        struct Named { std::string name; std::vector<int> sizes; int count; };
        struct Logged { std::ofstream* log; int count; };
        __global__ void k(double* o) {
            o[0] = sizeof(Printed); o[1] = std::is_trivially_copyable<Owner>::value;
            o[2] = std::is_aggregate<Loaded>::value; o[3] = sizeof(Packed); o[4] = sizeof(Named); o[5] = sizeof(Logged);
        }""",
    ),
    "a virtual function for each side": (
        [9],
        """
        #include <cstdio>
        struct Shape { virtual void print() const = 0; __device__ virtual int area() const = 0; virtual int id(); };
        struct Square : Shape { void print() const { puts("square"); } __device__ int area() const { return 9; } };
        int Shape::id() { return 1; }
        __global__ void k(double* o) { Square square; const Shape& shape = square; o[0] = shape.area(); }""",
    ),
    "specializations": (
        [1, 2, 3, 4, 5],
        """
        #include <string>
        typedef float real;
        template <class T> struct Rank { static constexpr int value = 1; };
        template <> struct Rank<real> { static constexpr int value = 2; };
        template <class T> struct Rank<T*> { static constexpr int value = 3; };
        template <> struct Rank<std::wstring> { static constexpr int value = 9; };
        namespace std { template <> struct hash<Rank<int>> { size_t operator()(Rank<int>) const { return 0; } }; }
        template <class T> constexpr int width = 0;
        template <> constexpr int width<int64_t> = 4;
        template <class T> __device__ int pick() { return 0; }
        template <> __device__ int pick<short>() { return 5; }
        __global__ void k(double* o) {
            o[0] = Rank<int>::value; o[1] = Rank<float>::value; o[2] = Rank<int*>::value;
            o[3] = width<long>; o[4] = pick<short>();
        }
        int main() {}""",
    ),
    "overloads and operators that no kernel names": (
        [2, 30, 8, 3],
        """
        typedef float2 pair;
        inline __host__ __device__ pair operator*(pair a, float b) { return make_float2(a.x * b, a.y * b); }
        __device__ int kind(float) { return 1; }
        __host__ __device__ int kind(double) { return 2; }
        int kind(const char*) { return 3; }
        long measured(int);
        struct Three {};
        constexpr const int* begin(Three) { return nullptr; }
        constexpr const int* end(Three) { return nullptr; }
        __global__ void k(double* o) {
            o[0] = kind(1.0); o[1] = (make_float2(3, 4) * 10).x; o[2] = sizeof(measured(1)); o[3] = 3;
            for (int each : Three()) o[3] = each;
        }""",
    ),
    "constants": (
        [12, 0.5, 5, 2, 3, 7],
        """
        #include <string>
        const int ROWS = 3, COLUMNS = 4;
        const float WHOLE = 2.0f;
        const float HALF = 1 / WHOLE;
        static const dim3 block(16, 16);
        const std::string name = "a";
        constexpr int rounded_up(int a, int b) { return (a + b - 1) / b; }
        enum { FIRST = 1, SECOND } last;
        struct Size { int n; } unused = {1};
        namespace inner { const int ROWS = 7; __device__ int rows() { return ROWS; } }
        __global__ void k(double* o) {
            typedef char name[rounded_up(9, 2)];
            o[0] = ROWS * COLUMNS; o[1] = HALF; o[2] = sizeof(name); o[3] = SECOND;
            o[4] = Size{3}.n; o[5] = inner::rows();
        }""",
    ),
    "the size of a host array": (
        [3],
        """
        float weights[] = {1, 2, 3};
        const int COUNT = sizeof(weights) / sizeof weights[0];
        __global__ void k(double* o) { o[0] = COUNT; }""",
    ),
    "a host class that only names things for kernels": (
        [5],
        """
        #include <fstream>
        class Solver {
            std::ofstream log;
        public:
            struct Step { int size; };
            static constexpr int order = 4;
            Solver() { log << 1; }
        };
        __global__ void k(double* o) { o[0] = Solver::Step{1}.size + Solver::order; }""",
    ),
    "a macro that makes a kernel and its launcher": (
        [4, 7, 4],
        """
        #define HD __host__ __device__
        #define BOTH(name, value) \\
            __global__ void name(double* o) { o[0] = value + grow; o[1] = sizeof(#value); o[2] = __LINE__ - first; } \\
            void launch_##name(double* o) { name<<<1, 1>>>(o); }
        const int grow = 1, first = __LINE__;
        #define grow (grow + 1)
        HD int one() { return 1; }
        BOTH(other, 1)
        BOTH(k,  2.0/ 1)""",
    ),
    "macros and pragmas in host code": (
        [8, 5, 6, 2],
        """
        int main() {
        #define TILE 8
            return __COUNTER__ * 0;
        }
        #pragma pack(push, 1)
        void between();
        struct Tight { char a; int b; };
        #pragma pack(pop)
        _Pragma("pack(push, 2)") int host_variable;
        struct Snug { char a; int b; };
        _Pragma("pack(pop)")
        const int before = __COUNTER__;
        int counted = __COUNTER__;
        __global__ void k(double* o) {
            o[0] = TILE; o[1] = sizeof(Tight); o[2] = sizeof(Snug); o[3] = __COUNTER__ - before;
        }""",
    ),
    "conditions": (
        [1, 2, 3, 4],
        """
        #include <cuda_fp16.h>
        #ifdef __CUDA_FP16_H__
        __device__
        #else
        #error "a library's macro was missed"
        #endif
        int one() { return 1; }
        #if defined(__GNUC__) && __linux__ && !defined(_WIN32) && __has_include(<cstdint>) && !__has_include("absent.h")
        #define TWO 2
        #endif
        #if -1 > 0u
        __global__ void k(double* o) {
        #elif 1
        void k(float) {
        #else
        don't
        #endif
            o[0] = one(); o[1] = TWO;
        #if __CUDA_ARCH__ >= 700 && INT_MAX > 40000
            o[2] = 3;
        #endif
        #define ADD(a, b) a + b
            o[3] = ADD(1,
        #ifndef UNKNOWN
                3
        #endif
            );
        }
        int main() {}""",
    ),
    "code for both sides with host code in it": (
        [3],
        """
        #include <iostream>
        #include <stdexcept>
        template <class T> struct Box {
            T value;
            __host__ __device__ T get() const {
        #ifndef __CUDA_ARCH__
                if (!value) throw std::runtime_error("empty");
        #endif
                return value;
            }
            __host__ __device__ void show() const { std::cout << value; }
        };
        __global__ void k(double* o) { o[0] = Box<int>{3}.get(); }""",
    ),
    "annotations on the prototype alone": (
        [5],
        """
        struct Counter { __device__ int next(); int reset(); };
        int Counter::next() { return 5; }
        int Counter::reset() { return rand(); }
        extern "C" { __global__ void k(double*); void run(); }
        extern "C"__global__ void k(double* o) { o[0] = Counter().next(); }""",
    ),
    "GCC's dialect": (
        [3, 2, 4, 1, 5],
        """
        struct Point { int x, y; };
        #define LARGER(a, b) ({ __typeof__(a) x = (a); (x > b ? x : b); })
        static __const__ int one = 1;
        __global__ void k(double* o) {
            register int three = 3;
            Point named = {.x = 1, .y = 2}, cast = (Point){4, 5};
            __typeof__(cast.x) four = cast.x;
            o[0] = three; o[1] = named.y; o[2] = four; o[3] = ((unsigned __int128)one << 64) >> 64;
            o[4] = LARGER(LARGER(four, 5), three);
        }""",
    ),
    "GCC's other spellings of keywords": (
        [1, 2, 8],
        """
        #define SET(to, value) __asm__ __volatile__("mov.u32 %0, %1;" : "=r"(to) : "n"(value))
        __global__ void k(double* o) {
            __signed int one, two;
            SET(one, 1);
            __asm __volatile("mov.u32 %0, 2;" : "=r"(two));
            o[0] = one; o[1] = two; o[2] = __extension__ __alignof(double);
        }""",
    ),
    "attributes after a type": (
        [16, 5, 1, 16, 6],
        """
        #define PACKED __attribute__((packed))
        typedef struct { float x, y, z; } __attribute__((aligned(16))) Vector;
        struct Record { char c; int i; } PACKED;
        enum Small { ONE } PACKED;
        template <class T> struct Wide { T x; } __align__(16);
        struct Outer { char c; struct { char a; int b; } PACKED; };
        __global__ void k(double* o) {
            o[0] = sizeof(Vector); o[1] = sizeof(Record); o[2] = sizeof(Small); o[3] = alignof(Wide<char>);
            o[4] = sizeof(Outer);
        }""",
    ),
    "macros that are put aside, or name themselves": (
        [1, 4, 2],
        """
        #define V 1
        #pragma push_macro("V")
        #undef V
        #define V 2
        #pragma pop_macro("V")
        #define sqrt(x) sqrt(fabs(x))
        #define NORM(a) sqrt(pow(a, 2))
        __global__ void k(double* o) { double x = o[0] - 4; o[0] = V; o[1] = NORM(x); o[2] = sqrt(x); }""",
    ),
    "comparisons that look like templates": (
        [4, 1, 2],
        """
        constexpr int X = 3, Y = 4, Q = 100;
        constexpr int LOW = X<Y ? X : Y, HIGH = X>Y ? X : Y;
        namespace inner { enum { P = X<Y, Q = Y>X }; __device__ int q() { return Q; } }
        static const float *on_the_host, SCALE = 2;
        __global__ void k(double* o) { o[0] = HIGH; o[1] = inner::q(); o[2] = SCALE; }""",
    ),
    "host members that device code depends on": (
        [3, 1, 48, 4],
        """
        #include <fstream>
        #include <mutex>
        struct Point { float x; Point() {} };
        __constant__ Point points[3];
        struct Named { void print(std::ofstream&) const; };
        template <class T> constexpr auto prints(int) -> decltype(&T::print, true) { return true; }
        template <class T> constexpr bool prints(...) { return false; }
        struct Guarded { std::mutex lock; int n; };
        struct Empty {};
        struct Tagged { [[no_unique_address]] Empty tag; int x; };
        __global__ void k(double* o) {
            o[0] = sizeof(points) / 4; o[1] = prints<Named>(0); o[2] = sizeof(Guarded); o[3] = sizeof(Tagged);
        }""",
    ),
    "the user's own versions of what nvcc gives": (
        [3, 8, 1, 2],
        """
        #undef M_PI
        #define M_PI 3
        #ifndef FLT_EPSILON
        #define FLT_EPSILON 1
        #endif
        #include <cuda.h>
        typedef unsigned int uint;
        typedef unsigned uint32_t;
        struct complex { float re, im; };
        using namespace std;
        namespace mine { typedef short uint; }
        __global__ void k(double* o) {
            o[0] = M_PI; o[1] = sizeof(complex); o[2] = FLT_EPSILON; o[3] = sizeof(mine::uint);
        }
        int main() {}""",
    ),
}

LIBRARIES = {
    "what needs no #include": (
        [float("inf"), 1, 4, 1, 2**31 - 1, 3.141592653589793, 8],
        """
        struct Two { int a; double b; };
        __global__ void k(double* o) {
            constexpr float top = INFINITY; static_assert(offsetof(Two, b) == 8);
            o[0] = top; o[1] = isnan(NAN); o[2] = sizeof(uint); o[3] = sizeof(int64_t) == sizeof(ulong);
            o[4] = INT_MAX; o[5] = M_PI; o[6] = offsetof(Two, b);
        }""",
    ),
    "C's headers": (
        [2**-23, 1.7976931348623157e308, 65535, 2, 8, 3, 4, 1, 8, 4],
        """
        #define NDEBUG
        #include <assert.h>
        #include <float.h>
        #include <math.h>
        #include <stdint.h>
        #include <stdlib.h>
        #include <cuda.h>
        struct Base { __device__ int pow(int a, int b) { return b ? a * pow(a, b - 1) : 1; } };
        __global__ void k(double* o) {
            assert(o == nullptr);
            o[0] = FLT_EPSILON; o[1] = DBL_MAX; o[2] = UINT16_MAX; o[3] = sqrt(4); o[4] = sizeof(pow(2.0f, 3.0));
            o[5] = std::abs(-3); o[6] = sizeof(std::exp(1.0f)); o[7] = sizeof(CUdeviceptr) == sizeof(std::size_t);
            o[8] = sizeof(pow(2.0f, 3)); o[9] = sizeof(std::pow(2.0f, 3.0f)) * Base().pow(1, 2);
        }""",
    ),
    "the platform's macros and GCC's functions": (
        [1, 3, 3, 28, 2],
        """
        #include <endian.h>
        #include <sys/param.h>
        constexpr int SHIFT = __builtin_ctz(8), ZEROS = __builtin_clz(8);
        __global__ void k(double* o) {
        #if __BYTE_ORDER != __BIG_ENDIAN && BYTE_ORDER == LITTLE_ENDIAN && __WORDSIZE == 8 * __SIZEOF_POINTER__
            o[0] = 1;
        #endif
            o[1] = SHIFT; o[2] = MAX(2, 3); o[3] = ZEROS; o[4] = MIN(2, __INT_MAX__);
        }""",
    ),
    "all of C++'s headers at once": (
        [2.5, 3, 1, 7, 12],
        """
        #include <bits/stdc++.h>
        using namespace std;
        struct Two { template <size_t N> __device__ int get() const { return N + 1; } };
        namespace std { template <> struct tuple_size<Two> : integral_constant<size_t, 2> {}; }
        template <> struct std::hash<Two> { size_t operator()(Two) const { return 0; } };
        namespace std { template <size_t N> struct tuple_element<N, Two> { using type = int; }; }
        __global__ void k(double* o) {
            o[0] = max<float>(1, 2.5f); o[1] = min({4, 3, 5}); o[2] = sizeof(max('a', 'b')); o[3] = array<int, 1>{7}[0];
            auto [a, b] = Two();
            o[4] = 10 * a + b;
        }""",
    ),
    "C++'s headers": (
        [1, 1, 2, 7, 5, 32767, 11, 12],
        """
        #include <algorithm>
        #include <array>
        #include <cstdint>
        #include <limits>
        #include <tuple>
        #include <type_traits>
        #include <utility>
        struct Digit {};
        struct Dozen {};
        namespace std { template <> struct numeric_limits<Digit> { static constexpr int digits = 11; }; }
        template <> struct std::numeric_limits<Dozen> { static constexpr int digits = 12; };
        template <class T, bool = sizeof(T) < 4>
        std::enable_if_t<std::is_integral_v<T>, T> __device__ same(T x) { return x; }
        __global__ void k(double* o) {
            o[0] = std::is_same<std::int64_t, long>::value; o[1] = std::is_same_v<uint64_t, size_t>;
            o[2] = std::min(same(2), 3); o[3] = std::array<int, 2>{6, 7}[1];
            auto [a, b] = std::make_tuple(2, 3);
            o[4] = a + std::move(b); o[5] = std::numeric_limits<short>::max();
            o[6] = std::numeric_limits<Digit>::digits; o[7] = std::numeric_limits<Dozen>::digits;
        }""",
    ),
    "using namespace std": (
        [3, 2, 127, 4],
        """
        #include <algorithm>
        #include <cmath>
        #include <iostream>
        #include <limits>
        using namespace std;
        using std::cout;
        __global__ void k(double* o) {
            int count = 4;
            o[0] = sqrt(9.0f); o[1] = min(2, abs(-5)); o[2] = numeric_limits<int8_t>::max();
            o[3] = count < 5 ? count : 0;
        }
        int main() { cout << endl; }""",
    ),
    "CUB, whole": (
        [5, 1],
        """
        #include <cub/cub.cuh>
        #include <cuda_pipeline.h>
        #include <thrust/device_vector.h>
        #if CUB_VERSION < 200000
        #error too old
        #endif
        __global__ void k(double* o) {
            o[0] = cub::BlockReduce<int, 1>().Sum(5); o[1] = cuda::std::is_same_v<cuda::std::int64_t, int64_t>;
        }
        int main() {
            thrust::device_vector<int> x(4); size_t size; cub::DeviceReduce::Sum(nullptr, size, x.data(), x.data(), 4);
        }""",
    ),
    "complex numbers": (
        [5, 1, -1],
        """
        #include <complex>
        #include <cuda/std/complex>
        #ifndef __CUDACC_RTC__
        #define std cuda::std // nvcc has these for the host alone
        #endif
        __global__ void k(double* o) {
            o[0] = std::abs(std::complex<double>(3, 4)); o[1] = std::exp(0.0f);
            o[2] = round(std::pow(std::complex<double>(0, 1), 2.0).real());
        }""",
    ),
    "Thrust's types": (
        [-4, 2, 2, 3],
        """
        #include <thrust/complex.h>
        #include <thrust/sort.h>
        #include <thrust/tuple.h>
        __global__ void k(double* o) {
            thrust::complex<double> z(0, 2);
            o[0] = (z * z).real(); o[1] = thrust::get<1>(thrust::make_tuple(1, 2));
            o[2] = thrust::abs(z); o[3] = thrust::max(2, 3);
        }""",
    ),
    "cuBLAS's header": (
        [1.5, 16],
        """
        #include <cublas_v2.h>
        struct Context { cublasHandle_t handle; cuComplex scale; };
        __global__ void k(double* o) { o[0] = __half2float(__float2half(1.5f)); o[1] = sizeof(Context); }
        void multiply(Context context) { cublasStatus_t status = cublasCreate(&context.handle); }""",
    ),
    "a PyTorch extension": (
        [2048, 2049, 4, 8, 40, 21, 1],
        """
        #include <torch/extension.h>
        #include <ATen/AccumulateType.h>
        #include <ATen/cuda/detail/KernelUtils.h>
        #define BIND(name) m.def(#name, &name);
        __global__ void k(double* o) {
            at::Half big = 2048.0f;
            o[0] = big + at::Half(1.0f); o[1] = big + 1.0f;
            o[2] = sizeof(at::acc_type<c10::BFloat16, true>); o[3] = sizeof(at::acc_type<int, true>);
            o[4] = sizeof(torch::PackedTensorAccessor64<float, 2, torch::RestrictPtrTraits>);
            CUDA_KERNEL_LOOP(i, 7) o[5] += i;
        #if CUDA_VERSION >= 12000
            o[6] = 1;
        #endif
        }
        torch::Tensor run(torch::Tensor x) {
            AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "run", [&] { k<<<1, 1>>>(x.data_ptr<double>()); });
            return x;
        }
        PYBIND11_MODULE(extension, m) { BIND(run) }
        TORCH_LIBRARY(extension, m) { m.def("run", &run); }""",
    ),
}
