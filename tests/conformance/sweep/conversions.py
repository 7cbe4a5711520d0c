"""cvt between all types, and mov's packing and unpacking."""

import itertools

from conformance.sweep.form import Form, spellings

INTEGERS = ["s8", "u8", "s16", "u16", "s32", "u32", "s64", "u64"]
FLOATS = ["f16", "f32", "f64"]
ROUNDINGS = "rn rz rm rp"
TO_WHOLE = "rni rzi rmi rpi"


def forms():
    for target, source in itertools.product(INTEGERS + FLOATS, repeat=2):
        for name in spellings("cvt", *modifiers(target, source), target, source):
            yield Form(name, [target], [source])
    yield from into_wider_registers()
    yield from narrow_floats()
    yield from packs()


def modifiers(target, source):
    flush = "- ftz" if "f32" in (target, source) else "-"
    if source in INTEGERS:
        if target in FLOATS:
            return ROUNDINGS, "- sat" if source.endswith("32") else "-"
        (low, high), (lowest, highest) = limits(source), limits(target)
        return ("-" if lowest <= low and high <= highest else "- sat",)  # .sat is refused where it can do nothing
    if target in INTEGERS:
        return TO_WHOLE, flush, "- sat" if target.endswith("32") else "-"  # it saturates in any case
    wider = FLOATS.index(target) - FLOATS.index(source)
    return ("-" if wider > 0 else ROUNDINGS if wider < 0 else f"- {TO_WHOLE}"), flush, "- sat"


def limits(kind):
    span = 1 << int(kind[1:])
    return (-span // 2, span // 2 - 1) if kind[0] == "s" else (0, span - 1)


def into_wider_registers():
    """A source register wider than its type is cut, and a destination is extended."""
    for name in spellings("cvt", "s8 u8 s16 u16 s32", "s8 u8 s16 u32"):
        yield Form(f"{name} in 32-bit registers", ["b32"], ["b32"], f"{name} %d0, %a0;")
    for name in spellings("cvt", "s64 u64", "s8 u16 s32 u32"):
        yield Form(f"{name} in 64-bit registers", ["b64"], ["b64"], f"{name} %d0, %a0;")
    for name in spellings("cvt.rzi", "s8 u8 s16 u16", "f32"):
        yield Form(f"{name} in 32-bit registers", ["b32"], ["f32"], f"{name} %d0, %a0;")


def narrow_floats():
    for name in spellings("cvt", "rn rz", "- relu", "bf16.f32"):
        yield Form(name, ["bf16"], ["f32"])
    for name in spellings("cvt", "rn rz", "relu.f16.f32"):
        yield Form(name, ["f16"], ["f32"])
    for target in ("f16x2", "bf16x2"):
        for name in spellings("cvt", "rn rz", "- relu", target, "f32"):
            yield Form(name, [target], ["f32"] * 2)
    yield Form("cvt.f32.bf16", ["f32"], ["bf16"])
    yield Form("cvt.rna.tf32.f32", ["f32"], ["f32"])


def packs():
    for name in spellings("cvt.pack.sat", "s16 u16", "s32"):
        yield Form(name, ["b32"], ["s32"] * 2)
    for name in spellings("cvt.pack.sat", "s8 u8 s4 u4 s2 u2", "s32.b32"):
        yield Form(name, ["b32"], ["s32", "s32", "pattern32"])
    for whole, part, count in (("b32", "b16", 2), ("b64", "b32", 2), ("b64", "b16", 4)):
        sources, targets = (", ".join(f"%{letter}{at}" for at in range(count)) for letter in "ad")
        yield Form(f"mov.{whole} unpack {count}", [part] * count, [whole], f"mov.{whole} {{{targets}}}, %a0;")
        if count == 2:
            yield Form(f"mov.{whole} pack 2", [whole], [part] * 2, f"mov.{whole} %d0, {{{sources}}};")
    yield Form("mov.b64 pack 4", ["b64"], ["b16"] * 2, "mov.b64 %d0, {%a0, %a1, %a1, %a0};")
    yield Form("mov.b64 unpack to a sink", ["b32"], ["b64"], "mov.b64 {_, %d0}, %a0;")
    code = ".reg .b8 %w, %x, %y, %z; mov.b32 {%w, %x, %y, %z}, %a0; mov.b32 %d0, {%z, %x, %w, %y};"
    yield Form("mov.b32 unpack and pack 4", ["b32"], ["b32"], code)
    for kind in ("pred", "b16", "u32", "s64", "f32", "f64"):
        yield Form(f"mov.{kind}", [kind], [kind])
