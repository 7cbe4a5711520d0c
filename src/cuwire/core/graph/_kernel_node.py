from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from cuwire._ownership.contexts import ContextRef, context_at, entered
from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu
from cuwire.core._kernel import Kernel
from cuwire.core._launch.limits import Triple
from cuwire.core._launch_config import POLICIES, LaunchConfig
from cuwire.core.graph import _params
from cuwire.core.graph._node import GraphNode

Attribute = driver.CUlaunchAttributeID
CLUSTER = Attribute.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
POLICY = Attribute.CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE
COOPERATIVE, PRIORITY = Attribute.CU_LAUNCH_ATTRIBUTE_COOPERATIVE, Attribute.CU_LAUNCH_ATTRIBUTE_PRIORITY


def set_attributes(node: int, config: LaunchConfig, to_zero: bool = False) -> None:
    """programmatic_stream_serialization is about streams, and no attribute of a node."""
    for attribute in config._attributes():
        if attribute.id in (CLUSTER, POLICY, COOPERATIVE, PRIORITY):
            value = driver.CUkernelNodeAttrValue() if to_zero else attribute.value
            cu.cuGraphKernelNodeSetAttribute(node, attribute.id, value)


@contextmanager
def explained(context: ContextRef, config: LaunchConfig, kernel: Kernel) -> Iterator[None]:
    """Adds the kernel's name to the driver's refusal, and the limit that the launch breaks."""
    try:
        yield
    except CUDAError as error:
        detail = _params.limit_broken_by(context, config, kernel)
        error.args = (f"{kernel._name}(): {error}" + (f" {detail}" if detail else ""),)
        raise


class KernelNode(GraphNode):
    """Launches a kernel."""

    __slots__ = ("_kernel", "_params", "_values")

    def _read(self) -> None:
        self._params, self._kernel = cu.cuGraphKernelNodeGetParams(self._handle), self._held("kernel")
        names = CLUSTER, POLICY, COOPERATIVE, PRIORITY
        self._values = {name: cu.cuGraphKernelNodeGetAttribute(self._handle, name) for name in names}

    @property
    def _context(self) -> ContextRef:
        return context_at(int(self._params.ctx)) if int(self._params.ctx) else super()._context

    @property
    def grid(self) -> Triple:
        """In blocks, even with clusters."""
        return self._params.gridDimX, self._params.gridDimY, self._params.gridDimZ

    @property
    def block(self) -> Triple:
        return self._params.blockDimX, self._params.blockDimY, self._params.blockDimZ

    @property
    def shmem_size(self) -> int:
        return self._params.sharedMemBytes

    @property
    def kernel(self) -> Kernel:
        if self._kernel is None:
            if not int(self._params.kern):
                raise RuntimeError("the node was made from a bare CUfunction, which has no Kernel")
            self._kernel = Kernel.from_handle(self._params.kern)
        return self._kernel  # type: ignore[no-any-return]

    @property
    def config(self) -> LaunchConfig:
        size, policy = self._values[CLUSTER].clusterDim, self._values[POLICY].clusterSchedulingPolicyPreference
        cluster = (size.x, size.y, size.z) if size.x else None
        return LaunchConfig(
            grid=[count // each for count, each in zip(self.grid, cluster or (1, 1, 1), strict=True)],
            cluster=cluster,
            block=self.block,
            shmem_size=self.shmem_size,
            is_cooperative=bool(self._values[COOPERATIVE].cooperative),
            cluster_scheduling_policy_preference=POLICIES[policy] if policy else None,
            priority=self._values[PRIORITY].priority,
        )

    def update(
        self, *, config: LaunchConfig | None = None, kernel: Kernel | None = None, args: Iterable[object] | None = None
    ) -> None:
        """Changes what is given, for executables that are made or updated later. A new kernel needs its `args`."""
        handle, context = self._open_handle(), self._context
        if kernel is not None and args is None:
            raise ValueError("a new kernel needs args, even if that is ()")
        self._read()
        before = self.config
        config, kernel = before if config is None else config, self.kernel if kernel is None else kernel
        spec = _params.kernel(context, config, kernel, args)
        if args is None:
            spec.params.kernel.kernelParams, spec.params.kernel.extra = self._params.kernelParams, self._params.extra
        with entered(context), explained(context, config, kernel):
            if config._extras or before._extras:  # the attributes come last, so try it all where a failure is harmless
                rehearse(spec, config)
            set_attributes(handle, before, to_zero=True)  # they limit the grid
            self._set(spec)
            set_attributes(handle, config)
        self._read()

    def _details(self) -> str:
        return f" kernel={int(self._params.kern):#x}"


def rehearse(spec: _params.Spec, config: LaunchConfig) -> None:
    graph = cu.cuGraphCreate(0)
    try:
        set_attributes(int(cu.cuGraphAddNode(graph, None, None, 0, spec.params)), config)
    finally:
        cu.cuGraphDestroy(graph)
