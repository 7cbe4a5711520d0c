"""NVML's errors, a class for each status. They are those of cuwire.bindings.nvml."""

from cuwire._names import publish as _publish
from cuwire.bindings.nvml import AlreadyInitializedError as AlreadyInitializedError
from cuwire.bindings.nvml import ArgumentVersionMismatchError as ArgumentVersionMismatchError
from cuwire.bindings.nvml import CorruptedInforomError as CorruptedInforomError
from cuwire.bindings.nvml import DeprecatedError as DeprecatedError
from cuwire.bindings.nvml import DriverNotLoadedError as DriverNotLoadedError
from cuwire.bindings.nvml import FreqNotSupportedError as FreqNotSupportedError
from cuwire.bindings.nvml import FunctionNotFoundError as FunctionNotFoundError
from cuwire.bindings.nvml import GpuIsLostError as GpuIsLostError
from cuwire.bindings.nvml import GpuNotFoundError as GpuNotFoundError
from cuwire.bindings.nvml import InsufficientPowerError as InsufficientPowerError
from cuwire.bindings.nvml import InsufficientResourcesError as InsufficientResourcesError
from cuwire.bindings.nvml import InsufficientSizeError as InsufficientSizeError
from cuwire.bindings.nvml import InUseError as InUseError
from cuwire.bindings.nvml import InvalidArgumentError as InvalidArgumentError
from cuwire.bindings.nvml import InvalidStateError as InvalidStateError
from cuwire.bindings.nvml import IrqIssueError as IrqIssueError
from cuwire.bindings.nvml import LibraryNotFoundError as LibraryNotFoundError
from cuwire.bindings.nvml import LibRmVersionMismatchError as LibRmVersionMismatchError
from cuwire.bindings.nvml import MemoryError as MemoryError
from cuwire.bindings.nvml import NoDataError as NoDataError
from cuwire.bindings.nvml import NoPermissionError as NoPermissionError
from cuwire.bindings.nvml import NotFoundError as NotFoundError
from cuwire.bindings.nvml import NotReadyError as NotReadyError
from cuwire.bindings.nvml import NotSupportedError as NotSupportedError
from cuwire.bindings.nvml import NvmlError as NvmlError
from cuwire.bindings.nvml import NvmlMemoryError as NvmlMemoryError
from cuwire.bindings.nvml import NvmlTimeoutError as NvmlTimeoutError
from cuwire.bindings.nvml import OperatingSystemError as OperatingSystemError
from cuwire.bindings.nvml import ResetRequiredError as ResetRequiredError
from cuwire.bindings.nvml import ResetTypeNotSupportedError as ResetTypeNotSupportedError
from cuwire.bindings.nvml import TimeoutError as TimeoutError
from cuwire.bindings.nvml import UninitializedError as UninitializedError
from cuwire.bindings.nvml import UnknownError as UnknownError
from cuwire.bindings.nvml import VgpuEccNotSupportedError as VgpuEccNotSupportedError

_publish(globals())
