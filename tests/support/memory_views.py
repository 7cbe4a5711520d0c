"""Device memory with NumPy's contents, for tests that run on either `core`."""

import numpy as np

from support import api


def pinned(data):
    """A buffer with a copy of the data, and an array over it."""
    buffer = api.core.LegacyPinnedMemoryResource().allocate(data.nbytes)
    array = np.from_dlpack(buffer).view(data.dtype).reshape(data.shape)
    array[...] = data
    return buffer, array


def upload(data, stream):
    host, _ = pinned(data)
    buffer = host.copy_to(stream.device.allocate(data.nbytes, stream=stream), stream=stream)
    stream.sync()
    return buffer


def download(buffer, dtype, stream):
    host, array = pinned(np.zeros(buffer.size, np.uint8))
    buffer.copy_to(host, stream=stream)
    stream.sync()
    return array.view(dtype).copy()
