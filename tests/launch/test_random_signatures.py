"""Random signatures, with the compiler as the judge: each kernel copies out every number in its parameters."""

import ctypes
import random
from dataclasses import dataclass

import numpy as np
import pytest

import cuwire
from cuwire import core
from support import echo

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("device")]
KERNELS, LAUNCHES = 8, 6  # for each seed, and for each kernel

SCALARS = {"bool": "?", "signed char": "i1", "unsigned char": "u1", "short": "i2", "unsigned short": "u2", "int": "i4"}
SCALARS |= {"unsigned": "u4", "long": "i8", "unsigned long long": "u8", "float": "f4", "double": "f8", "Mode": "i2"}
SCALARS |= {"char16_t": "u2", "const float*": "u8", "void*": "u8", "Pair* __restrict__": "u8"}
LANES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
LANES |= {"longlong": "i8", "ulong": "u8", "double": "f8"}


@dataclass
class Type:
    name: str
    dtype: np.dtype
    alignment: int
    is_struct: bool = False

    def leaves(self):
        """The path to each number."""
        return list(_paths(self.dtype))


def _paths(dtype):
    if dtype.subdtype:
        return ((index, *rest) for index in range(dtype.shape[0]) for rest in _paths(dtype.base))
    return ((name, *rest) for name in dtype.names for rest in _paths(dtype[name])) if dtype.names else [()]


def _spell(path):
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)


def _at(array, path):
    """A view of one number in an array of one item."""
    for step in path:
        array = array[:, step] if isinstance(step, int) else array[step]
    return array


def _round_up(size, alignment):
    return -(-size // alignment) * alignment


class Program:
    def __init__(self, seed):
        self.random, self.declarations = random.Random(seed), []
        self.signatures = [[self.type(2) for _ in range(self.random.randint(1, 12))] for _ in range(KERNELS)]

    def type(self, depth):
        kind = self.random.choices(("scalar", "vector", "struct"), (3, 1, 1.5 * bool(depth)))[0]
        if kind == "scalar":
            name, code = self.random.choice(list(SCALARS.items()))
            return Type(name, np.dtype(code), np.dtype(code).itemsize)
        return self.vector() if kind == "vector" else self.struct(depth)

    def vector(self):
        name, code = self.random.choice(list(LANES.items()))
        count, size = self.random.randint(1, 4), np.dtype(code).itemsize
        dtype = np.dtype([(lane, code) for lane in "xyzw"[:count]])
        return Type(f"{name}{count}", dtype, size if count == 3 else min(count * size, 16))

    def struct(self, depth):
        members = [(self.type(depth - 1), self.random.choice((0, 0, 0, 3))) for _ in range(self.random.randint(1, 4))]
        is_packed = self.random.random() < 0.2 and not any(member.dtype.names for member, _ in members)
        wanted = self.random.choice((1, 1, 1, 8, 16, 32, 64))
        alignment = 1 if is_packed else max(wanted, *(member.alignment for member, _ in members))
        name, fields, body, end = f"S{len(self.declarations)}", {}, "", 0
        for index, (member, length) in enumerate(members):
            dtype = np.dtype((member.dtype, (length,))) if length else member.dtype
            offset = _round_up(end, min(member.alignment, alignment))
            fields[f"m{index}"], end = (dtype, offset), offset + dtype.itemsize
            body += f"{member.name.removesuffix(' __restrict__')} m{index}{f'[{length}]' * bool(length)}; "
        text = f"struct alignas({alignment}) {name} {{ {body}}};"
        self.declarations.append(f"#pragma pack(push, 1)\n{text}\n#pragma pack(pop)" if is_packed else text)
        formats, offsets = zip(*fields.values(), strict=True)
        layout = {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": _round_up(end, alignment)}
        return Type(name, np.dtype(layout), alignment, is_struct=True)

    def source(self):
        """Half of the kernels have their types in their names, and half must be asked for them."""
        kernels = []
        for number, types in enumerate(self.signatures):
            params = "".join(f", {type_.name} p{index}" for index, type_ in enumerate(types))
            leaves = [f"p{index}{_spell(path)}" for index, type_ in enumerate(types) for path in type_.leaves()]
            body = "".join(f"put(out, decltype(copy({leaf}))({leaf}));" for leaf in leaves)
            linkage = 'extern "C"' * (number % 2)
            kernels.append(f"{linkage} __global__ void echo{number}(unsigned char* out{params}) {{ {body} }}")
        return "\n".join([echo.PRELUDE, "template <class T> __device__ T copy(T);", *self.declarations, *kernels])

    def number(self, dtype):
        if dtype.kind == "f":
            return dtype.type(self.random.uniform(-1, 1) * 10.0 ** self.random.randint(-30, 30)).item()
        if dtype.kind == "b":
            return self.random.random() < 0.5
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return self.random.choice((low, high, self.random.randint(low, high), self.random.randint(0, 127)))

    def argument(self, type_, is_typed):
        """A value in one of its spellings, and the bytes of its numbers. Padding is junk."""
        value = np.frombuffer(bytearray(self.random.randbytes(type_.dtype.itemsize)), type_.dtype)
        for path in type_.leaves():
            _at(value, path)[:] = self.number(_at(value, path).dtype)
        if type_.dtype.names:
            spellings = [value[0], value.tobytes(), (ctypes.c_ubyte * value.nbytes).from_buffer(value)]
        else:
            spellings = [value[0], np.ctypeslib.as_ctypes_type(type_.dtype)(value.item())]
        spellings += [value.item()] * (not is_typed and not type_.is_struct)
        return self.random.choice(spellings), b"".join(_at(value, path).tobytes() for path in type_.leaves())

    def check(self, kernel, types, is_typed=False):
        """More than once, as a parameter remembers how its last type was packed."""
        assert [info.size for info in kernel.arguments_info[1:]] == [type_.dtype.itemsize for type_ in types]
        for launch in (echo.strict, echo.lenient) * (LAUNCHES // 2):
            values, expected = zip(*(self.argument(type_, is_typed) for type_ in types), strict=True)
            assert launch(kernel, *values).startswith(b"".join(expected)), ([each.name for each in types], values)


@pytest.mark.parametrize("seed", range(3))
def test_a_kernel_finds_each_number_where_the_compiler_put_it(seed):
    program = Program(seed)
    module = cuwire.compile(program.source(), disable_warnings=True)
    bare = core.ObjectCode.from_cubin(cuwire.object_code(module).code)
    for number, types in enumerate(program.signatures):
        program.check(module[f"echo{number}"], types)
        if number % 2:  # of which only the sizes are known
            program.check(bare.get_kernel(f"echo{number}"), types, is_typed=True)


@pytest.mark.parametrize(("alignment", "size"), [(1, 1), (32, 32), (64, 64), (128, 128), (4, 8000), (64, 32000)])
def test_wide_and_widely_aligned_arguments_arrive(device, alignment, size):
    """The driver is given them as one block, which must have its own layout."""
    module = cuwire.compile(f"""
        struct alignas({alignment}) Wide {{ unsigned char bytes[{size}]; }};
        __global__ void k(char first, Wide wide, int* out, char last) {{
            out[0] = first, out[1] = wide.bytes[0], out[2] = wide.bytes[{size - 1}], out[3] = last;
        }}""")
    out = cuwire.zeros(4, "i4")
    for value in 2, 3:
        module.k[1, 1](1, bytes([value]) * size, out, 4)
        assert out.to_numpy().tolist() == [1, value, value, 4]
