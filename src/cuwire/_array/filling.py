"""Fills device memory with copies of one element. It uses no kernel and no host memory, so a capture can record it."""

from cuwire.bindings.checked import driver as cu


def fill(pointer: int, element: bytes, count: int, stream: int) -> None:
    size, total = len(element), len(element) * count
    units = [unit for unit in (4, 2, 1) if size % unit == pointer % unit == 0]
    if not total:
        return
    for unit in reversed(units):
        if element == element[:unit] * (size // unit):
            _memset(pointer, element[:unit], total // unit, stream)
            return
    for start in range(0, size, units[0]):
        _memset(pointer + start, element[start : start + units[0]], 1, stream)
    while size < total:  # the driver has no memset for more than 4 bytes
        cu.cuMemcpyAsync(pointer + size, pointer, min(size, total - size), stream)
        size *= 2


def _memset(pointer: int, unit: bytes, count: int, stream: int) -> None:
    memset = {1: cu.cuMemsetD8Async, 2: cu.cuMemsetD16Async, 4: cu.cuMemsetD32Async}[len(unit)]
    memset(pointer, int.from_bytes(unit, "little"), count, stream)
