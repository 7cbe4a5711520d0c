"""Loaded code. A library and its kernels serve every context; a module and its functions are one context's."""

from __future__ import annotations

from functools import cached_property, partial

from cuwire._images.resources import Resources
from cuwire.sim._driver import blocks, hardware, work
from cuwire.sim._driver.blocks import Block, Use
from cuwire.sim._driver.loading import Loaded
from cuwire.sim._driver.places import Context, Device
from cuwire.sim._driver.state import Failure, Handled, need
from cuwire.sim._errors import InvalidPTX
from cuwire.sim._memory import Allocation
from cuwire.sim._ptx import WARP, Instance

Settings = dict[str, int]  # the attributes that have been set
CLUSTER_AXES = "REQUIRED_CLUSTER_WIDTH", "REQUIRED_CLUSTER_HEIGHT", "REQUIRED_CLUSTER_DEPTH"


class Library(Handled):
    def __init__(self, loaded: Loaded) -> None:
        super().__init__()
        self.loaded, self.program = loaded, loaded.program
        self.kernels: dict[str, Kernel] = {}
        self.modules: dict[Context, Module] = {}
        self.managed: dict[str, Block] = {}

    def kernel(self, name: str) -> Kernel:
        if name not in self.kernels:
            self.program.check_readable(name)
            need(name in self.program.kernels, "NOT_FOUND")
            try:
                self.program.load(name)
            except InvalidPTX as error:
                raise Failure("INVALID_PTX") from error
            self.kernels[name] = Kernel(self, name)
        return self.kernels[name]

    def module(self, context: Context) -> Module:
        if context not in self.modules:
            self.modules[context] = Module(self, context)
        return self.modules[context]

    def managed_block(self, device: Device, name: str, size: int) -> Block:
        if name not in self.managed:
            block = self.managed[name] = Block(Use.MANAGED, size, device, None)
            block.label = f"the variable {name}"
            block.allocate()
        return self.managed[name]

    def unload(self) -> None:
        """Kernels that are still queued keep their variables."""
        pending = [each for context in self.modules for each in work.pending_in(context)]
        for each in (self, *self.kernels.values()):
            each.forget()
        for module in list(self.modules.values()):
            module.unload()
        if pending:
            work.Work(pending[0].context, pending, work.Kind.MARKER, self._free_managed)
        else:
            self._free_managed()

    def _free_managed(self) -> None:
        while self.managed:
            self.managed.popitem()[1].free()


class Kernel(Handled):
    def __init__(self, library: Library, name: str) -> None:
        super().__init__()
        self.library, self.name, self.info = library, name, library.program.kernels[name]
        self.settings: dict[Device, Settings] = {}

    @cached_property
    def resources(self) -> Resources:
        """For PTX this runs ptxas, so it is asked for only where it can matter."""
        return self.library.loaded.resources(self.name)

    def attribute(self, name: str, device: Device) -> int:
        given = self.settings.get(device, {})
        return given[name] if name in given else self._default(name)

    def _default(self, name: str) -> int:
        info = self.info
        match name:
            case "MAX_THREADS_PER_BLOCK":
                by_registers = WARP * hardware.warps_by_registers(self.resources.registers)
                return min(info.max_threads or hardware.MAX_THREADS, hardware.MAX_THREADS, by_registers)
            case "MAX_DYNAMIC_SHARED_SIZE_BYTES":
                return max(hardware.DEFAULT_SHARED - self.resources.shared_bytes, 0)
            case "SHARED_SIZE_BYTES":
                return self.resources.shared_bytes
            case "LOCAL_SIZE_BYTES":
                return self.resources.local_bytes
            case "NUM_REGS":
                return self.resources.registers
            case "CONST_SIZE_BYTES":
                return info.const_bytes
            case "PTX_VERSION":
                return self.library.program.target
            case "BINARY_VERSION":
                return self.library.loaded.code.arch if self.library.loaded.code.is_cubin else hardware.ARCH
            case "PREFERRED_SHARED_MEMORY_CARVEOUT":
                return -1
            case "CLUSTER_SIZE_MUST_BE_SET":
                return info.needs_cluster
        return info.required_cluster[CLUSTER_AXES.index(name)] if name in CLUSTER_AXES and info.required_cluster else 0


class Module(Handled):
    def __init__(self, library: Library, context: Context) -> None:
        super().__init__()
        self.library, self.context = library, context
        self.owns_library = False  # true if it was loaded as a module, so that the program knows no library
        self.functions: dict[str, Function] = {}
        managed = partial(library.managed_block, context.device)
        self.instance = Instance(library.program, blocks.space, context.device.ordinal, managed)
        self._share_managed()
        context.cleanups[self] = lambda: library.unload() if self.owns_library else self.unload()

    def _share_managed(self) -> None:
        """An instance gives its variables their first values, but a managed one may be in use in another context."""
        in_use = {block: block.data.copy() for block in self.library.managed.values()}
        for name in filter(self.instance.is_managed, self.library.program.variables):
            self.instance.variable(name)
        for block, data in in_use.items():
            block.data[:] = data

    def function(self, name: str) -> Function:
        if name not in self.functions:
            self.functions[name] = Function(self, self.library.kernel(name))
        return self.functions[name]

    def variable(self, name: str) -> Allocation:
        program = self.library.program
        program.check_readable(name)
        found = self.instance.variable(name) if program.exposes(name) else None
        if found is None:
            raise Failure("INVALID_VALUE" if name in program.kernels else "NOT_FOUND")
        return found

    def unload(self) -> None:
        for each in (self, *self.functions.values()):
            each.forget()
        del self.library.modules[self.context]
        self.context.cleanups.pop(self, None)
        work.after_everything(self.context, self.instance.close)


class Function(Handled):
    def __init__(self, module: Module, kernel: Kernel) -> None:
        super().__init__()
        self.module, self.kernel, self.info = module, kernel, kernel.info
        self.own_settings: Settings = {}

    def attribute(self, name: str) -> int:
        given = self.own_settings
        return given[name] if name in given else self.kernel.attribute(name, self.module.context.device)

    def resident_blocks(self, threads: int, shared: int) -> int:
        """How many blocks a multiprocessor holds, with so much dynamic shared memory."""
        if threads > hardware.MAX_THREADS or shared > self.attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES"):
            return 0
        registers, _, static = self.kernel.resources
        return hardware.resident_blocks(threads, static + shared, registers)


def function_in(context: Context, handle: int) -> Function:
    """A call that wants a function takes a kernel too."""
    found = Handled.find(handle)
    if isinstance(found, Kernel):
        return found.library.module(context).function(found.name)
    return Function.find(handle)
