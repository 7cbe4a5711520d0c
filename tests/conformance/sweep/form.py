"""One form of an instruction: its kernel, how it is run, and how its results are compared."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import cuwire
from conformance import records
from conformance.comparing import Tolerance, differing
from conformance.sweep import operands
from conformance.sweep.operands import WARP, decode, width

HEADERS = {80: ".version 8.0\n.target sm_80\n", 90: ".version 8.7\n.target sm_90a\n"}
PROLOGUE = """\
.reg .b32 %lane, %row;
.reg .b64 %in, %out;
mov.u32 %lane, %tid.x;
mov.u32 %row, %ctaid.x;
mad.lo.u32 %row, %row, 32, %lane;
ld.param.u64 %in, [inputs];
ld.param.u64 %out, [outputs];
cvta.to.global.u64 %in, %in;
cvta.to.global.u64 %out, %out;"""


def spellings(*parts):
    """Every way to choose one word from each part, joined by dots. The word "-" stands for nothing."""
    for words in itertools.product(*(part.split() for part in parts)):
        yield ".".join(word for word in words if word != "-")


def typed(*parts):
    """The spellings, each with its last word."""
    return ((name, name.rpartition(".")[2]) for name in spellings(*parts))


@dataclass
class Form:
    """The code reads %a0, %a1... and writes %d0, %d1... By default it is the named instruction on all of them."""

    name: str
    outputs: list[str]
    inputs: list[str]
    code: str = ""
    tolerance: Tolerance | None = None
    table: Callable | None = None  # gives the operands, where crossing edge values won't do
    arch: int = 80

    @property
    def opcode(self):
        return re.match(r"\w+", self.name)[0]

    def rows(self):
        return self.table() if self.table else operands.crossed(tuple(self.inputs))

    def entry(self, symbol):
        before = [PROLOGUE, f"mad.wide.u32 %in, %row, {8 * len(self.inputs)}, %in;"]
        before.append(f"mad.wide.u32 %out, %row, {8 * len(self.outputs)}, %out;")
        after = []
        for at, kind in enumerate(self.inputs):
            raw = f"%ra{at}" if kind == "pred" else f"%a{at}"
            before.append(f".reg .b{width(kind)} {raw}; ld.global.b{width(kind)} {raw}, [%in+{8 * at}];")
            if kind == "pred":
                before.append(f".reg .pred %a{at}; setp.ne.u32 %a{at}, {raw}, 0;")
        for at, kind in enumerate(self.outputs):
            raw = f"%rd{at}" if kind == "pred" else f"%d{at}"
            before.append(f".reg .b{width(kind)} {raw};")
            if kind == "pred":
                before.append(f".reg .pred %d{at};")
                after.append(f"selp.u32 {raw}, 1, 0, %d{at};")
            after.append(f"st.global.b{width(kind)} [%out+{8 * at}], {raw};")
        code = self.code or f"{self.name} %d0, {', '.join(f'%a{at}' for at in range(len(self.inputs)))};"
        head = f".visible .entry {symbol}(.param .u64 inputs, .param .u64 outputs)"
        return "\n".join([head, "{", *before, code, *after, "ret;", "}", ""])

    def digest(self):
        return records.digest(self.entry("form"), self.rows())

    def run(self, kernel):
        """An array of raw bits for each output."""
        rows = self.rows()
        results = cuwire.zeros((len(rows), len(self.outputs)), np.uint64)
        kernel[len(rows) // WARP, WARP](cuwire.to_device(rows), results)
        columns = results.to_numpy().T
        return [column.astype(f"u{width(kind) // 8}") for column, kind in zip(columns, self.outputs, strict=True)]

    def disagreement(self, expected, actual):
        """Describes the first few rows that differ, if any do."""
        wrong = np.zeros(len(expected[0]), bool)
        for kind, wanted, got in zip(self.outputs, expected, actual, strict=True):
            wrong |= differing(decode(wanted, kind), decode(got, kind), self.tolerance).any(axis=1)
        if not wrong.any():
            return None
        lines = [f"{self.name}: {wrong.sum()} of {len(wrong)} differ"]
        for row in np.flatnonzero(wrong)[:2]:
            given = _show(self.rows().T, self.inputs, row)
            wanted, got = _show(expected, self.outputs, row), _show(actual, self.outputs, row)
            lines.append(f"    row {row}: {given} -> expected {wanted}, got {got}")
        return "\n".join(lines)


def _show(columns, kinds, row):
    def show(bits, kind):
        values = decode(bits, kind)[0]
        return f"{bits[0]:#x}" + (f" ({' '.join(f'{x:.9g}' for x in values)})" if values.dtype.kind == "f" else "")

    return ", ".join(show(column[row : row + 1], kind) for column, kind in zip(columns, kinds, strict=True))


def ptx(forms):
    """A module whose kernels are form0, form1..."""
    header = HEADERS[max(form.arch for form in forms)] + ".address_size 64\n"
    return header + "\n".join(form.entry(f"form{at}") for at, form in enumerate(forms))


def load(forms):
    return cuwire.core.ObjectCode.from_ptx(ptx(forms).encode())
