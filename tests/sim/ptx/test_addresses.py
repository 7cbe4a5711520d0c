"""Out-of-bounds and misaligned accesses, and use after free."""

import pickle

import numpy as np
import pytest

import cuwire
from cuwire import sim
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from support import build
from support.findings import finding, run

pytestmark = [pytest.mark.simulator("a GPU reports none of this"), pytest.mark.usefixtures("device")]

OUT_OF_BOUNDS = {
    "write": ("out[t + 200] = 1; // !", 56, "write of 4 bytes out of bounds, at offset 1024 .* size is 1024 bytes"),
    "read": ("out[t] = in[t - 1]; // !", 0, "read of 4 bytes out of bounds, at offset -4 of argument 2's"),
    "atomic": ("atomicAdd(out + 5 * t, 1); // !", 52, "atomic update of 4 bytes out of bounds, at offset 1040"),
    "one byte": ("((char*)out)[961 + t] = 1; // !", 63, "write of 1 byte out of bounds, at offset 1024"),
    "far": ("out[t == 9 ? 1LL << 43 : t] = 1; // !", 9, "neither device memory nor pinned"),
    "null": ("*(t == 3 ? (int*)(long)in[0] : out) = 1; // !", 3, "null pointer"),
    "into the next shared array": (
        "__shared__ int a[64], z[64];\n z[t] = 0;\n a[t + 1] = t; // !\n __syncthreads(); out[t] = a[in[1]] + *z;",
        63,
        "offset 256 of the shared variable a, whose size is 256 bytes",
    ),
    "dynamic shared": ("extern __shared__ int d[];\n d[t] = t; // !", 0, "dynamic shared memory, whose size is 0"),
    "local": ("int a[8] = {1, 2};\n a[in[t]] = 1; // !\n out[t] = a[in[1]];", 8, "offset 32 of the local variables"),
    "variable": ("out[t] = table[t]; // !", 10, "offset 40 of the variable table"),
    "constant": ("out[t] = weights[t]; // !", 3, "offset 12 of the variable weights"),
    "malloc": ("int* p = (int*)malloc(8);\n p[in[t]] = 1; // !\n *(int**)out = p;", 2, "memory from malloc"),
}


@pytest.mark.parametrize(("body", "thread", "match"), OUT_OF_BOUNDS.values(), ids=OUT_OF_BOUNDS)
def test_out_of_bounds(body, thread, match):
    error = finding(sim.OutOfBoundsError, match, body, "__device__ int table[10]; __constant__ int weights[3];")
    assert (error.thread, error.status) == ((thread, 0, 0), driver.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS)


def test_the_place_in_a_large_grid_of_three_dimensions():
    body = """if (b == 17 && blockIdx.y == 29 && blockIdx.z == 2)
    if (t == 3 && threadIdx.y == 1 && threadIdx.z == 4) out[256] = 1; // !"""
    error = finding(sim.OutOfBoundsError, "offset 1024", body, grid=(20, 30, 3), block=(5, 2, 6))
    assert (error.block, error.thread) == ((17, 29, 2), (3, 1, 4))


@pytest.mark.parametrize(("inlining", "debug"), [("__forceinline__", False), ("__noinline__", False), ("", True)])
def test_the_line_is_that_of_the_function_with_the_bug(inlining, debug):
    before = f"__device__ {inlining} void bump(int* p) {{\n atomicAdd(p, 1); // !\n}}"
    finding(sim.OutOfBoundsError, r":2 \(called from default_program:6\)", "bump(out + 8 * t);", before, debug=debug)


def test_a_header_of_the_user_and_the_text_of_its_line(tmp_path):
    (tmp_path / "put.cuh").write_text("template <class T> __device__ void put(T* p) {\n  p[4] = 1;\n}")
    (tmp_path / "main.cu").write_text('#include "put.cuh"\ntemplate <class T> __global__ void fill(T* p) { put(p); }')
    cuwire.compile(tmp_path / "main.cu")["fill<float>"][1, 1](array := cuwire.zeros(4, np.float32))
    with pytest.raises(sim.OutOfBoundsError, match=r"(?s)^fill<float>\(\).*p\[4\] = 1;$") as caught:
        array.to_numpy()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.file, copy.line, str(copy)) == (str(tmp_path / "put.cuh"), 2, str(caught.value))


def test_ptx_without_line_information():
    ptx = b""".version 8.0\n.target sm_80\n.address_size 64\n.entry k() {\n.reg .b32 r;\nld.global.u32 r, [8];\n}"""
    cuwire.core.ObjectCode.from_ptx(ptx).get_kernel("k")[1, 1]()
    with pytest.raises(sim.OutOfBoundsError, match="at line 6 of the PTX") as caught:
        cuwire.core.Device().sync()
    assert (caught.value.file, caught.value.line) == (None, None)


@pytest.mark.parametrize(
    ("body", "thread", "multiple"),
    [
        ("*(int*)((char*)out + t) = 1; // !", 1, 4),
        ("((int4*)out)[t] = *(const int4*)(in + 2 * t); // !", 1, 16),
        ("extern __shared__ char s[];\n *(double*)(s + 4 + 8 * t) = 1; // !", 0, 8),
    ],
)
def test_misaligned(body, thread, multiple):
    error = finding(sim.MisalignedError, f"must be a multiple of {multiple}", body, shared_bytes=1024)
    assert (error.thread, error.status) == ((thread, 0, 0), driver.CUresult.CUDA_ERROR_MISALIGNED_ADDRESS)


def test_use_after_free_even_when_there_are_new_allocations(device):
    kernel = cuwire.compile('extern "C" __global__ void set(int* p) { p[threadIdx.x + 2] = 1; }').set
    address = int(cu.cuMemAlloc(256))
    cu.cuMemFree(address)
    other = cuwire.zeros(64, np.int32)
    kernel[1, 8](address)
    with pytest.raises(sim.UseAfterFreeError, match=r"offset 8 of argument 1's device memory.* has been freed"):
        device.sync()
    assert not other.to_numpy().any()


def test_the_heap_of_kernels():
    start = "volatile int* p = (int*)malloc(8); *(volatile int**)out = p; free((void*)p);\n"
    finding(sim.UseAfterFreeError, "memory from malloc", start + "p[0] = 1; // !", block=1)
    finding(sim.UseAfterFreeError, r"free\(\) of", start + "free((void*)p); // !", block=1)
    finding(sim.OutOfBoundsError, "not from malloc", "free(out); // !")
    assert run("void* p = malloc(1 << 30); out[0] = 1 + (p == 0); *(void**)(out + 2) = p;", block=1)[0] == 2


def test_a_pointer_into_a_call_that_has_returned():
    before = "__device__ __noinline__ void leak(volatile int** p) { volatile int a[2] = {1, 2}; *p = a; }"
    body = "volatile int* p; leak(&p);\n out[t] = *p; // !"
    finding(sim.OutOfBoundsError, "every call that is still open", body, before, debug=True)


def test_ordinary_host_memory():
    """In a new process, as malloc() may reuse memory that an earlier test had registered."""
    code = """
        import cuwire, numpy as np, pytest
        host = np.zeros(4, np.int32)
        cuwire.compile('extern "C" __global__ void set(int* p) { *p = 1; }').set[1, 1](host.ctypes.data)
        with pytest.raises(cuwire.sim.OutOfBoundsError, match="neither device memory nor pinned"):
            cuwire.core.Device().sync()
        assert not host.any()
        print("found")
    """
    assert build.run_python(code, CUWIRE_SIMULATE="1").stdout == "found\n"


def test_wild_calls():
    finding(sim.KernelError, "not a function", "((void (*)(int))(long)in[8])(t); // !")
    before = "__device__ __noinline__ int down(int n) {\n return n ? down(n + 2) / (n + 5) : 0; // !\n}"
    finding(sim.KernelError, "nested more than", "out[0] = down(in[1]);", before, block=1)
    finding(sim.OutOfBoundsError, "read of an argument", 'printf("%s", (char*)(long)in[8]); // !')


@pytest.mark.slow
def test_an_atomic_on_the_last_byte_may_use_its_whole_word():
    source = """#include <cuda/atomic>
    __global__ void count(unsigned char* c) { cuda::atomic_ref<unsigned char>(c[threadIdx.x % 3]).fetch_add(1); }"""
    cuwire.compile(source).count[1, 31](counts := cuwire.zeros(3, np.uint8))
    assert counts.to_numpy().tolist() == [11, 10, 10]


def test_the_device_is_usable_after_a_finding():
    finding(sim.OutOfBoundsError, "offset", "out[-1] = 1; // !")
    assert run("out[t] = t;")[:64].tolist() == list(range(64))


def test_the_unused_end_of_a_vector_may_be_out_of_bounds():
    """The compiler reads three neighbours that way."""
    body = """extern __shared__ int d[]; d[0] = d[1] = d[2] = 5; int x, y, z, w;
    asm volatile("ld.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "l"(d) : "memory"); // !
    *out = x + y + z"""
    assert run(body + ";", block=1, shared_bytes=12)[0] == 15
    finding(sim.OutOfBoundsError, "read of 16 bytes", body + " + w;", block=1, shared_bytes=12)
