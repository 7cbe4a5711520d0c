"""Tells whether any of NVIDIA's three packages is in this process, by files and not by names."""

import re
import sys
from pathlib import Path

REFERENCE = re.compile(r"/\S*/cuda/(?:bindings|core|pathfinder)/\S+")


def reference_files():
    imported = [
        vars(module).get("__file__") or "" for module in list(sys.modules.values()) if hasattr(module, "__dict__")
    ]
    found = REFERENCE.findall("\n".join([*map(str, imported), Path("/proc/self/maps").read_text()]))
    return sorted({path for path in found if not re.search(r"/(numba|cupy\w*|torch)/cuda/", path)})
