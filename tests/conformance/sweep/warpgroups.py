"""wgmma, in each type and width, and with each layout that a descriptor can give."""

import itertools
from typing import NamedTuple

from conformance.comparing import Tolerance
from conformance.sweep.form import spellings
from conformance.sweep.matrices import BYTES, EIGHTS, TOLERANCES
from conformance.sweep.tile import FLOATS, TileForm, bits_in, fetch, filling, keep, stage, vector

THREADS, A_BYTES, B_BYTES = 128, 8 << 10, 32 << 10
SWIZZLES = {0: 0, 128: 1, 64: 2, 32: 3}  # the descriptor's code for each span
# Products of 8-bit floats are added with only about 13 bits.
EIGHT_BIT_SUMS = Tolerance(2.0**-10, 2.0**-7)


class Layout(NamedTuple):
    span: int = 0
    leading: int = 128
    stride: int = 256
    is_transposed: bool = False
    start: int = 0
    base_offset: int = 0

    def descriptor(self, register, start):
        bits = self.leading >> 4 << 16 | self.stride >> 4 << 32 | self.base_offset << 49 | SWIZZLES[self.span] << 62
        address = f"add.u32 %x, %tile, {start + self.start}; and.b32 %x, %x, 0x3ffff; shr.u32 %x, %x, 4;"
        return f"{address} cvt.u64.u32 {register}, %x; or.b64 {register}, {register}, {bits};"


PLAIN = Layout()
LAYOUTS = [
    Layout(0, 144, 288),
    Layout(0, 2048, 128, start=16),
    *(Layout(span, 16, 8 * span, start=start) for span in (32, 64, 128) for start in range(0, span, 32)),
    Layout(64, 48, 1024),
    Layout(128, 16, 512, start=128),
    Layout(128, 16, 1024 - 128, start=384, base_offset=3),
    Layout(64, 16, 512, start=128, base_offset=1),
    Layout(0, 128, 272, True),
    Layout(32, 512, 256, True),
    Layout(64, 1024, 512, True),
    Layout(64, 512, 2048, True),
    Layout(128, 2048, 1024, True),
    Layout(128, 1024, 4096, True, start=1024),
]


def product(types, n, a=PLAIN, b=PLAIN, signs=(1, 1), adds=1, style="whole"):
    """A is in registers if it has no layout."""
    result, first, second = types.removeprefix("satfinite.").split(".")
    name = f"wgmma.mma_async.sync.aligned.m64n{n}k{256 // bits_in(first)}.{types}"
    count, start = n * bits_in(result) // 64, A_BYTES + B_BYTES
    operands = [vector("d", count), "%w" if a else vector("a", 4), "%q", "%test"]
    operands += signs if result in FLOATS else []
    operands += [int(each.is_transposed) for each in (a, b) if each] if bits_in(first) == 16 else []
    code = [stage(start), "fence.proxy.async; bar.sync 0;", fetch("d", count, start, THREADS)]
    code += [a.descriptor("%w", 0) if a else fetch("a", 4, 0, THREADS), b.descriptor("%q", A_BYTES)]
    code += [f"setp.ne.u32 %test, {adds}, 0; wgmma.fence.sync.aligned; {name} {', '.join(map(str, operands))};"]
    code += ["wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"]
    parts = (first, A_BYTES), (second, B_BYTES), (result, 4 * THREADS * count)
    styles = ["whole", "whole", style] if style == "limits" else [style] * 3
    inputs = [filling(*part, styles[at], (name, at)) for at, part in enumerate(parts)]
    kind, tolerance = result, None
    if n > 24:  # to keep the record small, each thread gives one weighted sum of its bits
        code += [f"mad.lo.u32 %d0, %d0, 31, %d{at}; shf.l.wrap.b32 %d0, %d0, %d0, 5;" for at in range(1, count)]
        count, kind = 1, "u32"
    if style == "real":
        tolerance = EIGHT_BIT_SUMS if bits_in(first) == 8 else TOLERANCES[result]
    label = f"{name} of {a and tuple(a)} and {tuple(b)}, signs {signs}, adding {adds}, on {style} values"
    code = "\n".join([*code, keep("d", count)])
    return TileForm(label, code, inputs, 4 * THREADS * count, kind, 90, THREADS, tolerance=tolerance)


def forms():
    for types in (
        *("f16.f16.f16", "f32.f16.f16", "f32.bf16.bf16", "f32.tf32.tf32"),
        *spellings("f16 f32", EIGHTS, EIGHTS),
        *spellings("- satfinite", "s32", BYTES, BYTES),
    ):
        yield product(types, 16)
        yield product(types, 32, a=None)
        yield product(types, 256, Layout(128, 16, 1024, start=64), Layout(128, 16, 1024, start=32), adds=0)
        yield product(types, 8, style="limits" if "s32" in types else "real")
    for n in range(8, 257, 8):
        yield product("f32.f16.f16", n, b=Layout(64, 16, 512))
    for layout in LAYOUTS:
        yield product("f16.f16.f16", 8, a=layout)
        yield product("f16.f16.f16", 24, b=layout)
        yield product("f32.bf16.bf16", 96, a=None, b=layout)
    for signs, a in itertools.product(((1, -1), (-1, 1), (-1, -1)), (PLAIN, None)):
        yield product("f32.f16.f16", 8, a=a, signs=signs)
