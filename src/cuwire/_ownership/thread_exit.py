"""Keeps driver 580 from deadlocking when a thread ends with work on its per-thread default stream.

If that work follows an allocation from a pool, the driver hands the stream's clean-up to its thread for host callbacks.
If that thread isn't running yet, the ending thread waits for it to start while holding a lock that it needs to start.
"""

from cuwire._ownership.contexts import ContextRef, relaxed_capture_mode
from cuwire.bindings.checked import driver as cu

_prepared: set[int] = set()  # context IDs: a handle can be reused after a reset


def prepare(context: ContextRef) -> None:
    """Starts the context's callback thread, with a callback that does nothing."""
    if context.id in _prepared:
        return
    import ctypes

    with relaxed_capture_mode(context):
        stream = cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)  # joins no capture, delays no work
        try:
            cu.cuLaunchHostFunc(stream, ctypes.cast(ctypes.CDLL(None).free, ctypes.c_void_p).value or 0, None)
        finally:
            cu.cuStreamDestroy(stream)
    _prepared.add(context.id)
