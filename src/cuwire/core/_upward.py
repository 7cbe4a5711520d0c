"""The three places where core's API leads back up its own imports. Each is looked up when it is first needed."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cuwire.core._device import Device
    from cuwire.core.graph import GraphBuilder


@cache
def device_class() -> type[Device]:
    """A Device makes streams, events, memory and graphs, and each of those has a `device`."""
    return import_module("cuwire.core._device").Device  # type: ignore[no-any-return]


def device_object(number: int | None = None) -> Device:
    return device_class()(number)


def graph_builder_class() -> type[GraphBuilder]:
    """A GraphBuilder makes streams, and a Stream has create_graph_builder()."""
    return import_module("cuwire.core.graph").GraphBuilder  # type: ignore[no-any-return]


def inspecting() -> Any:
    """A Linker makes code that has kernels, and a Kernel needs one to show what becomes of its PTX."""
    return import_module("cuwire.core._compiling.inspecting")
