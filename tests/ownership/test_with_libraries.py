"""The rule with PyTorch, CuPy and JAX themselves."""

import gc
import os

import numpy as np
import pytest

import cuwire

pytestmark = pytest.mark.gpu("they use the real driver")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def ours(value, **placement):
    return cuwire.to_device(np.full(1, value, "f4"), **placement)


def hold_up(torch):
    torch.cuda._sleep(40_000_000)


def test_a_tensor_and_its_array_are_ordered_both_ways(torch, add, stream):
    for _ in range(2):  # the first use of PyTorch's kernels loads them, which waits
        x = ours(1)
        with torch.cuda.stream(torch.cuda.Stream()):
            tensor = torch.from_dlpack(x)
            hold_up(torch), tensor.mul_(2)
            assert x.to_numpy() == 2
            add(x, 1, stream)
            assert (tensor + 0).item() == 3
        hold_up(torch), tensor.mul_(2)  # on a stream that it did not name
        assert x.to_numpy() == 6


def test_a_temporary_outlasts_pytorchs_kernel(torch, device):
    for _ in range(2):
        out = torch.zeros(1, device="cuda")
        device.sync()
        with torch.cuda.stream(torch.cuda.Stream()):
            hold_up(torch), torch.add(torch.from_dlpack(ours(3)), 0, out=out)
        junk = [cuwire.zeros(1, "f4") for _ in range(8)]
        device.sync()
        assert (out.item(), junk[0].to_numpy()) == (3, 0)


def test_cupys_stream_may_go_before_its_array(cupy, add):
    x = ours(1)
    with cupy.cuda.Stream(non_blocking=True):
        theirs = cupy.from_dlpack(x)
        add(theirs, 2)
    gc.collect()
    add(x, 1, slow=False)
    del theirs
    assert x.to_numpy() == 4


@pytest.mark.parametrize("take", ["from_dlpack", "asarray", "array"])
def test_jax_takes_an_array_and_launches_stay_asynchronous(add, stream, take):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    numpy = pytest.importorskip("jax.numpy")
    x = ours(1)
    add(x, 2, stream)
    theirs = getattr(numpy, take)(x)
    assert (theirs + 0).item() == 3
    add(x, 0, stream)
    assert not stream.record().is_done


def test_a_later_kernel_does_not_change_what_jax_has_converted(add, device):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    theirs = pytest.importorskip("jax.numpy").asarray(x := ours(1))
    add(x, 2)
    device.sync()
    assert (theirs.item(), x.item()) == (1, 3)


def test_jax_keeps_a_temporary_alive(device):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    theirs = pytest.importorskip("jax.numpy").asarray(ours(3))
    junk = [cuwire.zeros(1, "f4") for _ in range(8)]
    device.sync()
    assert (theirs.item(), junk[0].item()) == (3, 0)


def test_a_launch_on_pinned_tensors_alone_goes_on_pytorchs_stream(torch, copy, device):
    for _ in range(2):
        source, target, three = torch.zeros(1).pin_memory(), torch.zeros(1).pin_memory(), torch.full([1], 3.0).cuda()
        device.sync()
        with torch.cuda.stream(side := torch.cuda.Stream()):
            hold_up(torch), source.copy_(three, non_blocking=True)
            copy(source, target)
            side.synchronize()
        assert target.item() == 3


def test_arrays_alone_and_mixed_join_pytorchs_capture(torch, add, copy, device):
    x, tensor, graph = ours(0), torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        scratch = cuwire.zeros(1, "f4")
        add(scratch, 5), add(x, 1), copy(scratch, tensor)
    del scratch
    for _ in range(3):
        graph.replay()
    assert (x.to_numpy(), tensor.item()) == (3, 5)


def test_arrays_alone_and_mixed_join_cupys_capture(cupy, add, copy, device):
    x, theirs = ours(0), cupy.zeros(1, "f4")
    device.sync()
    with cupy.cuda.Stream(non_blocking=True) as side:
        side.begin_capture()
        add(x, 1), copy(x, theirs)
        graph = side.end_capture()
        for _ in range(3):
            graph.launch()
        assert (x.to_numpy(), theirs.item()) == (3, 3)
