"""cuwire.capture() with PyTorch's and CuPy's arrays, and with their work."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import cuwire

pytestmark = pytest.mark.gpu("PyTorch and CuPy use the real driver")


@pytest.fixture(params=["torch", "cupy"])
def library(request, device):
    package = pytest.importorskip(request.param)
    if request.param == "cupy":
        side = package.cuda.Stream(non_blocking=True)
        return SimpleNamespace(
            zeros=lambda n=1: package.zeros(n, "f4"), empty_like=package.empty_like, on_side=lambda: side
        )
    side = package.cuda.Stream()
    return SimpleNamespace(
        zeros=lambda n=1: package.zeros(n, device="cuda"),
        empty_like=package.empty_like,
        on_side=lambda: package.cuda.stream(side),
    )


@pytest.mark.parametrize("names_a_stream", [False, True])
def test_replays_are_ordered_with_the_current_stream(library, add, copy, stream, names_a_stream):
    x, y = library.zeros(), library.zeros()
    with cuwire.capture() as step:
        copy(x, y, slow=False)
        add(y, 10)
    step()
    assert y.item() == 10
    with library.on_side():
        for turn in 1, 2:
            add(x, 1)
            step(stream if names_a_stream else None)
            assert y.item() == turn + 10


def test_it_may_allocate_and_slice_in_the_block(library, add, copy):
    x = library.zeros(1 << 23)
    with cuwire.capture() as step:
        for _ in range(3):
            spare = library.empty_like(x)
            copy(x, spare[1:], slow=False)
            add(spare[1:], 1, slow=False)
            copy(spare[1:], x, slow=False)
    del spare
    other = library.zeros(1 << 23)
    step(), step()
    assert (x[0].item(), other.any().item()) == (6, False)


@pytest.mark.parametrize("work", [lambda x: x.__iadd__(1), lambda x: x.item()], ids=["add", "item"])
def test_its_work_raises_and_it_goes_on_afterwards(library, add, work):
    x = library.zeros()
    x += 1
    with pytest.raises(Exception, match="can't record another library's work"), cuwire.capture():
        add(x, 10)
        work(x)
    x += 1
    assert x.item() == 2


def test_its_work_in_another_thread_runs(library, add):
    x = cuwire.zeros(1, "f4")
    with ThreadPoolExecutor(1) as pool, cuwire.capture() as step:
        assert pool.submit(lambda: (library.zeros() + 2).item()).result() == 2
        add(x, 1)
    step()
    assert x.item() == 1


def test_a_tensors_memory_is_kept_when_it_gets_other_data(add):
    torch = pytest.importorskip("torch")
    x = torch.zeros(1, device="cuda")
    with cuwire.capture() as step:
        add(x, 1)
    x.data = torch.ones(1, device="cuda")
    other = torch.zeros(1, device="cuda")
    step()
    assert other.item() == 0
    with pytest.raises(RuntimeError, match="capturing a graph"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.add_(1), step()


def test_tuning_restores_its_arrays(library, add):
    x = library.zeros()
    tuning = cuwire.tune(lambda value: add(x, value, slow=False), value=[2, 1, 0], check=lambda: x.item() == 1)
    assert (tuning.best, x.item()) == ({"value": 1}, 0) and not tuning.trials[1].timing


def test_tuning_restores_its_arrays_after_a_replay(library, add):
    x = library.zeros()
    with cuwire.capture() as step:
        add(x, 1, slow=False)
    cuwire.tune(lambda: step(), check=lambda: x.item() == 1)
    assert x.item() == 0
