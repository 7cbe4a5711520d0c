"""Quick looks at source before NVRTC is given it as it is."""

from __future__ import annotations

import os

from cuwire._patterns import pattern
from cuwire.core._caching import directives
from cuwire.core._caching.headers import users_folders
from cuwire.core._compiling.cxx import Cxx

_LARGE = pattern(
    r"(?:cub|cuda|thrust|cute|cutlass)/(?!std/c(?:assert|float|limits|stddef|stdint))|cooperative_groups|curand_k"
)
_LAYOUT_MACRO = pattern(rb"(?m)^[ \t]*#[ \t]*define[ \t]+(\w++).*?(?:packed|aligned|__align__)")
_AFTER_A_BRACE = pattern(rb"\}\s*+(\w+)")
_LONE_CR = pattern(rb"\r(?!\n)")
_HALF_A_CHARACTER = pattern(rb"\\(?<=[\x81-\xfe]\\)[ \t\r]*\n")


def is_large(header: str) -> bool:
    """Whether it is worth precompiling."""
    return bool(_LARGE.match(header))


def users_texts(backend: Cxx) -> list[bytes]:
    """The source and the user's headers that it names, whether or not an #if leaves them out."""
    folders = users_folders(backend.options._values("include_path"))
    first = "".join(f'#include "{each}"\n' for each in backend.options._values("pre_include"))
    source, macros = backend.texts()
    headers = directives.nearby(os.fsencode(first) + source, os.path.dirname(backend.name), folders)
    return [source, macros, *headers]


def include_a_large_header(texts: list[bytes]) -> bool:
    return any(is_large(name[1:-1]) for text in texts for name in directives.included(text))


def have_false_line_ends(texts: list[bytes]) -> bool:
    """NVRTC would take a header with CR alone for one line, and may take half a character for a continuation."""
    return any(
        (b"\n" not in text.rstrip() and _LONE_CR.search(text.rstrip())) or _HALF_A_CHARACTER.search(text)
        for text in texts
    )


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
