"""Learns the whole layout of kernels' parameters, from a second compile that has debugging information."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator

from cuwire._images.demangle import Node, portable
from cuwire._images.dwarf import DebugInfo, Description
from cuwire.bindings.checked import NVRTCError
from cuwire.core._compiling import probes
from cuwire.core._launch.signature import mangled_types, needs_layouts
from cuwire.core._object_code import ObjectCode

MAX_TRIES = 3  # to name the structs that no code looks into

Describe = Callable[[list[str]], ObjectCode]  # makes that PTX, with more name expressions


def learn(code: ObjectCode, describe: Describe) -> None:
    """A kernel that stays without them says so when it is launched."""
    try:
        described = describe([])
    except NVRTCError:
        return
    if code.code_type == "ltoir":
        code._entries, code._grid_syncing = described._entries, described._grid_syncing
    symbols = [symbol for symbol in code._entries if needs_layouts(symbol, code._probes.get(symbol))]
    found = _read(described, symbols)
    wanted = {
        probes.layout_expression(spelling)
        for symbol, types in found.items()
        for name in _incomplete(types)
        for spelling in _spellings(name, mangled_types(symbol, code._probes.get(symbol)) or ()) or [name]
    }
    for _ in range(MAX_TRIES):
        try:
            found |= _read(describe(sorted(wanted)), symbols) if wanted else {}
            break
        except NVRTCError as error:  # a private type, or one whose namespace is not known
            wanted -= {each for each in wanted if each in str(error)} or wanted
    code._layouts = {symbol: json.dumps(types, separators=(",", ":")) for symbol, types in found.items()}


def _read(ptx: ObjectCode, symbols: list[str]) -> dict[str, list[Description]]:
    if not symbols:
        return {}
    info = DebugInfo(ptx._image())
    described = {portable(symbol): symbol for symbol in info.functions}
    return {each: info.parameters(described[portable(each)]) for each in symbols if portable(each) in described}


def _incomplete(types: Iterable[Description]) -> Iterator[str]:
    for each in types:
        if each["kind"] in ("struct", "enum") and not each["size"]:
            yield each.get("full_name") or each["name"]
        inner = [each[key] for key in ("to", "of") if key in each]
        yield from _incomplete([*inner, *(field[2] for field in each.get("fields", ()))])


def _spellings(name: str, nodes: Iterable[Node]) -> list[str]:
    """Debugging information leaves out a type's namespace, which a mangled name has."""
    own = [node.text for node in nodes if node.kind == "name" and node.base == name.partition("<")[0]]
    return own + [each for node in nodes for each in _spellings(name, node.inner)]
