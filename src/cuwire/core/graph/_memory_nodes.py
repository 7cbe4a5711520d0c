"""The nodes that allocate, free, fill and copy."""

from __future__ import annotations

from typing import Any

from cuwire.bindings.checked import driver as cu
from cuwire.core._memory.locations import MANAGED, ON_DEVICE
from cuwire.core.graph import _params
from cuwire.core.graph._node import GraphNode
from cuwire.core.graph._params import Memory, Spec
from cuwire.core.typing import GraphMemoryType

HOST_MEMORY, ARRAY = 1, 3  # CUmemorytype


class AllocNode(GraphNode):
    """Allocates memory, at an address that is known when the node is added."""

    __slots__ = ("_params", "_peers")

    def _read(self) -> None:
        self._params = cu.cuGraphMemAllocNodeGetParams(self._handle)
        self._peers = tuple(each.location.id for each in self._params.accessDescs)

    @property
    def dptr(self) -> int:
        """The address."""
        return int(self._params.dptr)

    @property
    def bytesize(self) -> int:
        return self._params.bytesize

    @property
    def device_id(self) -> int:
        return self._params.poolProps.location.id

    @property
    def peer_access(self) -> tuple[int, ...]:
        """The other devices that can reach the memory."""
        return self._peers

    @property
    def memory_type(self) -> GraphMemoryType:
        properties = self._params.poolProps
        if properties.allocType == MANAGED:
            return GraphMemoryType.MANAGED
        return GraphMemoryType.DEVICE if properties.location.type == ON_DEVICE else GraphMemoryType.HOST

    def _details(self) -> str:
        return f" dptr={self.dptr:#x} size={self.bytesize}"


class FreeNode(GraphNode):
    """Frees what an AllocNode allocated."""

    __slots__ = ("_dptr",)

    def _read(self) -> None:
        self._dptr = int(cu.cuGraphMemFreeNodeGetParams(self._handle))

    @property
    def dptr(self) -> int:
        return self._dptr

    def _details(self) -> str:
        return f" dptr={self._dptr:#x}"


def _either(given: Any, present: Any) -> Any:
    return present if given is None else given


def _keep_side(node: GraphNode, spec: Spec, name: str, memory: Memory | None, owner: object) -> None:
    """An update that doesn't give the memory leaves the node's hold on it."""
    if memory is None:
        if owner is not None:
            raise ValueError(f"{name}_owner is the owner of {name}, which must be given too")
        _params.check_room(spec, name, node._held(name + "_size"))
        del spec.roles[name], spec.roles[name + "_size"]


class MemsetNode(GraphNode):
    """Fills `height` rows of `width` elements with a value."""

    __slots__ = ("_params",)

    def _read(self) -> None:
        self._params = cu.cuGraphMemsetNodeGetParams(self._handle)

    @property
    def dptr(self) -> int:
        return int(self._params.dst)

    @property
    def value(self) -> int:
        return self._params.value

    @property
    def element_size(self) -> int:
        return self._params.elementSize

    @property
    def width(self) -> int:
        """In elements."""
        return self._params.width

    @property
    def height(self) -> int:
        return self._params.height

    @property
    def pitch(self) -> int:
        """In bytes."""
        return self._params.pitch

    def update(
        self,
        *,
        dst: Memory | None = None,
        value: Any = None,
        width: int | None = None,
        height: int | None = None,
        pitch: int | None = None,
        dst_owner: object = None,
    ) -> None:
        """Changes what is given, for executables that are made or updated later."""
        self._open_handle()
        self._read()
        pattern = self.value.to_bytes(4, "little")[: self.element_size]
        given, present = (dst, value, width, height, pitch), (self.dptr, pattern, self.width, self.height, self.pitch)
        merged: list[Any] = [*map(_either, given, present), dst_owner]
        spec = _params.memset(self._context, *merged)
        _keep_side(self, spec, "dst", dst, dst_owner)
        self._set(spec)

    def _details(self) -> str:
        return f" dptr={self.dptr:#x} value={self.value}"


class MemcpyNode(GraphNode):
    """Copies `size` bytes from the address `src` to `dst`."""

    __slots__ = ("_params",)

    def _read(self) -> None:
        self._params = cu.cuGraphMemcpyNodeGetParams(self._handle)

    def _side(self, name: str) -> int:
        is_host = getattr(self._params, name + "MemoryType") == HOST_MEMORY
        return int(getattr(self._params, name + ("Host" if is_host else "Device")) or 0)

    @property
    def dst(self) -> int:
        return self._side("dst")

    @property
    def src(self) -> int:
        return self._side("src")

    @property
    def size(self) -> int:
        return self._params.WidthInBytes

    def update(
        self,
        *,
        dst: Memory | None = None,
        src: Memory | None = None,
        size: int | None = None,
        dst_owner: object = None,
        src_owner: object = None,
    ) -> None:
        """Changes what is given, for executables that are made or updated later."""
        self._open_handle()
        self._read()
        old = self._params
        offsets = [getattr(old, side + axis) for side in ("dst", "src") for axis in ("XInBytes", "Y", "Z")]
        if old.Height > 1 or old.Depth > 1 or any(offsets) or ARRAY in (old.dstMemoryType, old.srcMemoryType):
            raise NotImplementedError("only a copy from one range of bytes to another can be updated")
        merged: list[Any] = [*map(_either, (dst, src, size), (self.dst, self.src, self.size)), dst_owner, src_owner]
        spec = _params.memcpy(self._context, *merged)
        _keep_side(self, spec, "dst", dst, dst_owner)
        _keep_side(self, spec, "src", src, src_owner)
        self._set(spec)

    def _details(self) -> str:
        return f" dst={self.dst:#x} src={self.src:#x} size={self.size}"
