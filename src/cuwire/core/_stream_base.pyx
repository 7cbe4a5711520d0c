"""The everyday calls of a Stream."""

from cuwire._engine.objects cimport blank_instance
from cuwire._ownership.contexts cimport is_recording
from cuwire._ownership.deferred cimport sweep
from cuwire._ownership.driver cimport PER_THREAD_STREAM, Word, cu
from cuwire._ownership.ordering cimport refuse_if_recording
from cuwire._ownership.streams cimport (
    DISABLE_TIMING, NON_BLOCKING, EventBase, Queue, StreamBase, bound_queue_of, call_in, create_event, create_queue,
    mark, record_or_wait,
)

from cuwire.core._event import Event, event_flags


cdef class StreamCalls(StreamBase):
    cdef public bint _is_built_in
    cdef public object _is_nonblocking  # known for our own streams: asking the driver would invalidate a capture

    @classmethod
    def _create_with(cls, ContextRef context not None, unsigned int flags, int priority):
        return create_stream(cls, context, flags, priority)

    @classmethod
    def _of(cls, Queue queue not None):
        cdef StreamCalls stream = <StreamCalls>blank_instance(cls, StreamCalls, ())
        stream._handle, stream._queue = queue.handle, queue
        return stream

    def close(self):
        """Lets go of the stream. Its pending work still runs. The default streams stay open."""
        if not self._is_built_in:
            self.release()

    def sync(self):
        """Waits until the stream's work has finished."""
        cdef Queue queue = queue_to_use(self, "a wait for a stream")
        call_in(context_needed(queue), cu.cuStreamSynchronize, queue.handle, "cuStreamSynchronize")
        sweep()

    def record(self, event=None, options=None):
        """Records an event after the stream's work so far: the one given, or a new one with these options."""
        cdef Queue queue = queue_to_use(self, "an event")
        if event is None:
            made = create_event(Event, queue.context, DISABLE_TIMING if options is None else event_flags(options))
            record_or_wait(queue, made, context_needed(queue), True)
            return made
        if not isinstance(event, EventBase):
            raise TypeError(f"record() argument 'event': expected an Event, got {type(event).__name__}")
        record_or_wait(queue, <EventBase>event, context_needed(queue), True)
        return event

    def wait(self, event_or_stream):
        """Makes the stream's later work wait for an event, or for another stream's work so far."""
        cdef Queue queue = queue_to_use(self, "a wait for an event or a stream")
        if isinstance(event_or_stream, EventBase):
            record_or_wait(queue, <EventBase>event_or_stream, queue.context.handle, False)
        elif isinstance(event_or_stream, StreamBase) or hasattr(event_or_stream, "__cuda_stream__"):
            record_or_wait(queue, mark(bound_queue_of(event_or_stream, -1)), queue.context.handle, False)
        else:
            raise ValueError(f"a stream can wait for an Event or a stream, got {type(event_or_stream).__name__}")


cdef inline Queue queue_to_use(StreamCalls stream, str what):
    if is_recording():
        refuse_if_recording(bound_queue_of(stream, -1), what)
    return bound_queue_of(stream, -1)


cdef inline Word context_needed(Queue queue) noexcept:
    """Only a default stream's meaning depends on the current context."""
    return queue.context.handle if queue.handle <= PER_THREAD_STREAM else 0


cdef object create_stream(object cls, ContextRef context, unsigned int flags, int priority):
    cdef Queue queue = create_queue(context, flags, priority)
    cdef StreamCalls stream = <StreamCalls>blank_instance(cls, StreamCalls, ())
    stream._handle, stream._queue, stream._is_nonblocking = queue.handle, queue, flags == NON_BLOCKING
    stream.is_creator = True
    return stream
