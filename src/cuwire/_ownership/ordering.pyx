"""The one rule for stream order. Memory of ours has a LastUse, which lists the work that may still be using it:

- Its free comes after all that work.
- For a DeviceArray each use does too, and then takes that work's place in the list.
- While an export may be alive, its consumer's stream is in the list, and waits for each use of a DeviceArray.

Other libraries' memory is ordered both ways with the stream that they name, and kept until our work is done.
Captured work runs later, so it waits for nothing outside its capture, and its graph keeps what it uses.
"""

cimport cython

from cuwire._ownership.closing cimport Anchor, Closable, count_quiet_calls, hold_on
from cuwire._ownership.contexts cimport enter, is_lost, is_recording, leave, this_recording, wait_for_context
from cuwire._ownership.deferred cimport defer, sweep
from cuwire._ownership.driver cimport NOT_READY, PER_THREAD_STREAM, check, check_raised, cu
from cuwire._ownership.exit cimport note_work
from cuwire._ownership.streams cimport (
    bound_to, capture_of, check_queue, foreign_queue, is_same, is_taken_by_capture, legacy_queue, mark, record_or_wait,
    synchronize, wait,
)

from _thread import RLock

from cuwire._ownership.contexts import relaxed_capture_mode
from cuwire._ownership.deferred import sweep_at_collections


@cython.final
@cython.freelist(8)
cdef class LastUse:
    """Its tuples are replaced and never changed, so a thread can tell that another has come in between."""

    def __cinit__(self):
        self.pending = ()


cdef inline tuple pending_of(LastUse use):
    with cython.critical_section(use):
        return use.pending


cdef bint replace_pending(LastUse use, tuple expected, tuple pending) except -1:
    """False if another thread has changed them. The last is the newest."""
    cdef Queue newest = pending[-1]
    cdef bint is_alone = len(pending) == 1 or not use.is_array
    with cython.critical_section(use):
        if use.pending is not expected:
            return False
        use.pending, use.settled_on = pending, newest.key if is_alone and has_only_consumers_on(use, newest) else 0
    return True


cdef int add_use(LastUse use, Queue entry) except -1:
    """Lists more work. A stream that is new to the list first clears it of those that are no longer needed."""
    while True:
        use.settled_on = 0  # so that a launch on a stream that is being cleared away lists it again
        before = pending_of(use)
        others = [each for each in before if not is_same_entry(each, entry)]
        if len(others) == len(before):
            others = [each for each in others if not is_over(each)]
        if replace_pending(use, before, (*others, entry)):
            return 0


cdef bint is_same_entry(Queue first, Queue second) noexcept:
    if first.is_durable and second.is_durable:
        return is_same(first, second)
    return first is second or (first.id and first.id == second.id and (first.event is None) == (second.event is None))


cdef bint is_over(Queue entry) except -1:
    """Whether no work of the entry's is left, nor can come. A stream that is still in use is not asked."""
    return is_lost(entry.context) or ((entry.event is not None or entry.is_abandoned) and is_idle(entry))


cdef bint is_idle(Queue entry) except -1:
    cdef int status = 0
    count_quiet_calls(1)  # a finding of the simulator's is for the program's own wait
    try:
        if entry.event is not None:
            return entry.event.held._has_passed()
        if not entry.is_durable or is_taken_by_capture(entry):
            return False
        with relaxed_capture_mode(entry.context):
            with nogil:
                status = cu.cuStreamQuery(entry.handle)
        check_raised(status)
        return status != NOT_READY
    finally:
        count_quiet_calls(-1)


cdef Word identify(Queue queue) except? 0:
    """The driver's ID, which unlike the handle is never given out again. Asking would spoil a capture."""
    cdef int status
    cdef Word id = queue.id
    cdef bint pushed
    if not id:
        pushed = enter(queue.context.handle)
        with nogil:
            status = cu.cuStreamGetId(queue.handle, &id)
        leave(pushed)
        check_raised(status)
        queue.id = id
    return id


cdef Queue entry_for(Queue queue):
    """What stands for the stream's work so far: itself if it is durable, and else an event."""
    cdef Queue entry
    if queue.is_durable:
        return queue
    with cython.critical_section(queue):
        entry = queue.progress
    if entry is not None:
        record_or_wait(queue, entry.event.held, queue.context.handle, True)
        return entry
    entry = Queue.__new__(Queue)
    entry.context, entry.id, entry.event = queue.context, identify(queue), Anchor(mark(queue))
    with cython.critical_section(queue):
        queue.progress = entry
    return entry


cdef int follow(Queue queue, Queue earlier) except -1:
    """Puts a stream's next work after another's so far. Both must exist now."""
    if is_same(queue, earlier):
        return 0
    cdef int64_t own = capture_of(queue), other = capture_of(earlier)
    if own == other and (own or not is_taken_by_capture(earlier)):
        return wait(queue, mark(earlier))
    if own:
        return 0
    # No event can be recorded after what a stream was given before its capture. A GraphBuilder has recorded one.
    capture = known_capture(other)
    if capture is not None and capture.before is not None and is_same(capture.queue, earlier):
        return wait(queue, capture.before)
    wait_for_context(earlier.context)
    return 0


cdef inline bint is_entry_of(Queue entry, Queue queue) except -1:
    """Whether the entry's work is on this stream, which is in no capture."""
    if entry.is_durable:
        return is_same(entry, queue)
    return entry is queue.progress or (entry.event is None and entry.id and entry.id == identify(queue))


cdef int wait_for_entry(Queue queue, Queue entry, int64_t capture) except -1:
    if is_lost(entry.context):  # its work has ended too
        return 0
    if capture:
        return follow(queue, entry) if entry.is_durable else 0
    if is_entry_of(entry, queue):
        return 0
    if entry.event is not None:
        return wait(queue, entry.event.held)
    if entry.is_durable:
        return follow(queue, entry)
    wait_for_context(entry.context)  # the stream may have been destroyed, and the driver would crash on its handle
    return 0


@cython.final
cdef class ordered:
    """A block that queues work on a stream, with its context current, for Buffers, DeviceArrays, views and the like.

    Entry and exit are native, so Ctrl-C can't come between the work and its record. Native code fills `uses`,
    `streams` and `unguarded` itself, and calls begin() and end().
    """

    def __cinit__(self, Queue queue not None, *things):
        self.queue, self.things = queue, things
        self.uses, self.streams, self.unguarded = [], [], []

    def __enter__(self):
        self.holds = [hold_on(thing) for thing in self.things if isinstance(thing, Closable)]
        for thing in self.things:
            if (use := last_use_of(thing)) is not None:
                self.uses.append(use)
            else:
                self.unguarded.append(thing)
        self.begin()

    def __exit__(self, kind, error, traceback):
        try:
            if self.capture is not None:
                self.capture.keep(0, {"captured": holds_on(self.things)})
        finally:
            self.end()

    cdef int begin(self) except -1:
        """If this raises, no work has been queued, and end() is not needed."""
        cdef Queue queue = self.queue
        cdef LastUse use
        try:
            check_queue(queue)
            if is_recording() and not self.queues_nothing:
                refuse_if_recording(queue, "this work")
            self.pushed = enter(queue.context.handle)
            if self.streams:
                self.streams = [each for each in self.streams if wait_for_library(queue, each)]
            self.capture = capture_on(queue)
            arrays = [use for use in self.uses if use.is_array and is_usable(use)]
            if self.capture is not None:
                return begin_in_capture(self, arrays)
            note_work(queue.context.device)
            return begin_outside_capture(self, arrays) if arrays else 0
        except BaseException:
            release(self)
            raise

    cdef int end(self) except -1:
        """Even after a failure, which may have come after some of the work."""
        try:
            if self.capture is None:
                record_uses(self)
            if self.streams:  # a stream that was drawn into a capture must rejoin it, too
                done = mark(self.queue)
                for other in self.streams:
                    wait(other, done)
            if self.host_waits:
                with relaxed_capture_mode():
                    synchronize(self.queue)
        finally:
            release(self)
        return sweep() if self.unguarded else 0


cpdef int make_ready(Queue queue, object thing) except -1:
    """Puts a stream's next work after the uses of an array."""
    cdef ordered order = ordered(queue, thing)
    order.queues_nothing = True
    with order:
        return 0


cdef int release(ordered order) except -1:
    for lock in order.locks or ():
        lock.release()
    order.locks = order.holds = None
    return leave(order.pushed)


cdef bint is_usable(LastUse use) except -1:
    with cython.critical_section(use):
        home = use.home
    if home is not None:
        return check_queue(home) == 0
    if use.is_graph_memory:  # its graph allocates and frees it
        return False
    raise RuntimeError("the garbage collector has freed the DeviceArray, which was in a dead cycle of references")


cpdef bint wait_for_library(Queue queue, Queue other) except -1:
    """True if the library's stream must wait in turn. If only that one is being captured, ours joins the capture."""
    if is_same(queue, other):
        return False
    cdef int64_t own = capture_of(queue), theirs = capture_of(other)
    if own and own != theirs:
        return False
    if theirs and not own and queue.handle <= PER_THREAD_STREAM:
        raise RuntimeError("an array's stream is being captured into a graph, which a default stream can't join")
    wait(queue, mark(other))
    return True


cdef int begin_outside_capture(ordered order, list arrays) except -1:
    cdef Queue entry, queue = order.queue
    cdef LastUse use
    cdef list entries = []
    order.locks, order.waited_for = [], []
    for use in sorted(arrays, key=id) if len(arrays) > 1 else arrays:  # in one order, against a deadlock
        order.locks.append(locked(use))
        use.settled_on = 0  # so that another thread's launch, which takes no lock, adds itself afterwards
        order.waited_for.append((use, pending := pending_of(use)))
        entries += pending
        if use.consumers is not None:
            entries += order_with_consumers(order, use)
    for index, entry in enumerate(entries):
        if not any([is_same_entry(entry, each) for each in entries[:index]]):
            wait_for_entry(queue, entry, 0)
    return 0


cdef object locked(LastUse use):
    """Few arrays change streams, so the lock is made when it is first needed."""
    lock = RLock() if use.lock is None else None
    with cython.critical_section(use):
        if use.lock is None:
            use.lock = lock
    use.lock.acquire()
    return use.lock


cdef int record_uses(ordered order) except -1:
    cdef Queue queue = order.queue, entry = order.queue
    cdef LastUse use
    try:
        if order.uses:
            entry = entry_for(queue)
    finally:  # without its event, the entry still makes the host wait
        for use, pending in order.waited_for or ():
            if not replace_pending(use, pending, (entry,)):
                add_use(use, entry)
            move_home(use, queue)
        for use in order.uses:
            if not use.is_array and not (entry.key and use.settled_on == entry.key):
                add_use(use, entry)
    if order.unguarded:  # we can't tell their allocators to wait
        defer(order.unguarded, mark(queue)._has_passed, queue.handle)
    return 0


cdef int move_home(LastUse use, Queue queue) except -1:
    if not queue.key or queue.context.device != use.home.context.device:
        queue = legacy_queue(use.home.context)
    with cython.critical_section(use):
        use.home, queue = queue, use.home  # which is dropped outside the section
    return 0


cdef int become_array(LastUse use, Queue queue) except -1:
    """For a new Buffer, whose resource has made it ready on `queue`."""
    use.is_array, use.home = True, queue if queue.key or use.is_graph_memory else legacy_queue(queue.context)
    if not (queue.key and use.settled_on == queue.key):
        make_ready(queue, use)
    return 0


cdef int inherit_uses(LastUse whole, LastUse part) except -1:
    """When a slice goes, the free of its buffer must follow its uses, and the stream that it was closed on."""
    cdef Queue entry
    if part.consumers is not None:
        note_consumers(part)
    for entry in part.pending:
        add_use(whole, entry)
    if part.home is not None and not is_lost(part.home.context):
        if part.home.is_durable or not capture_of(part.home):
            add_use(whole, entry_for(part.home))
    return 0


cdef Queue capture_before_free(LastUse use, Queue home):
    """A stream whose capture must end first, or None. A graph can free only what a graph allocated."""
    cdef Queue entry
    if use.consumers is not None:
        note_consumers(use)
    if use.is_graph_memory:
        return None
    if is_taken_by_capture(home):
        return home
    for entry in use.pending:
        if entry.is_durable and not is_same(entry, home) and is_taken_by_capture(entry):
            return entry
    return None


cdef int wait_before_free(LastUse use, Queue home) except -1:
    cdef Queue entry
    for entry in use.pending:
        if not (entry.is_durable and is_same(entry, home)):
            with relaxed_capture_mode():
                wait_for_entry(home, entry, capture_of(home) if use.is_graph_memory else 0)
    return 0


cdef int keep_until_unused(LastUse use, object owner) except -1:
    """For memory that goes with an object of someone else's, which knows nothing of our streams."""
    cdef Queue entry
    for entry in use.pending:
        if is_lost(entry.context) or is_idle(entry):
            continue
        sweep_at_collections()
        if entry.event is not None:
            defer(owner, entry.event.held._has_passed, id(entry))
        elif entry.is_durable and not is_taken_by_capture(entry):
            defer(owner, mark(entry)._has_passed, entry.handle)
        else:
            wait_for_context(entry.context)
    return 0


cpdef LastUse last_use_of(object thing):
    """None for what is not memory of ours."""
    use = thing if type(thing) is LastUse else getattr(thing, "_last_use", None)
    return use if type(use) is LastUse else None


include "captures.pxi"
include "exports.pxi"
