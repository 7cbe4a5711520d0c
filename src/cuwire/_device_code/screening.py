"""Quick looks at source before NVRTC is given it as it is."""

from __future__ import annotations

import os

from cuwire._patterns import pattern
from cuwire.core._caching import directives
from cuwire.core._compiling.cxx import Cxx

TOOLKIT_SIGNS = "cuda_runtime_api.h", "cuda/std/version"
SYSTEM_FOLDERS = "/usr/include", "/usr/local/include"  # their C library is of no use to NVRTC

_LARGE = pattern(
    r"(?:cub|cuda|thrust|cute|cutlass)/(?!std/c(?:assert|float|limits|stddef|stdint))|cooperative_groups|curand_k"
)
_LAYOUT_MACRO = pattern(rb"(?m)^[ \t]*#[ \t]*define[ \t]+(\w++).*?(?:packed|aligned|__align__)")
_AFTER_A_BRACE = pattern(rb"\}\s*+(\w+)")
_LONE_CR = pattern(rb"\r(?!\n)")


def is_large(header: str) -> bool:
    """Whether it is worth precompiling."""
    return bool(_LARGE.match(header))


def is_system(folder: str) -> bool:
    return os.path.normpath(folder) in SYSTEM_FOLDERS


def is_toolkit(folder: str) -> bool:
    return not is_system(folder) and any(os.path.isfile(os.path.join(folder, sign)) for sign in TOOLKIT_SIGNS)


def users_texts(backend: Cxx) -> list[bytes]:
    """The source and the user's headers that it names, whether or not an #if leaves them out."""
    folders = [each for each in backend.options._values("include_path") if not (is_system(each) or is_toolkit(each))]
    first = "".join(f'#include "{each}"\n' for each in backend.options._values("pre_include"))
    source, macros = backend.texts()
    headers = directives.nearby(os.fsencode(first) + source, os.path.dirname(backend.name), folders)
    return [source, macros, *headers]


def include_a_large_header(texts: list[bytes]) -> bool:
    return any(is_large(name[1:-1]) for text in texts for name in directives.included(text))


def have_a_lone_cr(texts: list[bytes]) -> bool:
    """NVRTC would take such a header for one long line, which may be a comment."""
    return any(b"\n" not in text.rstrip() and _LONE_CR.search(text.rstrip()) for text in texts)


def may_be_misread(texts: list[bytes]) -> bool:
    """Whether they seem to have what NVRTC passes over in silence. adapting.is_misread() takes longer, and knows."""
    marked = [text for text in texts if b"packed" in text or b"align" in text]
    attributes = {
        b"__attribute__",
        b"__attribute",
        b"__align__",
        *(name for text in marked for name in _LAYOUT_MACRO.findall(text)),
    }
    has_attribute = bool(marked) and any(not attributes.isdisjoint(_AFTER_A_BRACE.findall(text)) for text in texts)
    return has_attribute or any(b"pop_macro" in text for text in texts)
