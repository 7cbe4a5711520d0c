"""CUDA arrays, and the texture and surface objects through which kernels use them. Device makes all of these."""

from cuwire.core.texture._arrays import MipmappedArray, OpaqueArray
from cuwire.core.texture._descriptor import ResourceDescriptor
from cuwire.core.texture._objects import SurfaceObject, TextureObject
from cuwire.core.texture._options import MipmappedArrayOptions, OpaqueArrayOptions, TextureObjectOptions

__all__ = [
    "MipmappedArray",
    "MipmappedArrayOptions",
    "OpaqueArray",
    "OpaqueArrayOptions",
    "ResourceDescriptor",
    "SurfaceObject",
    "TextureObject",
    "TextureObjectOptions",
]
