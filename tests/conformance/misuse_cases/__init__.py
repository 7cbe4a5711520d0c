"""Named cases that misuse the driver or probe its edges. Each takes a World, and returns the results to record."""

from conformance.misuse_cases import (
    capture,
    code,
    contexts,
    graphs,
    hopper,
    memory,
    resources,
    runtime,
    states,
    streams,
)

CASES = {
    f"{module.__name__.rpartition('.')[2]}: {name}": case
    for module in (contexts, states, memory, streams, code, capture, graphs, resources, hopper, runtime)
    for name, case in module.CASES.items()
}
