"""CUDA arrays, and the texture and surface objects through which kernels use them. Device makes all of these."""

from cuwire._names import publish as _publish
from cuwire.core.texture._arrays import MipmappedArray as MipmappedArray
from cuwire.core.texture._arrays import OpaqueArray as OpaqueArray
from cuwire.core.texture._descriptor import ResourceDescriptor as ResourceDescriptor
from cuwire.core.texture._objects import SurfaceObject as SurfaceObject
from cuwire.core.texture._objects import TextureObject as TextureObject
from cuwire.core.texture._options import MipmappedArrayOptions as MipmappedArrayOptions
from cuwire.core.texture._options import OpaqueArrayOptions as OpaqueArrayOptions
from cuwire.core.texture._options import TextureObjectOptions as TextureObjectOptions

_publish(globals())
