"""Narrow loads and stores, and atomics. Each thread has eight bytes to itself, at %cell."""

from conformance.sweep.form import Form, spellings, typed
from conformance.sweep.operands import width

SHARED = ".shared .align 8 .b8 cells[256]; mov.u64 %cell, cells; mad.wide.u32 %cell, %lane, 8, %cell;"
CELLS = {  # by the instruction's space; a generic address here points into shared memory
    "global": "mov.u64 %cell, %out;",
    "shared": SHARED,
    "local": ".local .align 8 .b8 own[8]; mov.u64 %cell, own;",
    "-": f"{SHARED} cvta.shared.u64 %cell, %cell;",
}


def forms():
    for space, find_cell in CELLS.items():
        (load,), (store,) = spellings("ld", space), spellings("st", space)
        start = f".reg .b64 %cell; {find_cell}"
        yield from narrow(start, load, store)
        if space != "local":
            yield from atomics(space, start, load, store)


def narrow(start, load, store):
    start = f"{start} {store}.b64 [%cell], %a0;"
    for size in (8, 16, 32):
        for register in ("b16", "b32", "b64"):
            if width(register) < size:
                continue
            cell = f"[%cell+{size // 8}]"
            for name in spellings(load, f"s{size} u{size} b{size}"):
                yield Form(f"{name} to {register}", [register], ["pattern64"], f"{start} {name} %d0, {cell};")
            code = f"{start} {store}.u{size} {cell}, %a1; {load}.b64 %d0, [%cell];"
            yield Form(f"{store}.u{size} from {register}", ["b64"], ["pattern64", register], code)
    for count, kinds in ((2, "s8 u8 s16 u16 u32"), (4, "s8 u8 s16 u16")):
        targets = ", ".join(f"%d{at}" for at in range(count))
        sources = ", ".join(["%a1", "%a2", "%a2", "%a1"][:count])
        for name in spellings(f"v{count}", kinds):
            yield Form(
                f"{load}.{name}", ["b32"] * count, ["pattern64"], f"{start} {load}.{name} {{{targets}}}, [%cell];"
            )
            if ".u" in name:
                code = f"{start} {store}.{name} [%cell], {{{sources}}}; {load}.b64 %d0, [%cell];"
                yield Form(f"{store}.{name}", ["b64"], ["pattern64", "pattern32", "pattern32"], code)


def atomics(space, start, load, store):
    """The outputs are what the cell then holds and, for atom, what it returned."""

    def form(name, kind, outputs, inputs, operands):
        raw = f"b{width(kind)}"
        code = f"{start} {store}.{raw} [%cell], %a0; {name} {operands}; {load}.{raw} %d0, [%cell];"
        return Form(name, [kind] * outputs, [kind] * inputs, code)

    for operation, kind in (
        *typed("and or xor", "b32 b64"),
        *typed("add", "s32 u32 u64 f32 f64 noftz.f16 noftz.f16x2"),
        *typed("inc dec", "u32"),
        *typed("min max", "s32 u32 s64 u64"),
    ):
        (atom, red) = spellings("atom red", space, operation)
        yield form(atom, kind, 2, 2, "%d1, [%cell], %a1")
        yield form(red, kind, 1, 2, "[%cell], %a1")
    for name, kind in typed("atom", space, "exch", "b32 b64"):
        yield form(name, kind, 2, 2, "%d1, [%cell], %a1")
    for name, kind in typed("atom", space, "cas", "b16 b32 b64"):
        yield form(name, kind, 2, 3, "%d1, [%cell], %a1, %a2")
    for name, kind in typed("atom", "relaxed.cta acquire.gpu release.sys acq_rel.gpu", space, "add.u32"):
        yield form(name, kind, 2, 2, "%d1, [%cell], %a1")
