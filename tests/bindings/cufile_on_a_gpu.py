"""cuFile's transfers on a real GPU. test_cufile.py runs this in a process of its own."""

import ctypes
import os
from pathlib import Path

import numpy as np
import pytest

import cuwire
from cuwire import core
from cuwire.bindings import cufile

PART, PARTS = 1 << 16, 4
SIZE = PART * PARTS
path = Path(os.environ["FOLDER"], "data")
random = np.random.default_rng(0)

core.Device(0).set_current()
cufile.driver_open()
cufile.set_stats_level(3)
cufile.stats_start()
descr = cufile.Descr(type=cufile.FileHandleType.OPAQUE_FD)
descr.handle.fd = os.open(path, os.O_CREAT | os.O_RDWR)
file = cufile.handle_register(descr)


def fresh():
    """New data, the same on the device, and zeros there to read into."""
    data = random.integers(0, 256, SIZE, np.uint8)
    arrays = cuwire.to_device(data), cuwire.zeros(SIZE, np.uint8)
    core.Device(0).sync()
    return data.tobytes(), *arrays


def address(array):
    return array.__cuda_array_interface__["data"][0]


def plain():
    data, source, target = fresh()
    cufile.buf_register(address(source), SIZE, 0)
    assert cufile.write(file, address(source), SIZE, 0, 0) == SIZE
    cufile.buf_deregister(address(source))
    assert cufile.read(file, address(target), SIZE - PART, 0, PART) == SIZE - PART
    assert (path.read_bytes(), target.to_numpy().tobytes()) == (data, bytes(PART) + data[:-PART])


def run_batch(opcode, array):
    params, events, done = cufile.IOParams(PARTS), cufile.IOEvents(PARTS), {}
    params.mode, params.opcode, params.fh, params.cookie = cufile.BatchMode.BATCH, opcode, file, range(PARTS)
    params.u.batch.dev_ptr_base, params.u.batch.size_ = address(array), PART
    params.u.batch.file_offset = params.u.batch.dev_ptr_offset = np.arange(PARTS) * PART
    batch = cufile.batch_io_set_up(PARTS)
    cufile.batch_io_submit(batch, PARTS, params, 0)
    while len(done) < PARTS:
        count = ctypes.c_uint(PARTS)
        cufile.batch_io_get_status(batch, PARTS - len(done), count, events, None)
        done |= {event.cookie: (event.status, event.ret) for event in events[: count.value]}
    cufile.batch_io_destroy(batch)
    assert done == dict.fromkeys(range(PARTS), (cufile.Status.COMPLETE, PART))


def batched():
    data, source, target = fresh()
    run_batch(cufile.Opcode.WRITE, source)
    run_batch(cufile.Opcode.READ, target)
    assert path.read_bytes() == target.to_numpy().tobytes() == data


def streamed():
    data, source, target = fresh()
    stream = core.Device(0).create_stream()
    numbers = np.array([SIZE, 0, 0, 0], np.int64)
    size, zero, written, read = range(numbers.ctypes.data, numbers.ctypes.data + numbers.nbytes, 8)
    cufile.stream_register(stream.handle, 0)
    cufile.write_async(file, address(source), size, zero, zero, written, stream.handle)
    cufile.read_async(file, address(target), size, zero, zero, read, stream.handle)
    stream.sync()
    cufile.stream_deregister(stream.handle)
    assert numbers.tolist() == [SIZE, 0, SIZE, SIZE]
    assert path.read_bytes() == target.to_numpy().tobytes() == data


def statistics():
    _, _, target = fresh()
    cufile.stats_reset()
    cufile.read(file, address(target), PART, 0, 0)
    one, two, three = cufile.StatsLevel1(), cufile.StatsLevel2(), cufile.StatsLevel3()
    cufile.get_stats_l1(one)
    cufile.get_stats_l2(two.ptr)
    cufile.get_stats_l3(three)
    cufile.stats_stop()
    assert (one.read_ops.ok, one.read_bytes, two.basic.read_bytes) == (1, PART, PART)
    assert two.read_size_kb_hist.sum() == three.detailed.read_size_kb_hist.sum() == 1
    assert three.per_gpu_stats[: three.num_gpus]["read_bytes"].sum() == PART


def closing():
    cufile.handle_deregister(file)
    with pytest.raises(cufile.cuFileError, match="read failed with"):
        cufile.read(file, address(fresh()[2]), PART, 0, 0)
    assert cufile.use_count() > 0
    cufile.driver_close()
    assert cufile.use_count() == 0


for case in (plain, batched, streamed, statistics, closing):
    case()
    print(case.__name__, flush=True)
