"""The block of cuwire.capture(), and its replays."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from cuwire._array import DeviceArray
from cuwire._capture import libraries
from cuwire._capture.scratch import Scratch
from cuwire._ownership.contexts import ensure_context, set_recording, this_recording
from cuwire._ownership.ordering import (
    keep_if_captured,
    last_use_of,
    recording_queue,
    refuse_if_captured,
    wait_for_library,
)
from cuwire._ownership.streams import (
    as_queue,
    bound,
    capturing_library_queue,
    default_queue,
    foreign_queue,
    mark,
    synchronize,
    wait,
)
from cuwire.bindings._symbols import LEGACY_STREAM
from cuwire.core import Kernel, Stream
from cuwire.core._interop import foreign
from cuwire.core._launch.launch import observed
from cuwire.core._launch.reached import reached
from cuwire.core._protocols import IsStreamType
from cuwire.core.graph import Graph, GraphBuilder

if TYPE_CHECKING:
    import numpy as np

PLAIN = frozenset({DeviceArray, int, float})
replay_observer: ContextVar[Callable[[Graph], None] | None] = ContextVar("replay_observer", default=None)


class Recording:
    """What cuwire.capture() gives. It keeps alive the arrays and the kernels that it has recorded."""

    def __init__(self) -> None:
        self._graph: Graph | None = None
        self._block: ExitStack | None = None
        self._streams: dict[object, Callable[[], int]] = {}  # each tells where another library's work now goes
        self._storages: list[object] = []
        self._versions: dict[Any, int] = {}  # autograd's, of each tensor before its first launch
        self._overwritten: list[Any] = []  # the tensors that a torch_op writes
        self._has_pageable = False

    def __enter__(self) -> Self:
        if self._block is not None:
            raise RuntimeError("a recording is made once: call cuwire.capture() again")
        if this_recording() is not None:
            raise RuntimeError("blocks of cuwire.capture() don't nest. Record the inner one first, and call it here")
        self._context = ensure_context()
        self._default = Stream._of(bound(default_queue(LEGACY_STREAM)))
        self._scratch = Scratch(as_queue(self._default))
        self._builder = Stream._create(self._context, None).create_graph_builder()
        self._queue, self._block = as_queue(self._builder), ExitStack()
        try:
            set_recording(self)
            self._builder.begin_building()
            self._block.enter_context(libraries.kept_off(self._context))
            self._block.enter_context(observed(self._note_launch))
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        assert self._block is not None
        try:
            needed = self._scratch.finish()
            self._block.__exit__(kind, error, traceback)
            if error is None:
                keep_if_captured(self._queue, False, captured=[*needed, *self._storages])
                self._graph = self._builder.end_building().complete()
                self._overwritten += [tensor for tensor, before in self._versions.items() if tensor._version != before]
        finally:
            set_recording(None)
            self._storages, self._versions = [], {}
            if self._graph is None:
                self._streams, self._overwritten = {}, []
                self._builder.close()

    def _new_array(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
        return self._scratch.allocate(shape, dtype)

    def _note_launch(self, kernel: Kernel, args: list[Any]) -> None:
        if not PLAIN.issuperset(map(type, args)):
            for value, _ in reached(kernel._parameters, args):
                self._note_array(value)

    def _note_array(self, array: Any) -> None:
        """A replay is ordered with our arrays by its graph, and with other libraries' by their streams."""
        if last_use_of(array) is not None:
            return
        if foreign.is_from(type(array), "torch", "Tensor"):
            self._storages.append(array.untyped_storage())  # which the tensor may exchange for another
            if not array.is_inference():
                self._versions.setdefault(array, array._version)
        if foreign.is_view(type(array)):
            self._note_array(array.exporting_obj)
        elif (reader := foreign.native_reader(type(array))) is not None:
            self._streams.setdefault(type(array), partial(reader.stream_of, array))
        elif foreign.describe(array) is not None:
            self._streams[id(array)] = partial(_stream_of, array)

    def __call__(self, stream: IsStreamType | None = None) -> None:
        """Replays the block, after the earlier work on its arrays and before their later work.

        With no stream, it goes on PyTorch's or CuPy's current one if it has their arrays, or else on the default one.
        """
        graph, device = self._finished(), self._context.device
        if recording_queue(None if stream is None else as_queue(stream)):
            return self._embed_in(this_recording())
        if isinstance(stream, GraphBuilder):
            return stream.embed(self._builder)
        if stream is None:
            if capturing_library_queue(device):
                raise RuntimeError("a recording can't be replayed while PyTorch or CuPy is capturing a graph")
            refuse_if_captured(graph._array_uses())
        if (observer := replay_observer.get()) is not None:
            observer(graph)
        if self._streams or self._has_pageable:
            return self._replay_with_libraries(graph, stream)
        return graph.launch(self._default if stream is None else stream)

    def _finished(self) -> Graph:
        if self._graph is None:
            raise RuntimeError("there is nothing to replay until the block of cuwire.capture() ends without an error")
        return self._graph

    def _embed_in(self, outer: Recording) -> None:
        outer._builder.embed(self._builder)
        outer._streams |= self._streams
        outer._overwritten += self._overwritten
        outer._has_pageable |= self._has_pageable

    def _replay_with_libraries(self, graph: Graph, stream: IsStreamType | None) -> None:
        device = self._context.device
        handles = {key: handle for key, ask in self._streams.items() if (handle := ask())}
        queues = {handle: bound(foreign_queue(handle), device) for handle in handles.values()}
        if stream is None:
            current = next((handle for key, handle in handles.items() if isinstance(key, type)), LEGACY_STREAM)
            stream = self._default if current == LEGACY_STREAM else Stream._of(queues[current])
        queue = bound(as_queue(stream), device)
        others = [other for other in queues.values() if wait_for_library(queue, other)]
        graph.launch(stream)
        if self._overwritten:
            from torch.autograd.graph import increment_version

            increment_version(self._overwritten)
        for other in others:
            wait(other, mark(queue))
        if self._has_pageable:  # NumPy would not wait before it reads
            synchronize(queue)

    def __repr__(self) -> str:
        if self._graph is None:
            return "<Recording, not finished>"
        return f"<Recording of {len(self._builder.graph_definition.nodes())} operations>"


def _stream_of(array: object) -> int:
    use = foreign.describe(array)
    return 0 if use is None else use.stream
