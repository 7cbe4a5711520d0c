"""NVIDIA's pickles of an ObjectCode name cuda.core._module.ObjectCode._reduce_helper."""

from cuwire.core import Kernel as Kernel
from cuwire.core import ObjectCode as ObjectCode

ObjectCode._reduce_helper = ObjectCode._wrap  # type: ignore[attr-defined]
