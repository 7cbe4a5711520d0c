"""Python results: held against the trees that the library wrote, and described so that packages can be compared."""

import ctypes
import enum
import inspect

import numpy as np

from recording.headers import is_padding
from recording.memory import ITEMS, is_memory, key, names_a_length


def attributes(value):
    names = value.dtype.names if isinstance(value, np.record) else dir(type(value))
    return {key(name): name for name in names if not name.startswith("_")}


def mismatch(value, tree, where="", has_length=False):
    """Where a Python value first fails to be a tree, or None."""
    if isinstance(value, np.ndarray) and value.dtype.names and isinstance(tree, dict):
        (value,) = value.view(np.recarray).flat
    if isinstance(value, np.ndarray) and isinstance(tree, bytes):
        value = value.tobytes()
    if isinstance(value, np.ndarray) and value.ndim == 2 and len(value) == 1:  # a field of an array of one record
        (value,) = value
    if isinstance(tree, dict):
        names = attributes(value)
        for field, inner in tree.items():
            if key(field) in names and not is_padding(field):
                if found := mismatch(getattr(value, names[key(field)]), inner, f"{where}.{field}", True):
                    return found
            elif not is_padding(field) and not names_a_length(field):  # an array can carry its own length
                return f"{where} lacks the field {field}"
        return None
    if isinstance(tree, list) and isinstance(value, int) and is_memory(value) == bool(tree):
        return None  # a field that gives only the address
    if isinstance(tree, list):
        items = _items(value, tree)
        # A length may cut an array short, and in a record a sample may fill only its start.
        if items is not None and (len(items) == len(tree) or (has_length and min(len(items), len(tree)) >= ITEMS)):
            found = (
                mismatch(items[index], tree[index], f"{where}[{index}]") for index in range(min(len(items), len(tree)))
            )
            return next(filter(None, found), None)
    elif _scalar(value, tree) == tree:
        return None
    return f"{where} is {value!r:.100}, not {tree!r:.100}"


def _items(value, tree):
    if hasattr(value, "getPtr") and not hasattr(value, "__int__"):  # a struct behind a void*
        return ctypes.string_at(value.getPtr(), len(tree))
    return value if hasattr(value, "__len__") else None


def _scalar(value, tree):
    if isinstance(tree, bytes) and isinstance(value, str | bytes | bytearray):
        return (value.encode() if isinstance(value, str) else bytes(value)).partition(b"\0")[0]
    if isinstance(tree, int) and hasattr(value, "__int__") and not isinstance(value, float):
        return int(value)
    if tree == 0 and (value is None or value == []):  # a null pointer
        return 0
    return value if isinstance(value, float) else None


def describe(value, tree=None):
    """Types and values, as plain data. Of a struct, only the fields in `tree` are safe to read."""
    kind = type(value).__name__
    if isinstance(value, enum.Enum) or hasattr(type(value), "__members__"):
        return f"{kind}.{value.name}"
    if isinstance(value, list | tuple):
        trees = tree if isinstance(tree, list) and len(tree) == len(value) else [None] * len(value)
        return {
            "class": "tuple" if isinstance(value, tuple) else "list",
            "length": len(value),
            **dict(enumerate(map(describe, value, trees))),
        }
    if value is None or isinstance(value, int | float | str | bytes | bytearray):
        return f"{kind} {value!r}"
    if hasattr(value, "__int__"):
        return f"{kind} {int(value)}"
    names = attributes(value)
    fields = [field for field in (tree if isinstance(tree, dict) else ()) if not is_padding(field)]
    return {"class": kind, **{f: describe(getattr(value, names.get(key(f), f), None), tree[f]) for f in fields}}


def describe_all(value):
    """The same for the raising convention, whose records can be read whole."""
    kind = "a private class" if type(value).__name__.startswith("_") else type(value).__name__
    if isinstance(value, Exception):
        names = [name for name in ("status", "cuda_error") if hasattr(value, name)]
        kinds = [cls.__name__ for cls in type(value).__mro__ if cls.__name__ != "StatusError"]  # our private base
        return {"class": " < ".join(kinds), **{name: describe(getattr(value, name)) for name in names}}
    if isinstance(value, np.generic):
        return f"{value.dtype} {value}"
    if value is None or isinstance(value, int | float | str | bytes):
        return describe(value)
    if isinstance(value, tuple | list) or (hasattr(value, "ptr") and hasattr(value, "__len__") and len(value) != 1):
        return {"class": kind, "length": len(value), **{i: describe_all(value[i]) for i in range(min(len(value), 4))}}
    if hasattr(value, "ptr"):
        fields = [name for name, each in inspect.getmembers(type(value), inspect.isdatadescriptor) if name[0] != "_"]
        return {"class": kind, **{name: _field(value, name) for name in fields if name != "ptr"}}
    array = np.asarray(value)
    if array.dtype.names:
        return {
            "class": kind,
            "names": array.dtype.names,
            **{name: describe_all(array[name]) for name in array.dtype.names},
        }
    kind = kind if isinstance(value, np.ndarray) else "a buffer"  # a memoryview, or Cython's kind of one
    return {"class": kind, "dtype": str(array.dtype), "items": repr(array.tolist())}


def _field(value, name):
    try:
        return describe_all(getattr(value, name))
    except Exception as error:
        return type(error).__name__


def differences(ours, theirs, where=""):
    """Ours may have more fields."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for name in theirs:
            yield from differences(ours.get(name), theirs.get(name), f"{where}.{name}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from differences(*pair, f"{where}.{index}")
    elif ours != theirs:
        yield f"{where}: {ours!r:.150} against {theirs!r:.150}"
