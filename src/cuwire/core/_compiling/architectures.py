"""What to compile for, when NVRTC doesn't know a device."""

import re

from cuwire.bindings.checked import nvrtc

OLDEST = {12: 50, 13: 75}  # by the toolkit's major version. Asking NVRTC would load it, which a cache hit must not


def number(arch: str) -> int:
    found = re.search(r"_([0-9]{1,9})", arch)
    return int(found[1]) if found else 0


def needs_toolkit_12(arch: str) -> bool:
    return OLDEST[12] <= number(arch) < OLDEST[13]


def nearest(arch: str) -> str | None:
    """The newest PTX that a device can run, if NVRTC is too old to make machine code for it."""
    known = list(nvrtc.nvrtcGetSupportedArchs())
    older = [each for each in known if each < number(arch)]
    return f"compute_{max(older)}" if older and number(arch) not in known else None


def advice(arch: str) -> str:
    known = ", ".join(f"sm_{each}" for each in nvrtc.nvrtcGetSupportedArchs())
    text = "The arch is {!r}, and NVRTC {}.{} has {}.".format(arch, *nvrtc.nvrtcVersion(), known)
    if needs_toolkit_12(arch) and nvrtc.nvrtcVersion() >= (13, 0):
        return f"{text} That needs CUDA 12: install cuwire with its extra, cuwire[cu12], and set CUWIRE_CUDA_MAJOR=12."
    return text
