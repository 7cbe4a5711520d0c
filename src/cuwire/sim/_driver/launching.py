"""A kernel's launch: its limits and its arguments."""

from __future__ import annotations

import ctypes
import itertools
import math
from functools import partial

from cuwire.sim._driver import clusters, hardware
from cuwire.sim._driver.code import Function
from cuwire.sim._driver.operations import After, Operation
from cuwire.sim._driver.places import Context
from cuwire.sim._driver.state import need
from cuwire.sim._driver.work import Kind, Work
from cuwire.sim._errors import Triple
from cuwire.sim._ptx import KernelInfo, Launch
from cuwire.sim._switch import current_checks

END, BUFFER_POINTER, BUFFER_SIZE = range(3)  # the keys in a launch's `extra`


class Launching(Operation):
    node_type = "KERNEL"

    def __init__(
        self,
        function: Function,
        grid: Triple,
        block: Triple,
        shared: int,
        params: int,
        extra: int,
        cooperative: bool,
        cluster: Triple = clusters.NOT_GIVEN,
    ) -> None:
        info, threads = function.info, math.prod(block)
        limits = zip((*grid, *block), (*hardware.MAX_GRID, *hardware.MAX_BLOCK), strict=True)
        need(all(0 < length <= limit for length, limit in limits))
        need(threads <= min(info.max_threads or threads, hardware.MAX_THREADS) and info.required_block in (None, block))
        need(not shared or shared <= function.attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES"))
        self.function, self.grid, self.block, self.shared, self.cooperative = function, grid, block, shared, cooperative
        self.attributes: dict[str, bytes] = {}  # those that only a graph's node shows
        self.cluster = clusters.shape_for(function, grid, cluster)
        self.check_resident()
        fits = threads <= hardware.THREADS_THAT_ALWAYS_FIT or threads <= function.attribute("MAX_THREADS_PER_BLOCK")
        need(fits, "LAUNCH_OUT_OF_RESOURCES")
        need(not (params and extra))
        self.arguments = _from_buffer(info, extra) if extra else _from_pointers(info, params)
        self._pointers: ctypes.Array[ctypes.c_uint64] | None = None

    def check_resident(self) -> None:
        if self.cooperative:
            each = self.function.resident_blocks(math.prod(self.block), self.shared)
            need(math.prod(self.grid) <= hardware.MULTIPROCESSORS * each, "COOPERATIVE_LAUNCH_TOO_LARGE")

    def take_attributes(self, other: Launching) -> None:
        self.cooperative, self.attributes = other.cooperative, other.attributes
        self.cluster = clusters.shape_for(self.function, self.grid, other.cluster or clusters.NOT_GIVEN)
        self.check_resident()

    def pointers(self) -> int:
        """The arguments in the form of `kernelParams`, for a graph's node to show."""
        if self._pointers is None:
            start, params = ctypes.addressof(self.arguments), self.function.info.params
            self._pointers = (ctypes.c_uint64 * (len(params) + 1))(*(start + offset for offset, _ in params))
        return ctypes.addressof(self._pointers)

    def schedule(self, context: Context, after: After) -> Work:
        module = self.function.module
        launch = Launch(
            kernel=self.function.kernel.name,
            grid=self.grid,
            block=self.block,
            shared_bytes=self.shared,
            params=self.arguments.raw,
            cooperative=self.cooperative,
            checks=current_checks(),
            multiprocessors=hardware.MULTIPROCESSORS,
            heap_bytes=module.context.limits["MALLOC_HEAP_SIZE"],
            cluster=self.cluster,
        )
        return Work(context, after, Kind.KERNEL, partial(module.instance.run, launch))


def _word(address: int, index: int = 0) -> int:
    return ctypes.c_uint64.from_address(address + 8 * index).value


def _from_pointers(info: KernelInfo, params: int) -> ctypes.Array[ctypes.c_char]:
    need(params or not info.params)
    packed = ctypes.create_string_buffer(info.param_bytes)
    for index, (offset, size) in enumerate(info.params):
        need(_word(params, index))
        ctypes.memmove(ctypes.addressof(packed) + offset, _word(params, index), size)
    return packed


def _from_buffer(info: KernelInfo, extra: int) -> ctypes.Array[ctypes.c_char]:
    given = {BUFFER_POINTER: 0, BUFFER_SIZE: 0}
    for index in itertools.count(0, 2):
        if _word(extra, index) == END:
            break
        need(_word(extra, index) in given)
        given[_word(extra, index)] = _word(extra, index + 1)
    packed = ctypes.create_string_buffer(info.param_bytes)
    if info.params:
        need(all(given.values()))
        size = _word(given[BUFFER_SIZE])
        need(size <= info.param_bytes, "LAUNCH_OUT_OF_RESOURCES")
        ctypes.memmove(packed, given[BUFFER_POINTER], size)
    return packed
