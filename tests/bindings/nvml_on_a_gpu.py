"""Asks the real NVML each query of nvml_queries.txt, through cuda.bindings and through ours, and prints the answers."""

import inspect
import json
import os
import sys
from pathlib import Path

import numpy as np
from cuda.bindings import nvml as theirs

from cuwire.bindings import nvml as ours

QUERIES = [line for line in Path(__file__).with_name("nvml_queries.txt").read_text().split("\n")[1:] if line]


def arguments(nvml, name, variant):
    """An enum or an index that the table lacks is the variant's number. A handle that we have none of is null."""
    device = nvml.device_get_handle_by_index_v2(0)
    uuid = nvml.device_get_uuid(device)
    known = {
        **dict.fromkeys(["device", "device1", "device2", "mig_device"], lambda: device),
        **dict.fromkeys(["unit", "gpu_instance", "compute_instance", "last_seen_time_stamp"], lambda: 0),
        **dict.fromkeys(["cpu_set_size", "node_set_size"], lambda: 4),
        "counters": lambda: nvml.PRMCounter_v1(1),
        "memory_clock_m_hz": lambda: nvml.device_get_max_clock_info(device, nvml.ClockType.MEM),
        "nonce": lambda: bytes(32),
        "pci_bus_id": lambda: nvml.device_get_pci_info_v3(device).bus_id,
        "pci_info": lambda: nvml.device_get_pci_info_v3(device),
        "pgpu_metadata": nvml.VgpuPgpuMetadata,
        "pid": os.getpid,
        "serial": lambda: nvml.device_get_serial(device),
        "uuid": lambda: uuid,
        "values": lambda: [int(field) for field in theirs.FieldId][variant::3],
        "vgpu_metadata": nvml.VgpuMetadata,
    }
    if name == "device_get_handle_by_uuidv":
        return [nvml.UUIDType.ASCII, uuid.encode()]
    parameters = inspect.signature(getattr(nvml, name)).parameters.values()
    return [known.get(p.name, lambda: variant)() for p in parameters if p.default is p.empty]


def plain(value):
    """A result as JSON can hold it. Of a record, the fields that cuda.bindings has."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, int | float | str | None):
        return value
    if isinstance(value, bytes):
        return value.hex()
    if not hasattr(value, "ptr"):
        return [plain(item) for item in value]
    if hasattr(value, "__len__") and len(value) != 1:
        return [plain(item) for item in value]
    if type(value).__name__ == "FieldValue":  # only the status is set for a field that failed
        return {"id": value.field_id, "status": value.nvml_return} | (
            {} if value.nvml_return else {"type": value.value_type, "value": int(value.value.ui_val[0])}
        )
    if type(value).__name__ == "Sample":  # cuda.bindings leaves the rest of the union unset
        return {"time": value.time_stamp, "value": int(value.sample_value.ui_val[0])}
    common = getattr(theirs, type(value).__name__, type(value))
    names = [name for name in dir(common) if name != "ptr" and not name.startswith(("_", "from_", "getPtr"))]
    return {name: plain(getattr(value, name)) for name in names}


def ask(nvml, name, variant):
    try:
        return plain(getattr(nvml, name)(*arguments(nvml, name, variant)))
    except (nvml.NvmlError, RuntimeError) as error:
        return f"{type(error).__name__} {getattr(error, 'status', '')}"


for module in (theirs, ours):
    module.init_v2()
for name in QUERIES:
    for variant in range(3):
        has_peer = hasattr(theirs, name) and name not in sys.argv[1:]
        # Readings move, so ours is taken between two of theirs, until one agrees.
        for _ in range(4):
            before, mine, after = (
                ask(m, name, variant) if m is ours or has_peer else None for m in (theirs, ours, theirs)
            )
            if not has_peer or mine in (before, after):
                break
        print(json.dumps([name, variant, has_peer, before if mine == before else after, mine]), flush=True)
