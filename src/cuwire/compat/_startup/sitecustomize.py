"""Redirects imports as Python starts. Every child of a redirected process runs this, with cuwire or without."""

from __future__ import annotations

import os
import sys


def _switch() -> bool:
    try:
        import cuwire.compat
    except ModuleNotFoundError as error:
        if error.name != "cuwire":
            raise
        return False
    cuwire.compat.install()
    return True


class _LastChance:
    """A program may put cuwire on its path after it has started. If it doesn't, it keeps its own packages."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name == "cuda" or name.startswith("cuda."):
            sys.meta_path = [finder for finder in sys.meta_path if not isinstance(finder, _LastChance)]
            if _switch():
                from importlib.util import find_spec

                return find_spec(name)
            import warnings

            message = f"{sys.executable} can't import cuwire, so its `cuda` packages are not redirected"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return None


def _make_way() -> None:
    """Leaves sys.path as it would have been, and runs the sitecustomize that this one hides."""
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    try:
        if not _switch():
            sys.meta_path.insert(0, _LastChance())  # type: ignore[arg-type]
    finally:
        _make_way()
