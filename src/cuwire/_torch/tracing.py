"""A launch in PyTorch's compiler. One operator serves all kernels: it takes the tensors and the numbers in lists.

A layout says how to put the brackets and the arguments together again. It is made of tuples that start with a kind.
"""

from __future__ import annotations

import ast
import dataclasses
import itertools
import threading
from functools import lru_cache
from hashlib import sha256
from typing import Any
from weakref import WeakValueDictionary

import ml_dtypes  # noqa: F401 (it gives NumPy the names of the narrow floats)
import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from cuwire._templates import Template
from cuwire.core import LaunchConfig
from cuwire.core._launch.reached import reached

Layout = tuple[Any, ...]

_ops: WeakValueDictionary[str, Any] = WeakValueDictionary()
_naming = threading.Lock()


def register(op: Any) -> str:
    """A name that never means other code, even in another process: compiled graphs are cached and exported."""
    kernel = op.kernel
    if isinstance(kernel, Template):
        code = repr((kernel._unit.source, kernel._unit.options, kernel._given)).encode()
    else:
        code = kernel._symbol.encode() + (kernel._code._image() if kernel._code else b"")
    with _naming:
        names = (f"{kernel._name}.{sha256(code).hexdigest()[:16]}.{number}" for number in itertools.count())
        name = next(name for name in names if name not in _ops)
        _ops[name] = op
    return name


def _op_named(name: str) -> Any:
    if (op := _ops.get(name)) is None:
        raise RuntimeError(f"the compiled code launches {name}, whose cuwire.torch_op() must exist in this process")
    return op


def trace(name: str, brackets: Any, args: tuple[Any, ...]) -> None:
    """Dynamo traces this function, so it keeps to plain Python."""
    brackets = brackets if isinstance(brackets, tuple) else (brackets,)
    stream = brackets[1:2] if isinstance(brackets[0], LaunchConfig) else brackets[2:3]
    if stream and stream[0] is not None and not (isinstance(stream[0], int) and stream[0] == 0):
        raise TypeError("under torch.compile a launch goes on the current stream: give None for its stream")
    leaves: dict[str, list[Any]] = {"tensor": [], "int": [], "float": []}
    text, writes = _plan(name, _flatten((brackets, args), leaves))
    written = [tensor for tensor, is_written in zip(leaves["tensor"], writes, strict=True) if is_written]
    read = [tensor for tensor, is_written in zip(leaves["tensor"], writes, strict=True) if not is_written]
    torch.ops.cuwire.launch(name, text, written, read, leaves["int"], leaves["float"])


def _flatten(value: Any, leaves: dict[str, list[Any]]) -> Layout:
    if isinstance(value, (Tensor, np.generic, np.ndarray)):  # Dynamo sees a NumPy scalar as an array
        kind, tensor = ("tensor", value) if isinstance(value, Tensor) else ("numpy", torch.as_tensor(value))
        # A tensor that is given twice is listed once, so that the kernel gets one address for both.
        if not any([each is tensor for each in leaves["tensor"]]):  # noqa: C419
            leaves["tensor"].append(tensor)
        return kind, [each is tensor for each in leaves["tensor"]].index(True), str(tensor.dtype)
    if value is None or isinstance(value, (bool, str, bytes, complex)):
        return "constant", value
    if isinstance(value, (int, torch.SymInt)):
        if statically_known_true(value >= 2**63) or statically_known_true(value <= -(2**63)):
            return "constant", value
        # Inductor fails an assertion if it must copy a written tensor whose symbolic length is an argument too.
        leaves["int"].append(-value)
        return ("int",)
    if isinstance(value, (float, torch.SymFloat)):
        leaves["float"].append(value)
        return ("float",)
    if isinstance(value, LaunchConfig):
        return "config", _flatten((value.grid, value.block, value.shmem_size, value._extras), leaves)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        value = {field: getattr(value, field) for field in value._fields}
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return "dict", tuple(value), *[_flatten(each, leaves) for each in value.values()]
    if isinstance(value, (tuple, list)):
        return "tuple", *[_flatten(each, leaves) for each in value]
    raise TypeError(f"under torch.compile a kernel takes tensors, numbers and structs of those, got {type(value)}")


def _build(layout: Layout, leaf: Any) -> Any:
    """`leaf` gives the value for the layout of a tensor or a number."""
    kind, *rest = layout
    if kind == "tuple":
        return tuple([_build(each, leaf) for each in rest])
    if kind == "dict":
        return {key: _build(each, leaf) for key, each in zip(rest[0], rest[1:], strict=True)}
    if kind == "config":
        grid, block, shared, extras = _build(rest[0], leaf)
        config = LaunchConfig(grid, None, block, shared)
        config._extras = extras
        return config
    return rest[0] if kind == "constant" else leaf(*layout)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _plan(name: str, layout: Layout) -> tuple[str, tuple[bool, ...]]:
    """The layout as text, and which tensors are written. Stand-ins for them choose a template's instance."""
    stand_ins: dict[int, object] = {}

    def stand_in(kind: str, index: int = 0, dtype: str = "") -> object:
        if not dtype:
            return 1 if kind == "int" else 1.0
        array = np.zeros(1, dtype.removeprefix("torch."))
        return stand_ins.setdefault(index, array if kind == "tensor" else array[0])

    kernel, (_, args) = _op_named(name).kernel, _build(layout, stand_in)
    kernel = kernel._instance_for(args) if isinstance(kernel, Template) else kernel
    written = {id(value) for value, is_written in reached(kernel._parameters, args) if is_written}
    writes = tuple(id(each) in written for each in stand_ins.values())
    return repr((layout, writes)), writes


_parsed = lru_cache(maxsize=1024)(ast.literal_eval)


def _run(name: str, text: str, written: list[Tensor], read: list[Tensor], ints: list[int], floats: list[float]) -> None:
    layout, writes = _parsed(text)
    sources, numbers = (iter(read), iter(written)), {"int": (-each for each in ints), "float": iter(floats)}
    tensors = [next(sources[is_written]) for is_written in writes]

    def leaf(kind: str, index: int = 0, dtype: str = "") -> object:
        return tensors[index] if kind == "tensor" else tensors[index].numpy()[()] if dtype else next(numbers[kind])

    brackets, args = _build(layout, leaf)
    _op_named(name)._eager.run(brackets, args)


_library = torch.library.Library("cuwire", "DEF")
_library.define(
    "launch(str name, str layout, Tensor(a!)[] written, Tensor[] read, SymInt[] ints, Scalar[] floats) -> ()",
    tags=[torch.Tag.needs_exact_strides],
)
_library.impl("launch", _run, "CompositeExplicitAutograd")
torch.library.register_fake("cuwire::launch", lambda *args: None, lib=_library)
