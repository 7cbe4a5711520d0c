"""cuwire.tune(). The choices differ by a sleep of the stream, so which is fastest doesn't depend on the machine."""

import io
import sys

import numpy as np
import pytest

import cuwire
from cuwire._benchmark import SLEEP
from cuwire.bindings.checked import driver as cu
from cuwire.core import CUDAWarning
from support.build import run_python

N = 64


@pytest.fixture(scope="module")
def module():
    return cuwire.compile("""
    template <int BLOCK> __global__ void twice(const float* x, float* y, int n) {
        static_assert(BLOCK % 2 == 0, "the block must be even");
        if (threadIdx.x < n) y[threadIdx.x] = 2 * x[threadIdx.x];
    }
    struct Job { float* y; };
    __global__ void increment(Job job) { job.y[threadIdx.x] += 1; }""")


@pytest.fixture(autouse=True)
def few_samples(monkeypatch, device):
    monkeypatch.setattr("cuwire._benchmark.BUDGET", 0)


@pytest.fixture
def x():
    return cuwire.to_device(np.arange(1, N + 1, dtype=np.float32))


def sleep(milliseconds):
    cu.cuLaunchHostFunc(0, SLEEP, 1000 * milliseconds)


def is_doubled(y):
    return np.array_equal(y.to_numpy(), 2 * np.arange(1, N + 1))


def test_every_combination_is_timed_and_the_fastest_is_best():
    tuning = cuwire.tune(lambda a, function: sleep(a * function), a=[30, 0], function=iter([2, 1]))
    assert tuning.best["a"] == 0 and len(tuning.trials) == 4
    assert tuning.trials[-1].timing.median >= 0.029
    header, *rows = (line.split() for line in str(tuning).splitlines())
    assert header == ["a", "function", "time"] and [row[0] for row in rows] == ["0", "0", "30", "30"]


def test_a_choice_that_fails_is_passed_over_with_its_reason(module, x):
    def run(block):
        module["twice", block][1, block](x, cuwire.empty(N, np.float32), N)

    tuning = cuwire.tune(run, block=[63, 2048, 64])
    assert tuning.best == {"block": 64}
    *_, odd, large = str(tuning).splitlines()
    assert "the block must be even" in odd and "2048 threads" in large
    with pytest.raises(RuntimeError, match=r"(?s)every choice failed.*must be even.*2048 threads"):
        cuwire.tune(run, block=[63, 2048])


@pytest.mark.parametrize("output", ["kept", "returned", "new"])
def test_a_choice_cannot_pass_with_the_result_of_another(module, x, output):
    kept = cuwire.zeros(N, np.float32)

    def run(n):
        sleep(n // 4)
        module["twice", N][1, N](x, y := cuwire.empty(N, np.float32) if output == "new" else kept, n)
        return None if output == "kept" else y

    if output != "kept":
        assert is_doubled(run(N))
    tuning = cuwire.tune(run, n=[0, N, N // 2, 0], check=(lambda: is_doubled(kept)) if output == "kept" else is_doubled)
    assert [trial.choice["n"] for trial in tuning.trials if trial.timing] == [N]
    assert is_doubled(kept) == (output == "returned")


def test_a_check_that_cannot_fail_is_pointed_out(module, x):
    with pytest.warns(CUDAWarning, match="passes even without"):
        cuwire.tune(lambda: module["twice", N][1, N](x, x, N), check=lambda: True)


def test_arrays_that_are_changed_in_place_are_restored(module, x):
    def check():
        np.testing.assert_array_equal(x.to_numpy(), np.arange(2, N + 2))

    tuning = cuwire.tune(lambda block: module.increment[1, block]({"y": x}), block=[N, 32, N], check=check)
    assert [type(trial.error) for trial in tuning.trials] == [type(None), type(None), AssertionError]
    assert x.to_numpy().tolist() == list(range(1, N + 1))


def test_the_arrays_of_a_replay_are_restored(module, x, device):
    filled, closed = cuwire.zeros(2, "f4"), device.allocate(4, stream=device.default_stream)
    with cuwire.capture() as inner:
        module.increment[1, N // 2]({"y": x[N // 2 :]})
        module.increment[1, 1]({"y": closed})
    with cuwire.capture() as step:
        inner()
        filled.fill(7)
    closed.close()
    tuning = cuwire.tune(lambda n: [step() for _ in range(n)], n=[2, 1], check=lambda: x.item(N - 1) == N + 1)
    assert tuning.best == {"n": 1} and not tuning.trials[1].timing
    assert (x.to_numpy().tolist(), filled.to_numpy().tolist()) == (list(range(1, N + 1)), [0, 0])


@pytest.mark.simulator("a GPU would not notice")
def test_a_finding_of_the_simulator_is_a_reason(module, x):
    tuning = cuwire.tune(lambda block: module.increment[1, block]({"y": x}), block=[N + 1, N])
    assert tuning.best == {"block": N} and isinstance(tuning.trials[1].error, cuwire.sim.KernelError)


@pytest.mark.gpu("the simulator has no time of its own")
def test_a_function_that_compiles_is_timed_without_that(x):
    def run(value):
        cuwire.compile("__global__ void k(float* x) { *x = V; }", define_macro={"V": value}).k[1, 1](x)

    assert not any(trial.timing.includes_host for trial in cuwire.tune(run, value=[1, 2]).trials)
    assert cuwire.tune(lambda: (run(1), x.item(0))).trials[0].timing.includes_host


def test_it_stops_at_a_choice_that_breaks_the_device():
    output = run_python("""
import cuwire
kernel = cuwire.compile("__global__ void k(int n) { if (n == 2) __trap(); }").k
try:
    cuwire.tune(lambda n: kernel[1, 1](n), n=[1, 2, 3])
except Exception as error:
    print(error.__notes__)
""")
    assert "the device failed with n=2" in output.stdout


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_for_a_terminal(monkeypatch, is_terminal):
    monkeypatch.setattr(sys, "stderr", type("Output", (io.StringIO,), {"isatty": lambda self: is_terminal})())
    cuwire.tune(lambda dtype: None, dtype=[np.float16, np.float32])
    assert "Tuning 2 of 2: dtype=float32" in sys.stderr.getvalue() if is_terminal else not sys.stderr.getvalue()


def test_bad_choices():
    with pytest.raises(TypeError, match=r"tile=\[16\]"):
        cuwire.tune(print, tile=16)
    with pytest.raises(ValueError, match="tile has no values"):
        cuwire.tune(print, tile=[])
    with pytest.raises(TypeError, match="takes a function"):
        cuwire.tune(None, tile=[1])
