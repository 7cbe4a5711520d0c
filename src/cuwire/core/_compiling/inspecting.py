"""What the compilers made of a kernel: its PTX, its machine code and its resources. None of it needs a driver."""

from __future__ import annotations

import re
import subprocess
from dataclasses import dataclass
from tempfile import NamedTemporaryFile
from typing import Any

from cuwire._images import elf, fatbin, ptx
from cuwire._images.resources import architecture_of, resources_in
from cuwire._ownership.devices import is_available
from cuwire.core._compiling import device_runtime
from cuwire.core._linker import Linker
from cuwire.core._object_code import ObjectCode
from cuwire.core._program_options import device_arch
from cuwire.pathfinder import find_nvidia_binary_utility


@dataclass(frozen=True)
class KernelResources:
    """What ptxas gave each thread of a kernel, and each block."""

    registers: int
    spill_bytes: int | None  #: its "spill stores". None for a cubin with local memory that was compiled elsewhere
    local_bytes: int  #: the stack, with the spills
    shared_bytes: int  #: static, for a block
    arch: str


def ptx_of(code: ObjectCode, symbol: str) -> str:
    if not (text := _ptx_in(code, symbol)):
        raise ValueError(
            f"this {code.code_type} has no PTX that can be read: compile its source with cuwire.compile() or "
            "core.Program, or load the PTX itself"
        )
    return ptx.with_only_kernel(text, symbol).decode(errors="replace")


def sass_of(code: ObjectCode, symbol: str) -> str:
    if (tool := find_nvidia_binary_utility("nvdisasm")) is None:
        raise FileNotFoundError("a kernel's sass needs nvdisasm: pip install nvidia-cuda-nvdisasm")
    cubin = _cubin_in(code, symbol) or _assembled(code, symbol, _arch_for(code, symbol))[0]
    with NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        done = subprocess.run([tool, "--print-code", "--print-line-info", file.name], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{tool} can't read the code, and may be older than the compiler: {done.stderr.strip()}")
    head, *sections = re.split(r"(?m)^(?=//-+ \.text\.)", done.stdout)
    return head + "".join(each for each in sections if each.split()[1] == f".text.{symbol}").rstrip() + "\n"


def resources_of(code: ObjectCode, symbol: str) -> KernelResources:
    cubin, log = _cubin_in(code, symbol), ""
    if not cubin:
        cubin, log = _assembled(code, symbol, _arch_for(code, symbol))
    image = elf.Elf(elf.reader(cubin))
    registers, local, shared = resources_in(image, number := architecture_of(image))[symbol]
    arch = _arch_for(code, symbol, number)
    if local and not log and _ptx_in(code, symbol):  # only ptxas's log tells spills from the rest of the stack
        log = _assembled(code, symbol, arch)[1]
    found = re.search(rf"properties for {re.escape(symbol)}\n.*?(\d+) bytes spill stores", log)
    return KernelResources(registers, int(found[1]) if found else None if local else 0, local, shared, arch)


def _forms(code: ObjectCode, symbol: str, kind: int) -> dict[int, bytes]:
    """Of a fatbin, by architecture: those that are not compressed, and have the kernel."""
    entries = fatbin.entries(elf.reader(code._image())) if code._image().startswith(elf.FATBIN_MAGIC) else ()
    return {arch: image for each, arch, image in entries if each == kind and image and symbol.encode() in image}


def _ptx_in(code: ObjectCode, symbol: str) -> bytes:
    forms = _forms(code, symbol, fatbin.PTX)
    text = code._image() if code.code_type == "ptx" else forms[max(forms)] if forms else code._ptx
    return text.partition(b"\0")[0]


def _cubin_in(code: ObjectCode, symbol: str) -> bytes:
    """Of several, the one that the current device would run, or else the newest."""
    if code._image().startswith(elf.ELF_MAGIC):
        return code._image()
    forms = _forms(code, symbol, fatbin.CUBIN)
    if forms and is_available():
        own = _number(device_arch())
        forms = {arch: image for arch, image in forms.items() if own - own % 10 <= arch <= own}
    return forms[max(forms)] if forms else b""


def _arch_for(code: ObjectCode, symbol: str, number: int | None = None) -> str:
    """PTX is assembled as the current device's driver would, unless it is for a newer one, or for one alone."""
    found = re.search(rb"(?m)^\s*\.target\s+(sm_\w+)", _ptx_in(code, symbol))
    target = found[1].decode() if found else "sm_0"
    number = number or max(_number(target), _number(device_arch()) if is_available() and target[-1].isdigit() else 0)
    return target if _number(target) == number else f"sm_{number}"


def _number(arch: str) -> int:
    return int(arch.partition("_")[2].rstrip("af"))


def _assembled(code: ObjectCode, symbol: str, arch: str) -> tuple[bytes, str]:
    """A cubin, and the log of ptxas."""
    if not (text := _ptx_in(code, symbol)):
        raise ValueError(f"this {code.code_type} is compressed, or has nothing for the current device: load a cubin")
    options: dict[str, Any] = {**code._ptxas_settings, "arch": arch, "no_cache": True}
    options["ptxas_options"] = [*options.get("ptxas_options", ()), "-v"]
    units = [ObjectCode.from_ptx(text)]
    if device_runtime.is_all_that_is_missing(text):
        units.append(ObjectCode.from_library(device_runtime.library_path()))
    with Linker(*units, options=options) as linker:
        return linker.link("cubin")._image(), linker.get_info_log()
