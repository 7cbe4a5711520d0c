"""What the driver knows of a kernel on a device, and the few things that it lets a program set."""

from __future__ import annotations

from typing import TYPE_CHECKING, SupportsIndex

from cuwire._engine.values import truncated
from cuwire._ownership.contexts import relaxed_capture_mode
from cuwire._ownership.devices import device_number, require_driver
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core._attribute import Attribute, Settable, shown
from cuwire.core._upward import device_object

if TYPE_CHECKING:
    from cuwire.core._kernel import Kernel


class KernelAttributes:
    """A kernel's attributes on the current device; `attributes[device]` gives those on another."""

    __slots__ = ("__weakref__", "_device", "_kernel")
    __iter__ = None

    def __init__(self, kernel: Kernel, device: int | None = None) -> None:
        self._kernel, self._device = kernel, device

    def __getitem__(self, device: SupportsIndex | None) -> KernelAttributes:
        return KernelAttributes(self._kernel, device_number(device))

    binary_version = Attribute(int)
    cache_mode_ca = Attribute(bool)
    cluster_size_must_be_set = Attribute(bool)
    const_size_bytes = Attribute(int)
    device_node_update_supported = Attribute(bool)
    local_size_bytes = Attribute(int)
    max_threads_per_block = Attribute(int)
    num_regs = Attribute(int)
    ptx_version = Attribute(int)
    shared_size_bytes = Attribute(int)

    cluster_scheduling_policy_preference = Settable(int)
    max_dynamic_shared_size_bytes = Settable(int)
    non_portable_cluster_size_allowed = Settable(bool)
    preferred_shared_memory_carveout = Settable(int)
    required_cluster_depth = Settable(int)
    required_cluster_height = Settable(int)
    required_cluster_width = Settable(int)

    def __repr__(self) -> str:
        return shown(self)

    def _read(self, name: str) -> int:
        if name == "device_node_update_supported":
            require_driver(13030, name, NotImplementedError)
        return self._kernel._attribute(name.upper(), device_number(self._device))

    def _write(self, name: str, value: int) -> None:
        kernel, device = self._kernel, device_number(self._device)
        attribute = driver.CUfunction_attribute["CU_FUNC_ATTRIBUTE_" + name.upper()]
        try:
            with relaxed_capture_mode():
                cu.cuKernelSetAttribute(attribute, truncated(name, value), kernel._load(), device)
        except CUDAError as error:
            error.args = (f"{kernel._name}(): {name} can't be {value}{self._range(name, device)}. {error}",)
            raise
        kernel._shared_allowed = 0  # so that a launch asks again

    def _range(self, name: str, device: int) -> str:
        if name == "max_dynamic_shared_size_bytes":
            limit = device_object(device).properties.max_shared_memory_per_block_optin
            return f"; it is from 0 to {limit - self._kernel._attribute('SHARED_SIZE_BYTES', device)}"
        return "; it is a percentage, or -1" if name == "preferred_shared_memory_carveout" else ""
