def export(
    owner: object,
    pointer: int,
    device: tuple[int, int],
    element: int,
    shape: tuple[int, ...],
    versioned: bool,
    is_copy: bool = False,
) -> object: ...
