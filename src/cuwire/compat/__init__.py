"""Makes `cuda.bindings`, `cuda.core` and `cuda.pathfinder` give cuwire's modules."""

import os
import sys

from cuwire.compat import _finder, _search_path

__all__ = ["install"]


def install() -> None:
    """Switches this process, and the Python processes that it starts, to cuwire. Nothing on disk changes.

    Call it before anything imports NVIDIA's packages, or it raises RuntimeError. Calling it again does no harm.
    """
    _finder.refuse_if_obstructed()
    os.environ["PYTHONPATH"] = _search_path.for_children()
    if _search_path.FOLDER not in sys.path:
        sys.path.insert(1, _search_path.FOLDER)  # multiprocessing replaces a child's sys.path with this one
    _finder.put_first()
    cuda = __import__("cuda")
    cuda.__path__ = list(cuda.__path__)  # if it was imported earlier it is a namespace, which our folder would freeze
