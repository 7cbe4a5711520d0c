# Part of ordering.pyx: the table of stream captures, and what a graph must keep of the work that goes into it.

from cpython.pythread cimport PyThread_get_thread_ident

from cuwire._ownership.streams cimport named_queue

import sys
from _weakref import ref

from cuwire._ownership.contexts import entered
from cuwire._ownership.deferred import GIVE_BACK, lend
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as checked

cdef enum:
    NO_DESTRUCTOR_SYNC = 1
    MOVE = 1

captures = {}  # weak references, by number: to a GraphBuilder's while it is open, and to others' until seen to be over


@cython.final
cdef class Capture:
    """A GraphBuilder's, which begin() and end() make in steps that Ctrl-C can't split; or one of other code's."""

    def __cinit__(self, Queue queue not None):
        self.queue, self.held, self.memory, self.thread = queue, {}, set(), PyThread_get_thread_ident()

    def begin(self, int mode, Word body=0):
        """Captures into a new graph, or into the body of a conditional node."""
        cdef Queue queue = self.queue
        before = None if is_taken_by_capture(queue) else mark(queue)
        queue.is_private = False
        with entered(queue.context):
            if body:
                checked.cuStreamBeginCaptureToGraph(queue.handle, body, None, None, 0, mode)
            else:
                checked.cuStreamBeginCapture(queue.handle, mode)
            self.is_open = self.is_ours = True
            self.before, self.thread = before, PyThread_get_thread_ident()
            enrol(self)

    def end(self):
        with entered(self.queue.context):
            status, _ = driver.cuStreamEndCapture(self.queue.handle)
        self.has_failed = status != 0
        self.forget()
        check(status, "cuStreamEndCapture")

    def forget(self):
        captures.pop(self.number, None)
        self.is_open = False
        self.memory.clear()

    cdef int keep(self, Word node, dict roles) except -1:
        if self.is_ours and node and self.held.setdefault(node, roles) is roles:
            return 0
        holds = [each for role in roles.values() for each in role]
        if self.tensor_class is not None:
            holds = [each for each in holds if not (isinstance(each, self.tensor_class) and each.is_cuda)]
        self.held.setdefault(0, {}).setdefault("captured", []).extend(holds)
        return 0

    cdef int keep_for_last_node(self, Queue queue, dict roles) except -1:
        """Updating or destroying that node then lets go. Nobody can do so to those of cuwire.capture()."""
        cdef Frontier frontier
        cdef bint is_by_node = self.is_ours and not (is_recording() and this_recording()._queue is queue)
        return self.keep(frontier.node if is_by_node and read_frontier(queue, &frontier) else 0, roles)


cdef struct Frontier:
    Word number, graph, node


cdef bint read_frontier(Queue queue, Frontier* frontier) except -1:
    """False unless the stream is in a capture that is sound. Its context must be current."""
    cdef int status, state = 0
    cdef const Word* nodes = NULL
    cdef const void* edges = NULL
    cdef size_t count = 0
    frontier.number = frontier.graph = 0
    with nogil:
        status = cu.cuStreamGetCaptureInfo(
            queue.handle, &state, &frontier.number, &frontier.graph, &nodes, &edges, &count
        )
        frontier.node = nodes[0] if count else 0
    check_raised(status)
    return status == 0 and frontier.number != 0


cdef bint enrol(Capture capture) except -1:
    cdef Frontier frontier
    if not read_frontier(capture.queue, &frontier):
        return False
    capture.number, capture.graph = frontier.number, frontier.graph
    for number, weak in captures.copy().items():
        if weak() is None:
            captures.pop(number, None)
    captures[capture.number] = ref(capture)
    return True


def is_any_capture_known():
    return bool(captures)


cdef Capture known_capture(int64_t number):
    with cython.critical_section(captures):  # Cython's get() borrows its result
        weak = captures.get(number)
    return None if weak is None else weak()


cdef Capture capture_on(Queue queue):
    """None if the stream is in none. Its context must be current."""
    cdef int64_t number = capture_of(queue)
    if not number:
        return None
    if (capture := known_capture(number)) is not None:
        return capture
    named = queue if queue.key or queue.handle == PER_THREAD_STREAM else named_queue(queue.handle, queue.context.device)
    capture = Capture(named if named.is_durable else queue)
    if enrol(capture):  # else it is broken, and will never run
        if torch_stream(queue.context.device) and sys.modules["torch"].cuda.is_current_stream_capturing():
            capture.tensor_class = sys.modules["torch"].Tensor  # PyTorch's allocator looks after those
        sweep_at_collections()
        attach(capture.graph, capture)
    return capture


def attach(Word graph, holds):
    """Has a graph, and whatever is made from it, keep an object alive. Returns the user object that does so."""
    user_object = lend(holds, lambda ticket: checked.cuUserObjectCreate(ticket, GIVE_BACK, 1, NO_DESTRUCTOR_SYNC))
    checked.cuGraphRetainUserObject(graph, user_object, 1, MOVE)
    return int(user_object)


cdef int begin_in_capture(ordered order, list arrays) except -1:
    cdef Queue entry, queue = order.queue
    cdef Capture capture = order.capture
    cdef LastUse use
    for use in arrays:
        capture.memory.add(use)
        if capture.is_ours and not use.is_graph_memory:
            continue  # a builder's forks run side by side, and its graph's launch orders the array
        for entry in pending_of(use):
            wait_for_entry(queue, entry, capture.number or -1)
        if use.is_graph_memory:
            if capture_of(use.home) == capture.number:  # its free must follow a fork's use
                with cython.critical_section(use):
                    use.home, use.pending = queue, ()
        elif use.exported_to != capture.number:
            use.exported_to = capture.number
            capture.keep(0, {"exports": exports_to_graph(use, queue)})
    for use in order.uses:
        if queue.is_durable and (use.is_graph_memory or (use.is_array and not capture.is_ours)):
            add_use(use, queue)
    return 0


cdef int hold_for_graph(list holds, object thing, LastUse use) except -1:
    """A graph's own memory is not held: it lives from its allocation to its free, which a hold would put off."""
    if use is None or not use.is_graph_memory:
        holds.append(hold_on(thing) if isinstance(thing, Closable) else thing)
    if use is not None and use.is_array:  # for the graph's launches to order
        holds.append(use)
    return 0


def holds_on(things):
    """What keeps them usable by a graph, even after their close()."""
    holds = []
    for thing in things:
        if thing is not None:
            hold_for_graph(holds, thing, last_use_of(thing))
    return holds


def keep_if_captured(Queue queue not None, bint is_for_last_node, **roles):
    """Each role is a list of things that the graph must keep, if the stream is being captured."""
    with entered(queue.context):
        if (capture := capture_on(queue)) is not None:
            holds = {role: holds_on(things) for role, things in roles.items()}
            capture.keep_for_last_node(queue, holds) if is_for_last_node else capture.keep(0, holds)


cpdef int refuse_if_captured(object identities) except -1:
    """For work that was given no stream, and would run once and now. It has arrays' LastUses, or else addresses."""
    cdef Capture capture
    for number, weak in captures.copy().items():
        capture = weak()
        if capture is None or is_lost(capture.queue.context) or not (capture.is_ours or is_still_open(capture)):
            captures.pop(number, None)
        elif capture.thread == PyThread_get_thread_ident() and not capture.memory.isdisjoint(identities):
            raise RuntimeError(
                "an array is being captured into a graph, and work on it with no stream would run once, ahead of the "
                "graph. Give it the GraphBuilder or the captured stream; or another stream, if it is to run now"
            )
    return 0


cdef bint is_still_open(Capture capture) except -1:
    """Of other code's capture. A stream that we don't keep alive can't be asked."""
    cdef Queue queue = capture.queue
    return (queue.is_durable or queue.owner is not None) and capture_of(queue) == capture.number


cpdef Queue recording_queue(Queue given=None):
    """Where work goes in a block of cuwire.capture(), whichever stream it was given. None if it goes elsewhere.

    One stream keeps the program's order, which is right for any streams that are rightly synchronized.
    """
    if not is_recording() or (given is not None and capture_of(given)):
        return None
    cdef Queue queue = this_recording()._queue
    if given is not None and given.context is not None and given.context.device != queue.context.device:
        raise ValueError(
            f"cuwire.capture() is recording on device {queue.device}, and this work is for device {given.device}"
        )
    return queue


cpdef int refuse_if_recording(Queue queue, str what) except -1:
    """A stream that is being captured takes or refuses the work itself."""
    if is_recording() and (queue is None or not capture_of(queue)):
        raise RuntimeError(
            f"cuwire.capture() can't record {what}, which would happen once and not at each replay. It records "
            "launches, and fills and copies on the device: do the rest before or after the block"
        )
    return 0
