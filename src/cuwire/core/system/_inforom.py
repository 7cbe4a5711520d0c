"""The InfoROM, where a board keeps its configuration and its history."""

from cuwire.bindings import nvml
from cuwire.core.system._codes import INFOROM_OBJECT
from cuwire.core.system._part import DevicePart
from cuwire.core.system.typing import InforomObject


class InforomInfo(DevicePart):
    """What a board's own read-only memory says of it."""

    __slots__ = ()

    def get_version(self, inforom: InforomObject | str) -> str:
        """The version of one of its objects."""
        return nvml.device_get_inforom_version(self._handle, INFOROM_OBJECT.encode(inforom))

    @property
    def image_version(self) -> str:
        return nvml.device_get_inforom_image_version(self._handle)

    @property
    def configuration_checksum(self) -> int:
        """Equal for boards that are configured alike."""
        return nvml.device_get_inforom_configuration_checksum(self._handle)

    @property
    def bbx_flush_time(self) -> tuple[int, int]:
        """When the black box was last written, and how many microseconds that took."""
        return nvml.device_get_last_bbx_flush_time(self._handle)

    @property
    def board_part_number(self) -> str:
        return nvml.device_get_board_part_number(self._handle)

    def validate(self) -> None:
        """Raises CorruptedInforomError if the checksums are wrong."""
        nvml.device_validate_inforom(self._handle)
