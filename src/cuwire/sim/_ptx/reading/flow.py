"""Control-flow analysis, on graphs whose nodes are numbers and whose entry, which nothing leads to, is 0."""

from collections.abc import Iterator, Sequence

from cuwire.sim._errors import NotSimulatedError

MAX_LOOP_DEPTH = 256

Graph = Sequence[Sequence[int]]  # each node's successors


def running_order(graph: Graph) -> list[int]:
    """The reachable nodes, in an order in which threads reconverge if the lowest always runs first.

    A node follows all that lead to it, and a loop's whole body precedes its exits. Text order has neither property.
    """
    order: list[int] = []

    def arrange(nodes: set[int], entry: int, depth: int) -> None:
        if depth > MAX_LOOP_DEPTH:
            raise NotSimulatedError(f"its loops are nested more than {MAX_LOOP_DEPTH} deep")
        order.append(entry)
        for component in _components(graph, nodes, entry)[1:]:
            head = component[0]
            if any(head in graph[node] for node in component):
                arrange(set(component) - {head}, head, depth + 1)  # without its head, it falls into its inner loops
            else:
                order.append(head)

    arrange(set(range(1, len(graph))), 0, 0)
    return order


def _components(graph: Graph, nodes: set[int], entry: int) -> list[list[int]]:
    """Tarjan's strongly connected components, of `entry` and what it reaches within `nodes`, sources first."""
    number, low = {entry: 0}, {entry: 0}
    stack, done, found = [entry], set(), []
    walk: list[tuple[int, Iterator[int]]] = [(entry, iter(graph[entry]))]
    while walk:
        node, edges = walk[-1]
        for target in edges:
            if target not in nodes or target in done:
                continue
            if target not in number:
                number[target] = low[target] = len(number)
                stack.append(target)
                walk.append((target, iter(graph[target])))
                break
            low[node] = min(low[node], number[target])
        else:
            walk.pop()
            if walk:
                low[walk[-1][0]] = min(low[walk[-1][0]], low[node])
            if low[node] == number[node]:
                component = [stack.pop()]
                while component[-1] != node:
                    component.append(stack.pop())
                done.update(component)
                found.append(component[::-1])
    return found[::-1]


def live_registers(graph: Graph, used: Sequence[int], defined: Sequence[int]) -> list[int]:
    """The registers whose values each node needs on entry. Sets of registers are the bits of an int."""
    live = list(used)
    changed = True
    while changed:
        changed = False
        for node in reversed(range(len(graph))):
            after = 0
            for target in graph[node]:
                after |= live[target]
            needed = used[node] | after & ~defined[node]
            changed |= needed != live[node]
            live[node] = needed
    return live


def reachable(graph: Graph, start: int) -> set[int]:
    """The nodes that can follow `start`."""
    found: set[int] = set()
    pending = list(graph[start])
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending += graph[node]
    return found
