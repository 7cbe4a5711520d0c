"""The driver's linker. It needs no compiler: its cubin holds only the units' PTX, which is linked again on loading."""

from __future__ import annotations

import ctypes
import os
from contextlib import suppress
from typing import NoReturn

from cuwire._images import elf
from cuwire.sim import _images
from cuwire.sim._driver import loading
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.hardware import ARCH
from cuwire.sim._driver.loading import JitOptions
from cuwire.sim._driver.places import current
from cuwire.sim._driver.state import Failure, Handled, names_in, need
from cuwire.sim._images import Code
from cuwire.sim._ptx import Program

INPUT_TYPES = names_in("CUjitInputType", "CU_JIT_INPUT_")

Values = ctypes.Array[ctypes.c_uint64]


class Link(Handled):
    def __init__(self, options: JitOptions) -> None:
        super().__init__()
        self.options, self.arch = options, options.given.get("TARGET", ARCH) & 0xFFFF
        self.units: list[bytes] = []
        self.members: list[list[bytes]] = []  # the units of each member of a library, or none if it has no PTX
        self.failure: Failure | None = None  # some failures spoil the link, and others only their input
        self.is_complete, self.cubin = False, ctypes.create_string_buffer(0)

    def add(self, type_: int, image: bytes, name: str) -> None:
        kind = INPUT_TYPES.get(type_, "")
        need(kind in ("CUBIN", "PTX", "FATBINARY", "OBJECT", "LIBRARY", "NVVM") and image and not self.is_complete)
        if self.failure:
            raise self.failure
        if kind == "NVVM":
            self._spoil("JIT_COMPILER_NOT_FOUND")
        if kind == "LIBRARY":
            self._add_library(image, name)
            return
        units = self._cubin_units(image) if kind == "CUBIN" else self._units(kind, image, name)
        if duplicates := self._program(self.units + units).duplicates:
            self._spoil("INVALID_SOURCE", f"error: multiple definitions of '{duplicates[0]}', the last in '{name}'")
        self.units += units

    def complete(self) -> None:
        need(not self.is_complete, "INVALID_HANDLE")
        if self.failure:
            raise self.failure
        # What a member without PTX defines can't be told. A kernel that needs it is refused when it loads.
        if (undefined := self._take_members()) and all(self.members):
            self._spoil("INVALID_SOURCE", "\n".join(f"error: undefined reference to '{name}'" for name in undefined))
        image = _images.only_ptx(
            self.arch, b"".join(unit + b"\0" for unit in self.units or [b".version 7.0 .target sm_50"])
        )
        self.is_complete, self.cubin = True, ctypes.create_string_buffer(image, len(image))
        if self.options.given.get("LOG_VERBOSE", 0) & 0xFFFF_FFFF:
            self.options.write_back(
                "", "\n".join(f"info: linked '{name}'" for name in self._program(self.units).kernels)
            )

    def _take_members(self) -> list[str]:
        """Takes from the libraries what is needed, and returns what is still undefined."""
        while True:
            program = self._program(self.units)
            undefined = program.undefined(program.kernels)
            wanted = set(map(os.fsencode, undefined))
            member = next((units for units in self.members if wanted & _images.exports(units)), None)
            if member is None:
                return undefined
            self.members.remove(member)
            self.units += member

    def _program(self, units: list[bytes]) -> Program:
        return loading.parse_for(self.arch, Code(False, self.arch, units), self.options)

    def _cubin_units(self, image: bytes) -> list[bytes]:
        try:
            cubin = _images.Cubin(elf.reader(image))
            fits = cubin.header.kind == elf.RELOCATABLE and cubin.code().arch == self.arch
        except elf.Damaged:
            self._spoil("INVALID_IMAGE")
        if not fits:
            self._spoil("NO_BINARY_FOR_GPU")
        return loading.binary_code(cubin.read, self.arch).units

    def _units(self, kind: str, image: bytes, name: str) -> list[bytes]:
        if kind == "OBJECT" and not (image := _device_code(image)):
            self._fail("UNKNOWN", f"error: there is no relocatable device code in '{name}'")
        if image.startswith((elf.ELF_MAGIC, elf.FATBIN_MAGIC)):
            return loading.binary_code(elf.reader(image), self.arch).units
        return [image.partition(b"\0")[0]]

    def _add_library(self, image: bytes, name: str) -> None:
        try:
            fatbins = filter(None, map(_device_code, _images.archive_members(image)))
            codes = [_images.best_for(self.arch, _images.codes_in(elf.reader(each))) for each in fatbins]
        except elf.Damaged:
            self._fail("UNKNOWN", f"error: '{name}' is not an archive of object files")
        self.members += [code.units for code in codes if code]

    def _fail(self, status: str, log: str) -> NoReturn:
        self.options.write_back(log)
        raise Failure(status)

    def _spoil(self, status: str, log: str = "") -> NoReturn:
        self.failure = Failure(status)
        self._fail(status, log)


def _device_code(image: bytes) -> bytes:
    with suppress(elf.Damaged):
        return _images.host_fatbin(image)
    return b""


@api
def cuLinkCreate(count: int, options: list[int], values: Values) -> int:
    current()
    return Link(JitOptions(options, values)).handle


@api
def cuLinkAddData(
    handle: int, type_: int, data: int, size: int, name: int, count: int, options: list[int], values: Values
) -> None:
    link = Link.find(handle)
    need(data)
    JitOptions(options, values)
    link.add(type_, ctypes.string_at(data, size), os.fsdecode(ctypes.string_at(name)) if name else "")


@api
def cuLinkAddFile(handle: int, type_: int, path: str, count: int, options: list[int], values: Values) -> None:
    link = Link.find(handle)
    need(not link.is_complete)
    JitOptions(options, values)
    link.add(type_, loading.read_file(path), path)


@api
def cuLinkComplete(handle: int) -> tuple[int, int]:
    link = Link.find(handle)
    link.complete()
    return ctypes.addressof(link.cubin), len(link.cubin)


@api
def cuLinkDestroy(handle: int) -> None:
    Link.find(handle).forget()
