from collections.abc import Callable

from cuwire._ownership.streams import Queue

def refuse_capture(queue: Queue) -> None: ...
def limit_cores(cores: int) -> None: ...
def copy_with_memory(queue: Queue, device: int, array: object, upward: bool) -> None: ...
def copy_with_file(
    queue: Queue,
    device: int,
    file: int,
    offset: int,
    size: int,
    upward: bool,
    report: Callable[[int], object] | None,
) -> int: ...
