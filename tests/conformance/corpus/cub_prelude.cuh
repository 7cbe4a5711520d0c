// The CUB of CUDA 12.9 names std::is_pointer, which NVRTC lacks.
#if __CUDACC_VER_MAJOR__ < 13
#include <cuda/std/type_traits>
namespace std {
using cuda::std::is_pointer;
}
#endif
