"""The methods that add a node: after a GraphNode, or after nothing in a GraphDefinition."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex, cast

from cuwire._ownership.contexts import ensure_context
from cuwire._ownership.devices import device_number
from cuwire.core._memory.shortage import explaining
from cuwire.core.graph import _params
from cuwire.core.graph._params import Memory, Spec
from cuwire.core.typing import GraphConditionalType, GraphMemoryType

if TYPE_CHECKING:
    from cuwire.core import Event, Kernel, LaunchConfig
    from cuwire.core import graph as g


class Adding:
    __slots__ = ("__weakref__",)

    def _site(self) -> tuple[g.GraphDefinition, list[int]]:
        """The graph, and the nodes that a new one comes after."""
        raise NotImplementedError

    def _add(self, spec: Spec) -> Any:
        definition, after = self._site()
        return definition._node(definition._insert(spec, after))

    def launch(self, config: LaunchConfig, kernel: Kernel, *args: object) -> g.KernelNode:
        """Adds a kernel. Its arguments are checked as by core.launch, and kept alive."""
        definition, after = self._site()
        return cast("g.KernelNode", definition._node(definition._insert_kernel(config, kernel, args, after)))

    def join(self, *nodes: g.GraphNode) -> g.EmptyNode:
        """Adds a node that does nothing, after all of these too."""
        definition, after = self._site()
        after = list(dict.fromkeys([*after, *map(definition._member, nodes)]))
        return cast("g.EmptyNode", definition._node(definition._insert(_params.blank("EMPTY"), after)))

    def allocate(
        self,
        size: int,
        *,
        device: SupportsIndex | None = None,
        memory_type: GraphMemoryType | str | None = GraphMemoryType.DEVICE,
        peer_access: Iterable[SupportsIndex] | None = None,
    ) -> g.AllocNode:
        """Adds an allocation, whose address is the node's `dptr` in every launch."""
        kind = GraphMemoryType.DEVICE if memory_type is None else memory_type
        spec = _params.allocation(size, device, kind, peer_access or ())
        with explaining(spec.params.alloc.bytesize, device_number(device)):
            return cast("g.AllocNode", self._add(spec))

    def deallocate(self, dptr: SupportsIndex) -> g.FreeNode:
        """Adds the free of what a node allocated, in this graph or another."""
        return cast("g.FreeNode", self._add(_params.free(dptr)))

    def memset(
        self, dst: Memory, value: Any, width: int, height: int = 1, pitch: int = 0, *, dst_owner: object = None
    ) -> g.MemsetNode:
        """Adds a fill of `height` rows, `pitch` bytes apart, with `width` values each. See Buffer.fill for `value`."""
        spec = _params.memset(ensure_context(), dst, value, width, height, pitch, dst_owner)
        return cast("g.MemsetNode", self._add(spec))

    def memcpy(
        self, dst: Memory, src: Memory, size: int, *, dst_owner: object = None, src_owner: object = None
    ) -> g.MemcpyNode:
        """Adds a copy of `size` bytes. An owner is kept alive for memory that is given as an address."""
        spec = _params.memcpy(ensure_context(), dst, src, size, dst_owner, src_owner)
        return cast("g.MemcpyNode", self._add(spec))

    def embed(self, child: g.GraphDefinition) -> g.ChildGraphNode:
        """Adds a copy of another graph."""
        definition, after = self._site()
        return cast("g.ChildGraphNode", definition._node(definition._insert_child(child, after)))

    def record(self, event: Event) -> g.EventRecordNode:
        """Adds a node that records the event."""
        return cast("g.EventRecordNode", self._add(_params.event("EVENT_RECORD", event)))

    def wait(self, event: Event) -> g.EventWaitNode:
        """Adds a node that waits for the event."""
        return cast("g.EventWaitNode", self._add(_params.event("WAIT_EVENT", event)))

    def callback(self, fn: Callable[..., object], *, user_data: Any = None) -> g.HostCallbackNode:
        """Adds a host function, as core.host_launch does to a stream."""
        return cast("g.HostCallbackNode", self._add(_params.host(fn, user_data)))

    def _branch(self, condition: g.GraphCondition, kind: GraphConditionalType, count: SupportsIndex) -> g.GraphNode:
        definition, after = self._site()
        return definition._node(definition._insert_conditional(condition, kind, count, after))

    def if_then(self, condition: g.GraphCondition) -> g.IfNode:
        """Adds a graph, `then`, that runs if the condition is not 0."""
        return cast("g.IfNode", self._branch(condition, GraphConditionalType.IF, 1))

    def if_else(self, condition: g.GraphCondition) -> g.IfElseNode:
        """Like if_then(), with a second graph, `else_`."""
        return cast("g.IfElseNode", self._branch(condition, GraphConditionalType.IF, 2))

    def while_loop(self, condition: g.GraphCondition) -> g.WhileNode:
        """Adds a graph, `body`, that runs for as long as the condition is not 0."""
        return cast("g.WhileNode", self._branch(condition, GraphConditionalType.WHILE, 1))

    def switch(self, condition: g.GraphCondition, count: SupportsIndex) -> g.SwitchNode:
        """Adds `count` graphs, `branches`. The one with the condition's number runs, if there is one."""
        return cast("g.SwitchNode", self._branch(condition, GraphConditionalType.SWITCH, count))

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} belongs to this process, and can't be copied or pickled")
