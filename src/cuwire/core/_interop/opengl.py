"""OpenGL's buffers and images, lent to CUDA."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self, SupportsIndex

from cuwire._ownership.closing import NoConstructor, Resource
from cuwire._ownership.contexts import ambient_context, entered, relaxed_capture_mode, root_of
from cuwire._ownership.streams import Queue, as_queue, bound
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core._memory.buffer import Buffer
from cuwire.core.typing import IsStreamType

if TYPE_CHECKING:
    from cuwire.core.texture import OpaqueArray

FLAGS = {"none": 0, "read_only": 1, "write_discard": 2, "surface_load_store": 4, "texture_gather": 8}
Flags = str | tuple[str, ...] | list[str] | None


def _flag_bits(flags: Flags) -> int:
    names = () if flags is None else (flags,) if isinstance(flags, str) else flags
    if not isinstance(names, Iterable):
        raise TypeError(f"flags must be a name or a tuple of names, got {type(flags).__name__}")
    if unknown := [name for name in names if name not in FLAGS]:
        raise ValueError(f"{unknown[0]!r} is not a flag: they are {', '.join(FLAGS)}")
    return sum(FLAGS[name] for name in set(names))


class _Mapping:
    """The time from a map() to its unmap(), which closes whatever gives access to the memory."""

    def __init__(self, queue: Queue) -> None:
        self.queue, self.has_ended = queue, False
        self._lent: list[weakref.ref[Resource]] = []

    def lend(self, resource: Any) -> Any:
        resource._mapping = self
        self._lent.append(weakref.ref(resource))
        return resource

    def end(self) -> None:
        self.has_ended = True
        for reference in reversed(self._lent):  # a texture goes before its array
            if (each := reference()) is not None:
                Resource.close(each)


class _MappedSlice(Buffer):
    __slots__ = ("_mapping",)
    _mapping: _Mapping

    def __getitem__(self, part: slice) -> Buffer:
        return self._mapping.lend(super().__getitem__(part))  # type: ignore[no-any-return]

    @classmethod
    def _plain_class(cls) -> type[Buffer]:
        return _MappedSlice

    def _check_memory(self) -> None:
        super()._check_memory()
        if self._mapping.has_ended:
            raise RuntimeError("the viewed OpenGL buffer has been unmapped")


class MappedBuffer(_MappedSlice):
    """A mapped resource's memory. Closing it unmaps that at once, whoever holds it; dropping it does not."""

    __slots__ = ("_graphics",)
    _graphics: GraphicsResource

    def close(self, stream: IsStreamType | None = None) -> None:
        if not (self._closed or self._is_lost):
            self._graphics.unmap(stream=stream)

    def __del__(self) -> None:
        pass


class GraphicsResource(Resource, NoConstructor):
    """An OpenGL object registered with the current CUDA context. While it is mapped, OpenGL must not use it."""

    __slots__ = ("_handle", "_is_image", "_mapping")
    _handle: int
    _is_image: bool
    _mapping: _Mapping | None
    _made_by = "GraphicsResource.from_gl_buffer() or from_gl_image()"

    @classmethod
    def _register(cls, register: Callable[[], SupportsIndex], is_image: bool) -> Self:
        context = ambient_context()
        with relaxed_capture_mode(context):
            handle = int(register())
        self = cls.__new__(cls)
        self._handle, self._context, self._is_image, self._mapping = handle, context, is_image, None
        return self

    @classmethod
    def from_gl_buffer(cls, gl_buffer: int, *, flags: Flags = None, stream: IsStreamType | None = None) -> Self:
        """Given a stream, it is mapped at once, and `with` gives its Buffer. The OpenGL context must be current."""
        bits = _flag_bits(flags)
        self = cls._register(lambda: cu.cuGraphicsGLRegisterBuffer(_name(gl_buffer), bits), False)
        if stream is not None:
            try:
                self.map(stream=stream)
            except BaseException:
                self.close()
                raise
        return self

    @classmethod
    def from_gl_image(cls, image: int, target: int, *, flags: Flags = None) -> Self:
        """A texture or a renderbuffer. `target` is its kind, such as GL_TEXTURE_2D."""
        bits = _flag_bits(flags)
        return cls._register(lambda: cu.cuGraphicsGLRegisterImage(_name(image), _name(target), bits), True)

    def _queue(self, stream: IsStreamType) -> Queue:
        with entered(self._context):
            queue = bound(as_queue(stream))
        if queue.device != (device := self._context.device):
            raise ValueError(f"the resource is on device {device}, but the stream is on device {queue.device}")
        return queue

    def _map(self, stream: IsStreamType, lend: Callable[[], Resource]) -> Resource:
        self._check_open()
        if self._mapping is not None:
            raise RuntimeError("the GraphicsResource is already mapped")
        queue = self._queue(stream)
        with entered(queue.context):
            cu.cuGraphicsMapResources(1, [self._handle], queue.handle)
        self._mapping = _Mapping(queue)
        try:
            return self._lend(lend)
        except BaseException:
            self.unmap()
            raise

    def _lend(self, make: Callable[[], Resource]) -> Resource:
        assert self._mapping is not None
        with entered(self._context):
            return self._mapping.lend(make())  # type: ignore[no-any-return]

    def _buffer(self) -> Buffer:
        pointer, size = cu.cuGraphicsResourceGetMappedPointer(self._handle)
        buffer = MappedBuffer._wrap(int(pointer), size, None, None, self._context.device)
        buffer._graphics = self
        buffer._context = root_of(self._context)
        return buffer

    def map(self, *, stream: IsStreamType) -> Buffer:
        """A buffer's memory, for work on `stream` after OpenGL's so far. Closing the Buffer unmaps it."""
        if self._is_image and not self._closed:
            raise TypeError("an image has no address: use map_array()")
        return self._map(stream, self._buffer)  # type: ignore[return-value]

    def map_array(self, *, stream: IsStreamType, level: int = 0, layer: int = 0) -> OpaqueArray:
        """Like map(), for one level and layer of an image. It and any texture of it are of use until unmap()."""
        from cuwire.core.texture import OpaqueArray

        if not self._is_image and not self._closed:
            raise TypeError("a buffer is no array: use map()")

        def borrow() -> OpaqueArray:
            handle = int(cu.cuGraphicsSubResourceGetMappedArray(self._handle, layer, level))
            return OpaqueArray._borrow(handle, root_of(self._context), self)

        return self._map(stream, borrow)  # type: ignore[return-value]

    def unmap(self, *, stream: IsStreamType | None = None) -> None:
        """Gives the object back to OpenGL after the work on `stream`, by default the one that it was mapped on."""
        self._check_open()
        if self._mapping is None:
            raise RuntimeError("the GraphicsResource is not mapped")
        self._unmap(self._mapping.queue if stream is None else self._queue(stream))

    def _unmap(self, queue: Queue) -> None:
        assert self._mapping is not None
        with entered(queue.context):
            cu.cuGraphicsUnmapResources(1, [self._handle], queue.handle)
        mapping, self._mapping = self._mapping, None
        mapping.end()

    def close(self, stream: IsStreamType | None = None) -> None:
        """Unmaps, on `stream` if one is given, and ends the registration."""
        if stream is not None and self.is_mapped:
            self.unmap(stream=stream)
        super().close()

    def _free(self) -> None:
        with relaxed_capture_mode(self._context):
            try:
                if self._mapping is not None:
                    self._unmap(self._mapping.queue)
            finally:
                cu.cuGraphicsUnregisterResource(self._handle)

    def __enter__(self) -> Self | Buffer:  # type: ignore[override]
        self._check_open()
        return self._lend(self._buffer) if self.is_mapped and not self._is_image else self  # type: ignore[return-value]

    @property
    def is_mapped(self) -> bool:
        return not self._closed and self._mapping is not None

    @property
    def handle(self) -> int:
        """The CUgraphicsResource, or 0 once closed."""
        return 0 if self._closed else self._handle

    resource_handle = handle

    def __repr__(self) -> str:
        state = " closed" if self._closed else " mapped" if self.is_mapped else ""
        return f"<GraphicsResource handle={self.handle:#x}{state}>"


def _name(given: object) -> int:
    """OpenGL's wrappers give ints, NumPy integers or ctypes integers."""
    return int(driver.GLuint(getattr(given, "value", given)))  # type: ignore[arg-type]
