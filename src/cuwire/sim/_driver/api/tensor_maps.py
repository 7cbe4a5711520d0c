"""Tensor maps. Their bytes are the simulator's own, as _ptx/native/tensor_maps.c reads them."""

from __future__ import annotations

import ctypes
import math
import struct

from cuwire.bindings import driver
from cuwire.sim._driver import hardware
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.places import current
from cuwire.sim._driver.state import need, refuse

# The address, the strides, the last index and the box's length on each axis, the steps, and then single settings.
LAYOUT = struct.Struct("<Q4Q5I5I5II4B")
MARK = 0x70616D74
MAX_RANK, MAX_BOX, MAX_STEP, ALIGNMENT = 5, 256, 8, 16
SIZES = 1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4  # of each type's elements
FIRST_FLOAT = 6


def _padded(numbers: list[int], count: int = MAX_RANK) -> list[int]:
    return [*numbers, *[0] * (count - len(numbers))]


@api
def cuTensorMapEncodeTiled(
    kind: int,
    rank: int,
    address: int,
    shape: list[int],
    strides: list[int],
    box: list[int],
    steps: list[int],
    interleave: int,
    swizzle: int,
    promotion: int,
    fill: int,
) -> driver.CUtensorMap:
    current()
    need(hardware.HAS_CLUSTERS, "NOT_SUPPORTED", hardware.needs_arch("a tensor map needs", 90))
    need(kind in range(len(SIZES)) and 1 <= rank <= MAX_RANK and not address % ALIGNMENT)
    need(swizzle in range(4) and promotion in range(4) and fill in range(1 + (kind >= FIRST_FLOAT)))
    need(interleave in range(3 if rank >= 3 else 1))
    if interleave:
        refuse("an interleaved tensor")
    need(all(1 <= length <= 1 << 32 for length in shape))
    need(all(not stride % ALIGNMENT and stride < 1 << 40 for stride in strides))
    need(all(1 <= length <= MAX_BOX for length in box) and all(1 <= step <= MAX_STEP for step in steps))
    row = box[0] * SIZES[kind]
    need(not row % ALIGNMENT and (not swizzle or row <= ALIGNMENT << swizzle))
    elements = math.prod(-(-length // step) for length, step in zip(box, steps, strict=True))
    need(elements * SIZES[kind] <= hardware.CARD.shared_bytes)
    axes = [*_padded(strides, MAX_RANK - 1), *_padded([length - 1 for length in shape]), *_padded(box), *_padded(steps)]
    made = driver.CUtensorMap()
    ctypes.memmove(made.getPtr(), LAYOUT.pack(address, *axes, MARK, rank, kind, swizzle, fill), LAYOUT.size)
    return made


@api
def cuTensorMapReplaceAddress(tensor_map: driver.CUtensorMap, address: int) -> None:
    current()
    need(address and not address % ALIGNMENT)
    ctypes.c_uint64.from_address(tensor_map.getPtr()).value = address
