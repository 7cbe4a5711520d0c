"""Graphs, as they are launched."""

from __future__ import annotations

import graphlib
from collections.abc import Iterator
from copy import copy as shallow_copy
from functools import partial

from cuwire.sim._driver import findings, user_objects, work
from cuwire.sim._driver.graph import Conditional, Graph, Nested, Node, ids
from cuwire.sim._driver.operations import After, Freeing, Operation
from cuwire.sim._driver.places import Context
from cuwire.sim._driver.state import Failure, Handled, need
from cuwire.sim._driver.user_objects import References, retained
from cuwire.sim._driver.work import Kind, Work
from cuwire.sim._ptx.running.builtins import conditions

AUTO_FREE = 1
IF, WHILE, SWITCH = range(3)


class Plan(Operation):
    """A graph as it was at one time, ready to be scheduled."""

    node_type = "GRAPH"

    def __init__(self, graph: Graph) -> None:
        self.after = {node: list(node.after) for node in graph.nodes}
        self.operations = {node: frozen(node.operation) for node in graph.nodes}
        self.disabled: set[Node] = set()
        self.references = graph.references.copy()  # which its executable counts
        try:
            self.order = list(graphlib.TopologicalSorter(self.after).static_order())
        except graphlib.CycleError:
            raise Failure("INVALID_VALUE") from None

    def family(self) -> Iterator[Plan]:
        yield self
        for operation in self.operations.values():
            for plan in plans_in(operation):
                yield from plan.family()

    def schedule(self, context: Context, after: After) -> Work:
        scheduled: dict[Node, Work] = {}
        for node in self.order:
            operation = Operation() if node in self.disabled else self.operations[node]
            scheduled[node] = operation.schedule(context, [scheduled[earlier] for earlier in self.after[node]] or after)
        return Work(context, [*after, *scheduled.values()], Kind.MARKER)

    def snapshot(self) -> Plan:
        """A copy that later updates don't reach."""
        copy = shallow_copy(self)
        copy.disabled = set(self.disabled)
        copy.operations = {
            node: operation.snapshot() if isinstance(operation, Plan | Branching) else operation
            for node, operation in self.operations.items()
        }
        return copy


class Branching(Operation):
    """Its work can be scheduled only once the condition is known, so it runs that as its own action."""

    node_type = "CONDITIONAL"

    def __init__(self, handle: int, kind: int, bodies: list[Plan]) -> None:
        self.handle, self.kind, self.bodies = handle, kind, bodies

    def snapshot(self) -> Branching:
        return Branching(self.handle, self.kind, [body.snapshot() for body in self.bodies])

    def schedule(self, context: Context, after: After) -> Work:
        return Work(context, after, Kind.MEMORY, partial(self.snapshot()._run, context))

    def _run(self, context: Context) -> None:
        while True:
            value = conditions[self.handle]
            chosen = value if self.kind == SWITCH else int(not value)
            if chosen >= len(self.bodies):
                return
            work.finish([self.bodies[chosen].schedule(context, [])])
            # A kernel that was stopped may never end the loop.
            if self.kind != WHILE or context.failure or findings.is_waiting(context):
                return


def frozen(operation: Operation) -> Operation:
    if isinstance(operation, Conditional):
        return Branching(operation.condition.handle, operation.kind, [Plan(body) for body in operation.bodies])
    return Plan(operation.graph) if isinstance(operation, Nested) else operation


def plans_in(operation: Operation) -> list[Plan]:
    if isinstance(operation, Branching):
        return operation.bodies
    return [operation] if isinstance(operation, Plan) else []


class Executable(Handled, Operation):
    if_unknown = if_null = "INVALID_VALUE"

    def __init__(self, graph: Graph, flags: int) -> None:
        self.plan, self.flags, self.id = Plan(graph), flags, next(ids)
        self.references = References()
        self.adopt(graph)
        self.is_destroyed = False
        self.last: Work | None = None
        super().__init__()

    def adopt(self, graph: Graph) -> None:
        """Takes over all of a graph but its nodes."""
        self.allocated, self.freed = graph.allocated.copy(), graph.freed.copy()
        self.defaults = {
            each.handle: each.default
            for member in graph.family()
            for each in member.conditions
            if each.default is not None
        }
        self.plan.references = graph.references.copy()
        self.recount()

    def recount(self) -> None:
        replaced = self.references
        self.references = retained(sum((plan.references for plan in self.plan.family()), References()))
        user_objects.release(replaced)

    def plan_with(self, node: Node) -> Plan:
        for plan in self.plan.family():
            if node in plan.operations:
                return plan
        raise Failure("INVALID_VALUE")

    def schedule(self, context: Context, after: After) -> Work:
        leftovers = [block for block in self.allocated if block.is_claimed]
        need(not leftovers or self.flags & AUTO_FREE)
        need(all(block.is_claimed or block in self.allocated for block in self.freed))
        after = [*after, self.last]  # launches of one graph never overlap
        for block in leftovers:
            after = [Freeing(block).schedule(context, after)]
        start = Work(context, after, Kind.MARKER, partial(conditions.update, self.defaults))
        end = self.plan.schedule(context, [start])
        self.last = Work(context, [end], Kind.MARKER, partial(user_objects.release, retained(self.references)))
        return self.last
