from contextlib import AbstractContextManager

from cuwire._ownership.closing import Closable
from cuwire._ownership.contexts import ContextRef
from cuwire._ownership.ordering import LastUse
from cuwire._ownership.streams import EventBase, Queue
from cuwire.core._protocols import IsStreamType

class ExecutableBase(Closable):
    _handle: int
    _event: int
    _event_context: ContextRef | None
    _uses: list[LastUse] | None
    _lock: AbstractContextManager[None]
    def launch(self, stream: IsStreamType) -> None: ...
    def _launch_and_record(self, queue: Queue, done: EventBase | None, needs: object) -> None: ...
