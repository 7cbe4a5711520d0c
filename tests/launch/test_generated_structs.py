"""Structs that Hypothesis makes up, with the compiler as the judge: a kernel reads out every number in one."""

from dataclasses import dataclass, make_dataclass
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuwire
from support.generated import quickly

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("device")]

INTEGERS = {"signed char": "i1", "unsigned short": "u2", "int": "i4", "unsigned": "u4", "long long": "i8", "Mode": "i2"}


@dataclass
class Member:
    type: str
    value: object  # a number, or a dict for a struct or a vector
    suffix: str = ""
    declarations: str = ""
    is_plain: bool = True  # it has no bit-field


def whole_numbers(bits, is_signed):
    bits = min(bits, 53)  # they come back as doubles
    return st.integers(-(1 << bits - 1), (1 << bits - 1) - 1) if is_signed else st.integers(0, (1 << bits) - 1)


@st.composite
def scalars(draw):
    name = draw(st.sampled_from([*INTEGERS, "bool", "float", "double", "short2", "float3", "double2"]))
    if name in INTEGERS:
        return Member(name, draw(whole_numbers(8 * int(INTEGERS[name][1]), INTEGERS[name][0] == "i")))
    if name[-1].isdigit():
        return Member(name, {axis: draw(st.integers(-99, 99)) for axis in "xyz"[: int(name[-1])]})
    return Member(name, draw(st.booleans() if name == "bool" else st.floats(allow_nan=False, width=32)))


@st.composite
def bit_fields(draw):
    name = draw(st.sampled_from(list(INTEGERS)[:-1]))
    width = draw(st.integers(1, 8 * int(INTEGERS[name][1])))
    return Member(name, draw(whole_numbers(width, INTEGERS[name][0] == "i")), f" : {width}", is_plain=False)


@st.composite
def structs(draw, numbers, depth, is_packed=False):
    name, members = f"S{next(numbers)}", {}
    numeric = scalars().filter(lambda each: not (is_packed and each.type[-1].isdigit()))
    kinds = [numeric, numeric, bit_fields(), *([structs(numbers, depth - 1)] if depth else [])]
    for index in range(draw(st.integers(1, 5))):
        members[f"{name.lower()}_{index}"] = member = draw(st.one_of(kinds))
        if not member.suffix and (length := draw(st.sampled_from([0, 0, 1, 3]))):
            member.value, member.suffix = [member.value] * length, f"[{length}]"
    base = draw(structs(numbers, depth - 1)) if depth and draw(st.booleans()) else None
    body = " ".join(f"{each.type} {field}{each.suffix};" for field, each in members.items())
    alignment = "" if is_packed else draw(st.sampled_from(["", "", "alignas(64)"]))
    text = f"struct {alignment} {name} {f': {base.type}' if base else ''} {{ {body} }};\n"
    text = f"#pragma pack(push, {draw(st.sampled_from([1, 2]))})\n{text}#pragma pack(pop)\n" if is_packed else text
    inner = [*members.values(), *([base] if base else [])]
    value = (base.value if base else {}) | {field: each.value for field, each in members.items()}
    return Member(
        name, value, "", "".join(each.declarations for each in inner) + text, all(each.is_plain for each in inner)
    )


def numbers_in(value, path=""):
    if isinstance(value, dict):
        return [each for name, inner in value.items() for each in numbers_in(inner, f"{path}.{name}")]
    if isinstance(value, list):
        return [each for index, inner in enumerate(value) for each in numbers_in(inner, f"{path}[{index}]")]
    return [(path, value)]


def respelled(value, make):
    if isinstance(value, dict):
        return make({name: respelled(inner, make) for name, inner in value.items()})
    return [respelled(inner, make) for inner in value] if isinstance(value, list) else value


@quickly(50)
@given(st.data())
def test_a_kernel_finds_each_field_where_we_put_it(data):
    # Within another struct, the compiler may load a packed one's fields as if they were aligned, which faults.
    struct = data.draw(structs(count(), 2) | structs(count(), 0, is_packed=True))
    paths, expected = zip(*numbers_in(struct.value), strict=True)
    reads = "".join(f"*out++ = (double)s{path};" for path in paths)
    module = cuwire.compile(
        f"""
        enum class Mode : short {{ slow = -1 }};\n{struct.declarations}
        __global__ void by_value(char, {struct.type} s, double* out) {{ {reads} }}
        __global__ void by_pointer(char, const {struct.type}* p, double* out) {{ auto& s = p[1]; {reads} }}""",
        disable_warnings=True,
    )

    def read(kernel, argument):
        kernel[1, 1](0, argument, out := cuwire.zeros(len(paths)))
        return tuple(out.to_numpy())

    as_tuples = respelled(struct.value, lambda fields: tuple(fields.values()))
    backwards = respelled(struct.value, lambda fields: dict(reversed(fields.items())))
    as_dataclasses = respelled(struct.value, lambda fields: make_dataclass("D", fields)(**fields))
    for spelling in as_tuples, backwards, as_dataclasses:
        assert read(module.by_value, spelling) == expected
    if struct.is_plain:
        records = np.array([as_tuples] * 2, cuwire.dtype_of(module, struct.type))
        assert read(module.by_value, records[0]) == read(module.by_pointer, cuwire.to_device(records)) == expected
