"""Instructions in which a warp's lanes work together. Every 32 rows of a table are one warp."""

from functools import cache, partial

import numpy as np

from conformance import noise
from conformance.sweep.form import Form, spellings, typed
from conformance.sweep.operands import WARP

LANES = np.arange(WARP)


def forms():
    for name in spellings("shfl.sync", "up down bfly idx", "b32"):
        yield Form(name, ["b32", "pred"], ["b32"] * 3, f"{name} %d0|%d1, %a0, %a1, %a2, -1;", table=shuffles)
    words = partial(teams, 32)
    for name, kind in typed("vote.sync", "all.pred any.pred uni.pred ballot.b32"):
        yield Form(name, [kind], ["pred", "b32"], table=words)
        yield Form(f"{name} !a", [kind], ["pred", "b32"], f"{name} %d0, !%a0, %a1;", table=words)
    for size in (32, 64):
        inputs, table, name = [f"b{size}", "b32"], partial(teams, size), f"match.all.sync.b{size}"
        yield Form(f"match.any.sync.b{size}", ["b32"], inputs, table=table)
        yield Form(name, ["b32", "pred"], inputs, f"{name} %d0|%d1, %a0, %a1;", table=table)
    for name, kind in (*typed("redux.sync", "add min max", "s32 u32"), *typed("redux.sync", "and or xor", "b32")):
        yield Form(name, [kind], [kind, "b32"], table=words)


def _rows(warps):
    columns = [[np.broadcast_to(column, WARP).astype(np.uint64) for column in warp] for warp in warps]
    return np.concatenate([np.stack(warp, axis=1) for warp in columns])


@cache
def shuffles():
    """A value, a lane or distance, and the segment mask packed with the clamp."""
    distances = [0, 1, 5, 16, 31, 33, 0xFFFFFFFF, noise.integers(WARP, 0, WARP, "distances")]
    controls = [(WARP - size) << 8 | clamp for size in (32, 16, 4, 1) for clamp in (0, 5, 31)]
    return _rows((100 + LANES, distance, control) for control in controls for distance in distances)


@cache
def teams(size):
    """A value, and the mask of the lanes that this one works with."""
    random = noise.bits(WARP, "teams") >> np.uint64(64 - size)
    top = np.uint64(1 << (size - 1))
    values = [0, 7, LANES == 9, LANES != 31, LANES % 3, LANES // 16, (LANES % 2).astype(np.uint64) * top, top, random]
    masks = [0xFFFFFFFF, 0xFFFF << (LANES & 16), 0x55555555 << (LANES & 1), 0xF << (LANES & 28), 1 << LANES]
    return _rows((value, mask) for mask in masks for value in values)
