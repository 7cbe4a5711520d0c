"""Random divergent programs give what the C compiler's build of them gives, thread by thread."""

import ctypes
import random

import numpy as np
import pytest

import cuwire
from support import build

pytestmark = pytest.mark.slow

THREADS, FUNCTIONS = 150, 6


class Writer:
    def __init__(self, seed):
        self.chance, self.labels = random.Random(seed), 0

    def value(self):
        variable = self.chance.choice("abcd")
        return self.chance.choice([variable, variable, f"m[{variable} & 3]", f"{self.chance.randrange(9)}u", "n"])

    def expression(self):
        return f"({self.value()} {self.chance.choice('+-*^|')} {self.value()} + {self.chance.randrange(99)})"

    def test(self):
        return f"{self.expression()} % {self.chance.randrange(2, 6)} == 0"

    def statements(self, depth, in_loop, callees):
        return " ".join(self.statement(depth, in_loop, callees) for _ in range(self.chance.randrange(1, 4)))

    def statement(self, depth, in_loop, callees):
        pick, target = self.chance.choice, self.chance.choice(["a", "b", "c", "d", "m[a & 3]"])
        kinds = [
            "set",
            "set",
            "leave",
            *["call"] * bool(callees),
            *["if", "if", "loop", "switch", "goto"] * (depth > 0),
        ]

        def inner(in_loop=in_loop):
            return "{ " + self.statements(depth - 1, in_loop, callees) + " }"

        match pick(kinds):
            case "set":
                return f"{target} = {self.expression()};"
            case "leave":
                return f"if ({self.test()}) {pick(['break', 'continue']) if in_loop else 'return a ^ b'};"
            case "call":
                return f"{pick('abcd')} += f{pick(callees)}({self.value()}, n);"
            case "if":
                return f"if ({self.test()}) {inner()} else {inner()}"
            case "loop":
                return f"for (unsigned i{depth} = {self.value()} % 4; i{depth}; i{depth}--) {inner(True)}"
            case "switch":
                return (
                    f"switch ({self.value()} % 5) {{ case 0: {inner()} case 1: {inner()} break; default: {inner()} }}"
                )
        label = self.labels = self.labels + 1  # a jump into a loop's middle, which no structured code can make
        again = f"if (fuel) {{ fuel--; if ({self.test()}) goto top{label}; }}"
        return f"if ({self.test()}) goto middle{label}; top{label}: {inner()} middle{label}: {inner()} {again}"

    def function(self, number):
        start = "unsigned b = a * 7, c = n, d = 1, fuel = 3, m[4] = {a, 2, n, 4};"
        body = self.statements(3, False, range(max(0, number - 2), number)[:1])
        return (
            f"FUNCTION unsigned f{number}(unsigned a, unsigned n) {{ {start} {body} return a + b + c + d + m[b & 3]; }}"
        )


@pytest.mark.parametrize("seed", range(8))
def test_a_random_program(seed, device, tmp_path):
    writer = Writer(seed)
    source = "\n".join(map(writer.function, range(FUNCTIONS)))
    (tmp_path / "program.c").write_text("#define FUNCTION\n" + source)
    library = ctypes.CDLL(str(build.shared_library(tmp_path / "program.c", tmp_path / "program.so", "-w")))
    expected = [[library[f"f{number}"](t, 5) for number in range(FUNCTIONS)] for t in range(THREADS)]

    calls = " ".join(f"out[t * {FUNCTIONS} + {number}] = f{number}(t, n);" for number in range(FUNCTIONS))
    kernel = f"__global__ void run(int* out, int n) {{ int t = blockIdx.x * blockDim.x + threadIdx.x; {calls} }}"
    prefix = "#define FUNCTION __device__" + " __noinline__" * (seed % 2)
    out = cuwire.empty((THREADS, FUNCTIONS), np.int32)
    cuwire.compile(f"{prefix}\n{source}\n{kernel}", debug=seed % 4 == 3, disable_warnings=True).run[3, THREADS // 3](
        out, 5
    )
    assert out.to_numpy().tolist() == expected
