"""The same functions, raising instead of returning a status.

They return None, one value or a tuple. A query returns True, or False for "not ready".
"""

from cuwire.bindings._errors import CUDAError, CUDAOutOfMemoryError, FunctionNotFoundError, NVRTCError

__all__ = ["CUDAError", "CUDAOutOfMemoryError", "FunctionNotFoundError", "NVRTCError"]
