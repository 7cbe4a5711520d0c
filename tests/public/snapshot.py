"""Describes what programs may rely on: public names, signatures, bases and values, and the command's arguments.

`python tests/public/snapshot.py [folder]` writes a file for each module, by default into `recorded/`.
"""

import argparse
import dataclasses
import enum
import inspect
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

RECORDED = Path(__file__).parent / "recorded"
LITERALS = (bool, int, float, str, bytes, type(None))
# Classes that no module exports, whose objects public functions return. Their members are public.
RETURNED = (
    "_benchmark.Timing",
    "_capture.recording.Recording",
    "_tuning.Trial",
    "_tuning.Tuning",
    "core._compiling.inspecting.KernelResources",
    "core._launch.launch.Launcher",
    "core._interop.ipc.IPCAllocationHandle",
    "core._interop.ipc.IPCBufferDescriptor",
    "core._interop.ipc.IPCEventDescriptor",
    "core._device.ComputeCapability",
    "core._device_properties.DeviceProperties",
    "core._memory.graph_memory.GraphMemoryResourceAttributes",
    "core._kernel.ParamInfo",
    "core._launch.attributes.KernelAttributes",
    "core._launch.occupancy.KernelOccupancy",
    "core._launch.occupancy.MaxPotentialBlockSizeOccupancyResult",
    "core._memory.pool.PoolAttributes",
)
# Special methods that give a class a use of its own.
PROTOCOLS = {
    f"__{name}__"
    for name in (
        *("await", "call", "enter", "getitem", "setitem", "delitem", "contains", "iter", "len", "int", "index", "sub"),
        *("array", "cuda_array_interface", "cuda_stream", "dlpack", "dlpack_device"),
    )
}


def public_modules(package="cuwire"):
    """Every module with no private part in its name. Those for Cython have no names in Python."""
    yield package
    for found in pkgutil.iter_modules(getattr(import_module(package), "__path__", ())):
        if not found.name.startswith(("_", "cy")):
            yield from public_modules(f"{package}.{found.name}")


def signature(function):
    """Without annotations, which may be made more exact without a break."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a builtin base's constructor
        return "(...)"
    plain = [each.replace(annotation=each.empty, default=_shown(each.default)) for each in parameters]
    return str(inspect.Signature(plain))


def _shown(default):
    if isinstance(default, enum.Enum):
        return default.value
    return default if isinstance(default, (*LITERALS, tuple)) or default is inspect.Parameter.empty else ...


def _is_ours(cls):
    return cls.__module__.partition(".")[0] == "cuwire"


def members(cls):
    return sorted(f"  {member}" for member in _members(cls))


def _members(cls):
    if issubclass(cls, enum.Enum):
        yield from (f".{name} = {member.value!r}" for name, member in cls.__members__.items())
        return
    fields = {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    names = {name for base in cls.__mro__ if _is_ours(base) for name in vars(base)} | fields
    for name in names:
        if name in PROTOCOLS:
            yield f".{name}"
        elif not name.startswith("_"):
            yield f".{name}{_member(cls, name, fields)}"


def _member(cls, name, fields):
    value = None if name in fields else inspect.getattr_static(cls, name)
    if isinstance(value, property):
        return " (settable)" if value.fset else ""
    if isinstance(value, classmethod | staticmethod) or callable(value):
        return signature(getattr(cls, name))
    return ""


def describe_class(name, cls):
    bases = [base.__name__ for base in cls.__mro__[1:-1] if not base.__name__.startswith("_")]
    if issubclass(cls, enum.Enum):
        yield f"{name}: {next(base for base in bases if base in vars(enum))}"
    elif issubclass(cls, BaseException):  # what catches it is part of the promise
        yield f"{name}: {', '.join(bases)}"
    else:
        yield f"{name}: class{signature(cls)}"
    yield from members(cls)


def describe_module(module, seen):
    """`seen` has the first name of each class, so that another name for it takes one line."""
    for name in sorted(getattr(module, "__all__", ())):
        value = getattr(module, name)
        if inspect.isclass(value) and value in seen:
            yield f"{name} = {seen[value]}"
        elif inspect.isclass(value) and _is_ours(value):
            seen[value] = f"{module.__name__.rpartition('.')[2]}.{name}"
            yield from describe_class(name, value)
        elif inspect.isroutine(value):
            yield f"{name}{signature(value)}"
        elif isinstance(value, LITERALS):
            yield f"{name} = {value.value if isinstance(value, enum.Enum) else value!r}"
        else:
            yield name


def describe_returned():
    for path in RETURNED:
        cls = pkgutil.resolve_name(f"cuwire.{path}")
        yield cls.__name__
        yield from members(cls)


def describe_command(parser):
    yield parser.prog
    for action in parser._actions:
        if not isinstance(action, argparse._SubParsersAction):
            yield f"  {' '.join(action.option_strings or action.choices)}"
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from describe_command(command)


def write(folder):
    # The checked bindings come last, as their types are those of the plain ones.
    seen, names = {}, sorted(public_modules(), key=lambda name: ("checked" in name, name))
    described = {name: list(describe_module(import_module(name), seen)) for name in names}
    described["returned"] = list(describe_returned())
    described["command"] = list(describe_command(import_module("cuwire.cli")._parser()))
    for name, lines in described.items():
        (folder / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    write(Path(sys.argv[1]) if sys.argv[1:] else RECORDED)
