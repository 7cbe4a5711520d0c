"""One form of an instruction that works on a whole tile: its kernel, its inputs, and how it is compared."""

import math
import re
from dataclasses import dataclass

import ml_dtypes
import numpy as np

import cuwire
from conformance import noise, records
from conformance.comparing import Tolerance, differing
from cuwire.bindings.checked import driver

TILE_BYTES = 40 << 10
FLOATS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "f32": np.float32,
    "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}
PROLOGUE = f"""\
.shared .align 1024 .b8 tile[{TILE_BYTES}];
.shared .align 8 .b64 barrier;
.reg .b32 %t, %id, %tile, %bar, %x, %y, %z, %a<8>, %b<8>, %c<8>, %d<128>;
.reg .f64 %fa<8>, %fb<8>, %fc<8>, %fd<8>;
.reg .b64 %in, %out, %map, %p, %q, %w;
.reg .pred %first, %test;
mov.u32 %t, %tid.x; mov.u32 %x, %ntid.x; mov.u32 %y, %ctaid.y; mov.u32 %z, %nctaid.x; mov.u32 %id, %ctaid.x;
mad.lo.u32 %id, %y, %z, %id; mad.lo.u32 %id, %id, %x, %t;
setp.eq.u32 %first, %t, 0;
mov.u32 %tile, tile; mov.u32 %bar, barrier;
ld.param.u64 %in, [inputs]; ld.param.u64 %out, [outputs]; ld.param.u64 %map, [map];"""


def bits_in(kind):
    return 8 if kind in ("e4m3", "e5m2") else int(re.search(r"\d+", kind)[0])


def filling(kind, size, style, seed):
    """`size` bytes of a PTX type. Sums of products of the style "whole" are exact in any order."""
    if kind not in FLOATS:
        values = noise.bits(size // 4, seed).astype(np.uint32)
        return (values % 4096 + (2**31 - 2048) if style == "limits" else values).view(np.uint8)
    count, dtype = size * 8 // bits_in(kind), FLOATS[kind]
    values = noise.integers(count, -3, 4, seed) if style == "whole" else noise.reals(count, -2, 2, seed)
    if style == "tiny":
        values *= float(ml_dtypes.finfo(dtype).smallest_normal) / 2
    if style == "odd":
        values[noise.integers(3, 0, count, (seed, "places"))] = math.inf, -math.inf, math.nan
    return values.astype(dtype).view(np.uint8)


def vector(name, count):
    return "{" + ", ".join(f"%{name}{at}" for at in range(count)) + "}"


def fetch(name, count, start, threads=32):
    """Loads %name0, %name1... from the inputs. Those of the f64 registers start with f."""
    size = 8 if name[0] == "f" else 4
    loads = (f"ld.global.b{8 * size} %{name}{at}, [%p+{start + at * threads * size}];" for at in range(count))
    return f"mad.wide.u32 %p, %t, {size}, %in; {' '.join(loads)}"


def keep(name, count):
    """Stores them as the outputs, each thread's together."""
    size = 8 if name[0] == "f" else 4
    stores = (f"st.global.b{8 * size} [%p+{at * size}], %{name}{at};" for at in range(count))
    return f"mad.wide.u32 %p, %id, {size * count}, %out; {' '.join(stores)}"


def each_word(size, body):
    """The block runs the body for each word, whose offset is in %x."""
    return f"""{{ mul.lo.u32 %x, %t, 4; again: setp.ge.u32 %test, %x, {size}; @%test bra done;
    {body} mov.u32 %y, %ntid.x; mad.lo.u32 %x, %y, 4, %x; bra again; done: }}"""


def stage(size, start=0):
    """Copies inputs to the start of the tile."""
    body = (
        f"mad.wide.u32 %p, %x, 1, %in; ld.global.b32 %z, [%p+{start}]; add.u32 %y, %x, %tile; st.shared.b32 [%y], %z;"
    )
    return f"{each_word(size, body)} bar.sync 0;"


def dump(size):
    """Copies the start of each block's tile to the outputs."""
    place = f"mov.u32 %y, %ctaid.x; mad.lo.u32 %y, %y, {size}, %x; mad.wide.u32 %p, %y, 1, %out;"
    return "bar.sync 0; " + each_word(
        size, f"add.u32 %y, %x, %tile; ld.shared.b32 %z, [%y]; {place} st.global.b32 [%p], %z;"
    )


@dataclass(frozen=True)
class TensorMap:
    """The axes are in the driver's order, the fastest first."""

    kind: str
    shape: tuple
    strides: tuple
    box: tuple
    steps: tuple | None = None
    swizzle: int = 0
    fills_nan: bool = False

    def over(self, array):
        kind = driver.CUtensorMapDataType[f"CU_TENSOR_MAP_DATA_TYPE_{self.kind}"]
        lists = self.shape, self.strides or [0], self.box, self.steps or (1,) * len(self.box)
        address = array.__cuda_array_interface__["data"][0]
        made = driver.cuTensorMapEncodeTiled(
            kind, len(self.box), address, *map(list, lists), 0, self.swizzle, 0, int(self.fills_nan)
        )
        return bytes(made)


@dataclass
class TileForm:
    name: str
    code: str
    inputs: list  # of arrays of bytes, which lie one after another
    outputs: int | np.ndarray  # how many bytes of zeros they start as, or those bytes
    kind: str = "u32"  # of the outputs
    arch: int = 80
    threads: int = 32
    grid: tuple = (1, 1, 1)
    cluster: tuple | None = None
    tensor_map: TensorMap | None = None  # of the inputs or, for a store, of the outputs
    tolerance: Tolerance | None = None

    @property
    def opcode(self):
        return re.match(r"\w+", self.name)[0]

    def entry(self, symbol):
        head = f".visible .entry {symbol}(.param .u64 inputs, .param .u64 outputs, .param .u64 map)"
        shape = ".reqnctapercluster {}, {}, {}".format(*self.cluster) if self.cluster else ""
        return "\n".join([head, shape, "{", PROLOGUE, self.code, "ret;", "}", ""])

    def arrays(self):
        outputs = np.zeros(self.outputs, np.uint8) if isinstance(self.outputs, int) else self.outputs
        return np.concatenate([np.zeros(0, np.uint8), *self.inputs, np.zeros(16, np.uint8)]), outputs

    def digest(self):
        return records.digest(self.entry("form"), self.threads, self.grid, self.tensor_map, *self.arrays())

    def run(self, kernel):
        inputs, outputs = map(cuwire.to_device, self.arrays())
        mapped = outputs if "bulk_group" in self.code else inputs
        made = self.tensor_map and cuwire.to_device(np.frombuffer(self.tensor_map.over(mapped), np.uint8))
        kernel[self.grid, self.threads](inputs, outputs, made)
        return [outputs.to_numpy()]

    def disagreement(self, expected, actual):
        wanted, got = (arrays[0].view(FLOATS.get(self.kind, np.uint32)) for arrays in (expected, actual))
        if self.kind == "bf16":
            wanted, got = wanted.astype(np.float32), got.astype(np.float32)
        wrong = np.flatnonzero(differing(wanted, got, self.tolerance))
        lines = [f"    [{at}] expected {wanted[at]!s}, got {got[at]!s}" for at in wrong[:3]]
        return "\n".join([f"{self.name}: {len(wrong)} of {len(wanted)} differ", *lines]) if lines else None
