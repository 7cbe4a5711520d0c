from __future__ import annotations

import math
import operator
import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, SupportsIndex, TypeVar
from weakref import WeakValueDictionary

from cuwire._images.demangle import name_of
from cuwire._ownership.closing import NoConstructor
from cuwire._ownership.contexts import ContextRef, entered, relaxed_capture_mode
from cuwire._ownership.driver import error_for, initialize
from cuwire._ownership.streams import Queue
from cuwire.bindings import driver
from cuwire.bindings._symbols import SIMULATION
from cuwire.bindings.checked import CUDAError, FunctionNotFoundError
from cuwire.bindings.checked import driver as cu
from cuwire.core._attribute import InstanceDoc
from cuwire.core._interop.arrays import Use
from cuwire.core._launch import checker, plan, reach
from cuwire.core._launch.attributes import KernelAttributes
from cuwire.core._launch.launch import Accepted, KernelBase, Plan
from cuwire.core._launch.limits import Triple, broken_limit
from cuwire.core._launch.occupancy import KernelOccupancy
from cuwire.core._launch.places import places_of
from cuwire.core._launch.signature import Parameter, signature, type_names
from cuwire.core._launch_config import LaunchConfig
from cuwire.core._stream import check_priority
from cuwire.core._upward import device_object, inspecting

if TYPE_CHECKING:
    from cuwire.core._compiling.inspecting import KernelResources
    from cuwire.core._object_code import ObjectCode

Part = TypeVar("Part")

_opting_in = threading.RLock()  # or a thread that needs less shared memory could lower what another has just set
_codes: WeakValueDictionary[int, ObjectCode] = WeakValueDictionary()  # by the handles of their kernels


class ParamInfo(NamedTuple):
    offset: int
    size: int


class Kernel(KernelBase, NoConstructor):
    """A GPU function. Launch it with `kernel[grid, block, stream, shared_bytes](*args)`, or with launch().

    The brackets may hold a LaunchConfig instead, and then a stream.
    """

    _code: ObjectCode | None
    _symbol: str
    __iter__ = None  # __getitem__ is for launching
    _made_by = "ObjectCode.get_kernel() or Kernel.from_handle()"

    @classmethod
    def _named(cls, code: ObjectCode | None, symbol: str) -> Self:
        """A kernel that is loaded when first needed."""
        self = cls.__new__(cls)
        self._code, self._symbol = code, symbol
        return self

    @staticmethod
    def from_handle(handle: SupportsIndex, mod: ObjectCode | None = None) -> Kernel:
        """Wraps a CUkernel. The code that it is in is kept alive, if that is `mod` or another ObjectCode."""
        if mod is not None and not hasattr(mod, "_find"):
            raise TypeError(f"mod must be an ObjectCode or None, got {type(mod).__name__}")
        initialize()
        number = operator.index(handle)
        code = _codes.get(number)
        symbol = code._found[number] if code else cu.cuKernelGetName(number).decode()
        kernel = Kernel._named(code or mod, symbol)
        kernel._handle = number
        return kernel

    def _load(self) -> int:
        if not self._handle:
            assert self._code is not None
            handle = self._code._find(self._symbol)
            _codes[handle], self._handle = self._code, handle
        return self._handle

    def _function(self) -> driver.CUfunction:
        """In the current context. Before CUDA 12.5, only a launch takes a CUkernel in its place."""
        return cu.cuKernelGetFunction(self._load())

    def _prepare(self) -> None:
        """Precedes a launch in the current context, if `_ready_in` names another."""

    @property
    def handle(self) -> driver.CUkernel:
        """Once this has been asked for, the kernel's code stays loaded."""
        handle = self._load()
        if self._code is not None:
            self._code._loaded().give_out()
        return driver.CUkernel(handle)

    @property
    def ptx(self) -> str:
        """The PTX of its code, without the other kernels."""
        return inspecting().ptx_of(self._code_to_show(), self._symbol)  # type: ignore[no-any-return]

    @property
    def sass(self) -> str:
        """Its machine code, as nvdisasm prints it."""
        return inspecting().sass_of(self._code_to_show(), self._symbol)  # type: ignore[no-any-return]

    @cached_property
    def resources(self) -> KernelResources:
        """Its registers, spills, local memory and static shared memory."""
        return inspecting().resources_of(self._code_to_show(), self._symbol)  # type: ignore[no-any-return]

    def _code_to_show(self) -> ObjectCode:
        if self._code is None:
            raise ValueError("a Kernel that was made from a bare handle has no code to show")
        return self._code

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
        return name_of(self._symbol)

    @cached_property
    def _parameters(self) -> list[Parameter]:
        handle, code = self._load(), self._code
        try:
            places = places_of(handle, self._symbol, code._loaded().contents if code else None)
        except (CUDAError, FunctionNotFoundError) as error:
            error.args = (f"{self._name}(): {error}",)
            raise code._explain(error) if code and isinstance(error, CUDAError) else error from None
        return signature(self._symbol, places, *(code._facts(self._symbol) if code else ()))

    def _error(self, call: str, status: int, detail: str | None = None) -> CUDAError:
        error = error_for(call, status)
        error.args = (f"{self._name}(): {error}" + (f" {detail}" if detail else ""),)
        return self._code._explain(error) if self._code else error

    def _attribute(self, name: str, device: int) -> int:
        return cu.cuKernelGetAttribute(driver.CUfunction_attribute["CU_FUNC_ATTRIBUTE_" + name], self._load(), device)

    # The native launch calls the next four.

    def _make_plan(self, strict: bool) -> Plan:
        syncs_grid = self._code is not None and self._symbol in self._code._grid_syncing
        return plan.make_plan(self._name, self._parameters, strict, syncs_grid)

    def _cooperative(self, grid: Triple, block: Triple, shared: int, extras: tuple[Any, ...]) -> LaunchConfig:
        """The last one is kept, since it remembers that it has been checked."""
        shape, config = self.__dict__.get("_last_cooperative", (None, None))
        if shape != (grid, block, shared, extras):
            config = LaunchConfig(grid, None, block, shared)
            config._extras = {**dict(extras), "is_cooperative": True}
            self._last_cooperative = (grid, block, shared, extras), config
        return config  # type: ignore[no-any-return]

    def _launch_error(
        self, status: int, grid: Triple, block: Triple, context: ContextRef, config: LaunchConfig | None
    ) -> CUDAError:
        detail, device, cluster = None, context.device, None
        if config is not None:
            with entered(context):
                self._check_config(config, device)
            grid, cluster = config._blocks(), config.cluster
        if status in (driver.CUresult.CUDA_ERROR_INVALID_VALUE, driver.CUresult.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES):
            properties = device_object(device).properties
            detail = broken_limit(properties, self._attribute("MAX_THREADS_PER_BLOCK", device), grid, block)
        elif cluster and status == driver.CUresult.CUDA_ERROR_INVALID_CLUSTER_SIZE:
            detail = (
                f"The cluster has {math.prod(cluster)} blocks. It must match any __cluster_dims__; above 8 it needs "
                "kernel.attributes.non_portable_cluster_size_allowed; kernel.occupancy gives the limit."
            )
        return self._error("cuLaunchKernel", status, detail)

    def _get_ready(self, queue: Queue, uses: list[Use], shared: int, config: LaunchConfig | None) -> list[int | None]:
        """For a launch in the current context. Returns the device that each use's memory is on, if any."""
        self._prepare()
        if shared:
            self._allow_shared(shared, queue.device)
        if config is not None:
            extras = config._extras
            self._check_config(config, queue.device)
            config._accepted = Accepted(config._for_driver(0), extras, config.cluster or (1, 1, 1), queue.context.id)
        where = partial(checker.where, self._name, self._parameters)
        devices = [reach.check_reach(use, queue, where) for use in uses]
        if None in devices and SIMULATION.takes_host_arrays:
            reach.lend_to_simulator([use for use, device in zip(uses, devices, strict=True) if device is None])
        return devices

    def _check_config(self, config: LaunchConfig, device: int) -> None:
        """In the current context."""
        if config.priority:
            check_priority(config.priority)
        if not config.is_cooperative:  # which needs all of the grid on the device at once
            return
        threads = math.prod(config.block)
        each = cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(self._function(), threads, config.shmem_size)
        limit = each * device_object(device).properties.multiprocessor_count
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
                limit = device_object(device).properties.max_shared_memory_per_block_optin
                if size + static > limit:
                    asked = f"It asks for {size} bytes of dynamic shared memory and {static} of static"
                    detail = f"{asked}; the limit is {limit}."
                    raise self._error("cuLaunchKernel", driver.CUresult.CUDA_ERROR_INVALID_VALUE, detail)
                attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                with relaxed_capture_mode():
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
        return f"<Kernel {self._signature}>"

    @cached_property
    def _signature(self) -> str:
        names = type_names(self._symbol, *(self._code._facts(self._symbol) if self._code else ()))
        return f"{self._name}({'...' if names is None else ', '.join(names)})"

    def _help(self) -> str:
        declarations = self._code._declarations(self._name) if self._code else []
        is_said = len(declarations) == 1 and "template" not in declarations[0]
        return "\n\n".join([f"__global__ void {self._signature}"] * (not is_said) + declarations)


Kernel.__doc__ = InstanceDoc(Kernel.__doc__)  # type: ignore[assignment]


def _restore_kernel(code: ObjectCode, symbol: str) -> Kernel:
    """Pickles name this function, so it must stay where it is."""
    return code._kernel(symbol)
