"""Says which limit a launch broke, where the driver says only "invalid value"."""

import math

from cuwire.core._device_properties import DeviceProperties

Triple = tuple[int, int, int]


def broken_limit(properties: DeviceProperties, kernel_threads: int, grid: Triple, block: Triple) -> str | None:
    threads = math.prod(block)
    if threads > properties.max_threads_per_block:
        return f"The block has {threads} threads, and the device allows {properties.max_threads_per_block}."
    for what, shape in (("block", block), ("grid", grid)):
        for axis, length in zip("xyz", shape, strict=True):
            limit = getattr(properties, f"max_{what}_dim_{axis}")
            if length > limit:
                return f"The {what}'s {axis} dimension is {length}, and the device allows {limit}."
    if threads > kernel_threads:
        return (
            f"The block has {threads} threads, and this kernel allows {kernel_threads}, "
            "because of its registers or its __launch_bounds__."
        )
    return None
