"""Makes `cuda.bindings`, `cuda.core` and `cuda.pathfinder` give cuwire's modules."""

import os

from cuwire.compat import _children, _finder

__all__ = ["install"]


def install() -> None:
    """Switches this process, and the Python processes that it starts, to cuwire. Nothing on disk changes.

    Call it before anything imports NVIDIA's packages, or it raises RuntimeError. Calling it again does no harm.
    """
    _finder.refuse_if_too_late()
    os.environ["PYTHONPATH"] = _children.python_path()
    _finder.put_in_place()
