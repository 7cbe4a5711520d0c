"""The simulated hardware: a card's limits, with few multiprocessors so that cooperative grids stay small."""

from typing import NamedTuple

from cuwire.bindings._symbols import SIMULATED_ARCHS, SIMULATION
from cuwire.sim._driver.transfers import MAX_PITCH
from cuwire.sim._ptx import WARP


class Card(NamedTuple):
    """What one multiprocessor holds."""

    threads: int
    blocks: int
    shared_bytes: int


CARDS = {
    75: Card(1024, 16, 64 << 10),
    80: Card(2048, 32, 164 << 10),
    86: Card(1536, 16, 100 << 10),
    87: Card(1536, 16, 164 << 10),
    89: Card(1536, 24, 100 << 10),
    90: Card(2048, 32, 228 << 10),
}
ARCH = SIMULATION.fixed_arch = SIMULATION.arch
CARD, HAS_CLUSTERS = CARDS[ARCH], ARCH >= 90
MULTIPROCESSORS = 8
MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = ((1 << 31) - 1, 65535, 65535)
RESERVED_SHARED, SHARED_UNIT = (1024, 128) if ARCH >= 80 else (0, 256)
DEFAULT_SHARED, MAX_SHARED = 48 << 10, CARD.shared_bytes - RESERVED_SHARED  # bytes for a block
REGISTERS, REGISTER_FILES, REGISTER_UNIT = 65536, 4, 8  # a warp's lie in one file, in whole units for each thread
THREADS_THAT_ALWAYS_FIT = 256  # with the most registers that a thread can have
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
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": CARD.shared_bytes,
    "RESERVED_SHARED_MEMORY_PER_BLOCK": RESERVED_SHARED,
    "TOTAL_CONSTANT_MEMORY": 64 << 10,
    "WARP_SIZE": WARP,
    "MAX_PITCH": MAX_PITCH,
    "MAX_REGISTERS_PER_BLOCK": REGISTERS,
    "MAX_REGISTERS_PER_MULTIPROCESSOR": REGISTERS,
    "MULTIPROCESSOR_COUNT": MULTIPROCESSORS,
    "MAX_THREADS_PER_MULTIPROCESSOR": CARD.threads,
    "MAX_BLOCKS_PER_MULTIPROCESSOR": CARD.blocks,
    **dict.fromkeys(("CLUSTER_LAUNCH", "TENSOR_MAP_ACCESS_SUPPORTED"), int(HAS_CLUSTERS)),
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


def needs_arch(subject: str, arch: int) -> str:
    """Says which setting to change. The subject ends so that "sm_90" can follow it."""
    problem = f"{subject} sm_{arch}, and the simulated device is sm_{ARCH}"
    if arch not in SIMULATED_ARCHS:
        return f"{problem}. CUWIRE_SIMULATE_ARCH can be {', '.join(f'sm_{each}' for each in SIMULATED_ARCHS)}"
    return f'{problem}. Set CUWIRE_SIMULATE_ARCH=sm_{arch}, or call cuwire.sim.enable(arch="sm_{arch}") first'


def _rounded_up(count: int, unit: int) -> int:
    return count + -count % unit


def warps_by_registers(registers: int) -> int:
    """How many warps fit a multiprocessor's registers, if each thread has so many."""
    return REGISTERS // REGISTER_FILES // (WARP * _rounded_up(max(registers, 1), REGISTER_UNIT)) * REGISTER_FILES


def resident_blocks(threads: int, shared_bytes: int, registers: int) -> int:
    """How many such blocks a multiprocessor holds."""
    by_warps = min(CARD.threads // WARP, warps_by_registers(registers)) // -(-threads // WARP)
    by_shared = CARD.shared_bytes // max(_rounded_up(shared_bytes, SHARED_UNIT) + RESERVED_SHARED, 1)
    return min(CARD.blocks, by_warps, by_shared)
