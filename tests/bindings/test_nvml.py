"""NVML's read-only queries on a real GPU, beside cuda.bindings."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cuwire.bindings import nvml
from support.reference import needs_reference

HERE = Path(__file__).parent
QUERIES = set((HERE / "nvml_queries.txt").read_text().splitlines()[1:])

# cuda.bindings gives the library one byte of its stack for this text.
UNSAFE_THERE = ["device_get_gsp_firmware_version"]
# For an instance that doesn't exist, cuda.bindings returns an empty struct.
FAILS_ONLY_HERE = {"vgpu_instance_get_metadata"}
# Readings that may never be the same twice. Only their types and statuses are compared.
MOVING = {
    *("device_get_field_values", "device_get_pcie_throughput", "device_get_samples", "device_get_power_usage"),
    *("device_get_total_energy_consumption", "device_get_process_utilization", "device_get_processes_utilization_info"),
    "device_get_bar1_memory_info",  # which other processes move up and down
}


def test_the_list_has_every_query_and_nothing_that_changes_a_device():
    """What needs an event set or a sample to exist is left to core.system's tests and the recording library."""
    functions = {name for name in nvml.__all__ if name.islower() and not name.endswith("_dtype")}
    reading = {name for name in functions if re.search(r"(^|_)(get|is|query)_", name)}
    assert {name for name in reading - QUERIES if not name.startswith(("event_set_", "gpm_"))} == set()
    assert QUERIES - reading == {"device_on_same_board", "device_read_prm_counters_v1", "error_string"}


def shape(value):
    if isinstance(value, dict):
        return {key: item if key in ("id", "status", "type") else shape(item) for key, item in value.items()}
    if isinstance(value, list):
        return sorted({repr(shape(item)) for item in value})
    return value if isinstance(value, str) and "Error" in value else type(value).__name__


@pytest.mark.gpu("NVML is not simulated")
@needs_reference
def test_every_query_agrees_with_the_reference_or_fails_as_it_does():
    command = [sys.executable, HERE / "nvml_on_a_gpu.py", *UNSAFE_THERE]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-500:] + done.stderr
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert {name for name, *_ in rows} == QUERIES
    assert len({name for name, *_, mine in rows if "Error" not in str(mine)[:40]}) > 80
    different = [(name, theirs, mine) for name, _, compared, theirs, mine in rows if compared and theirs != mine]
    different = [row for row in different if row[0] not in MOVING or shape(row[1]) != shape(row[2])]
    assert [row for row in different if row[0] not in FAILS_ONLY_HERE or "Error" not in row[2]] == []
