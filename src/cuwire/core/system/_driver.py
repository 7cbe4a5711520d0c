"""The installed driver's versions, and how many devices it has."""

from cuwire.bindings import nvml
from cuwire.core.system._startup import initialize


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))


def get_kernel_mode_driver_version() -> tuple[int, ...]:
    """The display driver's version, such as (580, 95, 5)."""
    initialize()
    return _numbers(nvml.system_get_driver_version())


def get_user_mode_driver_version() -> tuple[int, int]:
    """The newest CUDA version that the driver runs, such as (13, 0)."""
    initialize()
    major, rest = divmod(nvml.system_get_cuda_driver_version(), 1000)
    return major, rest // 10


def get_nvml_version() -> tuple[int, ...]:
    """The parts of NVML's version."""
    initialize()
    return _numbers(nvml.system_get_nvml_version())


def get_driver_branch() -> str:
    """The name of the driver's release branch."""
    initialize()
    return nvml.system_get_driver_branch()


def get_num_devices() -> int:
    """The number of GPUs, whether or not CUDA sees them. MIG instances don't count."""
    initialize()
    return nvml.device_get_count_v2()
