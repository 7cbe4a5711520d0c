"""Finds libdevice, the mathematical functions that NVVM IR calls."""

import os

from cuwire.pathfinder._libraries import library_path
from cuwire.pathfinder._roots import WHEELS, roots

NAME = "libdevice.10.bc"
FOLDERS = ("libdevice", "nvvm/libdevice", "lib/nvidia-cuda-toolkit/libdevice")  # the last is Debian's


def libdevice_path() -> str:
    """The copy that came with NVVM, or else a toolkit's."""
    home = os.path.dirname(os.path.dirname(os.path.realpath(library_path("nvvm"))))
    places = [home, *(root.path for root in roots() if root.found_via != WHEELS)]
    for path in (os.path.join(place, folder, NAME) for place in places for folder in FOLDERS):
        if os.path.isfile(path):
            return path
    raise FileNotFoundError(
        f"{NAME} was not found below {', '.join(places)}. It comes with NVVM: install cuwire with its cu12 or cu13 "
        "extra, or set CUDA_HOME to a toolkit."
    )
