"""nvshmem4py imports the private cuda.core._dlpack."""

from cuwire.core import Buffer


def classify_dl_device(buf: Buffer) -> tuple[int, int]:
    return buf.__dlpack_device__()


def make_py_capsule(buf: Buffer, versioned: bool) -> object:
    return buf.__dlpack__(stream=-1, max_version=(1, 0) if versioned else None)
