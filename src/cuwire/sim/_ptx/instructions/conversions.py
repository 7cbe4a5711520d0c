"""cvt."""

from collections.abc import Callable

from cuwire.sim._ptx.instructions.floats import (
    FLUSHES,
    IN_PAIRS,
    MODES,
    STAYS_FINITE,
    TO_WHOLE,
    format_of,
    read_options,
)
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.instructions.moves import split
from cuwire.sim._ptx.native.executor import has_operation
from cuwire.sim._ptx.types import FLOATS, INTEGERS, SIGNED, width

_WHOLE_MODES = ("rni", "rzi", "rmi", "rpi")
_EIGHT_BITS = ("e4m3x2", "e5m2x2")


def _cvt(form: Form) -> None:
    if form.flag("pack"):
        _pack(form)
        return
    if any(modifier in _EIGHT_BITS for modifier in form.modifiers):
        _eight_bits(form)
        return
    result, source = form.need(*INTEGERS, *FLOATS, "tf32"), form.need(*INTEGERS, "f16", "bf16", "f32", "f64")
    if result not in INTEGERS:
        _to_float(form, result, source)
    elif source not in INTEGERS:
        _to_integer(form, result, source)
    elif form.flag("sat"):
        form.compute("resize_saturating", [result, source], width(result), result in SIGNED)
    else:
        target, (value,) = form.values(result, source)
        form.move(target, value)


def _to_integer(form: Form, result: str, source: str) -> None:
    mode, options = form.index(*_WHOLE_MODES), TO_WHOLE | FLUSHES * form.flag("ftz")
    form.ignore("sat")
    operation = "s32_from_f32" if (result, source, MODES[mode]) == ("s32", "f32", "rz") else "float_to_integer"
    form.compute(operation, [result, source], format_of(source), 0, mode, options)


def _to_float(form: Form, result: str, source: str) -> None:
    mode, is_pair = form.choice(*MODES, *_WHOLE_MODES) or "rn", result.endswith("x2")
    options = read_options(form) | STAYS_FINITE * form.flag("satfinite") | TO_WHOLE * (mode in _WHOLE_MODES)
    if result.startswith("f16"):
        options &= ~FLUSHES
    common = f"{result}_from_{source}"
    operation = common if mode == "rn" and not options and has_operation(common) else "convert_to_float"
    formats = format_of("integer" if source in INTEGERS else source), format_of(result)
    settings = *formats, MODES.index(mode.removesuffix("i")), options | IN_PAIRS * is_pair
    form.compute(operation, [result, *[source] * (1 + is_pair)], *settings)


def _eight_bits(form: Form) -> None:
    form.need("rn")
    options, result = read_options(form), form.need("f16x2", *_EIGHT_BITS)
    if result == "f16x2":
        form.compute("from_eight_bits", [result, source := form.need(*_EIGHT_BITS)], 0, format_of(source), 0, options)
        return
    form.need("satfinite")
    if form.need("f32", "f16x2") == "f32":
        target, sources = form.values(result, "f32", "f32")
    else:
        (target, (pair,)), halves = form.values(result, "f16x2"), [form.temporary("f16"), form.temporary("f16")]
        split(form, pair, halves)
        sources = [form.derive("f32_from_f16", "f32", [half]) for half in reversed(halves)]
    form.emit("to_eight_bits", [target], sources, 0, format_of(result), 0, options)


def _pack(form: Form) -> None:
    form.need("sat")
    field, source = form.need("u16", "s16", "u8", "s8", "u4", "s4", "u2", "s2"), form.need("s32")
    types = ["u32", source, source, *["b32"] * form.flag("b32")]
    form.compute("pack_saturating", types, int(field[1:]), field[0] == "s")


HANDLERS: dict[str, Callable[[Form], None]] = {"cvt": _cvt}
