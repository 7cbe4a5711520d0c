from __future__ import annotations

import codecs
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from cuwire._images import ptx
from cuwire._images.contents import Contents
from cuwire._images.demangle import by_plain_name
from cuwire._images.elf import declared_size
from cuwire._ownership.closing import NoConstructor
from cuwire._ownership.contexts import ambient_context, root_of
from cuwire.bindings import driver
from cuwire.bindings._symbols import SIMULATION
from cuwire.bindings.checked import CUDAError
from cuwire.core._compiling import device_runtime
from cuwire.core._compiling.library import Library, explained
from cuwire.core._kernel import Kernel
from cuwire.core._memory.buffer import Buffer

Code: TypeAlias = bytes | bytearray | str | os.PathLike[str]
Mapped: TypeAlias = Mapping[str, str | bytes] | None

PICKLE_FORMAT = 1
FACTS = "cuwire facts 1"  # the key under which a pickle that NVIDIA's class can open has them, among the symbols
FOR_THE_LINKER = {"ltoir": "LTO-IR", "object": "an object file", "library": "a library of object files"}


class NotLinkedError(CUDAError, RuntimeError):
    """The code is of a kind that only a linker reads."""


class ObjectCode(NoConstructor):
    """Compiled code, in memory or in a file. It is loaded on first need, for every context at once.

    Two are equal if they are one loaded library, with the same variables, and so only if they are one object.
    """

    _code: bytes | bytearray | str
    _contents: bytes | None = None  # read once, so that a file may change or go
    _type: str
    _name: str
    _symbols: dict[str, str | bytes]
    _probes: dict[str, str]  # symbol -> a mangled name that holds the kernel's type
    _layouts: dict[str, str]  # symbol -> its parameters' types in the JSON of _images/dwarf.py, if no name tells all
    _kernels: WeakValueDictionary[str, Kernel]
    _found: dict[int, str]  # the symbols of the kernels that have been loaded, by handle
    _libraries: dict[None, Library]  # setdefault() on it settles a race to load
    _ptx = b""  # that a cubin was made from, if we made it
    _ptxas_settings: Mapping[str, Any] = {}  # the options with which it was, or would be
    _declarations: Callable[[str], list[str]] = staticmethod(lambda kernel: [])  # from the source, for help()
    # Or with a module. Neither can use NVIDIA's class, so redirection leaves such a pickle alone.
    _is_pickled_with_a_kernel = False
    _made_by = "Program.compile() or one of the from_ methods"

    @classmethod
    def _wrap(cls, code: Code, code_type: str, name: str, symbols: Mapped) -> ObjectCode:
        if not isinstance(code, bytes | bytearray | str | os.PathLike):
            raise TypeError(f"module must be the code as bytes or the path of a file, got {type(code).__name__}")
        self = cls.__new__(cls)
        self._code = os.fsdecode(code) if isinstance(code, os.PathLike) else code
        self._type, self._name, self._symbols = code_type, name or "", dict(symbols or {})
        self._probes, self._layouts, self._kernels, self._libraries = {}, {}, WeakValueDictionary(), {}
        self._found = {}
        if facts := self._symbols.pop(FACTS, None):
            self._learn(facts)
        return self

    @classmethod
    def _linked(cls, image: bytes, code_type: str, name: str, inputs: Sequence[ObjectCode]) -> ObjectCode:
        """It knows what its inputs knew of their names and kernels. As in the linker, the first definition wins."""
        self = cls._wrap(image, code_type, name, None)
        entries: dict[str, tuple[str, ...]] = {}
        for each in reversed(inputs):
            self._symbols |= each._symbols
            self._probes |= each._probes
            self._layouts |= each._layouts
            entries |= each._entries
        if code_type != "ptx":
            self._grid_syncing = [symbol for each in inputs for symbol in each._grid_syncing]
        if code_type == "cubin":  # the linker may have dropped some
            self._entries = {symbol: types for symbol, types in entries.items() if symbol.encode() + b"\0" in image}
        elif code_type == "ltoir":
            self._entries = entries
        return self

    @staticmethod
    def from_cubin(module: Code, *, name: str = "", symbol_mapping: Mapped = None) -> ObjectCode:
        """Machine code for one architecture, as bytes or a file's path."""
        return ObjectCode._wrap(module, "cubin", name, symbol_mapping)

    @staticmethod
    def from_ptx(module: Code, *, name: str = "", symbol_mapping: Mapped = None) -> ObjectCode:
        """PTX, which the driver compiles when it is loaded."""
        return ObjectCode._wrap(module, "ptx", name, symbol_mapping)

    @staticmethod
    def from_fatbin(module: Code, *, name: str = "", symbol_mapping: Mapped = None) -> ObjectCode:
        """A bundle of code for several architectures, from which the driver picks."""
        return ObjectCode._wrap(module, "fatbin", name, symbol_mapping)

    @staticmethod
    def from_ltoir(module: Code, *, name: str = "", symbol_mapping: Mapped = None) -> ObjectCode:
        """Intermediate code for link-time optimization, for the Linker."""
        return ObjectCode._wrap(module, "ltoir", name, symbol_mapping)

    @staticmethod
    def from_object(module: Code, *, name: str = "", symbol_mapping: Mapped = None) -> ObjectCode:
        """A host object file with relocatable device code in it, for the Linker."""
        return ObjectCode._wrap(module, "object", name, symbol_mapping)

    @staticmethod
    def from_library(module: Code, *, name: str = "", symbol_mapping: Mapped = None) -> ObjectCode:
        """An archive of such object files, for the Linker."""
        return ObjectCode._wrap(module, "library", name, symbol_mapping)

    @property
    def code(self) -> bytes | bytearray | str:
        """The code, or the path of its file."""
        return self._code

    @property
    def code_type(self) -> str:
        return self._type

    @property
    def name(self) -> str:
        return self._name

    @property
    def symbol_mapping(self) -> dict[str, str | bytes]:
        """From name expressions to symbols."""
        return dict(self._symbols)

    @property
    def handle(self) -> driver.CUlibrary:
        """Once this has been asked for, the code stays loaded unless the caller unloads it."""
        return driver.CUlibrary(self._loaded().give_out())

    def get_kernel(self, name: str | bytes) -> Kernel:
        """By symbol, by a name expression that was given to Program.compile(), or by a C++ name that is unique."""
        if not isinstance(name, str | bytes):
            raise TypeError(f"a kernel's name is a str, got {type(name).__name__}")
        symbol = self._symbol(name)
        can_load = SIMULATION.devices or not SIMULATION.is_expected  # a test's module may ask before there is a device
        if not symbol.startswith("_Z"):
            known = self._loaded().symbols() if can_load else Contents(self._image()).kernels
            matches = [symbol] if symbol in known else by_plain_name(known).get(os.fsdecode(name), [symbol])
            if len(matches) > 1:
                message = f"several kernels are called {name!r}; choose by symbol: {', '.join(matches)}"
                raise CUDAError(message, driver.CUresult.CUDA_ERROR_NOT_FOUND)
            (symbol,) = matches
        kernel = self._kernel(symbol)
        if can_load:
            kernel._load()
        return kernel

    def get_global(self, name: str | bytes) -> Buffer:
        """A __device__, __constant__ or __managed__ variable, by name, symbol or name expression.

        It is the current context's, or else device 0's, and it keeps the code loaded.
        """
        if not isinstance(name, str | bytes):
            raise TypeError(f"a variable's name is a str, got {type(name).__name__}")
        from cuwire.core._compiling.variables import find_variable

        plain = os.fsdecode(name).removeprefix("&")
        symbol = self._mapped("&" + plain) or self._symbol(plain)
        variable = Buffer.from_handle(*find_variable(self._loaded(), plain, symbol), owner=self)
        variable._context = root_of(ambient_context())
        return variable

    def get_module(self) -> driver.CUmodule:
        """The CUmodule in the current context, for driver calls that take no CUlibrary. The code then stays loaded."""
        return self._loaded().module()

    def _label(self) -> str:
        """What a linker's log calls it."""
        return self._name or (self._code if isinstance(self._code, str) else "")

    def _symbol(self, name: str | bytes) -> str:
        return self._mapped(name) or os.fsdecode(name)

    def _mapped(self, expression: str | bytes) -> str:
        """Its symbol, if it has one. The mapping's keys stay as they were given, as a str or as bytes."""
        symbols: Mapping[Any, str | bytes] = self._symbols
        return os.fsdecode(symbols.get(os.fsdecode(expression)) or symbols.get(os.fsencode(expression), ""))

    def _kernel(self, symbol: str) -> Kernel:
        return self._kernels.get(symbol) or self._kernels.setdefault(symbol, Kernel._named(self, symbol))

    def _loaded(self) -> Library:
        return self._libraries.get(None) or self._libraries.setdefault(None, self._load())

    def _load(self) -> Library:
        if self._type in FOR_THE_LINKER:
            message = f"{FOR_THE_LINKER[self._type]} must be linked before it can run: give it to a Linker"
            raise NotLinkedError(message, driver.CUresult.CUDA_ERROR_INVALID_IMAGE)
        if self._type == "ptx" and device_runtime.is_all_that_is_missing(self._image()):
            return Library(device_runtime.linked(self._image(), self._label() or "the PTX"))
        return Library(self._image())

    def _image(self) -> bytes:
        if self._contents is None:
            self._contents = self._read()
        return self._contents

    def _read(self) -> bytes:
        if isinstance(self._code, str) and "\n" in self._code:
            raise ValueError("a str is taken as the path of a file; give the code itself as bytes")
        if isinstance(self._code, str):
            with open(self._code, "rb") as file:
                image = file.read()
        else:
            image = bytes(self._code)
        if self._type == "ptx":
            image = image.removeprefix(codecs.BOM_UTF8)
            if b"\0" in image[:4] and image.strip(b"\0"):
                raise ValueError(f"{self._label() or 'the PTX'} is UTF-16 or is not text: save it as UTF-8")
        if len(image) < declared_size(image):  # the driver is given no length, and would read past the end
            message = f"the {self._type} is cut short: it has {len(image)} of {declared_size(image)} bytes"
            raise CUDAError(message, driver.CUresult.CUDA_ERROR_INVALID_IMAGE)
        return image

    def _find(self, symbol: str) -> int:
        handle = self._loaded().kernel(symbol, self._entries)
        self._found[handle] = symbol
        return handle

    @cached_property
    def _entries(self) -> dict[str, tuple[str, ...]]:
        """Each kernel's PTX parameter types. Program sets this for a cubin."""
        return ptx.entries(self._image()) if self._type == "ptx" else {}

    @cached_property
    def _grid_syncing(self) -> list[str]:
        """The kernels that need a cooperative launch. Program sets this for a cubin."""
        return ptx.grid_syncing(self._image()) if self._type == "ptx" else []

    def _facts(self, symbol: str) -> tuple[str | None, tuple[str, ...] | None, str | None]:
        return self._probes.get(symbol), self._entries.get(symbol), self._layouts.get(symbol)

    def _explain(self, error: CUDAError) -> CUDAError:
        return explained(error, self._image())

    def _learned(self) -> dict[str, Any]:
        """What a pickle holds besides the arguments of the from_ methods."""
        facts: dict[str, Any] = {"probes": self._probes, "layouts": self._layouts, "entries": {}}
        with suppress(OSError):  # the file may be one that only the other side has
            facts["entries"], facts["grid_syncing"] = self._entries, self._grid_syncing
            if isinstance(self._code, str):
                facts["contents"] = self._image()
        if self._is_pickled_with_a_kernel:
            facts["assembly"] = self._ptx, dict(self._ptxas_settings)
        return facts

    def _learn(self, facts: Any) -> None:
        self._probes, self._layouts, self._contents = facts["probes"], facts.get("layouts", {}), facts.get("contents")
        if "grid_syncing" in facts:
            self._grid_syncing = facts["grid_syncing"]
        if "assembly" in facts:
            self._ptx, self._ptxas_settings = facts["assembly"]
        if facts["entries"]:
            self._entries = facts["entries"]

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_object_code, (PICKLE_FORMAT, self._code, self._type, self._name, self._symbols, self._learned())

    def __repr__(self) -> str:
        return f"<ObjectCode name={self._name!r} code_type={self._type!r}>"


def _restore_object_code(version: int, *state: Any) -> ObjectCode:
    """Pickles name this function, so it must stay where it is and go on reading every format."""
    if version != PICKLE_FORMAT:
        raise ValueError(f"this ObjectCode was pickled in format {version}, by a newer cuwire")
    *arguments, facts = state
    code = ObjectCode._wrap(*arguments)
    code._learn(facts)
    return code
