"""The `cuda` namespace under cuwire's switch. Any Python that a switched process starts may import this file."""

import sys


def _switch() -> None:
    try:
        from cuwire.compat import _finder, _search_path
    except ModuleNotFoundError as error:
        if error.name != "cuwire":
            raise
        _step_aside()
    else:
        __path__[:] = _search_path.namespace_folders()
        _finder.put_first()


def _step_aside() -> None:
    """A Python of another environment keeps its own packages."""
    import os
    import warnings

    message = f"{sys.executable} has no cuwire, so its `cuda` packages are not switched"
    warnings.warn(message, RuntimeWarning, stacklevel=4)
    folder = os.path.dirname(os.path.dirname(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    del sys.modules["cuda"]
    __import__("cuda")


if __name__ == "cuda":
    _switch()
