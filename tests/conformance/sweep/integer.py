"""Integer arithmetic, bit manipulation, logic and integer comparisons."""

from conformance.sweep.form import Form, spellings, typed

INTEGERS = "s16 u16 s32 u32 s64 u64"
WORDS = "s32 u32 s64 u64"
BITS = "b16 b32 b64"


def forms():
    for family in (arithmetic, carries, bit_fields, logic, comparisons, immediates):
        yield from family()


def arithmetic():
    for name, kind in typed("abs neg", "s16 s32 s64"):
        yield Form(name, [kind], [kind])
    for name, kind in (
        *typed("add sub mul.lo mul.hi div rem min max", INTEGERS),
        *typed("add sub", "sat.s32"),
        *typed("mul24", "lo hi", "s32 u32"),
    ):
        yield Form(name, [kind], [kind] * 2)
    for name, kind in (
        *typed("mad.lo mad.hi sad", INTEGERS),
        *typed("mad24", "lo hi", "s32 u32"),
        *typed("mad mad24", "hi.sat.s32"),
        *typed("dp4a dp2a.lo dp2a.hi", "s32 u32", "s32 u32"),
    ):
        yield Form(name, [kind], [kind] * 3)
    for kind, wide in (("s16", "s32"), ("u16", "u32"), ("s32", "s64"), ("u32", "u64")):
        yield Form(f"mul.wide.{kind}", [wide], [kind] * 2)
        yield Form(f"mad.wide.{kind}", [wide], [kind, kind, wide])


def carries():
    """The flag is set by, and read back with, an instruction of the same family."""
    for kind in WORDS.split():
        for opcode in ("add", "sub", "mad.lo", "mad.hi"):
            family, count = ("sub" if opcode == "sub" else "add"), (3 if "mad" in opcode else 2)
            sources = ", ".join(f"%a{at}" for at in range(count))
            read = f"{family}c.{kind} %d1, 0, 0;"
            start = f"selp.{kind} %d1, 1, 0, %a{count}; {family}.cc.{kind} %d1, {-(family == 'add')}, %d1;"
            name, chained = f"{opcode}.cc.{kind}", f"{opcode[:3]}c{opcode[3:]}"
            yield Form(name, [kind] * 2, [kind] * count, f"{name} %d0, {sources}; {read}")
            for name in spellings(chained, "- cc", kind):
                yield Form(name, [kind] * 2, [*[kind] * count, "pred"], f"{start} {name} %d0, {sources}; {read}")


def bit_fields():
    for name, kind in (*typed("popc clz", "b32 b64"), *typed("bfind", "- shiftamt", WORDS)):
        yield Form(name, ["u32"], [kind])
    for name, kind in typed("brev", "b32 b64"):
        yield Form(name, [kind], [kind])
    yield Form("fns.b32", ["b32"], ["b32", "lane", "step"])
    for name, kind in typed("bfe", WORDS):
        yield Form(name, [kind], [kind, "field", "field"])
    for size in (32, 64):
        yield Form(f"bfi.b{size}", [f"b{size}"], [f"pattern{size}", f"pattern{size}", "field", "field"])
    for name in spellings("bmsk", "clamp wrap", "b32"):
        yield Form(name, ["b32"], ["count", "count"])
    for name, kind in (
        *typed("szext", "clamp wrap", "s32 u32"),
        *typed("shl", BITS),
        *typed("shr", f"{BITS} {INTEGERS}"),
    ):
        yield Form(name, [kind], [kind, "count"])
    for name in spellings("shf", "l r", "clamp wrap", "b32"):
        yield Form(name, ["b32"], ["pattern32", "pattern32", "count"])
    for name in spellings("prmt.b32", "- f4e b4e rc8 ecl ecr rc16"):
        yield Form(name, ["b32"], ["pattern32", "pattern32", "selector"])


def logic():
    for name, kind in typed("and or xor", f"{BITS} pred"):
        yield Form(name, [kind], [kind] * 2)
    for name, kind in (*typed("not", f"{BITS} pred"), *typed("cnot", BITS)):
        yield Form(name, [kind], [kind])
    for table in (0x00, 0x01, 0x1A, 0x80, 0x96, 0xCA, 0xE8, 0xFE, 0xFF):
        yield Form(f"lop3.b32 {table:#x}", ["b32"], ["pattern32"] * 3, f"lop3.b32 %d0, %a0, %a1, %a2, {table:#x};")


def comparisons():
    for name, kind in (
        *typed("setp", "eq ne", BITS),
        *typed("setp", "eq ne lt le gt ge", INTEGERS),
        *typed("setp", "lo ls hi hs", "u16 u32 u64"),
    ):
        yield Form(name, ["pred"], [kind] * 2)
    for name, kind in typed("setp", "lt", "and or xor", "s32 u64 f32"):
        for negation in ("", "!"):
            code = f"{name} %d0|%d1, %a0, %a1, {negation}%a2;"
            yield Form(f"{name} p|q, {negation}c", ["pred"] * 2, [kind, kind, "pred"], code)
    for result in ("u32", "s32", "f32"):
        for name, kind in typed("set", "eq lt ge", result, INTEGERS):
            yield Form(name, [result], [kind] * 2)
        for name, kind in typed("set.gt", "and or xor", result, "s32 f32"):
            yield Form(name, [result], [kind, kind, "pred"])
    for name, kind in typed("selp", f"{BITS} {INTEGERS} f32 f64"):
        yield Form(name, [kind], [kind, kind, "pred"])
    for kind in ("b32", "s32", "f32", "u64", "f64"):
        pattern = f"pattern{kind[1:]}"
        for name, test in (*typed("slct", kind, "s32 f32"), *typed("slct.ftz", kind, "f32")):
            yield Form(name, [kind], [pattern, pattern, test])


def immediates():
    """Each way to write a constant, and constants that must take the instruction's width."""
    for name, constant in (
        ("add.s16", "-32768"),
        ("add.s32", "-1"),
        ("add.u64", "0xFFFFFFFF00000001"),
        ("and.b32", "0b1011"),
        ("and.b64", "-256"),
        ("or.b32", "017"),
        ("xor.b16", "-21846"),
        ("mul.hi.u32", "-858993459"),
        ("mul.hi.s64", "7378697629483820647"),
        ("div.s32", "-3"),
        ("rem.u32", "10U"),
        ("min.u32", "-2"),
        ("shr.s64", "63"),
        ("shl.b32", "32"),
        ("add.rn.f32", "0fBF800000"),
        ("mul.rn.f32", "0.1"),
        ("mul.rn.f64", "0d3FD5555555555555"),
        ("add.rn.f64", "-1.5e3"),
    ):
        kind = name.rpartition(".")[2]
        yield Form(f"{name} {constant}", [kind], [kind], f"{name} %d0, %a0, {constant};")
