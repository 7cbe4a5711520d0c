"""A device's NVLinks."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from cuwire.bindings import nvml
from cuwire.core.system._part import DevicePart

if TYPE_CHECKING:
    from cuwire.core.system._device import Device

VERSIONS: dict[int, tuple[int, int]] = {
    nvml.NvlinkVersion.VERSION_1_0: (1, 0),
    nvml.NvlinkVersion.VERSION_2_0: (2, 0),
    nvml.NvlinkVersion.VERSION_2_2: (2, 2),
    nvml.NvlinkVersion.VERSION_3_0: (3, 0),
    nvml.NvlinkVersion.VERSION_3_1: (3, 1),
    nvml.NvlinkVersion.VERSION_4_0: (4, 0),
    nvml.NvlinkVersion.VERSION_5_0: (5, 0),
    nvml.NvlinkVersion.VERSION_6_0: (6, 0),
}


class _WithMaxLinks(type):
    @property
    def max_links(cls) -> int:
        warnings.warn("max_links is deprecated: use Device.get_nvlink_count()", DeprecationWarning, stacklevel=2)
        return nvml.NVLINK_MAX_LINKS


class NvlinkInfo(DevicePart, metaclass=_WithMaxLinks):
    """One link."""

    __slots__ = ("_link",)

    def __init__(self, device: Device, link: int) -> None:
        super().__init__(device)
        self._link = link

    @property
    def state(self) -> bool:
        """Whether the link is active."""
        return nvml.device_get_nvlink_state(self._handle, self._link) == nvml.EnableState.ENABLED

    @property
    def version(self) -> tuple[int, int] | None:
        """The major and minor version, or None for one that is newer than this version of cuwire."""
        number = nvml.device_get_nvlink_version(self._handle, self._link)
        if number == nvml.NvlinkVersion.VERSION_INVALID:
            raise RuntimeError(f"NVML gives no valid version for NVLink {self._link}; check that the link is active")
        return VERSIONS.get(number)
