"""The data instructions that sm_86 to sm_90 added."""

from conformance.comparing import Tolerance
from conformance.sweep.conversions import INTEGERS, ROUNDINGS, TO_WHOLE
from conformance.sweep.floating import BRAINS, HALVES, RELATIONS
from conformance.sweep.form import Form, spellings, typed
from conformance.sweep.operands import every_byte, near_bytes, width

EIGHTS = "e4m3x2 e5m2x2"


def forms():
    for family in (arithmetic, conversions, atomics):
        for form in family():
            form.arch = 90
            yield form


def arithmetic():
    for name, kind in (
        *typed("add sub mul", "- rn", BRAINS),
        *typed("min max", "- NaN", "xorsign.abs", f"f32 {HALVES} {BRAINS}"),
        *typed("add min max", "u16x2 s16x2"),
        *typed("min max", "relu", "s32 s16x2"),
    ):
        yield Form(name, [kind], [kind] * 2)
    for name, kind in typed("ex2.approx.ftz tanh.approx", BRAINS):
        yield Form(name, [kind], [kind], tolerance=Tolerance(2.0**-7, 2.0**-126))
    for name in spellings("setp", RELATIONS, "bf16"):
        yield Form(name, ["pred"], ["bf16"] * 2)
    for name in spellings("setp", "eq ltu nan", "bf16x2"):
        yield Form(name, ["pred"] * 2, ["bf16x2"] * 2, f"{name} %d0|%d1, %a0, %a1;")
    for result, kind in (("bf16", "f32"), ("u32", "bf16"), ("bf16x2", "bf16x2"), ("u32", "bf16x2")):
        yield Form(f"set.le.{result}.{kind}", [result], [kind] * 2)


def conversions():
    for name in spellings("cvt.rn.satfinite", "- relu", EIGHTS, "f32"):
        yield Form(name, ["b16"], ["f32"] * 2, table=lambda: near_bytes("f32"))
    for name in spellings("cvt.rn.satfinite", "- relu", EIGHTS, "f16x2"):
        yield Form(name, ["b16"], ["f16x2"], table=lambda: near_bytes("f16x2"))
    for name in spellings("cvt.rn", "- relu", "f16x2", EIGHTS):
        yield Form(name, ["f16x2"], ["b16"], table=every_byte)
    for name in spellings("cvt", "rn rz", "- relu", "tf32.f32"):
        yield Form(name, ["f32"], ["f32"])
    yield Form("cvt.rna.satfinite.tf32.f32", ["f32"], ["f32"])
    for target in ("f16", "bf16"):
        yield Form(f"cvt.rn.satfinite.{target}.f32", [target], ["f32"])
    for source in (*INTEGERS[2:], "f16", "f64"):
        for name in spellings("cvt", ROUNDINGS, "bf16", source):
            yield Form(name, ["bf16"], [source])
    for target in (*INTEGERS[2:], "bf16"):
        for name in spellings("cvt", TO_WHOLE, target, "bf16"):
            yield Form(name, [target], ["bf16"])
    for name in ("cvt.rm.bf16.f32", "cvt.rp.bf16.f32", "cvt.rn.f16.bf16", "cvt.f64.bf16", "cvt.ftz.f32.bf16"):
        yield Form(name, [name.split(".")[-2]], [name.split(".")[-1]])


def atomics():
    """The cell is the first of a thread's outputs. Each element of a vector has the operands in another order."""
    for name, kind in (
        *typed("atom red", "global.add.noftz", BRAINS),
        *typed("atom red", "global.add", "v2 v4", "f32"),
        *typed("atom.global", "add min max", "noftz", "v2 v8", "f16 bf16"),
        *typed("red.global", "add min max", "noftz.v4", "f16x2 bf16x2"),
    ):
        length = next((int(word[1:]) for word in name.split(".") if word[0] == "v"), 1)
        raw, size, is_atom = f"b{width(kind)}", width(kind) // 8, name.startswith("atom")
        code = [f"st.global.{raw} [%out+{at * size}], %a{at % 2};" for at in range(length)]
        old = ["%d2" if at == length - 1 else f"%o{at}" for at in range(length)]
        old, new = (", ".join(names) for names in (old, [f"%a{1 - at % 2}" for at in range(length)]))
        old, new = (f"{{{text}}}" if length > 1 else text for text in (old, new))
        code += [f".reg .{raw} %o<8>; mov.{raw} %d2, %a0; {name} {f'{old}, ' * is_atom}[%out], {new};"]
        code += [f"ld.global.{raw} %d0, [%out]; ld.global.{raw} %d1, [%out+{(length - 1) * size}];"]
        code += [f"mov.{raw} %d3, %a1; st.global.v2.b64 [%out], {{0, 0}};"]
        yield Form(name, [kind] * 4, [kind] * 2, " ".join(code))
