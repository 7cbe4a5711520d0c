from typing import Any

class Scalar:
    def __init__(self, code: str) -> None: ...

class Plan:
    def __init__(self, slots: list[dict[str, Any]], fallback: object) -> None: ...
