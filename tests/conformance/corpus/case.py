"""One kernel of the corpus with its launch and arguments: how it is built, run and compared."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

import cuwire
from conformance import noise, records
from conformance.comparing import Tolerance, differing
from cuwire.core._tensor_map import TensorMapSwizzle
from cuwire.core.utils import StridedMemoryView

FOLDER = Path(__file__).parent
BUILDS = {"cubin": {}, "debug": {"debug": True}, "fast": {"use_fast_math": True}, "ptx": {"arch": "compute_80"}}
BUILDS |= {"sm_90a": {"arch": "sm_90a"}, "sm_90a debug": {"arch": "sm_90a", "debug": True}}
SPECIALS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, math.inf, -math.inf, math.nan, 1e-40, 1e30]


@dataclass
class Array:
    """An argument in device memory, made from a seed."""

    make: Callable
    is_output: bool = False


class Mapped(Array):
    """An array that the kernel gets a tensor map of. The swizzle is in bytes."""

    def __init__(self, array, shape, box, swizzle=0):
        super().__init__(array.make, array.is_output)
        self.shape, self.box, self.swizzle = shape, box, swizzle

    def tensor_map(self, array):
        view = StridedMemoryView.from_any_interface(array.reshape(self.shape), stream_ptr=-1)
        swizzle = TensorMapSwizzle[f"SWIZZLE_{self.swizzle}B" if self.swizzle else "NONE"]
        return view.as_tensor_map(options={"box_dim": self.box, "swizzle": swizzle})


def out(dtype, count, fill=0):
    return Array(lambda seed: np.full(count, fill, dtype), is_output=True)


def inout(array):
    return Array(array.make, is_output=True)


def bits(dtype, count):
    return Array(lambda seed: noise.bits(count, seed).astype(dtype))


def ints(count, low=0, high=100, dtype="i4"):
    return Array(lambda seed: noise.integers(count, low, high, seed).astype(dtype))


def reals(count, low=-1, high=1, dtype="f4"):
    return Array(lambda seed: noise.reals(count, low, high, seed).astype(dtype))


def edgy(count, low, high, dtype="f4"):
    """Reals with the special values among them, at places that depend on the seed."""

    def make(seed):
        values = noise.reals(count, low, high, seed)
        values[np.argsort(noise.bits(count, (seed, "places")))[: len(SPECIALS)]] = SPECIALS
        with np.errstate(over="ignore"):
            return values.astype(dtype)

    return Array(make)


@cache
def module(file, build):
    return cuwire.compile(FOLDER / file, device_int128=True, disable_warnings=True, **BUILDS[build])


@cache
def code_of(file):
    """Without comments and layout, which may change with no need for a new record."""
    text = (FOLDER / "common.cuh").read_text() + (FOLDER / file).read_text()
    text += (FOLDER / "tensor_cores.cuh").read_text() * ("tensor_cores.cuh" in text)
    return " ".join(re.sub(r"//.*", "", text).split())


@dataclass
class Case:
    kernel: str
    grid: int | tuple
    block: int | tuple
    arguments: list
    tolerance: Tolerance | None = None  # for floats; with none they must agree bit for bit, as integers always must
    shared_bytes: int = 0
    is_cooperative: bool = False
    builds: tuple | None = None  # if not all of its file's
    file: str = ""
    build: str = "cubin"

    @property
    def name(self):
        return f"{self.file.removesuffix('.cu')}.{self.kernel}" + ("" if self.build == "cubin" else f"-{self.build}")

    def values(self):
        """The arguments on the host."""
        return [x.make((self.kernel, at)) if isinstance(x, Array) else x for at, x in enumerate(self.arguments)]

    def digest(self):
        launch = self.grid, self.block, self.shared_bytes, self.is_cooperative
        return records.digest(code_of(self.file), BUILDS[self.build], launch, *self.values())

    def run(self):
        """Returns the outputs."""
        kernel = getattr(module(self.file, self.build), self.kernel)
        values = [cuwire.to_device(x) if isinstance(x, np.ndarray) else x for x in self.values()]
        device = cuwire.core.Device()
        if self.is_cooperative:
            config = cuwire.core.LaunchConfig(grid=self.grid, block=self.block, is_cooperative=True)
            cuwire.core.launch(device.default_stream, config, kernel, *values)
        else:
            pairs = zip(values, self.arguments, strict=True)
            given = [spec.tensor_map(x) if isinstance(spec, Mapped) else x for x, spec in pairs]
            kernel[self.grid, self.block, None, self.shared_bytes](*given)
        device.sync()
        return [x.to_numpy() for x, spec in zip(values, self.arguments, strict=True) if getattr(spec, "is_output", 0)]

    def disagreement(self, expected, actual):
        """Describes the first few elements that differ, if any do."""
        lines = []
        for number, (wanted, got) in enumerate(zip(expected, actual, strict=True)):
            wrong = np.flatnonzero(differing(wanted, got, self.tolerance))
            if len(wrong):
                lines.append(f"{self.name}, output {number}: {len(wrong)} of {len(wanted)} differ")
                lines += [f"    [{at}] expected {wanted[at]!s}, got {got[at]!s}" for at in wrong[:6]]
        return "\n".join(lines) or None
