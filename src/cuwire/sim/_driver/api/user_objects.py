"""User objects, and graphs' references to them."""

from __future__ import annotations

from collections import Counter

from cuwire.sim._driver.calls import api
from cuwire.sim._driver.graph import Graph
from cuwire.sim._driver.places import Context, current, current_handle, device_at
from cuwire.sim._driver.state import need
from cuwire.sim._driver.user_objects import UserObject

NO_DESTRUCTOR_SYNC = MOVE = 1
COUNTS = range(1, 1 << 31)


@api
def cuUserObjectCreate(data: int, destructor: int, count: int, flags: int) -> int:
    need(destructor and count in COUNTS and flags == NO_DESTRUCTOR_SYNC)
    context = current() if current_handle() else Context(device_at(0), 0)  # the destructor's work must be in one
    return UserObject(context, destructor, data, count).handle


@api
def cuUserObjectRetain(handle: int, count: int) -> None:
    need(count in COUNTS)
    UserObject.find(handle).count += count


@api
def cuUserObjectRelease(handle: int, count: int) -> None:
    need(count in COUNTS)
    UserObject.find(handle).release(count)


@api
def cuGraphRetainUserObject(graph_handle: int, handle: int, count: int, flags: int) -> None:
    graph, user_object = Graph.find(graph_handle), UserObject.find(handle)
    need(count in COUNTS and flags in (0, MOVE))
    graph.references[user_object] += count
    if flags != MOVE:
        user_object.count += count


@api
def cuGraphReleaseUserObject(graph_handle: int, handle: int, count: int) -> None:
    graph, user_object = Graph.find(graph_handle), UserObject.find(handle)
    need(count in COUNTS)
    graph.references -= Counter({user_object: count})
    user_object.release(count)  # a driver doesn't check that the graph had them
