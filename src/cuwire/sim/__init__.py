"""Simulated devices, which run kernels on the CPU and check them for bugs."""

from cuwire._names import publish as _publish
from cuwire.sim._errors import BarrierError as BarrierError
from cuwire.sim._errors import KernelError as KernelError
from cuwire.sim._errors import MisalignedError as MisalignedError
from cuwire.sim._errors import NotSimulatedError as NotSimulatedError
from cuwire.sim._errors import OutOfBoundsError as OutOfBoundsError
from cuwire.sim._errors import RaceError as RaceError
from cuwire.sim._errors import UninitializedError as UninitializedError
from cuwire.sim._errors import UseAfterFreeError as UseAfterFreeError
from cuwire.sim._switch import enable as enable
from cuwire.sim._switch import is_enabled as is_enabled

_publish(globals())
