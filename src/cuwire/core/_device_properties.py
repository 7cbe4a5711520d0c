from __future__ import annotations

from collections.abc import Callable
from typing import Generic, Self, TypeVar, overload

from cuwire.bindings import driver
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu

Value = TypeVar("Value")

# These can change while a process runs.
VOLATILE = {"clock_rate", "compute_mode", "kernel_exec_timeout", "memory_clock_rate"}


class _Attribute(Generic[Value]):
    """The driver's device attribute of this name."""

    def __init__(self, convert: Callable[[int], Value]) -> None:
        self.convert = convert

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, properties: None, owner: type) -> Self: ...
    @overload
    def __get__(self, properties: DeviceProperties, owner: type) -> Value: ...
    def __get__(self, properties: DeviceProperties | None, owner: type) -> Value | Self:
        if properties is None:
            return self
        if self.name not in properties._cache or self.name in VOLATILE:
            attribute = driver.CUdevice_attribute["CU_DEVICE_ATTRIBUTE_" + self.name.upper()]
            try:
                value = cu.cuDeviceGetAttribute(attribute, properties._device)
            except CUDAError as error:
                if error.status != driver.CUresult.CUDA_ERROR_INVALID_VALUE:
                    raise
                value = 0  # a driver that doesn't know the attribute doesn't have the feature
            properties._cache[self.name] = value
        return self.convert(properties._cache[self.name])


class DeviceProperties:
    """A device's attributes, read from the driver on first use."""

    __slots__ = ("_cache", "_device")

    def __init__(self, device: int) -> None:
        self._device = device
        self._cache: dict[str, int] = {}

    async_engine_count = _Attribute(int)
    can_flush_remote_writes = _Attribute(bool)
    can_map_host_memory = _Attribute(bool)
    can_tex2d_gather = _Attribute(bool)
    can_use_64_bit_stream_mem_ops = _Attribute(bool)
    can_use_host_pointer_for_registered_mem = _Attribute(bool)
    can_use_stream_wait_value_nor = _Attribute(bool)
    clock_rate = _Attribute(int)
    cluster_launch = _Attribute(bool)
    compute_capability_major = _Attribute(int)
    compute_capability_minor = _Attribute(int)
    compute_mode = _Attribute(int)
    compute_preemption_supported = _Attribute(bool)
    concurrent_kernels = _Attribute(bool)
    concurrent_managed_access = _Attribute(bool)
    cooperative_launch = _Attribute(bool)
    d3d12_cig_supported = _Attribute(bool)
    deferred_mapping_cuda_array_supported = _Attribute(bool)
    direct_managed_mem_access_from_host = _Attribute(bool)
    dma_buf_supported = _Attribute(bool)
    ecc_enabled = _Attribute(bool)
    generic_compression_supported = _Attribute(bool)
    global_l1_cache_supported = _Attribute(bool)
    global_memory_bus_width = _Attribute(int)
    gpu_direct_rdma_flush_writes_options = _Attribute(int)
    gpu_direct_rdma_supported = _Attribute(bool)
    gpu_direct_rdma_with_cuda_vmm_supported = _Attribute(bool)
    gpu_direct_rdma_writes_ordering = _Attribute(int)
    gpu_overlap = _Attribute(bool)
    gpu_pci_device_id = _Attribute(int)
    gpu_pci_subsystem_id = _Attribute(int)
    handle_type_fabric_supported = _Attribute(bool)
    handle_type_posix_file_descriptor_supported = _Attribute(bool)
    handle_type_win32_handle_supported = _Attribute(bool)
    handle_type_win32_kmt_handle_supported = _Attribute(bool)
    host_alloc_dma_buf_supported = _Attribute(bool)
    host_memory_pools_supported = _Attribute(bool)
    host_native_atomic_supported = _Attribute(bool)
    host_numa_id = _Attribute(int)
    host_numa_memory_pools_supported = _Attribute(bool)
    host_numa_multinode_ipc_supported = _Attribute(bool)
    host_numa_virtual_memory_management_supported = _Attribute(bool)
    host_register_supported = _Attribute(bool)
    host_virtual_memory_management_supported = _Attribute(bool)
    integrated = _Attribute(bool)
    ipc_event_supported = _Attribute(bool)
    kernel_exec_timeout = _Attribute(bool)
    l2_cache_size = _Attribute(int)
    local_l1_cache_supported = _Attribute(bool)
    managed_memory = _Attribute(bool)
    max_access_policy_window_size = _Attribute(int)
    max_block_dim_x = _Attribute(int)
    max_block_dim_y = _Attribute(int)
    max_block_dim_z = _Attribute(int)
    max_blocks_per_multiprocessor = _Attribute(int)
    max_grid_dim_x = _Attribute(int)
    max_grid_dim_y = _Attribute(int)
    max_grid_dim_z = _Attribute(int)
    max_persisting_l2_cache_size = _Attribute(int)
    max_pitch = _Attribute(int)
    max_registers_per_block = _Attribute(int)
    max_registers_per_multiprocessor = _Attribute(int)
    max_shared_memory_per_block = _Attribute(int)
    max_shared_memory_per_block_optin = _Attribute(int)
    max_shared_memory_per_multiprocessor = _Attribute(int)
    max_threads_per_block = _Attribute(int)
    max_threads_per_multiprocessor = _Attribute(int)
    maximum_surface1d_layered_layers = _Attribute(int)
    maximum_surface1d_layered_width = _Attribute(int)
    maximum_surface1d_width = _Attribute(int)
    maximum_surface2d_height = _Attribute(int)
    maximum_surface2d_layered_height = _Attribute(int)
    maximum_surface2d_layered_layers = _Attribute(int)
    maximum_surface2d_layered_width = _Attribute(int)
    maximum_surface2d_width = _Attribute(int)
    maximum_surface3d_depth = _Attribute(int)
    maximum_surface3d_height = _Attribute(int)
    maximum_surface3d_width = _Attribute(int)
    maximum_surfacecubemap_layered_layers = _Attribute(int)
    maximum_surfacecubemap_layered_width = _Attribute(int)
    maximum_surfacecubemap_width = _Attribute(int)
    maximum_texture1d_layered_layers = _Attribute(int)
    maximum_texture1d_layered_width = _Attribute(int)
    maximum_texture1d_linear_width = _Attribute(int)
    maximum_texture1d_mipmapped_width = _Attribute(int)
    maximum_texture1d_width = _Attribute(int)
    maximum_texture2d_gather_height = _Attribute(int)
    maximum_texture2d_gather_width = _Attribute(int)
    maximum_texture2d_height = _Attribute(int)
    maximum_texture2d_layered_height = _Attribute(int)
    maximum_texture2d_layered_layers = _Attribute(int)
    maximum_texture2d_layered_width = _Attribute(int)
    maximum_texture2d_linear_height = _Attribute(int)
    maximum_texture2d_linear_pitch = _Attribute(int)
    maximum_texture2d_linear_width = _Attribute(int)
    maximum_texture2d_mipmapped_height = _Attribute(int)
    maximum_texture2d_mipmapped_width = _Attribute(int)
    maximum_texture2d_width = _Attribute(int)
    maximum_texture3d_depth = _Attribute(int)
    maximum_texture3d_depth_alternate = _Attribute(int)
    maximum_texture3d_height = _Attribute(int)
    maximum_texture3d_height_alternate = _Attribute(int)
    maximum_texture3d_width = _Attribute(int)
    maximum_texture3d_width_alternate = _Attribute(int)
    maximum_texturecubemap_layered_layers = _Attribute(int)
    maximum_texturecubemap_layered_width = _Attribute(int)
    maximum_texturecubemap_width = _Attribute(int)
    mem_decompress_algorithm_mask = _Attribute(int)
    mem_decompress_maximum_length = _Attribute(int)
    mem_sync_domain_count = _Attribute(int)
    memory_clock_rate = _Attribute(int)
    memory_pools_supported = _Attribute(bool)
    mempool_supported_handle_types = _Attribute(int)
    mps_enabled = _Attribute(bool)
    multi_gpu_board = _Attribute(bool)
    multi_gpu_board_group_id = _Attribute(int)
    multicast_supported = _Attribute(bool)
    multiprocessor_count = _Attribute(int)
    numa_config = _Attribute(int)
    numa_id = _Attribute(int)
    only_partial_host_native_atomic_supported = _Attribute(bool)
    pageable_memory_access = _Attribute(bool)
    pageable_memory_access_uses_host_page_tables = _Attribute(bool)
    pci_bus_id = _Attribute(int)
    pci_device_id = _Attribute(int)
    pci_domain_id = _Attribute(int)
    read_only_host_register_supported = _Attribute(bool)
    reserved_shared_memory_per_block = _Attribute(int)
    single_to_double_precision_perf_ratio = _Attribute(int)
    sparse_cuda_array_supported = _Attribute(bool)
    stream_priorities_supported = _Attribute(bool)
    surface_alignment = _Attribute(int)
    tcc_driver = _Attribute(bool)
    tensor_map_access_supported = _Attribute(bool)
    texture_alignment = _Attribute(int)
    texture_pitch_alignment = _Attribute(int)
    timeline_semaphore_interop_supported = _Attribute(bool)
    total_constant_memory = _Attribute(int)
    unified_addressing = _Attribute(bool)
    unified_function_pointers = _Attribute(bool)
    virtual_memory_management_supported = _Attribute(bool)
    vulkan_cig_supported = _Attribute(bool)
    warp_size = _Attribute(int)
