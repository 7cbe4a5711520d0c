"""Out-of-memory errors that give the request, the state of the pool and the device's free memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cuwire._ownership.contexts import context_for, relaxed_capture_mode
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError, CUDAOutOfMemoryError
from cuwire.bindings.checked import driver as cu

HOST = -1


def _pool_state(name: str, pool: int) -> str:
    used, reserved = (
        int(cu.cuMemPoolGetAttribute(pool, driver.CUmemPool_attribute[f"CU_MEMPOOL_ATTR_{each}_MEM_CURRENT"]))
        for each in ("USED", "RESERVED")
    )
    return f"{name} has {used:,} in use of {reserved:,} reserved"


def _facts(size: int | None, device: int, pool: int, max_size: int) -> Iterator[str]:
    if size is not None:
        yield f"The request was for {size:,} bytes" + (" of host memory" if device == HOST else "")
    if pool:
        yield _pool_state("The pool", pool) + (f", and a max_size of {max_size:,}" if max_size else "")
    if device == HOST:
        return
    yield "Device {} has {:,} bytes free of {:,}".format(device, *cu.cuMemGetInfo())
    if not pool:
        yield _pool_state("Its current pool", int(cu.cuDeviceGetMemPool(device)))
    if graphs := int(
        cu.cuDeviceGetGraphMemAttribute(device, driver.CUgraphMem_attribute.CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT)
    ):
        yield f"Graphs have {graphs:,} reserved"


def explained(
    error: CUDAOutOfMemoryError, size: int | None, device: int, pool: int = 0, max_size: int = 0
) -> CUDAOutOfMemoryError:
    """`size` is None where only the driver knows it."""
    parts = [str(error)]
    # A device without pools has fewer facts, and their lack must not hide the error.
    with suppress(CUDAError), relaxed_capture_mode(None if device == HOST else context_for(device)):
        for fact in _facts(size, device, pool, max_size):
            parts.append(f"{fact}.")
    error.args = (" ".join(parts),)
    return error


@contextmanager
def explaining(size: int | None, device: int) -> Iterator[None]:
    try:
        yield
    except CUDAOutOfMemoryError as error:
        explained(error, size, device)
        raise
