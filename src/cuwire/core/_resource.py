"""The base of everything that must be freed."""

import warnings
from typing import NoReturn, Self

from cuwire._native.driver import HOOKS
from cuwire._native.origins import is_forked
from cuwire._native.resources import Closable, Hold
from cuwire.bindings import driver
from cuwire.bindings._errors import FORKED, STICKY, CUDAError

# With these, the driver has already taken the resource back.
ALREADY_GONE = ("CUDA_ERROR_DEINITIALIZED", "CUDA_ERROR_CONTEXT_IS_DESTROYED")

_reported: set[str] = set()  # of the failures that every later free repeats


class CUDAWarning(RuntimeWarning):
    """Something failed where no exception could be raised, such as in a destructor."""


def raise_closed(resource: object) -> NoReturn:
    raise RuntimeError(f"{type(resource).__name__} has been closed")


def lost_error(what: str) -> CUDAError:
    if is_forked():
        return CUDAError(f"{what} is the parent process's. {FORKED}", driver.CUresult.CUDA_ERROR_NOT_INITIALIZED)
    return CUDAError(
        f"{what} is from before its context was reset (by cudaDeviceReset or cuDevicePrimaryCtxReset) or destroyed, "
        "and so can't be used. Make its streams, arrays and other objects anew.",
        driver.CUresult.CUDA_ERROR_CONTEXT_IS_DESTROYED,
    )


def refuse_construction(resource: object, instead: str) -> NoReturn:
    raise RuntimeError(f"{type(resource).__name__} objects cannot be instantiated directly: use {instead}")


class Resource(Closable):
    """Freed once: by close(), at the end of a `with` block, or when dropped. Never in a forked child."""

    # Not in Closable, which would clear weak references only after a subclass's slots. Without the GIL, a destructor
    # that those set off can get the dying object from one.
    __slots__ = ("__weakref__",)

    def _free(self) -> None:
        raise NotImplementedError

    def _check_open(self) -> None:
        if self._closed:
            raise_closed(self)
        if self._is_lost:
            raise lost_error(f"the {type(self).__name__}")

    @property
    def is_closed(self) -> bool:
        return self._closed

    def _hold(self) -> object:
        """Something that puts off the free, even that of a close(), for as long as it lives."""
        return Hold(self)

    def __enter__(self) -> Self:
        self._check_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} belongs to this process, and can't be copied or pickled")


def held(thing: object) -> object:
    """What keeps `thing` usable by the device: a hold if it can be closed, and otherwise itself."""
    return thing._hold() if isinstance(thing, Resource) else thing


def warn_unfreed(resource: object, error: Exception) -> None:
    status = error.status.name if isinstance(error, CUDAError) and error.status is not None else ""
    if status in ALREADY_GONE or status in _reported:
        return
    if status in STICKY:
        _reported.add(status)
    warnings.warn(f"freeing a {type(resource).__name__} failed: {error}", CUDAWarning, stacklevel=1)


HOOKS.lost_error, HOOKS.warn_unfreed = lost_error, warn_unfreed
