from __future__ import annotations

import math
import operator
import threading
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, SupportsIndex, TypeVar
from weakref import WeakValueDictionary

from cuwire._native import launch as native
from cuwire._native.arrays import Use
from cuwire._native.config import Accepted
from cuwire._native.packing import Plan
from cuwire._native.resources import Queue
from cuwire._native.turns import turn_with
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core import _launching, _lookup
from cuwire.core._checking import plan
from cuwire.core._checking.demangle import demangle
from cuwire.core._checking.signature import Parameter, signature
from cuwire.core._kernel_attributes import KernelAttributes
from cuwire.core._launch_config import LaunchConfig
from cuwire.core._limits import Triple, broken_limit
from cuwire.core._occupancy import KernelOccupancy
from cuwire.core._resource import refuse_construction
from cuwire.core._stream import check_priority

if TYPE_CHECKING:
    from cuwire.core._object_code import ObjectCode

Part = TypeVar("Part")

_opting_in = threading.RLock()  # or a thread that needs less shared memory could lower what another has just set


class ParamInfo(NamedTuple):
    offset: int
    size: int


class Kernel(native.KernelBase):
    """A GPU function. Launch it with `kernel[grid, block, stream, shared_bytes](*args)`, or with launch()."""

    _code: ObjectCode | None
    _symbol: str
    __iter__ = None  # __getitem__ is for launching

    def __init__(self, *args: object, **kwargs: object) -> None:
        refuse_construction(self, "ObjectCode.get_kernel() or Kernel.from_handle()")

    @classmethod
    def _named(cls, code: ObjectCode | None, symbol: str) -> Self:
        """A kernel that is loaded when first needed."""
        self = cls.__new__(cls)
        self._code, self._symbol = code, symbol
        return self

    @staticmethod
    def from_handle(handle: SupportsIndex, mod: ObjectCode | None = None) -> Kernel:
        """Wraps a CUkernel. `mod` is the code that it is in, which is then kept alive."""
        _lookup.initialize()
        kernel = Kernel._named(mod, cu.cuKernelGetName(operator.index(handle)).decode())
        kernel._handle = operator.index(handle)
        return kernel

    def _load(self) -> int:
        if not self._handle:
            assert self._code is not None
            self._handle = self._code._find(self._symbol)
        return self._handle

    def _prepare(self) -> None:
        """Precedes a launch in the current context, if `_ready_in` names another."""

    @property
    def handle(self) -> driver.CUkernel:
        return driver.CUkernel(self._load())

    @property
    def attributes(self) -> KernelAttributes:
        return self._part(KernelAttributes)

    @property
    def occupancy(self) -> KernelOccupancy:
        return self._part(KernelOccupancy)

    def _part(self, cls: Callable[[Kernel], Part]) -> Part:
        """The same object for as long as someone has it. It holds us, so holding it would delay the code's unload."""
        parts = self.__dict__.setdefault("_parts", WeakValueDictionary())
        return parts.get(cls) or parts.setdefault(cls, cls(self))  # type: ignore[no-any-return]

    @property
    def num_arguments(self) -> int:
        return len(self._parameters)

    @property
    def arguments_info(self) -> list[ParamInfo]:
        return [ParamInfo(parameter.offset, parameter.type.size) for parameter in self._parameters]

    @cached_property
    def _name(self) -> str:
        found = demangle(self._symbol)
        return found.name.text if found else self._symbol

    @cached_property
    def _parameters(self) -> list[Parameter]:
        handle = self._load()
        layout: list[tuple[int, int]] = []
        with _lookup.undisturbed(_lookup.ambient_context()):
            while True:  # only newer drivers can be asked for the count
                status, offset, size = driver.cuKernelGetParamInfo(handle, len(layout))
                if status:
                    break
                layout.append((offset, size))
        if status != driver.CUresult.CUDA_ERROR_INVALID_VALUE:
            raise self._error("cuKernelGetParamInfo", status)
        probe, ptx = self._code._facts(self._symbol) if self._code else (None, None)
        return signature(self._symbol, layout, probe, ptx)

    def _error(self, call: str, status: int, detail: str | None = None) -> CUDAError:
        error = _lookup.error_for(call, status)
        error.args = (f"{self._name}(): {error}" + (f" {detail}" if detail else ""),)
        return self._code._explain(error) if self._code else error

    def _attribute(self, name: str, device: int) -> int:
        return cu.cuKernelGetAttribute(driver.CUfunction_attribute["CU_FUNC_ATTRIBUTE_" + name], self._load(), device)

    # The native launch calls the next three.

    def _make_plan(self, strict: bool) -> Plan:
        return plan.make_plan(self._name, self._parameters, strict)

    def _launch_error(
        self, status: int, grid: Triple, block: Triple, device: int, cluster: Triple | None = None
    ) -> CUDAError:
        detail = None
        if status in (driver.CUresult.CUDA_ERROR_INVALID_VALUE, driver.CUresult.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES):
            properties = _lookup.device_object(device).properties
            detail = broken_limit(properties, self._attribute("MAX_THREADS_PER_BLOCK", device), grid, block)
        elif cluster and status == driver.CUresult.CUDA_ERROR_INVALID_CLUSTER_SIZE:
            detail = (
                f"The cluster has {math.prod(cluster)} blocks. It must match any __cluster_dims__; above 8 it needs "
                "kernel.attributes.non_portable_cluster_size_allowed; kernel.occupancy gives the limit."
            )
        return self._error("cuLaunchKernel", status, detail)

    def _launch_slowly(
        self,
        given: Queue | None,
        uses: list[Use],
        grid: Triple,
        block: Triple,
        shared: int,
        params: int,
        config: LaunchConfig | None,
        args: tuple[object, ...],
    ) -> None:
        queue, extras = _launching.choose_queue(given, uses), config and config._extras
        with _lookup.entered(queue.context):
            self._prepare()
            if shared:
                self._allow_shared(shared, queue.device)
            if config is not None and config.priority:
                check_priority(config.priority)
            if config is not None and config.is_cooperative:
                self._check_resident(config, queue)
            order = _launching.ordered(queue, uses, lambda position: plan.where(self._name, self._parameters, position))
            with turn_with(*_launching.own_buffers(uses)), order:
                if config is None:
                    (status,) = driver.cuLaunchKernel(self._handle, *grid, *block, shared, queue.handle, params, 0)
                else:
                    grid, made = config._blocks(), config._for_driver(queue.handle)
                    config._accepted = Accepted(made, extras, config.cluster or (1, 1, 1), queue.context)
                    (status,) = driver.cuLaunchKernelEx(made, self._handle, params, 0)
                if status:
                    raise self._launch_error(status, grid, block, queue.device, config.cluster if config else None)
                _launching.keep_if_captured(queue, self, args, uses)

    def _check_resident(self, config: LaunchConfig, queue: Queue) -> None:
        """All of a cooperative grid must be on the device at once. The stream's context must be current."""
        each = cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(self._handle, math.prod(config.block), config.shmem_size)
        limit = each * _lookup.device_object(queue.device).properties.multiprocessor_count
        if 0 < limit < (blocks := math.prod(config._blocks())):  # with 0 the block is at fault, as the launch will say
            raise ValueError(f"{self._name}(): a cooperative launch has room for {limit} such blocks, and got {blocks}")

    def _allow_shared(self, size: int, device: int) -> None:
        """Beyond 48 KiB a kernel must opt in to its dynamic shared memory."""
        with _opting_in:
            if device == self._shared_device and size <= self._shared_allowed:
                return
            allowed = self._attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES", device)
            if size > allowed:
                static = self._attribute("SHARED_SIZE_BYTES", device)
                limit = _lookup.device_object(device).properties.max_shared_memory_per_block_optin
                if size + static > limit:
                    asked = f"It asks for {size} bytes of dynamic shared memory and {static} of static"
                    detail = f"{asked}; the limit is {limit}."
                    raise self._error("cuLaunchKernel", driver.CUresult.CUDA_ERROR_INVALID_VALUE, detail)
                attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                with _lookup.undisturbed(0):
                    cu.cuKernelSetAttribute(attribute, allowed := size, self._handle, device)
            self._shared_allowed = 0  # first, as the native launch reads the two without the lock
            self._shared_device, self._shared_allowed = device, allowed

    def __call__(self, *args: object) -> None:
        raise TypeError(f"a launch needs a grid and a block: {self._name}[grid, block](...)")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Kernel):
            return NotImplemented
        return self is other or (self._symbol == other._symbol and self._load() == other._load())

    def __hash__(self) -> int:
        return hash(self._symbol)  # the handle would need a driver

    def __reduce__(self) -> tuple[Any, ...]:
        if self._code is None:
            raise TypeError("a Kernel that was made from a bare handle can't be pickled")
        self._code._is_pickled_with_a_kernel = True
        return _restore_kernel, (self._code, self._symbol)

    def __repr__(self) -> str:
        return f"<Kernel {self._name}>"


def _restore_kernel(code: ObjectCode, symbol: str) -> Kernel:
    """Pickles name this function, so it must stay where it is."""
    return code._kernel(symbol)
