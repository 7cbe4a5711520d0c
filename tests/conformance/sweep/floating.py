"""Floating-point arithmetic and comparisons, in all four formats."""

from conformance.comparing import Tolerance
from conformance.sweep.form import Form, spellings, typed
from conformance.sweep.operands import angles

ROUNDINGS = "rn rz rm rp"
HALVES = "f16 f16x2"
BRAINS = "bf16 bf16x2"
RELATIONS = "eq ne lt le gt ge equ neu ltu leu gtu geu num nan"

# An approximate instruction may be off by a small multiple of the error that the hardware is allowed.
FOUR_ULPS = Tolerance(2.0**-21, 2.0**-147)


def forms():
    for count, names in ((1, unary()), (2, binary()), (3, ternary())):
        for name, kind in names:
            yield Form(name, [kind], [kind] * count)
    yield from approximate()
    yield from comparisons()


def unary():
    yield from typed("abs neg", "- ftz", f"f32 {HALVES}")
    yield from typed("abs neg", f"f64 {BRAINS}")
    yield from typed("rcp sqrt", ROUNDINGS, "f32 ftz.f32 f64")


def binary():
    yield from typed("add sub mul", f"- {ROUNDINGS}", "- ftz", "- sat", "f32")
    yield from typed("add sub mul", f"- {ROUNDINGS}", "f64")
    yield from typed("add sub mul", "- rn", "- ftz", "- sat", HALVES)
    yield from typed("div", ROUNDINGS, "f32 ftz.f32 f64")
    yield from typed("min max", "- ftz", "- NaN", f"f32 {HALVES}")
    yield from typed("min max", "- NaN", BRAINS)
    yield from typed("min max", "f64")
    yield from typed("copysign", "f32 f64")


def ternary():
    yield from typed("fma mad", ROUNDINGS, "- ftz", "- sat", "f32")
    yield from typed("fma mad", ROUNDINGS, "f64")
    yield from typed("fma.rn", "- ftz", "- sat relu", HALVES)
    yield from typed("fma.rn", "- relu", BRAINS)


def approximate():
    for name in spellings("div", "approx full", "- ftz", "f32"):
        yield Form(name, ["f32"], ["f32"] * 2, tolerance=FOUR_ULPS)
    for name in spellings("sin cos", "approx", "- ftz", "f32"):
        yield Form(name, ["f32"], ["f32"], tolerance=Tolerance(0, 2.0**-19), table=angles)
    for names, tolerance in (
        (typed("rcp sqrt rsqrt ex2", "approx", "- ftz", "f32"), FOUR_ULPS),
        (typed("lg2.approx", "- ftz", "f32"), Tolerance(2.0**-21, 2.0**-21)),
        (typed("tanh.approx.f32"), Tolerance(2.0**-10)),
        (typed("rcp rsqrt", "approx.ftz.f64"), Tolerance(2.0**-18)),  # these see only the upper 32 bits
        (typed("rsqrt.approx.f64"), Tolerance(2.0**-50)),
        (typed("ex2 tanh", "approx", HALVES), Tolerance(2.0**-9, 2.0**-24)),
    ):
        for name, kind in names:
            yield Form(name, [kind], [kind], tolerance=tolerance)


def comparisons():
    for name, kind in typed("setp", RELATIONS, "f32 ftz.f32 f64 f16 ftz.f16"):
        yield Form(name, ["pred"], [kind] * 2)
    for name, kind in typed("setp", RELATIONS, "f16x2"):
        yield Form(name, ["pred"] * 2, [kind] * 2, f"{name} %d0|%d1, %a0, %a1;")
    for result, sources in (("u32", f"f32 f64 {HALVES}"), ("f32", "f32 f64"), ("f16", "f16 f32"), ("f16x2", "f16x2")):
        for name, kind in typed("set", "eq neu lt geu nan", result, sources):
            yield Form(name, [result], [kind] * 2)
    for result, kind in (("s32", "f32"), ("f32", "f32"), ("s16", "f16"), ("f16x2", "f16x2")):
        yield Form(f"set.le.ftz.{result}.{kind}", [result], [kind] * 2)
    for name, kind in typed("testp", "finite infinite number notanumber normal subnormal", "f32 f64"):
        yield Form(name, ["pred"], [kind])
