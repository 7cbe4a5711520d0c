"""The matrix instructions of one warp: mma, wmma, ldmatrix, stmatrix and movmatrix."""

import itertools
import re

import numpy as np

from conformance.comparing import Tolerance
from conformance.sweep.form import spellings
from conformance.sweep.tile import FLOATS, TileForm, bits_in, dump, fetch, filling, keep, stage, vector

PART = 2048  # bytes of the inputs for each of A, B and C
# A tensor core cuts its terms to a little more than a float's precision before it adds them.
TOLERANCES = {"f16": Tolerance(2.0**-10, 2.0**-17), "f32": Tolerance(2.0**-21, 2.0**-17)}
BYTES, NIBBLES, EIGHTS = "s8 u8", "s4 u4", "e4m3 e5m2"
WMMA_SHAPES = "m16n16k16 m32n8k16 m8n32k16"


def forms():
    yield from mma()
    yield from wmma_products()
    yield from wmma_accesses()
    yield from moves()


def sizes(name):
    return map(int, re.search(r"m(\d+)n(\d+)k(\d+)", name).groups())


def registers(elements, kind):
    return elements * bits_in(kind) // (32 * (64 if kind == "f64" else 32))


def product(name, kinds, counts, arch=80, style="whole"):
    """The types and the numbers of registers are those of D, A, B and C."""
    names = ["f" * (kinds[0] == "f64") + letter for letter in "dabc"]
    loads = [fetch(names[at], counts[at], (at - 1) * PART) for at in (1, 2, 3)]
    operands = ", ".join(map(vector, names, counts))
    styles = {"tiny": ["tiny", "whole", "tiny"], "limits": ["whole", "whole", "limits"]}.get(style, [style] * 3)
    inputs = [filling(kinds[at], PART, styles[at - 1], (name, at)) for at in (1, 2, 3)]
    if style == "tiny":
        inputs[2] = 0 * inputs[2]
    code = f"{' '.join(loads)} {name} {operands}; {keep(names[0], counts[0])}"
    tolerance = None if style in ("whole", "limits") else TOLERANCES.get(kinds[0])
    if style == "tiny" and tolerance:
        tolerance = Tolerance(2.0**-10, 2.0**-144)
    if tolerance and style != "tiny" and kinds[:2] in (["f16", "e4m3"], ["f16", "e5m2"]):
        tolerance = Tolerance(2.0**-10, 2.0**-7)  # an H100 rounds their sum to a half before it adds C
    size = 32 * counts[0] * (8 if kinds[0] == "f64" else 4)
    label = name if style == "whole" else f"{name} on {style} values"
    return TileForm(label, code, inputs, size, kinds[0], arch, tolerance=tolerance)


def mma():
    start, sat = "mma.sync.aligned", "- satfinite"
    for arch, names in (
        (80, spellings(start, "m16n8k8 m16n8k16", "row.col", "f16.f16.f16.f16 f32.f16.f16.f32 f32.bf16.bf16.f32")),
        (80, spellings(start, "m8n8k4", "row col", "row col", "f16.f16.f16.f16 f32.f16.f16.f16 f32.f16.f16.f32")),
        (80, spellings(start, "m16n8k4 m16n8k8", "row.col.f32.tf32.tf32.f32")),
        (80, spellings(start, "m8n8k4.row.col", "- rn rz rm rp", "f64.f64.f64.f64")),
        (90, spellings(start, "m16n8k4 m16n8k8 m16n8k16", "row.col.f64.f64.f64.f64")),
        (80, spellings(start, "m8n8k16 m16n8k16 m16n8k32", "row.col", sat, "s32", BYTES, BYTES, "s32")),
        (80, spellings(start, "m8n8k32 m16n8k32 m16n8k64", "row.col", sat, "s32", NIBBLES, NIBBLES, "s32")),
        (90, spellings(start, "m16n8k16 m16n8k32", "row.col.f32", EIGHTS, EIGHTS, "f32")),
        (90, spellings(start, "m16n8k16 m16n8k32", "row.col.f16", EIGHTS, EIGHTS, "f16")),
    ):
        for name in names:
            (m, n, k), kinds = sizes(name), name.split(".")[-4:]
            products = 4 if "m8n8k4" in name and kinds[1] == "f16" else 1
            elements = zip((m * n, m * k, k * n, m * n), kinds, strict=True)
            counts = [registers(products * count, kind) for count, kind in elements]
            styles = ["real", "odd", "tiny"] if kinds[1] == kinds[2] and products == 1 else []
            for style in ["whole", *(styles if kinds[0] in FLOATS else ["limits"])]:
                yield product(name, kinds, counts, arch, style)


def fragment_size(shape, matrix, kind):
    m, n, k = sizes(shape)
    return 8 if kind == "f16" and matrix in "ab" else registers({"a": m * k, "b": k * n}.get(matrix, m * n), kind)


def wmma_products():
    start, layouts = "wmma.mma.sync.aligned", "row.row row.col col.row col.col"
    for name in (
        *spellings(start, layouts, WMMA_SHAPES, "f16 f32", "f16 f32"),
        *spellings(start, layouts, WMMA_SHAPES, "f32.bf16.bf16.f32 s32.s8.s8.s32 s32.u8.u8.s32.satfinite"),
        *spellings(start, layouts, "m16n16k8.f32.tf32.tf32.f32 m8n8k4.f64.f64.f64.f64"),
        *spellings(start, "row.col.m8n8k4", "rn rz rm rp", "f64.f64.f64.f64"),
        *spellings(start, "row.col.m8n8k32", "s32.s4.s4.s32 s32.u4.u4.s32"),
    ):
        kinds = re.findall(r"\.((?:b?f|tf|s|u)\d+)", name)
        kinds = kinds if len(kinds) == 4 else [kinds[0], "f16", "f16", kinds[1]]
        counts = [fragment_size(name, matrix, kind) for matrix, kind in zip("dabc", kinds, strict=True)]
        yield product(name, kinds, counts)
        if ".row.col." in name:
            yield product(name, kinds, counts, style="real" if kinds[0] in FLOATS else "limits")


def counting(kind, size):
    """Bytes in which an element's value tells its place."""
    if bits_in(kind) <= 8:
        return (np.arange(size) % 251).astype(np.uint8)
    return np.arange(1, 1 + size * 8 // bits_in(kind), dtype=f"u{bits_in(kind) // 8}").view(np.uint8)


def wmma_accesses():
    fragments = [
        *itertools.product(WMMA_SHAPES.split(), "ab", ("f16", "bf16", "s8", "u8")),
        *itertools.product(WMMA_SHAPES.split(), "cd", ("f16", "f32", "s32")),
        *itertools.product(["m16n16k8"], "ab", ["tf32"]),
        *itertools.product(["m16n16k8"], "cd", ["f32"]),
        *itertools.product(["m8n8k4"], "abcd", ["f64"]),
        *itertools.product(["m8n8k32"], "ab", ["s4", "u4"]),
        *itertools.product(["m8n8k32"], "cd", ["s32"]),
    ]
    for (shape, matrix, kind), layout, space in itertools.product(fragments, ("row", "col"), ("global", "shared", "-")):
        if bits_in(kind) == 4 and layout != {"a": "row", "b": "col"}[matrix]:
            continue
        action = "store" if matrix == "d" else "load"
        (name,) = spellings(f"wmma.{action}.{matrix}.sync.aligned.{layout}.{shape}", space, kind)
        letter, count = "f" * (kind == "f64") + "d", fragment_size(shape, matrix, kind)
        stride = "" if space == "-" else ", 64" if bits_in(kind) == 4 else ", 48"
        size, fragment = 32 * 48 * max(1, bits_in(kind) // 8), vector(letter, count)
        place = "[%tile]" if space == "shared" else "[%out]" if matrix == "d" else "[%in]"
        start = stage(size) if space == "shared" else ""
        if matrix == "d":
            code = f"{start} {fetch(letter, count, size)} {name} {place}, {fragment}{stride};"
            inputs = [np.zeros(size, np.uint8), counting(kind, PART)]
            yield TileForm(name, code + (dump(size) if start else ""), inputs, size)
        else:
            code = f"{start} {name} {fragment}, {place}{stride}; {keep(letter, count)}"
            yield TileForm(name, code, [counting(kind, size)], 32 * count * (8 if kind == "f64" else 4))


def moves():
    row = "mul.lo.u32 %x, %t, 13; rem.u32 %x, %x, 32; mad.lo.u32 %x, %x, 48, %tile;"
    generic = "cvt.u64.u32 %q, %x; cvta.shared.u64 %q, %q;"
    for opcode, arch in (("ldmatrix", 80), ("stmatrix", 90)):
        for name in spellings(opcode, "sync.aligned.m8n8", "x1 x2 x4", "- trans", "- shared shared::cta", "b16"):
            count, place = int(re.search(r"\.x(\d)", name)[1]), "[%x+16]" if "shared" in name else "[%q+16]"
            start, inputs = f"{stage(PART)} {row} {generic}", [counting("b16", 2 * PART)]
            if opcode == "ldmatrix":
                code = f"{start} {name} {vector('d', count)}, {place}; {keep('d', count)}"
                yield TileForm(name, code, inputs, 128 * count)
            else:
                code = f"{start} {fetch('d', count, PART)} {name} {place}, {vector('d', count)}; {dump(PART)}"
                yield TileForm(name, code, inputs, PART, arch=arch)
    name = "movmatrix.sync.aligned.m8n8.trans.b16"
    yield TileForm(name, f"{fetch('d', 1, 0)} {name} %d0, %d0; {keep('d', 1)}", [counting("b16", 128)], 128)
