"""What NVRTC's log leaves out: why it can't read or find a file, and where in Python a line is."""

from __future__ import annotations

import linecache
import os
import re
import traceback
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import cuwire
from cuwire.core._caching import files
from cuwire.core._compiling import architectures
from cuwire.core._program_options import option_for

if TYPE_CHECKING:
    from cuwire.core._compiling.cxx import Cxx

MAX_PLACES = 5
CONTEXT = 20  # lines on each side, which tell equal lines apart

_ERROR = re.compile(r"^(.+)\(([0-9]{1,9})\): (?:catastrophic )?error\b.*(?:\n(.*)\n([ \t]*)\^)?", re.MULTILINE)
_ASSEMBLY = re.compile(r"\b(?:__)?asm(?:__)?\b")
_PASTED_MACRO = re.compile('^[ \t]*#[ \t]*define\\b[^\n/"]*?([\xa0\u2018\u2019\u201c\u201d])', re.MULTILINE)
_WRITTEN_FOR_NVCC = re.compile(
    r'cannot open source file "(?:[a-z_]+|(?:assert|float|limits|math|std[a-z]+|string|time|unistd)\.h)"'
    r'|identifier "(?:uint|u?int\d+_t|INFINITY|NAN|(?:FLT|DBL|U?INT)_[A-Z]+|M_PI)" is undefined|not allowed in JIT mode'
)
_FLAG = re.compile(r"(?<![\w/.-])--?[a-z][\w-]+(?: \(-[\w-]+\))?")
_PROSE = re.compile(r"^(?:nvrtc: |Remark: |.*?\([0-9]+\): (?:catastrophic )?(?:error|warning)).*", re.MULTILINE)
_OURS = os.path.join(os.path.dirname(cuwire.__file__), "")


def explained(message: str, backend: Cxx) -> str:
    found = hints(message, backend.source, backend.name)
    if "--gpu-architecture" in message:
        found.append(architectures.advice(backend.options._arch()))
    if not backend.takes_host_code and _WRITTEN_FOR_NVCC.search(message):
        found.append(
            "Program passes source to NVRTC as it is. cuwire.compile() takes host code and standard headers too."
        )
    message = with_our_options(message)
    return "\n".join([message.rstrip(), *found]) if found else message


def with_our_options(log: str) -> str:
    """NVRTC names its flags. The lines of source that it shows are left alone."""
    return _PROSE.sub(lambda line: _FLAG.sub(lambda flag: option_for(flag[0].split()[0]) or flag[0], line[0]), log)


def hints(log: str, source: str, name: str) -> list[str]:
    errors = _ERROR.findall(log)
    found = list(dict.fromkeys(hint for error in errors[:MAX_PLACES] for hint in _of_saving(*error)))[:1]
    if not found and "unrecognized token" in log and (macro := _PASTED_MACRO.search(source)):  # the caret is at its use
        found.append(_stray(name, source.count("\n", 0, macro.end()) + 1, macro[1]))
    if "ptxas application ptx input" in log and "Parsing error" in log and not _ASSEMBLY.search(source):
        found.append("If a folder's name has a \", rename it: ptxas can't read such a path in line information.")
    if "Unresolved extern function" in log and "as a host function" not in log:
        found.append(
            "If another file defines it, compile both with relocatable_device_code=True and use a core.Linker."
        )
    if not os.path.isfile(name):
        lines = [line.strip() for line in source.split("\n")]
        numbers = dict.fromkeys(int(number) for file, number, _, _ in errors if file == name)
        places = ((number, _in_python(lines, number - 1)) for number in list(numbers)[:MAX_PLACES])
        found += [f"{name}({number}) is {place}" for number, place in places if place]
    return found


def _of_saving(file: str, number: str, shown: str, indent: str) -> Iterator[str]:
    """NVRTC reads headers itself. `indent` leads to the byte at fault in the line that is shown."""
    with suppress(OSError):
        if b"\0" in files.read(file):
            yield f"{file} has NUL characters, so it is UTF-16 or is not text: save it as UTF-8."
            return
    character = shown.encode(errors="replace")[len(indent) :].decode(errors="ignore")[:1]
    if character == "\ufeff":
        yield f"{file}({number}) has a byte-order mark, which NVRTC can't read: save the file as UTF-8 without one."
    elif character == "\ufffd":
        yield f"{file}({number}) has a byte that is not UTF-8, outside a comment: save the file as UTF-8."
    elif character and not (character.isalnum() or " " <= character <= "~" or character == "\t"):
        yield _stray(file, int(number), character)


def _stray(file: str, number: int, character: str) -> str:
    title = unicodedata.name(character, "a control character").lower()
    return f"{file}({number}) has U+{ord(character):04X} ({title}), which C++ doesn't allow there: type it again."


def _in_python(lines: list[str], index: int) -> str | None:
    """Looks for the line in the callers' files. dedent() leaves its text as it was, and an f-string mostly does."""
    if not 0 <= index < len(lines) or not lines[index]:
        return None
    near = [(at - index, lines[at]) for at in range(max(index - CONTEXT, 0), min(index + CONTEXT + 1, len(lines)))]
    scores = {}
    for path in {frame.f_code.co_filename for frame, _ in traceback.walk_stack(None)}:
        written = [] if path.startswith(_OURS) else linecache.getlines(path)
        for at in (at for at, line in enumerate(written) if _holds(line, lines[index])):
            beside = ((written[at + step], text) for step, text in near if text and 0 <= at + step < len(written))
            scores[f'in File "{path}", line {at + 1}'] = sum(_holds(line, text) for line, text in beside)
    best = max(scores.values(), default=0)
    places = [place for place, score in scores.items() if score == best]
    return places[0] if len(places) == 1 else None


def _holds(line: str, text: str) -> bool:
    """Whether a line of Python has just that text, or has it between quotes."""
    before, found, after = line.partition(text)
    before, after = before.rstrip(), after.lstrip().removeprefix("\\n")
    return bool(found) and before[-1:] in "\"'" and after[:1] in "\"'"
