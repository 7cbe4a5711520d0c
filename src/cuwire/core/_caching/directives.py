"""Reads from C++ text which files it names or asks about, and whether it reads the clock."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from cuwire._patterns import pattern
from cuwire.core._caching import files

MAX_ASKERS = 32  # __has_include and the macros that wrap it, each of which takes a pass
MAX_PIECES = 5  # with no bound, any source that has many names of one letter could spell a builtin
_BUILTINS = b"__DATE__", b"__TIME__", b"__TIMESTAMP__", b"__has_include", b"__has_include_next", b"__has_embed"

# What is left open runs to the end. Failing to match it would scan the rest again for each such start.
_CONTINUATION = pattern(rb"\\[ \t]*\r?\n")
_COMMENT = pattern(  # and, in its first group, a literal that could have the look of one
    rb"""(\b(?:u8|[uUL])?R"([^\s()\\]{0,16})\((?s:.*?)(?:\)\2"|\Z)|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)')"""
    rb"""|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"""
)
_HASH = rb"^[^\S\n]*(?:#|%:)[^\S\n]*"
_UNREPEATABLE = pattern(rb"\b__(?:DATE|TIME|TIMESTAMP)__\b|\b__has_embed\b|" + _HASH + rb"embed\b", re.M)
_CONDITION_OR_MACRO = pattern(_HASH + rb"(?:(?:el)?if\b|define[ \t]+(\w+)(?:\(([^)\n]*)\))?)(.*)", re.M)
_INCLUDE = pattern(_HASH + rb"""include(?:_next)?\b[ \t]*("[^"\n]+"|<[^>\n]+>)?""", re.M)
_ASKS_OF_FILES = pattern(_HASH + rb"""(?:include|(?:el)?if.*(?:include|\([ \t]*[<"])|define.*__has_include)""", re.M)
_NAME = pattern(rb""""[^"]+"|<[^>]+>""")


def is_repeatable(text: bytes) -> bool:
    """False if it uses the date or the time, or embeds a file."""
    is_suspect = b"__DATE__" in text or b"__TIME" in text or b"embed" in text
    return not (is_suspect and _UNREPEATABLE.search(_code(text)))


def may_paste_a_builtin(texts: Sequence[bytes]) -> bool:
    """Whether ## could join their words into __TIME__, __has_include or the like, which would then go unseen."""
    if not any(b"##" in text for text in texts):
        return False
    words = set().union(*(_words(_code(text)) for text in texts)) - set(_BUILTINS)

    def is_spelled(name: bytes, pieces: int) -> bool:
        cuts = (cut for cut in range(1, len(name)) if name[:cut] in words)
        return name in words or (pieces > 1 and any(is_spelled(name[cut:], pieces - 1) for cut in cuts))

    return any(is_spelled(name, MAX_PIECES) for name in _BUILTINS)


def may_include(text: bytes) -> bool:
    return b"include" in _CONTINUATION.sub(b"", text)


def names_files(text: bytes) -> bool:
    """Whether it includes one, or may ask whether one exists."""
    return bool(_ASKS_OF_FILES.search(_code(text)))


def nearby(source: bytes, source_dir: str, search_path: Sequence[str] = ()) -> list[bytes]:
    """The name and text of each header that is found, whether or not an #if leaves it out."""
    found, seen, pending = [], set(), [(source_dir, source)]
    for folder, text in pending:  # it grows
        names = included(text)
        with suppress(files.Unknowable):
            names += sorted(tested([text]))
        for name in names:
            folders = [folder, *search_path] if name.startswith(('"', "</")) else search_path
            paths = (os.path.join(each, name[1:-1]) for each in folders)
            path = next((each for each in paths if files.kind(each) == "file"), "")
            if path and os.path.realpath(path) not in seen:
                seen.add(os.path.realpath(path))
                with suppress(OSError):
                    pending.append((os.path.dirname(path), header := files.read(path)))
                    found += [os.fsencode(name), header]
    return found


def included(text: bytes) -> list[str]:
    """The names in #include lines, with their quotes or brackets. One that a macro gives is empty."""
    return [os.fsdecode(name) for name in _INCLUDE.findall(_code(text))] if b"include" in text else []


def tested(texts: Sequence[bytes]) -> set[str]:
    """The names given to __has_include, or to macros that wrap it, with their quotes or brackets."""
    names: set[bytes] = set()
    askers = [b"__has_include", b"__has_include_next"]
    lines_of = cache(lambda text: _CONDITION_OR_MACRO.findall(_code(text)))
    for asker in askers:  # it grows
        lines = (line for text in texts if asker in text for line in lines_of(text) if asker in line[2])
        for macro, parameters, body in lines:
            hidden, passed_on = _words(parameters), (b"", parameters.strip())
            for argument in _arguments(asker, body):
                if _NAME.fullmatch(argument) and hidden.isdisjoint(_words(argument)):
                    names.add(argument)
                elif macro and argument in passed_on:
                    askers += [macro] if macro not in askers else []
                else:
                    raise files.Unknowable(f"a macro makes the name in {os.fsdecode(asker)}({os.fsdecode(argument)})")
            if len(askers) > MAX_ASKERS:
                raise files.Unknowable("too many macros wrap __has_include")
    return set(map(os.fsdecode, names))


def _arguments(asker: bytes, body: bytes) -> list[bytes]:
    uses = re.findall(rb"(\bdefined\s*+(?:\(\s*+)?)?\b" + asker + rb"\b\s*(?:\(([^)]*))?", body)
    return [argument.strip() for is_only_defined, argument in uses if not is_only_defined]


def _words(text: bytes) -> set[bytes]:
    return set(re.findall(rb"\w+", text))


def _code(text: bytes) -> bytes:
    joined = _CONTINUATION.sub(b"", text.removeprefix(b"\xef\xbb\xbf"))
    return _COMMENT.sub(lambda found: found[1] or b" ", joined)
