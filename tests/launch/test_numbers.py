"""Scalars, vectors and structs as kernel arguments."""

import ctypes
import enum
import pickle
import struct

import numpy as np
import pytest

import cuwire
from cuwire.bindings import driver
from support import echo

pytestmark = pytest.mark.usefixtures("device")
both = pytest.mark.parametrize("launch", [echo.strict, echo.lenient])


class Pair(ctypes.Structure):
    _fields_ = (("a", ctypes.c_float), ("b", ctypes.c_int))


class Level(enum.IntEnum):
    HIGH = 1


INTEGERS = {"signed char": "b", "unsigned char": "B", "short": "h", "unsigned short": "H"}
INTEGERS |= {"int": "i", "unsigned int": "I", "long long": "q", "unsigned long": "Q"}


@both
@pytest.mark.parametrize("type_", INTEGERS)
def test_integers_pass_up_to_their_limits_and_no_further(launch, type_):
    kernel, limits = echo.kernel(type_), np.iinfo(INTEGERS[type_])
    for value in (limits.min, limits.max, True, Level.HIGH):
        assert launch(kernel, value) == struct.pack(INTEGERS[type_], value)
    for value in (limits.min - 1, limits.max + 1, 2**70):
        with pytest.raises(OverflowError, match=rf"echo\(\) argument 2 \({type_}\): expected a value from .* {value}"):
            launch(kernel, value)


@both
@pytest.mark.parametrize(
    ("type_", "value", "expected"),
    [
        ("float", 2.0, struct.pack("f", 2)),
        ("float", 2, struct.pack("f", 2)),
        ("float", 2**70, struct.pack("f", 2**70)),
        ("float", float("-inf"), struct.pack("f", float("-inf"))),
        ("float", np.float64(0.1), struct.pack("f", 0.1)),
        ("float", np.float16(0.5), struct.pack("f", 0.5)),
        ("float", np.array(1.5), struct.pack("f", 1.5)),
        ("double", np.float32(0.5), struct.pack("d", 0.5)),
        ("double", ctypes.c_int(-3), struct.pack("d", -3)),
        ("double", np.int64(3), struct.pack("d", 3)),
        ("double", np.ma.array(3), struct.pack("d", 3)),
        ("float", ctypes.c_int(3), struct.pack("f", 3)),
        ("__nv_bfloat16", np.float16(1), b"\x80\x3f"),
        ("cuda::std::complex<float>", np.float64(1), struct.pack("2f", 1, 0)),
        ("int", np.int64(-7), struct.pack("i", -7)),
        ("int", np.True_, struct.pack("i", 1)),
        ("long long", ctypes.c_byte(-1), struct.pack("q", -1)),
        ("unsigned long", driver.CUtexObject(9), struct.pack("Q", 9)),
        ("bool", True, b"\1"),
        ("char", ctypes.c_char(b"a"), b"a"),
        ("Mode", 1, struct.pack("h", 1)),
        ("__half", 1.5, np.float16(1.5).tobytes()),
        ("__half", np.float32(-2), np.float16(-2).tobytes()),
        ("__nv_bfloat16", 1.0, b"\x80\x3f"),
        ("__nv_bfloat16", 1 + 2**-8, b"\x80\x3f"),  # a tie goes to even
        ("__nv_bfloat16", 1 + 2**-8 + 2**-40, b"\x81\x3f"),  # and this is no tie
        ("cuda::std::complex<float>", 1 + 2j, struct.pack("2f", 1, 2)),
        ("cuda::std::complex<double>", np.complex64(3j), struct.pack("2d", 0, 3)),
        ("cuda::std::complex<double>", 4, struct.pack("2d", 4, 0)),
        ("float2", 1 + 2j, struct.pack("2f", 1, 2)),
        ("float4", (1, 2.5, np.float32(3), 4), struct.pack("4f", 1, 2.5, 3, 4)),
        ("uchar3", [1, 2, 255], b"\1\2\xff"),
        ("__half2", (1, 2), np.array([1, 2], np.float16).tobytes()),
        ("int2", bytes(range(8)), bytes(range(8))),
        ("Pair", Pair(1.5, 2), struct.pack("fi", 1.5, 2)),
        ("Pair", np.array([(1.5, 2)], "f4,i4")[0], struct.pack("fi", 1.5, 2)),
        ("Pair", np.array([(1.5, 2)], "f4,i4"), struct.pack("fi", 1.5, 2)),
        ("int2", driver.CUmemLocation(type=1, id=2), struct.pack("ii", 1, 2)),
        ("const float*", None, bytes(8)),
        ("const float*", 2**63 + 1, struct.pack("Q", 2**63 + 1)),
        ("const float*", driver.CUdeviceptr(16), struct.pack("Q", 16)),
        ("const float*", ctypes.c_void_p(16), struct.pack("Q", 16)),
        ("const float*", np.uint64(16), struct.pack("Q", 16)),
    ],
)
def test_values_convert_to_the_declared_type(launch, type_, value, expected):
    assert launch(echo.kernel(type_), value) == expected


@both
@pytest.mark.parametrize(
    ("type_", "value", "error", "message"),
    [
        ("int", 2.0, TypeError, "expected an integer, got float 2.0"),
        ("int", np.float64(2), TypeError, "expected an integer, got numpy.float64 2.0"),
        ("int", np.int64(2**32 + 1), OverflowError, "got numpy.int64 4294967297"),
        ("int", np.uint64(2**63), OverflowError, "expected a value from"),
        ("int", None, TypeError, "expected a number, got None"),
        ("int", "1", TypeError, "expected a number, got str '1'"),
        ("int", np.zeros(3, np.int32), TypeError, "expected a number, got numpy.ndarray"),
        ("int", np.float32(2), TypeError, "expected an integer"),
        ("long long", ctypes.c_double(2), TypeError, "expected an integer"),
        ("const float*", np.float64(2), TypeError, "expected an address"),
        ("double", np.ma.masked, TypeError, "the value is masked"),
        ("Pair", np.ma.array([(1, 2)], "f4,i4", mask=[(0, 1)])[0], TypeError, "the value is masked"),
        ("bool", 2, OverflowError, "from 0 to 1"),
        ("float", 1e39, OverflowError, "too large"),
        ("float", 1j, TypeError, "expected a real number"),
        ("float", np.complex64(1), TypeError, "expected a real number"),
        ("__half", 1e5, OverflowError, "too large"),
        ("__nv_bfloat16", 3.4e38, OverflowError, "too large"),
        ("float4", (1, 2), TypeError, "expected a tuple of 4 numbers"),
        ("uchar3", (1, 2, 256), OverflowError, "field z (unsigned char): expected a value from 0 to 255"),
        ("Pair", bytes(7), TypeError, "expected 8 bytes, not 7"),
        ("Pair", 1, TypeError, "expected a dict, a tuple, a dataclass or a record with the fields a, b"),
        ("const float*", 1.0, TypeError, "expected an address or an array"),
        ("const float*", -1, OverflowError, "expected a value from 0"),
        ("const float*", [1.0], TypeError, "expected an array on the device"),
    ],
)
def test_bad_values_name_the_kernel_position_type_and_value(launch, type_, value, error, message):
    with pytest.raises(error) as caught:
        launch(echo.kernel(type_), value)
    assert str(caught.value).startswith((f"echo() argument 2 ({type_}): ", f"echo() argument 2 ({type_}), field z "))
    assert message in str(caught.value)


@both
def test_a_numpy_scalar_that_offers_dlpack_is_still_a_value(launch):
    class Offering(np.uint64):  # as all do in NumPy 2.6
        def __dlpack__(self, **options):
            return np.array(self).__dlpack__(**options)

    for type_ in ("const void*", "float*", "unsigned long"):
        assert launch(echo.kernel(type_), Offering(2**63)) == struct.pack("Q", 2**63)
    with pytest.raises(OverflowError, match="Offering 256"):
        launch(echo.kernel("unsigned char"), Offering(256))


@both
def test_the_count_is_checked(launch):
    with pytest.raises(TypeError, match=r"echo\(unsigned char\*, int, float\) takes 3 arguments, got 2"):
        launch(echo.kernel("int", "float"), 1)


@both
def test_mixed_alignments(launch):
    kernel = echo.kernel("char", "double", "short", "float4", "bool", *["int"] * 59)
    expected = struct.pack("=bdh4f?59i", 1, 2, 3, 4, 5, 6, 7, True, *range(59))
    assert launch(kernel, 1, 2, 3, (4, 5, 6, 7), True, *range(59)) == expected


def test_only_core_launch_passes_an_integer_of_the_other_sign_bit_for_bit():
    kernel = echo.kernel("float", "unsigned int")
    assert echo.lenient(kernel, np.int32(2), ctypes.c_int(-1)) == struct.pack("fi", 2, -1)
    assert echo.strict(kernel, np.int32(2), 0) == struct.pack("fi", 2, 0)
    with pytest.raises(OverflowError):
        echo.strict(kernel, 0, ctypes.c_int(-1))


def test_with_only_sizes_known():
    kernel, expected = echo.bare_kernel("float", "int", "short"), struct.pack("=fih", 2, -1, 3)
    assert echo.lenient(kernel, 2.0, 2**32 - 1, 3) == echo.lenient(kernel, 2.0, -1, np.int64(3)) == expected
    with pytest.raises(OverflowError, match=r"argument 3 \(4 bytes of unknown type\)"):
        echo.lenient(kernel, 2.0, 2**32 + 1, 3)
    assert echo.strict(kernel, np.float32(2), ctypes.c_int(-1), np.int16(3)) == expected
    for guess in (2.0, np.float64(2)):
        with pytest.raises(TypeError, match="not known, so it needs a NumPy or ctypes scalar of 4 bytes"):
            echo.strict(kernel, guess, np.int32(0), np.int16(0))


def test_a_mangled_name_gives_the_types_of_a_bare_cubin():
    code = cuwire.object_code(cuwire.compile(echo.source("float", "unsigned int", linkage="")))
    kernel = cuwire.core.ObjectCode.from_cubin(code.code).get_kernel("_Z4echoPhfj")
    assert echo.strict(kernel, 2, 3) == struct.pack("fI", 2, 3)
    with pytest.raises(OverflowError, match=r"echo\(\) argument 3 \(unsigned int\)"):
        echo.strict(kernel, 2, -1)


def test_what_was_learned_survives_pickling():
    kernel = pickle.loads(pickle.dumps(echo.kernel("unsigned int")))
    with pytest.raises(OverflowError, match="unsigned int"):
        echo.strict(kernel, -1)


def test_bare_ptx_gives_float_or_integer_but_not_the_sign():
    ptx = b""".version 8.0
        .target sm_80
        .address_size 64
        .visible .entry echo(.param .u64 out, .param .f32 a, .param .u32 b) {
            .reg .b64 %out; .reg .b32 %a, %b;
            ld.param.u64 %out, [out]; ld.param.b32 %a, [a]; ld.param.b32 %b, [b];
            st.b32 [%out], %a; st.b32 [%out+4], %b; ret;
        }"""
    kernel = cuwire.core.ObjectCode.from_ptx(ptx).get_kernel("echo")
    assert echo.strict(kernel, 2, -1) == echo.strict(kernel, 2.0, 2**32 - 1) == struct.pack("fi", 2, -1)
    with pytest.raises(TypeError, match="expected an integer"):
        echo.strict(kernel, 2, 1.0)
