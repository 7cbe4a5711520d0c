"""Rounding against exact fractions, on many more values than the GPU's record holds."""

import math
from fractions import Fraction

import numpy as np
import pytest

import cuwire
from conformance import test_instructions
from conformance.sweep import FILES
from cuwire.sim._ptx.native.executor import use_portable_operations

TO_INTEGER = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}
FORMATS = {"f64": (53, 1023), "f32": (24, 127), "f16": (11, 15), "bf16": (8, 127)}
EXACT = {"fma": lambda a, b, c: a * b + c, "add": lambda a, b, c: a + b, "mul": lambda a, b, c: a * b}
COUNT = 4096


@pytest.fixture
def portable():
    use_portable_operations(True)
    yield
    use_portable_operations(False)


def rounded(exact, type_, mode):
    precision, top = FORMATS[type_]
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, 1 - top) - precision + 1)
    value, largest = TO_INTEGER[mode](exact / unit) * unit, (2**precision - 1) * 2 ** (top + 1 - precision)
    if abs(value) <= largest:
        return float(value)
    is_toward_zero = mode == "rz" or mode == ("rm" if exact > 0 else "rp")
    return (float(largest) if is_toward_zero else math.inf) * (1 if exact > 0 else -1)


def to_bits(numbers, type_):
    if type_ == "bf16":
        return (numbers.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return numbers.astype(f"float{type_[1:]}").view(f"uint{type_[1:]}")


def from_bits(bits, type_):
    numbers = (bits.astype(np.uint32) << 16).view(np.float32) if type_ == "bf16" else bits.view(f"float{type_[1:]}")
    return numbers.astype(np.float64)


def hard_operands(type_):
    """Mantissas with few bits set, which make ties, at the ends of the range and in its middle."""
    chance, (precision, top) = np.random.default_rng(5), FORMATS[type_]
    largest = rounded(Fraction(2) ** (top + 1), type_, "rz")

    def numbers(exponents):
        bits = sum(chance.choice([-1, 0, 1], COUNT) * 2.0 ** -chance.integers(1, precision, COUNT) for _ in "ab")
        return np.ldexp((1 + bits) * chance.choice([-1, 1], COUNT), exponents)

    def held(values):
        return from_bits(to_bits(values.clip(-largest, largest), type_), type_)

    total = chance.choice([2 - top - precision, 1 - top, 0, top + 1], COUNT)
    first = total // 2 + chance.integers(-precision // 2, precision // 2, COUNT)
    a, b = held(numbers(first)), held(numbers(total - first + chance.integers(-3, 3, COUNT)))
    c = numbers(total + chance.choice([-4, -2, -1, 0, 0, 1], COUNT) * precision + chance.integers(-1, 2, COUNT))
    c[::5] = -(a * b)[::5]
    return a, b, held(c)


def check(opcode, type_, mode):
    scalar, per_thread = type_.removesuffix("x2"), 1 + type_.endswith("x2")
    with np.errstate(all="ignore"):
        operands = hard_operands(scalar)
    bits = np.stack([to_bits(operand, scalar) for operand in operands])
    word, letter = {2: ("short", "h"), 4: ("int", "r"), 8: ("long", "l")}[bits.itemsize * per_thread]
    sources = "%1, %2, %3" if opcode == "fma" else "%1, %2"
    source = f"""extern "C" __global__ void k(void* given, int n) {{
        {word}* p = ({word}*)given + blockIdx.x * 32 + threadIdx.x;
        asm("{opcode}.{mode}.{type_} %0, {sources};" : "={letter}"(*p)
            : "{letter}"(*p), "{letter}"(p[n]), "{letter}"(p[2 * n]));
    }}"""
    cuwire.compile(source).k[COUNT // per_thread // 32, 32](memory := cuwire.to_device(bits), COUNT // per_thread)
    exact = [EXACT[opcode](*map(Fraction, values)) for values in zip(*operands, strict=True)]
    assert from_bits(memory.to_numpy()[0], scalar).tolist() == [rounded(value, scalar, mode) for value in exact]


HALF_FORMS = [("fma", type_) for type_ in ("f16", "f16x2", "bf16", "bf16x2")] + [("add", "f16"), ("mul", "f16x2")]


@pytest.mark.parametrize("mode", TO_INTEGER)
@pytest.mark.parametrize("type_", ["f32", "f64"])
def test_fma(type_, mode, device):
    check("fma", type_, mode)


@pytest.mark.parametrize(("opcode", "type_"), HALF_FORMS)
def test_halves(opcode, type_, device):
    check(opcode, type_, "rn")


@pytest.mark.parametrize(("opcode", "type_"), [*HALF_FORMS, ("sub", "f16x2")])
def test_a_run_of_like_steps_rounds_after_each(opcode, type_, device):
    """The executor hands such a step the last one's floats. Single steps in a loop show what must come out."""
    scalar, per_thread = type_.removesuffix("x2"), 1 + type_.endswith("x2")
    with np.errstate(all="ignore"):
        hard = np.stack([to_bits(operand, scalar) for operand in hard_operands(scalar)])
    bits = np.hstack([hard, to_bits(np.random.default_rng(1).uniform(-2, 2, hard.shape), scalar)])
    word, letter = ("int", "r") if per_thread == 2 else ("short", "h")
    step = f"{opcode}.rn.{type_} %0, %0, %1{', %2' * (opcode == 'fma')};"
    module = cuwire.compile(f"""#define STEPS(text) asm volatile(text : "+{letter}"(a) : "{letter}"(b), "{letter}"(c))
    extern "C" __global__ void k(void* given, int n, int laps) {{
        {word} *p = ({word}*)given + blockIdx.x * 32 + threadIdx.x, a = *p, b = p[n], c = p[2 * n];
        if (!laps) STEPS("{step * 5}");
        #pragma unroll 1
        for (int lap = 0; lap < laps; lap++) STEPS("{step}");
        *p = a;
    }}""")
    results, threads = [], bits.shape[1] // per_thread
    for laps in (0, 5):
        module.k[threads // 32, 32](memory := cuwire.to_device(bits), threads, laps)
        results.append(memory.to_numpy()[0])
    assert (results[0] != bits[0]).mean() > 0.5
    assert (results[0] == results[1]).all()


@pytest.mark.simulator("it chooses the executor's code for processors without AVX2")
class TestOnAnyProcessor:
    @pytest.mark.parametrize(("opcode", "type_"), HALF_FORMS)
    def test_halves(self, opcode, type_, device, portable):
        check(opcode, type_, "rn")

    @pytest.mark.slow
    @pytest.mark.parametrize("opcode", [opcode for opcode, arch in FILES["instructions.xz"] if arch == 80])
    def test_an_instruction(self, opcode, device, portable):
        forms = FILES["instructions.xz"][opcode, 80]
        test_instructions.test_an_instruction_agrees_with_the_record("instructions.xz", forms, device)
