"""Arrays of made-up libraries, one for each protocol. Each wraps a DeviceArray's memory."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, PYFUNCTYPE, c_int, c_int32, c_int64, c_uint32, c_uint64, c_void_p, py_object

import numpy as np

make_capsule = PYFUNCTYPE(py_object, c_void_p, ctypes.c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))


def address_of(array):
    return array.__cuda_array_interface__["data"][0]


class Interface:
    """Speaks the CUDA array interface alone."""

    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = {**array.__cuda_array_interface__, "stream": None, **changes}


class Producer:
    """Speaks DLPack alone."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **request):
        return self.array.__dlpack__(**request)


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


Deleter = CFUNCTYPE(None, c_void_p)


class Versioned(ctypes.Structure):
    _fields_ = (("version", c_uint32 * 2), ("manager", c_void_p), ("deleter", Deleter), ("flags", c_uint64))
    _fields_ += (("tensor", Tensor),)


@PYFUNCTYPE(c_int, py_object, POINTER(c_void_p))
def _export(array, out):
    Exchanged.exported += 1
    out[0] = ctypes.addressof(array.managed)
    return 0


@PYFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))
def _current_stream(device_type, device, out):
    out[0] = Exchanged.stream
    return 0


@Deleter
def _delete(managed):
    Exchanged.deleted += 1


_API = (c_uint64 * 7)(1 | 3 << 32, 0, 0, ctypes.cast(_export, c_void_p).value, 0, 0)
_API[6] = ctypes.cast(_current_stream, c_void_p).value
_API_NAME = b"dlpack_exchange_api"


class Exchanged:
    """Speaks DLPack's C exchange API, and so has a current stream, as PyTorch does."""

    __dlpack_c_exchange_api__ = make_capsule(ctypes.addressof(_API), _API_NAME, None)
    stream = exported = deleted = 0

    def __init__(self, array, *, strides=None, byte_offset=0, readonly=False):
        self.array = array
        shape = (c_int64 * array.ndim)(*array.shape)
        code = "iuf".index(np.dtype(array.dtype).kind)
        tensor = Tensor(address_of(array), 2, array.device.device_id, array.ndim, code, 8 * array.dtype.itemsize, 1)
        tensor.shape, tensor.byte_offset = shape, byte_offset
        if strides:
            tensor.strides = (c_int64 * array.ndim)(*strides)
        self.managed = Versioned((1, 3), None, _delete, int(readonly), tensor)
