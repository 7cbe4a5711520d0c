"""The base of everything that must be freed."""

import sys
import warnings
from typing import Any, NoReturn, Self

from cuwire._native import handover
from cuwire._native.resources import Closable
from cuwire.bindings.checked import CUDAError

# With these, the driver has already taken the resource back.
ALREADY_GONE = ("CUDA_ERROR_DEINITIALIZED", "CUDA_ERROR_CONTEXT_IS_DESTROYED")


class CUDAWarning(RuntimeWarning):
    """Something failed where no exception could be raised, such as in a destructor."""


def raise_closed(resource: object) -> NoReturn:
    raise RuntimeError(f"{type(resource).__name__} has been closed")


def refuse_construction(resource: object, instead: str) -> NoReturn:
    raise RuntimeError(f"{type(resource).__name__} objects cannot be instantiated directly: use {instead}")


class Resource(Closable):
    """Freed once: by close(), at the end of a `with` block, or when dropped. Never in a forked child."""

    __slots__ = ()

    def _free(self) -> None:
        raise NotImplementedError

    def _check_open(self) -> None:
        if self._closed:
            raise_closed(self)

    @property
    def is_closed(self) -> bool:
        return self._closed

    def close(self) -> None:
        """Frees the resource, once nothing else needs it. Calling it again does nothing."""
        if handover.is_in_host_function() and not self._closed:  # the driver would refuse, so a sweep frees it
            handover.postpone(self._hold())
        if self._claim() and not self._put_off():
            self._free()

    def _hold(self) -> object:
        """Something that puts off the free, even that of a close(), for as long as it lives."""
        self._check_open()
        return _Hold(self)

    def __enter__(self) -> Self:
        self._check_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} belongs to this process, and can't be copied or pickled")

    # The default keeps the function within reach while modules are being torn down.
    def __del__(self, is_finalizing: object = sys.is_finalizing) -> None:
        if self._closed or is_finalizing():  # type: ignore[operator]
            return
        try:
            self.close()
        except Exception as error:
            warn_unfreed(self, error)


class _Hold:
    __slots__ = ("resource",)

    def __init__(self, resource: Resource) -> None:
        self.resource = resource
        resource._add_hold()

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not is_finalizing() and handover.is_in_host_function():
            handover.postpone(_Hold(self.resource))
        if self.resource._drop_hold() and not is_finalizing():
            try:
                self.resource._free()
            except Exception as error:
                warn_unfreed(self.resource, error)


def held(thing: object) -> object:
    """What keeps `thing` usable by the device: a hold if it can be closed, and otherwise itself."""
    return thing._hold() if isinstance(thing, Resource) else thing


def warn_unfreed(resource: object, error: Exception) -> None:
    if not (isinstance(error, CUDAError) and error.status is not None and error.status.name in ALREADY_GONE):
        warnings.warn(f"freeing a {type(resource).__name__} failed: {error}", CUDAWarning, stacklevel=1)
