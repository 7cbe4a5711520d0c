"""The simulated hardware: compute capability 8.0, with few multiprocessors so that cooperative grids stay small."""

from cuwire.sim._driver.transfers import MAX_PITCH
from cuwire.sim._ptx import WARP

ARCH = 80
MULTIPROCESSORS = 8
MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = ((1 << 31) - 1, 65535, 65535)
DEFAULT_SHARED, MAX_SHARED, RESERVED_SHARED = 48 << 10, 163 << 10, 1 << 10  # bytes for a block
RESIDENT_THREADS, RESIDENT_BLOCKS = 2048, 32  # on a multiprocessor
REGISTERS = 32  # what every kernel reports: few enough never to limit a launch
PITCH_ALIGNMENT = 512
LEAST_PRIORITY, GREATEST_PRIORITY = 0, -5
EXTENTS = {  # of textures and surfaces, in elements
    **dict.fromkeys(("TEXTURE1D_WIDTH", "TEXTURE2D_WIDTH", "SURFACE2D_WIDTH"), 131072),
    **dict.fromkeys(("TEXTURE2D_HEIGHT", "SURFACE2D_HEIGHT"), 65536),
    **dict.fromkeys(("TEXTURE1D_MIPMAPPED_WIDTH", "TEXTURE2D_MIPMAPPED_WIDTH", "TEXTURE2D_MIPMAPPED_HEIGHT"), 32768),
    "SURFACE1D_WIDTH": 32768,
    **{f"{kind}3D_{axis}": 16384 for kind in ("TEXTURE", "SURFACE") for axis in ("WIDTH", "HEIGHT", "DEPTH")},
    "TEXTURE1D_LINEAR_WIDTH": 1 << 28,
    "TEXTURE2D_LINEAR_WIDTH": 131072,
    "TEXTURE2D_LINEAR_HEIGHT": 65000,
    "TEXTURE2D_LINEAR_PITCH": 2097120,
}

# Any other attribute is 0, which says that the device lacks the feature.
ATTRIBUTES = {
    "MAX_THREADS_PER_BLOCK": MAX_THREADS,
    **{f"MAX_BLOCK_DIM_{axis}": limit for axis, limit in zip("XYZ", MAX_BLOCK, strict=True)},
    **{f"MAX_GRID_DIM_{axis}": limit for axis, limit in zip("XYZ", MAX_GRID, strict=True)},
    "MAX_SHARED_MEMORY_PER_BLOCK": DEFAULT_SHARED,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": MAX_SHARED,
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": MAX_SHARED + RESERVED_SHARED,
    "RESERVED_SHARED_MEMORY_PER_BLOCK": RESERVED_SHARED,
    "TOTAL_CONSTANT_MEMORY": 64 << 10,
    "WARP_SIZE": WARP,
    "MAX_PITCH": MAX_PITCH,
    "MAX_REGISTERS_PER_BLOCK": 65536,
    "MAX_REGISTERS_PER_MULTIPROCESSOR": 65536,
    "MULTIPROCESSOR_COUNT": MULTIPROCESSORS,
    "MAX_THREADS_PER_MULTIPROCESSOR": RESIDENT_THREADS,
    "MAX_BLOCKS_PER_MULTIPROCESSOR": RESIDENT_BLOCKS,
    "COMPUTE_CAPABILITY_MAJOR": ARCH // 10,
    "COMPUTE_CAPABILITY_MINOR": ARCH % 10,
    "TEXTURE_ALIGNMENT": PITCH_ALIGNMENT,
    "TEXTURE_PITCH_ALIGNMENT": 32,
    **{f"MAXIMUM_{name}": limit for name, limit in EXTENTS.items()},
    "SURFACE_ALIGNMENT": PITCH_ALIGNMENT,
    "MEMPOOL_SUPPORTED_HANDLE_TYPES": 1,  # file descriptors
    # Made up, but programs divide by them.
    "CLOCK_RATE": 1_000_000,
    "MEMORY_CLOCK_RATE": 1_000_000,
    "GLOBAL_MEMORY_BUS_WIDTH": 64,
    "L2_CACHE_SIZE": 1 << 20,
    "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO": 2,
    "NUMA_ID": -1,
    **dict.fromkeys(
        (
            "ASYNC_ENGINE_COUNT",
            "CAN_MAP_HOST_MEMORY",
            "CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM",
            "CONCURRENT_MANAGED_ACCESS",
            "COOPERATIVE_LAUNCH",
            "GLOBAL_L1_CACHE_SUPPORTED",
            "GPU_OVERLAP",
            "HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED",
            "HOST_MEMORY_POOLS_SUPPORTED",
            "HOST_NUMA_MEMORY_POOLS_SUPPORTED",
            "HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED",
            "HOST_REGISTER_SUPPORTED",
            "HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED",
            "IPC_EVENT_SUPPORTED",
            "LOCAL_L1_CACHE_SUPPORTED",
            "MANAGED_MEMORY",
            "MEMORY_POOLS_SUPPORTED",
            "MEM_SYNC_DOMAIN_COUNT",
            "STREAM_PRIORITIES_SUPPORTED",
            "UNIFIED_ADDRESSING",
            "VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED",
        ),
        1,
    ),
}


def resident_blocks(threads: int, shared_bytes: int) -> int:
    """How many such blocks a multiprocessor holds."""
    by_warps = RESIDENT_THREADS // WARP // -(-threads // WARP)
    by_shared = (MAX_SHARED + RESERVED_SHARED) // (-(-shared_bytes // 128) * 128 + RESERVED_SHARED)
    return min(RESIDENT_BLOCKS, by_warps, by_shared)
