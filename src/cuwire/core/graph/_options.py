from __future__ import annotations

from dataclasses import dataclass, fields

from cuwire.bindings import driver
from cuwire.core.typing import IsStreamType


@dataclass
class GraphCompleteOptions:
    auto_free_on_launch: bool = False  # a launch first frees what the one before left allocated
    upload_stream: IsStreamType | None = None  # uploads the graph there, so that the first launch needn't
    device_launch: bool = False  # lets a kernel launch the graph
    use_node_priority: bool = False  # kernels run at their nodes' priorities, and not at the stream's

    def _flags(self) -> int:
        chosen = self.auto_free_on_launch, self.upload_stream is not None, self.device_launch, self.use_node_priority
        return sum(1 << bit for bit, is_on in enumerate(chosen) if is_on)


@dataclass
class GraphDebugPrintOptions:
    """What a DOT file shows. `verbose` is everything."""

    verbose: bool = False
    runtime_types: bool = False
    kernel_node_params: bool = False
    memcpy_node_params: bool = False
    memset_node_params: bool = False
    host_node_params: bool = False
    event_node_params: bool = False
    ext_semas_signal_node_params: bool = False
    ext_semas_wait_node_params: bool = False
    kernel_node_attributes: bool = False
    handles: bool = False
    mem_alloc_node_params: bool = False
    mem_free_node_params: bool = False
    batch_mem_op_node_params: bool = False
    extra_topo_info: bool = False
    conditional_node_params: bool = False

    def _flags(self) -> int:
        names = [field.name.upper() for field in fields(self) if getattr(self, field.name)]
        return sum(driver.CUgraphDebugDot_flags["CU_GRAPH_DEBUG_DOT_FLAGS_" + name] for name in names)
