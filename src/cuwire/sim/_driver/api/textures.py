"""CUDA arrays, and texture and surface objects."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any

from cuwire.bindings import driver
from cuwire.sim._driver import queues, work
from cuwire.sim._driver.api.copies import duplicate
from cuwire.sim._driver.api.memory import _changing_memory
from cuwire.sim._driver.arrays import Array, MipmappedArray, dtype_of
from cuwire.sim._driver.calls import api, implement
from cuwire.sim._driver.hardware import ATTRIBUTES, EXTENTS
from cuwire.sim._driver.places import Context
from cuwire.sim._driver.state import need, refuse
from cuwire.sim._errors import Triple
from cuwire.sim._textures import BORDER, Image, Sampling, Texels, images

ARRAY, MIPMAPPED_ARRAY, LINEAR, PITCH_2D = range(4)
SURFACE, GATHER, ARRAY_FLAGS = 2, 8, 511
READ_AS_INTEGER, NORMALIZED_COORDINATES, SRGB, TEXTURE_FLAGS = 1, 2, 16, 51  # the seamless flag needs a cubemap

_handles = itertools.count(1)
_described: dict[int, tuple[Context, Any, Any]] = {}  # with the structs that each object was made from


def _checked_shape(shape: Triple, flags: int) -> Triple:
    need(flags <= ARRAY_FLAGS)
    if flags & ~(SURFACE | GATHER):
        refuse("a layered, cubemap, sparse, deferred or video array")
    rank, kind = sum(map(bool, shape)), "SURFACE" if flags & SURFACE else "TEXTURE"
    need(rank and all(shape[:rank]))
    axes = zip(shape[:rank], ("WIDTH", "HEIGHT", "DEPTH"), strict=False)
    need(all(length <= EXTENTS[f"{kind}{rank}D_{axis}"] for length, axis in axes))
    return shape


@api
def cuArray3DCreate(given: Any) -> int:
    context, shape = _changing_memory(), _checked_shape((given.Width, given.Height, given.Depth), given.Flags)
    return Array(context, shape, given.Format, given.NumChannels, given.Flags).handle


@api
def cuArrayCreate(given: Any) -> int:
    context, shape = _changing_memory(), _checked_shape((given.Width, given.Height, 0), 0)
    return Array(context, shape, given.Format, given.NumChannels, 0).handle


@api
def cuMipmappedArrayCreate(given: Any, count: int) -> int:
    context, shape = _changing_memory(), _checked_shape((given.Width, given.Height, given.Depth), given.Flags)
    need(max(shape) <= EXTENTS["TEXTURE2D_MIPMAPPED_WIDTH"])
    levels: list[Array] = []
    try:
        for level in range(min(max(count, 1), max(shape).bit_length())):
            width, height, depth = (length and max(length >> level, 1) for length in shape)
            levels.append(Array(context, (width, height, depth), given.Format, given.NumChannels, given.Flags))
    except Exception:
        for made in levels:
            made.destroy()
        raise
    return MipmappedArray(levels).handle


@api
def cuMipmappedArrayGetLevel(handle: int, level: int) -> int:
    levels = MipmappedArray.find(handle).levels
    need(level < len(levels))
    return levels[level].handle


def _destroy_array(cls: type[Array | MipmappedArray], handle: int) -> None:
    """Like a GPU's, it first waits for work that may use the array."""
    queues.check_safe()
    array = cls.find(handle)
    if not (isinstance(array, Array) and array.is_level):
        work.finish(work.pending_on([array.context.device.ordinal]))
        cls.find(handle).destroy()  # another thread may have done so meanwhile


def _describe_array(cls: Any, handle: int) -> Any:
    array = Array.find(handle)
    width, height, depth = array.shape
    described = cls(Width=width, Height=height, Format=array.format, NumChannels=array.texels.channels)
    if cls is driver.CUDA_ARRAY3D_DESCRIPTOR:
        described.Depth, described.Flags = depth, array.flags
    return described


def _levels(resource: Any) -> list[Texels]:
    kind = resource.resType
    need(ARRAY <= kind <= PITCH_2D and not resource.flags)
    if kind == ARRAY:
        need(handle := int(resource.res.array.hArray))
        return [Array.find(handle).texels]
    if kind == MIPMAPPED_ARRAY:
        need(handle := int(resource.res.mipmap.hMipmappedArray))
        return [level.texels for level in MipmappedArray.find(handle).levels]
    given = resource.res.linear if kind == LINEAR else resource.res.pitch2D
    dtype, address = dtype_of(given.format, given.numChannels), int(given.devPtr)
    need(address and address % ATTRIBUTES["TEXTURE_ALIGNMENT"] == 0)
    if kind == LINEAR:
        width, height, pitch = given.sizeInBytes // (dtype.itemsize * given.numChannels), 1, given.sizeInBytes
        need(width <= EXTENTS["TEXTURE1D_LINEAR_WIDTH"])
    else:
        width, height, pitch = given.width, given.height, given.pitchInBytes
        limits = {"WIDTH": width, "HEIGHT": height, "PITCH": pitch}
        need(all(value <= EXTENTS[f"TEXTURE2D_LINEAR_{name}"] for name, value in limits.items()))
        need(pitch % ATTRIBUTES["TEXTURE_PITCH_ALIGNMENT"] == 0)
    return [Texels(dtype, given.numChannels, (width, height, 1), pitch, address=address)]


def _add(context: Context, image: Image, resource: Any, texture: Any = None) -> int:
    handle = next(_handles)
    images[handle], _described[handle] = image, (context, duplicate(resource), texture)
    context.cleanups[image] = partial(_remove, handle)
    return handle


def _remove(handle: int) -> None:
    _described.pop(handle)[0].cleanups.pop(images.pop(handle), None)


@api
def cuTexObjectCreate(resource: Any, given: Any, view: Any) -> int:
    context, levels, flags = _changing_memory(), _levels(resource), given.flags
    modes = tuple(map(int, given.addressMode))
    need(all(0 <= mode <= BORDER for mode in modes) and not flags & ~TEXTURE_FLAGS)
    need(given.filterMode in (0, 1) and given.mipmapFilterMode in (0, 1))
    if view is not None:
        refuse("a resource view")
    sampling = Sampling(
        address_modes=modes,
        is_filtered=bool(given.filterMode),
        is_normalized=bool(flags & NORMALIZED_COORDINATES) or resource.resType == MIPMAPPED_ARRAY,
        reads_integers=bool(flags & READ_AS_INTEGER),
        is_srgb=bool(flags & SRGB),
        border=tuple(given.borderColor),
        blends_levels=bool(given.mipmapFilterMode),
        level_bias=given.mipmapLevelBias,
        level_range=(given.minMipmapLevelClamp, given.maxMipmapLevelClamp),
    )
    kept = duplicate(given)
    kept.borderColor = [0.0] * 4  # a GPU's driver doesn't give it back
    return _add(context, Image(context.device.ordinal, levels, sampling, resource.resType == LINEAR), resource, kept)


@api
def cuSurfObjectCreate(resource: Any) -> int:
    context = _changing_memory()
    need(resource.resType == ARRAY)
    return _add(context, Image(context.device.ordinal, _levels(resource)), resource)


def _destroy_object(handle: int) -> None:
    """It waits for nothing, and any handle will do."""
    _changing_memory()
    if handle in images:
        _remove(handle)


def _made_from(position: int, handle: int) -> Any:
    need(handle in _described and _described[handle][position] is not None)
    return _described[handle][position]


implement("cuArrayDestroy", partial(_destroy_array, Array))
implement("cuMipmappedArrayDestroy", partial(_destroy_array, MipmappedArray))
implement("cuArrayGetDescriptor", partial(_describe_array, driver.CUDA_ARRAY_DESCRIPTOR))
implement("cuArray3DGetDescriptor", partial(_describe_array, driver.CUDA_ARRAY3D_DESCRIPTOR))
implement("cuTexObjectGetTextureDesc", partial(_made_from, 2))
for prefix in ("cuTexObject", "cuSurfObject"):
    implement(f"{prefix}Destroy", _destroy_object)
    implement(f"{prefix}GetResourceDesc", partial(_made_from, 1))
