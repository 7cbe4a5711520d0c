"""All of CUDA for Python. Not affiliated with NVIDIA.

PYTEST_DONT_REWRITE: `cuwire run` imports the package before pytest can, which pytest would otherwise warn of.
"""

from cuwire._names import publish as _publish

__version__ = "0.2.0"

TYPE_CHECKING = False  # importing the bindings alone must not pay for typing, core or NumPy
if TYPE_CHECKING:
    from cuwire import bindings as bindings
    from cuwire import compat as compat
    from cuwire import core as core
    from cuwire import pathfinder as pathfinder
    from cuwire import sim as sim
    from cuwire._array import DeviceArray as DeviceArray
    from cuwire._array import empty as empty
    from cuwire._array import from_file as from_file
    from cuwire._array import to_device as to_device
    from cuwire._array import zeros as zeros
    from cuwire._benchmark import benchmark as benchmark
    from cuwire._capture import capture as capture
    from cuwire._module import compile as compile
    from cuwire._module import object_code as object_code
    from cuwire._ownership.devices import is_available as is_available
    from cuwire._reflection import dtype_of as dtype_of
    from cuwire._reflection import variable as variable
    from cuwire._reporting import CompilerWarning as CompilerWarning
    from cuwire._torch import torch_op as torch_op
    from cuwire._tuning import tune as tune

_publish(
    globals(),
    "bindings compat core pathfinder sim",
    {
        "_array": "DeviceArray empty from_file to_device zeros",
        "_ownership.devices": "is_available",
        "_benchmark": "benchmark",
        "_capture": "capture",
        "_module": "compile object_code",
        "_reflection": "dtype_of variable",
        "_reporting": "CompilerWarning",
        "_torch": "torch_op",
        "_tuning": "tune",
    },
)
