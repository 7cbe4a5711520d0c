"""Functions with the newest prototypes, over the entry points of a driver that lacks those.

CUDA 12.3 gave the calls about a graph's edges one more argument, the edges' data. Before that every edge is plain,
and the data of a plain edge is zero.
"""

from libc.stdint cimport uint32_t, uint64_t, uintptr_t
from libc.string cimport memset

from cuwire._engine.raising import IN_PYTHON

ctypedef uint64_t Word
ctypedef int (*Entry)(Word, Word, Word, Word, Word, Word) noexcept nogil  # surplus arguments do no harm

cdef enum:
    NEEDS_NEWER_DRIVER = 36
    MOST_EDGES = 1 << 16

cdef Entry add_node, add_edges, remove_edges, set_frontier, get_frontier, get_edges, get_before, get_after, new_context
cdef Word plain_edges[MOST_EDGES]


cdef bint are_plain(const Word* edges, size_t count) noexcept nogil:
    cdef size_t index
    for index in range(count if edges else 0):
        if edges[index]:
            return False
    return True


cdef int list_plainly(Entry entry, Word first, Word second, Word third, Word* edges, size_t* count) noexcept nogil:
    if edges and count:
        memset(edges, 0, count[0] * sizeof(Word))
    return entry(first, second, third, <Word>count, 0, 0)


cdef int cuGraphAddNode(Word node, Word graph, Word after, Word* edges, size_t count, Word params) noexcept nogil:
    return add_node(node, graph, after, count, params, 0) if are_plain(edges, count) else NEEDS_NEWER_DRIVER


cdef int cuGraphAddDependencies(Word graph, Word sources, Word targets, Word* edges, size_t count) noexcept nogil:
    return add_edges(graph, sources, targets, count, 0, 0) if are_plain(edges, count) else NEEDS_NEWER_DRIVER


cdef int cuGraphRemoveDependencies(Word graph, Word sources, Word targets, Word* edges, size_t count) noexcept nogil:
    return remove_edges(graph, sources, targets, count, 0, 0) if are_plain(edges, count) else NEEDS_NEWER_DRIVER


cdef int cuStreamUpdateCaptureDependencies(Word stream, Word nodes, Word* edges, size_t count, Word how) noexcept nogil:
    return set_frontier(stream, nodes, count, how, 0, 0) if are_plain(edges, count) else NEEDS_NEWER_DRIVER


cdef int cuGraphGetEdges(Word graph, Word sources, Word targets, Word* edges, size_t* count) noexcept nogil:
    return list_plainly(get_edges, graph, sources, targets, edges, count)


cdef int cuGraphNodeGetDependencies(Word node, Word nodes, Word* edges, size_t* count) noexcept nogil:
    return list_plainly(get_before, node, nodes, <Word>count, edges, count)


cdef int cuGraphNodeGetDependentNodes(Word node, Word nodes, Word* edges, size_t* count) noexcept nogil:
    return list_plainly(get_after, node, nodes, <Word>count, edges, count)


cdef int cuStreamGetCaptureInfo(
    Word stream, Word state, Word number, Word graph, Word nodes, Word** edges, size_t* count
) noexcept nogil:
    cdef int status = get_frontier(stream, state, number, graph, nodes, <Word>count)
    if status or not edges:
        return status
    edges[0] = plain_edges
    return NEEDS_NEWER_DRIVER if count and count[0] > MOST_EDGES else 0


cdef struct ContextParams:
    void* affinities
    int affinity_count
    void* graphics


cdef int cuCtxCreate(Word context, ContextParams* params, uint32_t flags, int device) noexcept nogil:
    if params and (params.affinity_count or params.graphics):
        return NEEDS_NEWER_DRIVER
    return new_context(context, flags, device, 0, 0, 0)


cdef dict ADAPTERS = {
    "cuCtxCreate": (<uintptr_t>cuCtxCreate, <uintptr_t>&new_context),
    "cuGraphAddDependencies": (<uintptr_t>cuGraphAddDependencies, <uintptr_t>&add_edges),
    "cuGraphAddNode": (<uintptr_t>cuGraphAddNode, <uintptr_t>&add_node),
    "cuGraphGetEdges": (<uintptr_t>cuGraphGetEdges, <uintptr_t>&get_edges),
    "cuGraphNodeGetDependencies": (<uintptr_t>cuGraphNodeGetDependencies, <uintptr_t>&get_before),
    "cuGraphNodeGetDependentNodes": (<uintptr_t>cuGraphNodeGetDependentNodes, <uintptr_t>&get_after),
    "cuGraphRemoveDependencies": (<uintptr_t>cuGraphRemoveDependencies, <uintptr_t>&remove_edges),
    "cuStreamGetCaptureInfo": (<uintptr_t>cuStreamGetCaptureInfo, <uintptr_t>&get_frontier),
    "cuStreamUpdateCaptureDependencies": (<uintptr_t>cuStreamUpdateCaptureDependencies, <uintptr_t>&set_frontier),
}


def adapted(str name, uintptr_t entry):
    """The address of a function with the newest prototype of that name, which calls the earlier `entry`."""
    if name == "cuEventElapsedTime":  # its prototype is the same
        return entry
    adapter, slot = ADAPTERS[name]
    (<uintptr_t*><uintptr_t>slot)[0] = entry
    if entry in IN_PYTHON:
        IN_PYTHON.add(adapter)
    return adapter
