"""Kernels that were made from a template after their module, and share its variables."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from cuwire._building import PortableCode
from cuwire._device_code import variables
from cuwire._images.demangle import name_of, portable
from cuwire._images.elf import is_relocatable
from cuwire._ownership.contexts import ambient_context, current_context, entered
from cuwire._ownership.driver import error_for
from cuwire._ownership.streams import create_queue, synchronize
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core import Kernel, ObjectCode
from cuwire.core._attribute import InstanceDoc
from cuwire.core._compiling.forking import no_fork

NOWHERE = 2**64 - 1  # the ID of no context

_adding = threading.Lock()  # each instance must know all that came before it


def unshareable(kernel: str, why: str) -> ValueError:
    return ValueError(
        f"{kernel} can't share its module's variables: {why}\nInstantiate it in the source, as in "
        f"`template __global__ void {kernel}(...);` with its parameters' types. It is then part of the module."
    )


class Instance(Kernel):
    """Each variable is that of the first owner that has it: the module, an earlier instance, or else this one."""

    _code: ObjectCode
    _owners: Sequence[ObjectCode]
    _filled: set[int]  # the IDs of contexts

    def _prepare(self) -> None:
        context = ambient_context().id
        if context not in self._filled:
            self._fill_slots()
            self._filled.add(context)
        self._ready_in = context

    @property
    def handle(self) -> driver.CUkernel:
        """For launches in the current context."""
        with entered(ambient_context()):
            self._prepare()
        return super().handle

    def _fill_slots(self) -> None:
        if is_relocatable(self._owners[0]._image()):
            raise unshareable(self._name, "relocatable code has none until it has been through a Linker.")
        library = self._code._loaded()
        with library.calling(current_context()):
            addresses = {
                int(cu.cuLibraryGetGlobal(library.handle, slot)[0]): self._address(symbol, kind).to_bytes(8, "little")
                for slot, kind, symbol in variables.slots_in(library.image)
            }
            # A stream of its own waits for no other work, and disturbs no capture.
            queue = create_queue(ambient_context(), driver.CUstream_flags.CU_STREAM_NON_BLOCKING, 0)
            for slot, address in addresses.items():
                cu.cuMemcpyHtoDAsync(slot, address, len(address), queue.handle)
            synchronize(queue)

    def _address(self, symbol: str, kind: str) -> int:
        own, size = cu.cuLibraryGetGlobal(self._code._loaded().handle, symbol)
        address, found_size = next((found for owner in self._owners for found in _copies(owner, symbol)), (own, size))
        name = name_of(symbol)
        if found_size != size:
            raise unshareable(self._name, f"{name} has {found_size} bytes there and {size} here. Has a header changed?")
        if kind == variables.OWN and address != own:
            raise unshareable(self._name, f"it calls through pointers, and {name} may hold one into the module's code.")
        if kind == variables.FOREIGN and address == own:
            raise unshareable(self._name, f"{name}, which the module lacks, starts as a pointer to another variable.")
        return int(address)

    def __reduce__(self) -> tuple[Any, ...]:
        for owner in self._owners:
            owner._is_pickled_with_a_kernel = True
        return _restore_instance, (*super().__reduce__()[1], self._owners)


Instance.__doc__ = InstanceDoc(Kernel.__doc__)  # type: ignore[assignment]


def _restore_instance(code: ObjectCode, symbol: str, owners: Sequence[ObjectCode]) -> Instance:
    """Pickles name this function, so it must stay where it is."""
    instance = Instance._named(code, symbol)
    instance._owners, instance._filled, instance._ready_in = tuple(owners), set(), NOWHERE
    return instance


def add(instances: dict[str, Kernel], expression: str, code: ObjectCode, module: ObjectCode) -> None:
    """The kernel may be one that there is already: under another spelling, or instantiated by the source itself."""
    symbol = code._symbol(expression)
    with no_fork(), _adding:
        earlier = list(instances.values())
        known = chain(earlier, map(module._kernel, module._entries))
        kernel = next((each for each in known if portable(each._symbol) == portable(symbol)), None)
        if kernel is None and variables.SLOT.encode() in code._image():
            kernel = _restore_instance(
                code, symbol, [module, *(each._code for each in earlier if type(each) is Instance)]
            )
        instances.setdefault(expression, kernel or code._kernel(symbol))


def with_shared_variables(pickled: dict[str, Kernel], module: ObjectCode) -> dict[str, Kernel]:
    """The instances of cuwire 0.1 had variables of their own. One that can't be mended here is compiled again."""
    instances: dict[str, Kernel] = {}
    for expression, kernel in pickled.items():
        code = kernel._code
        assert code is not None
        ptx = code._image() if code.code_type == "ptx" else getattr(code, "_ptx", b"")
        if code is not module and (rewritten := variables.redirected(ptx, kernel._symbol)):
            code._code, code._type, code._contents = rewritten, "ptx", None
            if isinstance(code, PortableCode):
                code._made_for = code._made_for.replace("sm_", "compute_")  # so that it is fitted to the device anew
            add(instances, expression, code, module)
        elif ptx or code is module or not re.search(rb"\.nv\.(?:global|constant3)", code._image()):
            instances[expression] = kernel
    return instances


def _copies(code: ObjectCode, symbol: str) -> Iterator[tuple[driver.CUdeviceptr, int]]:
    """An instance has a copy of every variable, but owns only those for which it has a slot."""
    library, wanted = code._loaded(), portable(symbol)
    slots = variables.slots_in(library.image)
    private = re.findall(rb"_Z[\w$]+", library.image) if wanted != symbol else []
    for each in [name for _, _, name in slots] or dict.fromkeys([symbol, *map(bytes.decode, private)]):
        if portable(each) == wanted and each in library.contents.variables:
            status, address, size = driver.cuLibraryGetGlobal(library.handle, each)
            if not status:
                yield address, size
            elif status != driver.CUresult.CUDA_ERROR_NOT_FOUND:  # the driver drops an unused one from PTX
                raise error_for("cuLibraryGetGlobal", status)
