"""Builds the manual and the API reference with Sphinx: `make docs`."""

import ast
import enum
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import cuwire
from cuwire._ownership.closing import NoConstructor

project = "cuwire"
release = cuwire.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme = "furo"
html_show_copyright = False

myst_heading_anchors = 4
default_role = "code"  # docstrings mark code as Markdown does
add_module_names = False
suppress_warnings = ["ref.python"]  # `Device` is ambiguous, and the first match, that of core, is the right one
toc_object_entries_show_parents = "hide"
maximum_signature_line_length = 100
autodoc_member_order = "groupwise"
autodoc_default_options = {
    "members": True,
    "undoc-members": True,
    "inherited-members": "object, str, int, tuple, list, BaseException",
}

SOURCE = Path(__file__).parent.parent / "src"
REFUSING = "(*args: object, **kwargs: object)"  # the constructor of a class whose objects other calls make


def _functions(body: list[ast.stmt], prefix: str = "") -> Iterator[tuple[str, ast.FunctionDef]]:
    for node in body:
        if isinstance(node, ast.FunctionDef):
            yield prefix + node.name, node
        elif isinstance(node, ast.ClassDef):
            yield from _functions(node.body, f"{node.name}.")


@cache
def _stub(module: str) -> dict[str, ast.FunctionDef]:
    path = SOURCE / f"{module.replace('.', '/')}.pyi"
    return dict(_functions(ast.parse(path.read_text()).body)) if path.with_suffix(".pyx").exists() else {}


def _signature(
    app: object, what: str, name: str, value: Any, options: object, signature: str | None, result: str | None
) -> tuple[str, str] | None:
    if what == "class":
        is_refusing = issubclass(value, NoConstructor) or signature == REFUSING
        return ("", "") if isinstance(value, enum.EnumType) or is_refusing else None
    return _native_signature(value) if what in ("function", "method") else None


def _native_signature(value: Any) -> tuple[str, str] | None:
    """A native function has its docstring in itself, and its types in its module's stub."""
    node = _stub(str(getattr(value, "__objclass__", value).__module__)).get(getattr(value, "__qualname__", ""))
    if node is None or node.returns is None:
        return None
    arguments = ast.unparse(node.args).removeprefix("self").removeprefix("cls").removeprefix(", ")
    return f"({arguments})", ast.unparse(node.returns)


def _drop_note_to_pytest(app: object, what: str, name: str, value: object, options: object, lines: list[str]) -> None:
    lines[:] = [line for line in lines if not line.startswith("PYTEST_DONT_REWRITE")]


def setup(app: Any) -> None:
    app.connect("autodoc-process-docstring", _drop_note_to_pytest)
    app.connect("autodoc-process-signature", _signature)
