from __future__ import annotations

from cuwire._ownership.devices import has_driver
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from cuwire.core._attribute import Attribute

# These can change while a process runs.
VOLATILE = {"clock_rate", "compute_mode", "kernel_exec_timeout", "memory_clock_rate"}
# A driver that doesn't know an attribute doesn't have the feature.
SINCE = {
    "handle_type_fabric_supported": 12030,
    "mps_enabled": 12030,
    "d3d12_cig_supported": 12050,
    "gpu_pci_device_id": 12080,
    "gpu_pci_subsystem_id": 12080,
    "host_numa_multinode_ipc_supported": 12080,
    "mem_decompress_algorithm_mask": 12080,
    "mem_decompress_maximum_length": 12080,
    "host_numa_memory_pools_supported": 12090,
    "host_numa_virtual_memory_management_supported": 12090,
    "vulkan_cig_supported": 12090,
    "host_alloc_dma_buf_supported": 13000,
    "host_memory_pools_supported": 13000,
    "host_virtual_memory_management_supported": 13000,
    "only_partial_host_native_atomic_supported": 13000,
}


class DeviceProperties:
    """A device's attributes, read from the driver on first use."""

    __slots__ = ("_cache", "_device")

    def __init__(self, device: int) -> None:
        self._device = device
        self._cache: dict[str, int] = {}

    async_engine_count = Attribute(int)
    can_flush_remote_writes = Attribute(bool)
    can_map_host_memory = Attribute(bool)
    can_tex2d_gather = Attribute(bool)
    can_use_64_bit_stream_mem_ops = Attribute(bool)
    can_use_host_pointer_for_registered_mem = Attribute(bool)
    can_use_stream_wait_value_nor = Attribute(bool)
    clock_rate = Attribute(int)
    cluster_launch = Attribute(bool)
    compute_capability_major = Attribute(int)
    compute_capability_minor = Attribute(int)
    compute_mode = Attribute(int)
    compute_preemption_supported = Attribute(bool)
    concurrent_kernels = Attribute(bool)
    concurrent_managed_access = Attribute(bool)
    cooperative_launch = Attribute(bool)
    d3d12_cig_supported = Attribute(bool)
    deferred_mapping_cuda_array_supported = Attribute(bool)
    direct_managed_mem_access_from_host = Attribute(bool)
    dma_buf_supported = Attribute(bool)
    ecc_enabled = Attribute(bool)
    generic_compression_supported = Attribute(bool)
    global_l1_cache_supported = Attribute(bool)
    global_memory_bus_width = Attribute(int)
    gpu_direct_rdma_flush_writes_options = Attribute(int)
    gpu_direct_rdma_supported = Attribute(bool)
    gpu_direct_rdma_with_cuda_vmm_supported = Attribute(bool)
    gpu_direct_rdma_writes_ordering = Attribute(int)
    gpu_overlap = Attribute(bool)
    gpu_pci_device_id = Attribute(int)
    gpu_pci_subsystem_id = Attribute(int)
    handle_type_fabric_supported = Attribute(bool)
    handle_type_posix_file_descriptor_supported = Attribute(bool)
    handle_type_win32_handle_supported = Attribute(bool)
    handle_type_win32_kmt_handle_supported = Attribute(bool)
    host_alloc_dma_buf_supported = Attribute(bool)
    host_memory_pools_supported = Attribute(bool)
    host_native_atomic_supported = Attribute(bool)
    host_numa_id = Attribute(int)
    host_numa_memory_pools_supported = Attribute(bool)
    host_numa_multinode_ipc_supported = Attribute(bool)
    host_numa_virtual_memory_management_supported = Attribute(bool)
    host_register_supported = Attribute(bool)
    host_virtual_memory_management_supported = Attribute(bool)
    integrated = Attribute(bool)
    ipc_event_supported = Attribute(bool)
    kernel_exec_timeout = Attribute(bool)
    l2_cache_size = Attribute(int)
    local_l1_cache_supported = Attribute(bool)
    managed_memory = Attribute(bool)
    max_access_policy_window_size = Attribute(int)
    max_block_dim_x = Attribute(int)
    max_block_dim_y = Attribute(int)
    max_block_dim_z = Attribute(int)
    max_blocks_per_multiprocessor = Attribute(int)
    max_grid_dim_x = Attribute(int)
    max_grid_dim_y = Attribute(int)
    max_grid_dim_z = Attribute(int)
    max_persisting_l2_cache_size = Attribute(int)
    max_pitch = Attribute(int)
    max_registers_per_block = Attribute(int)
    max_registers_per_multiprocessor = Attribute(int)
    max_shared_memory_per_block = Attribute(int)
    max_shared_memory_per_block_optin = Attribute(int)
    max_shared_memory_per_multiprocessor = Attribute(int)
    max_threads_per_block = Attribute(int)
    max_threads_per_multiprocessor = Attribute(int)
    maximum_surface1d_layered_layers = Attribute(int)
    maximum_surface1d_layered_width = Attribute(int)
    maximum_surface1d_width = Attribute(int)
    maximum_surface2d_height = Attribute(int)
    maximum_surface2d_layered_height = Attribute(int)
    maximum_surface2d_layered_layers = Attribute(int)
    maximum_surface2d_layered_width = Attribute(int)
    maximum_surface2d_width = Attribute(int)
    maximum_surface3d_depth = Attribute(int)
    maximum_surface3d_height = Attribute(int)
    maximum_surface3d_width = Attribute(int)
    maximum_surfacecubemap_layered_layers = Attribute(int)
    maximum_surfacecubemap_layered_width = Attribute(int)
    maximum_surfacecubemap_width = Attribute(int)
    maximum_texture1d_layered_layers = Attribute(int)
    maximum_texture1d_layered_width = Attribute(int)
    maximum_texture1d_linear_width = Attribute(int)
    maximum_texture1d_mipmapped_width = Attribute(int)
    maximum_texture1d_width = Attribute(int)
    maximum_texture2d_gather_height = Attribute(int)
    maximum_texture2d_gather_width = Attribute(int)
    maximum_texture2d_height = Attribute(int)
    maximum_texture2d_layered_height = Attribute(int)
    maximum_texture2d_layered_layers = Attribute(int)
    maximum_texture2d_layered_width = Attribute(int)
    maximum_texture2d_linear_height = Attribute(int)
    maximum_texture2d_linear_pitch = Attribute(int)
    maximum_texture2d_linear_width = Attribute(int)
    maximum_texture2d_mipmapped_height = Attribute(int)
    maximum_texture2d_mipmapped_width = Attribute(int)
    maximum_texture2d_width = Attribute(int)
    maximum_texture3d_depth = Attribute(int)
    maximum_texture3d_depth_alternate = Attribute(int)
    maximum_texture3d_height = Attribute(int)
    maximum_texture3d_height_alternate = Attribute(int)
    maximum_texture3d_width = Attribute(int)
    maximum_texture3d_width_alternate = Attribute(int)
    maximum_texturecubemap_layered_layers = Attribute(int)
    maximum_texturecubemap_layered_width = Attribute(int)
    maximum_texturecubemap_width = Attribute(int)
    mem_decompress_algorithm_mask = Attribute(int)
    mem_decompress_maximum_length = Attribute(int)
    mem_sync_domain_count = Attribute(int)
    memory_clock_rate = Attribute(int)
    memory_pools_supported = Attribute(bool)
    mempool_supported_handle_types = Attribute(int)
    mps_enabled = Attribute(bool)
    multi_gpu_board = Attribute(bool)
    multi_gpu_board_group_id = Attribute(int)
    multicast_supported = Attribute(bool)
    multiprocessor_count = Attribute(int)
    numa_config = Attribute(int)
    numa_id = Attribute(int)
    only_partial_host_native_atomic_supported = Attribute(bool)
    pageable_memory_access = Attribute(bool)
    pageable_memory_access_uses_host_page_tables = Attribute(bool)
    pci_bus_id = Attribute(int)
    pci_device_id = Attribute(int)
    pci_domain_id = Attribute(int)
    read_only_host_register_supported = Attribute(bool)
    reserved_shared_memory_per_block = Attribute(int)
    single_to_double_precision_perf_ratio = Attribute(int)
    sparse_cuda_array_supported = Attribute(bool)
    stream_priorities_supported = Attribute(bool)
    surface_alignment = Attribute(int)
    tcc_driver = Attribute(bool)
    tensor_map_access_supported = Attribute(bool)
    texture_alignment = Attribute(int)
    texture_pitch_alignment = Attribute(int)
    timeline_semaphore_interop_supported = Attribute(bool)
    total_constant_memory = Attribute(int)
    unified_addressing = Attribute(bool)
    unified_function_pointers = Attribute(bool)
    virtual_memory_management_supported = Attribute(bool)
    vulkan_cig_supported = Attribute(bool)
    warp_size = Attribute(int)

    def _read(self, name: str) -> int:
        if name not in self._cache or name in VOLATILE:
            attribute = driver.CUdevice_attribute["CU_DEVICE_ATTRIBUTE_" + name.upper()]
            is_known = has_driver(SINCE.get(name, 0))
            self._cache[name] = cu.cuDeviceGetAttribute(attribute, self._device) if is_known else 0
        return self._cache[name]
