from __future__ import annotations

from cuwire._ownership.closing import NoConstructor


class GraphCondition(NoConstructor):
    """What a conditional node tests. A kernel takes it as a cudaGraphConditionalHandle, for cudaGraphSetConditional."""

    __slots__ = ("__weakref__", "_handle", "_tree")
    _handle: int
    _tree: object  # a handle means something only in the graph that it was made for, and in the bodies inside that
    _made_by = "create_condition() of a GraphBuilder or a GraphDefinition"

    @classmethod
    def _wrap(cls, handle: int, tree: object) -> GraphCondition:
        self = cls.__new__(cls)
        self._handle, self._tree = handle, tree
        return self

    @property
    def handle(self) -> int:
        return self._handle

    def __index__(self) -> int:
        return self._handle

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, GraphCondition):
            return NotImplemented
        return self._handle == other._handle and self._tree is other._tree

    def __hash__(self) -> int:
        return hash(self._handle)

    def __reduce__(self) -> str:
        raise TypeError("a GraphCondition belongs to this process, and can't be copied or pickled")

    def __repr__(self) -> str:
        return f"<GraphCondition handle={self._handle:#x}>"
