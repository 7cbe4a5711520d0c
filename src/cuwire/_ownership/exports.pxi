# Part of ordering.pyx: memory of ours that other code can reach, and so may be using on its own streams.


@cython.final
cdef class Export(Closable):
    """Keeps `owner` alive, and the memory ordered with a consumer's stream, for as long as it lives."""

    cdef object owner
    cdef LastUse use
    cdef Queue queue

    def __cinit__(self, owner, LastUse use not None, Queue queue not None):
        export_for_good(use, queue)
        self.owner, self.use, self.queue = owner, use, queue

    def _free(self):
        if self.use is not None:
            note_consumer(self.use, self.queue)
            count_consumer(self.use, self.queue, -1)


cpdef export_for_good(LastUse use, Queue queue):
    """For a protocol that doesn't say when its consumer is done."""
    if not queue.is_durable and not capture_of(queue):
        identify(queue)
    count_consumer(use, queue, 1)


cdef int count_consumer(LastUse use, Queue queue, int change) except -1:
    cdef dict consumers = {}
    cdef list entry = [queue, 0]
    key = queue.key or (queue.handle, queue.id)
    with cython.critical_section(use):
        consumers = use.consumers or consumers
        entry = consumers.setdefault(key, entry)
        entry[1] += change
        if not entry[1]:
            del consumers[key]
        use.consumers = consumers or None
        if use.is_array and use.settled_on != queue.key:
            use.settled_on = 0
    return 0


cdef list consumer_queues(LastUse use):
    with cython.critical_section(use):
        entries = [] if use.consumers is None else list(use.consumers.values())
    return [queue for queue, _ in entries]


cdef bint has_only_consumers_on(LastUse use, Queue queue) except -1:
    """For an exported array, only the legacy stream, which the libraries usually have current, needs no wait."""
    if not use.is_array or use.consumers is None:
        return True
    return queue.handle == LEGACY_STREAM and len(use.consumers) == 1 and queue.key in use.consumers


cdef list current_queues(int device):
    """PyTorch and CuPy work on these, whichever stream they named when they were given the memory."""
    handles = {torch_stream(device), cupy_stream(device)} - {0}
    queues = [bound_to(foreign_queue(handle), device) for handle in handles]
    return [queue for queue in queues if not is_taken_by_capture(queue)]


cdef list order_with_consumers(ordered order, LastUse use):
    """Has their streams wait for the work, and returns the entries that it must wait for."""
    cdef Queue other, queue = order.queue
    cdef list named = [
        other for other in consumer_queues(use) if not is_lost(other.context) and not is_entry_of(other, queue)
    ]
    for other in named:
        if not other.is_durable or is_taken_by_capture(other):
            order.host_waits = True  # as that stream can't be made to
        elif not any([is_same(other, each) for each in order.streams]):
            order.streams.append(other)
    for other in current_queues(use.home.context.device):
        if not any([is_same(other, each) for each in (queue, *order.streams)]):
            follow(queue, other)
            order.streams.append(other)
    return named


cdef int note_consumer(LastUse use, Queue queue) except -1:
    """When an export ends: its consumer's work so far may go on."""
    if not is_lost(queue.context):
        add_use(use, queue)
        for current in current_queues(queue.context.device):
            add_use(use, entry_for(current))
    return 0


cdef int note_consumers(LastUse use) except -1:
    """Before the free, which ends the exports that were for good."""
    for queue in consumer_queues(use):
        note_consumer(use, queue)
    use.consumers = None
    return 0


cdef list exports_to_graph(LastUse use, Queue captured):
    """We don't see the launches of other code's graph. They go on the default stream, or on the captured one."""
    cdef Queue entry, legacy = legacy_queue(captured.context)
    if not is_taken_by_capture(legacy):
        for entry in pending_of(use):
            if not (entry.is_durable and is_taken_by_capture(entry)):
                with relaxed_capture_mode():
                    wait_for_entry(legacy, entry, 0)
    return [Export(None, use, queue) for queue in (legacy, captured) if queue.is_durable]
