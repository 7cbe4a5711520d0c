"""Floating-point arithmetic. A common form has an operation of its own, and a general one does the others."""

from collections.abc import Callable

from cuwire.sim._ptx.code import Value
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.native.executor import has_operation
from cuwire.sim._ptx.types import FLOATS, HALVES, width

# In the order of native/rounding.h and native/floats.c.
FORMATS = ("f64", "f32", "tf32", "f16", "bf16", "integer", "e4m3", "e5m2")
MODES = ("rn", "rz", "rm", "rp", "rna")
FLUSHES, SATURATES, RELU, IN_PAIRS, KEEPS_NAN, STAYS_FINITE, TO_WHOLE = (1 << bit for bit in range(7))
ROUNDED = {"add": 2, "sub": 2, "mul": 2, "fma": 3, "div": 2, "rcp": 1, "sqrt": 1}  # with the number of sources
APPROXIMATE = ("div", "rcp", "sqrt", "rsqrt", "sin", "cos", "lg2", "ex2", "tanh")
EXACT = {"abs": 1, "neg": 1, "min": 2, "max": 2, "copysign": 2}
FUNCTIONS = (*ROUNDED, *(f"{name}.approx" for name in APPROXIMATE), *EXACT)
CLASSES = ("finite", "infinite", "number", "notanumber", "normal", "subnormal")


def read_options(form: Form) -> int:
    return FLUSHES * form.flag("ftz") | SATURATES * form.flag("sat") | RELU * form.flag("relu")


def format_of(type_: str) -> int:
    return FORMATS.index(type_.removesuffix("x2"))


def flushed(form: Form, value: Value, type_: str) -> Value:
    return form.derive("flush_f32_row" if type_ == "f32" else "flush_denormal", type_, [value], 0, format_of(type_))


def _emit(form: Form, function: str, type_: str, mode: str, options: int, result: Value, sources: list[Value]) -> None:
    common = f"{function.removesuffix('.approx')}_{type_}{'_ftz' * (options == FLUSHES)}"
    is_common = mode == "rn" and options in (0, FLUSHES) and function != "div.approx" and has_operation(common)
    options |= IN_PAIRS * type_.endswith("x2")
    settings = FUNCTIONS.index(function), format_of(type_), MODES.index(mode), options
    form.emit(common if is_common else "float_arithmetic", [result], sources, *settings)


def _arithmetic(form: Form) -> None:
    name = "fma" if form.opcode == "mad" else form.opcode
    if name not in ROUNDED or (name in APPROXIMATE and "approx" in form.modifiers):
        function, mode = f"{name}.{form.need('approx')}", "rn"
    else:
        function, mode = name, "rn" if name == "div" and form.flag("full") else form.choice(*MODES[:4]) or "rn"
    type_ = form.need(*FLOATS)
    _emit(form, function, type_, mode, read_options(form), *form.values(*[type_] * (1 + ROUNDED.get(name, 1))))


def _with_signs_combined(form: Form, type_: str, options: int, result: Value, sources: list[Value]) -> None:
    size, sign = width(type_), 0x8000_0000 if type_ == "f32" else 0x8000_8000
    signs = form.derive(f"and_{size}", type_, [form.derive(f"xor_{size}", type_, sources), form.constant(sign, type_)])
    sizes = [form.derive(f"and_{size}", type_, [source, form.constant(~sign, type_)]) for source in sources]
    _emit(form, form.opcode, type_, "rn", options, extreme := form.temporary(type_), sizes)
    form.emit(f"or_{size}", [result], [extreme, signs])


def _exact(form: Form) -> None:
    name, type_ = form.opcode, form.need(*FLOATS)
    options = read_options(form) | KEEPS_NAN * (name in ("min", "max") and form.flag("NaN"))
    result, sources = form.values(*[type_] * (1 + EXACT[name]))
    if form.flag("xorsign") and form.flag("abs"):
        _with_signs_combined(form, type_, options, result, sources)
    elif (type_, options) == ("f32", FLUSHES):
        _emit(form, name, type_, "rn", 0, result, [flushed(form, source, type_) for source in sources])
    elif type_ in HALVES and not options and name in ("abs", "neg"):
        bits = form.constant(0x7FFF_7FFF if name == "abs" else 0x8000_8000, type_)
        form.emit(f"{'and' if name == 'abs' else 'xor'}_{width(type_)}", [result], [*sources, bits])
    elif type_ in ("f16", "bf16") and not options and name in ("min", "max"):
        numbers = [form.derive(f"f32_from_{type_}", "f32", [source]) for source in sources]
        form.emit(f"{type_}_from_f32", [result], [form.derive(f"{name}_f32", "f32", numbers)])
    else:
        _emit(form, name, type_, "rn", options, result, sources)


def _testp(form: Form) -> None:
    type_ = form.need("f32", "f64")
    form.compute("classify", ["pred", type_], form.index(*CLASSES), format_of(type_))


HANDLERS: dict[str, Callable[[Form], None]] = {
    **dict.fromkeys((*ROUNDED, *APPROXIMATE, "mad"), _arithmetic),
    **dict.fromkeys(EXACT, _exact),
    "testp": _testp,
}
