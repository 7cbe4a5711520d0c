"""What the driver knows of a kernel on a device, and the few things that it lets a program set."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, Self, SupportsIndex, TypeVar, overload

from cuwire._ownership.contexts import relaxed_capture_mode
from cuwire._ownership.devices import device_number, need_driver
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core._upward import device_object

if TYPE_CHECKING:
    from cuwire.core._kernel import Kernel

Value = TypeVar("Value", int, bool)


class _Attribute(Generic[Value]):
    def __init__(self, kind: Callable[[int], Value], since: int = 0) -> None:
        self.since = since
        self.kind: Callable[[int], Value] = kind

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, attributes: None, owner: type) -> Self: ...
    @overload
    def __get__(self, attributes: KernelAttributes, owner: type) -> Value: ...
    def __get__(self, attributes: KernelAttributes | None, owner: type) -> Self | Value:
        if attributes is None:
            return self
        if self.since:
            need_driver(self.since, self.name, NotImplementedError)
        return self.kind(attributes._kernel._attribute(self.name.upper(), device_number(attributes._device)))


class _Settable(_Attribute[Value]):
    def __set__(self, attributes: KernelAttributes, value: Value) -> None:
        if not hasattr(value, "__index__"):
            raise TypeError(f"{self.name} takes an integer, got {type(value).__name__}")
        kernel, device = attributes._kernel, device_number(attributes._device)
        attribute = driver.CUfunction_attribute["CU_FUNC_ATTRIBUTE_" + self.name.upper()]
        try:
            with relaxed_capture_mode():
                cu.cuKernelSetAttribute(attribute, operator.index(value), kernel._load(), device)
        except CUDAError as error:
            error.args = (f"{kernel._name}(): {self.name} can't be {value}{self._range(kernel, device)}. {error}",)
            raise
        kernel._shared_allowed = 0  # so that a launch asks again

    def _range(self, kernel: Kernel, device: int) -> str:
        if self.name == "max_dynamic_shared_size_bytes":
            limit = device_object(device).properties.max_shared_memory_per_block_optin
            return f"; it is from 0 to {limit - kernel._attribute('SHARED_SIZE_BYTES', device)}"
        return "; it is a percentage, or -1" if self.name == "preferred_shared_memory_carveout" else ""


class KernelAttributes:
    """A kernel's attributes on the current device; `attributes[device]` gives those on another."""

    __slots__ = ("__weakref__", "_device", "_kernel")
    __iter__ = None

    def __init__(self, kernel: Kernel, device: int | None = None) -> None:
        self._kernel, self._device = kernel, device

    def __getitem__(self, device: SupportsIndex | None) -> KernelAttributes:
        return KernelAttributes(self._kernel, device_number(device))

    binary_version = _Attribute(int)
    cache_mode_ca = _Attribute(bool)
    cluster_size_must_be_set = _Attribute(bool)
    const_size_bytes = _Attribute(int)
    device_node_update_supported = _Attribute(bool, since=13030)
    local_size_bytes = _Attribute(int)
    max_threads_per_block = _Attribute(int)
    num_regs = _Attribute(int)
    ptx_version = _Attribute(int)
    shared_size_bytes = _Attribute(int)

    cluster_scheduling_policy_preference = _Settable(int)
    max_dynamic_shared_size_bytes = _Settable(int)
    non_portable_cluster_size_allowed = _Settable(bool)
    preferred_shared_memory_carveout = _Settable(int)
    required_cluster_depth = _Settable(int)
    required_cluster_height = _Settable(int)
    required_cluster_width = _Settable(int)
