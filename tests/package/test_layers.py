"""Imports point one way, counting those inside functions and in Cython. Only annotations may look up."""

import ast
import re
from graphlib import CycleError, TopologicalSorter

import pytest

from support.build import ROOT

SOURCE = ROOT / "src"
LAYERS = [  # each may import itself and those before it
    "_names _patterns pathfinder _engine",
    "_images bindings",
    "_ownership",
    "core sim",
    "_array _benchmark _building _capture _device_code _instances _module _older_toolkit _reflection _reporting "
    "_snapshots _templates _torch _translation_unit _tuning",
    "compat cli _pytest_plugin __main__",
]
APART = {("core", "sim"), ("sim", "core")}
# The files that import a module by its name as a string, which this test can't follow, and why each must.
HOOKS = {
    "bindings/_symbols.py": "CUWIRE_SIMULATE puts the simulator, which is built on the bindings, under them",
    "bindings/_catalogue.py": "a binding's errors are handwritten, and call that binding",
    "bindings/_library.py": "so are a few odd functions; a description is loaded late; the exit waits for launches",
    "core/_upward.py": "streams, events and memory have a Device, a Stream makes a GraphBuilder, and a Kernel links",
}
LATE_BUT_DOWNWARD = {
    "_names.py",
    "bindings/__init__.py",
    "core/_compiling/backend.py",
    "sim/_driver/api/__init__.py",
    "cli/_doctor/toolkit.py",
}


def name_of(path):
    return ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")


def run_nodes(node):
    """All but annotations, and what only a type checker reads."""
    yield node
    is_for_checker = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for field, value in ast.iter_fields(node):
        if field not in ("annotation", "returns") and not (is_for_checker and field == "body"):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from run_nodes(child)


def imports_in(text, is_python):
    """Each as a module and the name that is taken from it."""
    if not is_python:
        for module, names in re.findall(r"from (cuwire\S*) c?import (\([^)]*\)|.*)", text):
            yield from ((module, name) for name in re.findall(r"\w+", names))
        yield from ((module, "") for module in re.findall(r"(?m)^\s*c?import (cuwire\S*)", text))
        return
    nodes = list(run_nodes(ast.parse(text)))
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((each.name, "") for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            # A module of core imports its own package so that annotations can name classes that are loaded late.
            names = [
                each.name for each in node.names if (node.module, each.name) != ("cuwire", "core") or "core" in used
            ]
            yield from ((node.module, name) for name in names)


@pytest.fixture(scope="module")
def sources():
    paths = [path for suffix in ("py", "pyx", "pxd", "pxi") for path in SOURCE.glob(f"cuwire/**/*.{suffix}")]
    return {path: path.read_text() for path in paths if path.parent.name != "_api"}


def graph_of(sources):
    owners = {path: path for path in sources}
    for path, text in sources.items():
        owners |= {path.with_name(part): path for part in re.findall(r'(?m)^include "(.*)"', text)}
    graph = {name_of(path): set() for path in owners.values()}
    for path, text in sources.items():
        importer = name_of(owners[path])
        for module, name in imports_in(text, path.suffix == ".py"):
            imported = f"{module}.{name}" if f"{module}.{name}" in graph else module
            if imported in graph and imported != importer:
                graph[importer].add(imported)
    return graph


def cycle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def upward_imports(graph):
    heights = {name: height for height, names in enumerate(LAYERS) for name in names.split()}
    parts = {module: module.split(".")[1] for module in graph if module != "cuwire"}
    return [
        (importer, imported)
        for importer in parts
        for imported in graph[importer] - {"cuwire"}
        if heights[parts[imported]] > heights[parts[importer]] or (parts[importer], parts[imported]) in APART
    ]


def test_no_modules_form_a_cycle(sources):
    assert cycle_in(graph_of(sources)) is None


def test_no_layer_imports_one_above_it(sources):
    assert upward_imports(graph_of(sources)) == []


def test_every_import_by_name_has_its_reason(sources):
    by_name = {
        str(path.relative_to(SOURCE / "cuwire"))
        for path, text in sources.items()
        if re.search(r"(?:import_module|__import__)\(", text) and "compat" not in path.parts  # whose job that is
    }
    assert by_name == {*HOOKS, *LATE_BUT_DOWNWARD}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "addition"),
    [
        ("_ownership/devices.py", "def f():\n    from cuwire.core._device import Device"),
        ("_ownership/devices.py", "from cuwire import core\ndef f():\n    return core.Device"),
        ("_ownership/events.pxi", "from cuwire.core._stream_base cimport (\n    create_stream,\n)"),
    ],
)
def test_a_planted_import_is_found(sources, file, addition):
    path = SOURCE / "cuwire" / file
    graph = graph_of({**sources, path: f"{sources[path]}\n{addition}\n"})
    assert cycle_in(graph)
    assert upward_imports(graph)
