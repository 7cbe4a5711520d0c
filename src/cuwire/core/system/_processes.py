"""The processes that use a device."""

from contextlib import suppress
from dataclasses import dataclass, field

from cuwire.bindings import nvml
from cuwire.core.system._driver import get_num_devices
from cuwire.core.system._errors import explained

NO_INSTANCE = 0xFFFFFFFF


@dataclass(frozen=True, slots=True)
class ProcessInfo:
    """A process, and the bytes that it held when the list was read. Only under MIG has it instance IDs."""

    pid: int
    used_gpu_memory: int
    _gpu_instance: int = field(repr=False)
    _compute_instance: int = field(repr=False)

    @property
    def gpu_instance_id(self) -> int:
        return self._instance_id(self._gpu_instance)

    @property
    def compute_instance_id(self) -> int:
        return self._instance_id(self._compute_instance)

    def _instance_id(self, number: int) -> int:
        if number == NO_INSTANCE:
            raise explained(nvml.Return.ERROR_NOT_SUPPORTED, f"process {self.pid} is not running on a MIG instance")
        return number


def read_processes(handle: int) -> list[ProcessInfo]:
    return [
        ProcessInfo(each.pid, each.used_gpu_memory, each.gpu_instance_id, each.compute_instance_id)
        for each in nvml.device_get_compute_running_processes_v3(handle)
    ]


def get_process_name(pid: int) -> str:
    """The name of a process that uses a GPU."""
    # NVML may know a process only once a device has listed it. A device that we can't ask must not hide the others'.
    for index in range(get_num_devices()):
        with suppress(nvml.NvmlError):
            read_processes(nvml.device_get_handle_by_index_v2(index))
    return nvml.system_get_process_name(pid)
