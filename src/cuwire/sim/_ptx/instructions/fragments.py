"""Which lane holds which elements of a matrix. wmma's layouts are not documented; these are what an H100 has."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from cuwire.sim._ptx.code import WARP

# The size of each type, in the order of native/matrices.h.
BITS = {
    "f16": 16,
    "bf16": 16,
    "tf32": 32,
    "f32": 32,
    "f64": 64,
    "e4m3": 8,
    "e5m2": 8,
    "s4": 4,
    "u4": 4,
    "s8": 8,
    "u8": 8,
    "s32": 32,
}

Place = tuple[int, int]  # a row and a column


class Shape(NamedTuple):
    m: int
    n: int
    k: int

    def of(self, matrix: str) -> tuple[int, int]:
        """Its rows and columns."""
        return {"a": (self.m, self.k), "b": (self.k, self.n)}.get(matrix, (self.m, self.n))


class Fragment(NamedTuple):
    type: str
    columns: int  # of the matrix
    places: tuple[tuple[Place, ...], ...]  # of each lane's elements

    @property
    def in_a_register(self) -> int:
        return max(32 // BITS[self.type], 1)

    @property
    def registers(self) -> int:
        return len(self.places[0]) // self.in_a_register

    @property
    def register_type(self) -> str:
        return self.type if self.type in ("f32", "f64") else "b32"


def _fragment(type_: str, columns: int, places_of: Callable[[int], list[Place]]) -> Fragment:
    return Fragment(type_, columns, tuple(tuple(places_of(lane)) for lane in range(WARP)))


def _tiled(lane: int, rows: int, columns: int, run: int, band: int = 16) -> list[Place]:
    """Four lanes share a row of each tile of 8 rows. The tiles go down a band of rows, and then across."""
    group, member = divmod(lane, 4)
    return [
        (top + down + group, left + member * run + element)
        for top in range(0, rows, band)
        for left in range(0, columns, 4 * run)
        for down in range(0, min(rows, band), 8)
        for element in range(run)
    ]


@cache
def fragment(shape: Shape, matrix: str, type_: str) -> Fragment:
    """The matrix is "a", "b", or else an accumulator."""
    rows, columns = shape.of(matrix)
    run, is_wide = max(32 // BITS[type_], 1) if matrix in "ab" else 2, shape[:2] == (8, 32)  # which is done transposed
    if matrix == "b" or (matrix != "a" and is_wide):
        band = 16 if is_wide else 8
        return _fragment(type_, columns, lambda lane: [place[::-1] for place in _tiled(lane, columns, rows, run, band)])
    return _fragment(type_, columns, lambda lane: _tiled(lane, rows, columns, run))


QUAD_PAIRS = Shape(32, 32, 4)


@cache
def quad_pair_fragment(matrix: str, type_: str, is_by_rows: bool) -> Fragment:
    """m8n8k4 of halves makes four products, each by eight lanes. They are taken as the diagonal of a large one."""

    def places_of(lane: int) -> list[Place]:
        member, corner = lane % 4, lane % 16 // 4 * 8
        first = corner + lane // 16 * 4
        if matrix == "a":
            return [(first + member, at) if is_by_rows else (first + at, member) for at in range(4)]
        if matrix == "b":
            return [(member, first + at) if is_by_rows else (at, first + member) for at in range(4)]
        if type_ == "f16":
            return [(first + member, corner + at) for at in range(8)]
        return [(first + (lane & 1) + (at & 2), corner + (at & 5) + (lane & 2)) for at in range(8)]

    return _fragment(type_, QUAD_PAIRS.of(matrix)[1], places_of)


@cache
def table_of(fragment: Fragment) -> bytes:
    """Each element's place in the row-major matrix: register by register, and within one lane by lane."""
    places = np.array(fragment.places) @ (fragment.columns, 1)
    return bytes(places.reshape(WARP, -1, fragment.in_a_register).swapaxes(0, 1).astype("<u2").tobytes())


def _halves(register: int, lane: int, half: int) -> int:
    return (register * WARP + lane) * 2 + half


@cache
def moves_table(opcode: str, count: int, is_transposed: bool) -> bytes:
    """For each half of the results, its place among the sources.

    In memory, lane 8 * m + r has row r of matrix m as four words. In a fragment, four lanes share each row.
    """
    moves = {}
    for matrix, row, column in np.ndindex(count, 8, 8):
        across, along = (column, row) if is_transposed else (row, column)
        in_fragment = _halves(matrix, 4 * across + along // 2, along % 2)
        if opcode == "movmatrix":
            moves[in_fragment] = _halves(0, 4 * row + column // 2, column % 2)
        else:
            moves[in_fragment] = _halves(column // 2, 8 * matrix + row, column % 2)
    if opcode == "stmatrix":
        moves, count = {in_memory: in_fragment for in_fragment, in_memory in moves.items()}, 4
    return np.array([moves.get(at, 0) for at in range(count * WARP * 2)], "<u2").tobytes()
