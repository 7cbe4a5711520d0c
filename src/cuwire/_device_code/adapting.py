"""Compiles source that NVRTC refuses as it is, in as many rounds as it takes. Most sources take one."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from cuwire._device_code import dialect, doubts, explaining, prelude
from cuwire._device_code.blame import Blame
from cuwire._device_code.brackets import Bracketed
from cuwire._device_code.declarations import parse
from cuwire._device_code.headers import STAND_INS, Search, table
from cuwire._device_code.messages import Message, joined, messages
from cuwire._device_code.outline import Outline
from cuwire._device_code.preprocessor import Guess, Malformed, Preprocessor, Setting, Source
from cuwire._device_code.rendering import Rendering, as_logged
from cuwire._device_code.screening import is_large
from cuwire._device_code.selection import Selection
from cuwire._device_code.tokens import line_mark, tokens
from cuwire.bindings import nvrtc
from cuwire.bindings.checked import NVRTCError
from cuwire.core._caching import files
from cuwire.core._compiling.backend import Compiled
from cuwire.core._compiling.cxx import Cxx

MAX_ROUNDS = 64
MAX_LEARNED = 4096
FAILED = nvrtc.nvrtcResult.NVRTC_ERROR_COMPILATION
GUESSES = "<cuwire guess>"
PREFIX = "<cuwire headers>"  # the text up to the last of the libraries' headers, which may then be precompiled

# What nvcc and its host compiler define, and NVRTC doesn't. Only the user's own conditions see them.
ASSUMED = {
    **dict.fromkeys(("__NVCC__", "__linux__", "__linux", "__unix__", "__unix", f"__{os.uname().machine}__"), 1),
    **dict.fromkeys(("__SIZEOF_POINTER__", "__SIZEOF_LONG__", "__SIZEOF_LONG_LONG__", "__SIZEOF_SIZE_T__"), 8),
    **dict.fromkeys(("__BYTE_ORDER__", "__ORDER_LITTLE_ENDIAN__"), 1234),
    "__ORDER_BIG_ENDIAN__": 4321,
    "__CHAR_BIT__": 8,
    "__SIZEOF_INT__": 4,
    "__SIZEOF_INT128__": 16,
    "__GNUC__": 12,
    "__GNUC_MINOR__": 2,
    "__GNUC_PATCHLEVEL__": 0,
}
_STANDARDS = {"03": 199711, "11": 201103, "14": 201402, "17": 201703, "20": 202002, "23": 202302}
_UNFOLDED = re.compile("dynamic initialization is not supported|must have a constant value")

_learned: dict[tuple[str, int], bool] = {}  # from wrong guesses, for the next compile too: it checks them again


class Text(NamedTuple):
    """What NVRTC is given."""

    source: str
    headers: dict[str, str]  # in memory
    folders: list[str]
    std: str | None  # if the options leave it open


def lacks_a_header(backend: Cxx) -> bool:
    """Whether NVRTC would stop at an #include. It can take seconds to find that out for itself."""
    search = _search(backend)
    with suppress(Malformed, ValueError, OSError):
        preprocessor = Preprocessor(search, _setting(backend, {}))
        return any(search.has_replaced for _ in preprocessor.walk(_source(backend)))
    return False


def is_misread(backend: Cxx) -> bool:
    """Whether NVRTC would pass over something that changes a type or a value."""
    search = _search(backend)
    with suppress(Malformed, ValueError, OSError):
        preprocessor = Preprocessor(search, _setting(backend, {}))
        text = Bracketed([each.text for each in preprocessor.tokens(_source(backend))])
        return preprocessor.has_restored_a_macro or any(dialect.trailing_attributes(text))
    return False


def words_of(backend: Cxx) -> list[str]:
    """The source and the user's headers, preprocessed."""
    preprocessor = Preprocessor(_search(backend), _setting(backend, ASSUMED))
    return [each.text for each in preprocessor.tokens(_source(backend))]


def adapted(
    backend: Cxx, names: list[str], run: Callable[[Text], Compiled], is_module_plain: Callable[[], bool]
) -> Compiled:
    """An instance may need adapting where its module did not. It must then take the same branches."""
    start = files.begin()
    search = _search(backend)
    try:
        adaptation = Adaptation(backend, names, search, assumed := ASSUMED)
        if names and adaptation.preprocessor.has_assumed and is_module_plain():
            adaptation = Adaptation(backend, names, search, assumed := {})
        for _ in range(MAX_ROUNDS):
            try:
                compiled = run(adaptation.write())
                adaptation.blame.check_calls(compiled)
            except NVRTCError as error:
                if error.status != FAILED:
                    raise
                found = messages(str(error).partition("\n")[2])
                if adaptation.corrects_guesses(found):
                    adaptation = Adaptation(backend, names, search, assumed)
                elif not adaptation.mends(found):
                    raise failure(adaptation.explained(found)) from None
            else:
                _check_doubts(adaptation, backend, names, assumed)
                log = joined(list(adaptation.about_the_user(messages(compiled.log))))
                return compiled._replace(log=log, inputs=_inputs(search, compiled.inputs, start))
    except Malformed as error:
        raise failure(f"{error}\n") from None
    raise failure(
        f"what device code needs was not settled in {MAX_ROUNDS} compiles, which is the limit\n{joined(found)}"
    )


def _check_doubts(usual: Adaptation, backend: Cxx, names: list[str], assumed: dict[str, int]) -> None:
    undefined = backend.options._values("undefine_macro")

    def read(turned: list[Guess]) -> doubts.Reading:
        each = Adaptation(backend, names, usual.search, assumed, turned) if turned else usual
        kept = Selection(each.outline, Counter(), each.wanted, False).kept_words
        return doubts.Reading(kept, list(doubts.doubts_in(each.preprocessor, undefined)))

    if any(doubts.doubts_in(usual.preprocessor, undefined)):
        doubts.check(read)


def failure(log: str) -> NVRTCError:
    return NVRTCError(f"nvrtcCompileProgram failed with {FAILED.name}:\n{log}", FAILED)


class Adaptation:
    """One reading of the source. It holds for as long as its guesses do. Those in `turned` go the other way."""

    def __init__(
        self, backend: Cxx, names: list[str], search: Search, assumed: dict[str, int], turned: Iterable[Guess] = ()
    ) -> None:
        self.search, setting = search, _setting(backend, assumed)
        setting.learned = {**setting.learned, **{guess.key: not guess.is_true for guess in turned}}
        self.preprocessor = preprocessor = Preprocessor(search, setting)
        self.option_macros = {next(tokens(each)).text for each in setting.macros if each.strip()}
        self.tokens = preprocessor.tokens(_source(backend))
        self.wanted = [each.text for name in names for each in preprocessor.macros.expand(tokens(f"{name};"))]
        words = [each.text for each in self.tokens]
        self.outline = Outline(
            words,
            parse(words),
            lambda each: os.path.dirname(self.place(each.start)[0]) == STAND_INS,
            bool(backend.options.device_as_default_execution_space),
        )
        self.blame = Blame(self.outline, self.place, is_lenient=search.has_replaced)
        self.guesses = [guess for gap in preprocessor.gaps for guess in gap.guesses]
        self.written_out = set(preprocessor.macros.counting)  # NVRTC would not count the uses that are left out
        self.lacking: set[str] = set()
        self.folds = False

    def place(self, index: int) -> tuple[str, int]:
        return self.preprocessor.place(self.tokens[index].start)

    def write(self) -> Text:
        preprocessor, search = self.preprocessor, self.search
        self.selection = selection = Selection(self.outline, Counter(self.blame.failures), self.wanted, self.folds)
        self.needs = needs = prelude.Needs(selection, search, self.lacking)
        taken = self.outline.taken_names() | self.option_macros
        insertions: dict[int, str] = {}
        count = 0
        for gap in preprocessor.gaps:
            tests = [_test(guess, count + number) for number, guess in enumerate(gap.guesses, 1)]
            insertions[gap.offset] = insertions.get(gap.offset, "") + needs.text() * (gap is preprocessor.opening)
            insertions[gap.offset] += "".join(tests)
            count += len(tests)
        insertions[0] = prelude.c_library(taken) + insertions[0]
        edits = dict(dialect.edits(self.tokens, self.outline.may_be_own)) | selection.edits | needs.edits()
        self.rendering = Rendering(preprocessor, self.tokens, edits, insertions, self.written_out)
        text, libraries = self.rendering.text, [*preprocessor.libraries, *needs.headers]
        headers = dict(self._for_libraries(prelude.types(taken))) if libraries else {}
        if any(map(is_large, libraries)):
            end = self.rendering.after_insertion[preprocessor.gaps[-1].offset]
            text, headers[PREFIX] = f'#include "{PREFIX}"\n{text[end:]}', text[:end]
        return Text(text, headers, search.wheels, "c++20" if dialect.needs_cxx20(selection.kept_words) else None)

    def _for_libraries(self, types: dict[str, str]) -> Iterator[tuple[str, str]]:
        """Headers that NVRTC is given in memory."""
        lists = table("headers")
        for name in lists["standard"].split():
            if not self.search.has_own(name) and name not in (
                "version",
                "compare",
                "concepts",
            ):  # these are asked about
                yield name, prelude.for_libraries(name)
        own = "|".join(types)
        forms = rf"typedef [\w ]+ (?:{own})|using (?:{own}) *= *[\w ]+|_LIBCUDACXX_ADDITIONAL_INTS\([0-9]+\)"
        definition = re.compile(rf"^[ \t]*(?:{forms});", re.MULTILINE)
        for name in lists["own_integers"].split():
            if path := self.search.in_library(name):
                yield name, line_mark(1, path) + definition.sub("", self.search.read(path))

    def corrects_guesses(self, found: list[Message]) -> bool:
        wrong = [
            self.guesses[each.line - 1] for each in found if each.file == GUESSES and each.line <= len(self.guesses)
        ]
        if len(_learned) > MAX_LEARNED:
            _learned.clear()
        _learned.update({guess.key: not guess.is_true for guess in wrong})
        return bool(wrong)

    def mends(self, found: list[Message]) -> bool:
        """Gives up what failed and may be host code. False if there is nothing of that kind."""
        errors = [each for each in found if each.kind == "error"]
        if not self.folds and any(_UNFOLDED.search(each.words) for each in errors):
            self.folds = True
            return True
        lacking = set(filter(None, map(self.needs.lacked, errors)))
        self.lacking |= lacking
        blamed, unclear = [], set()
        for error in errors:
            for group in self.rendering.tokens_at(error.file, error.line, error.column):
                kept = [at for at in group if self.selection.edits.get(at) != ""] or [group[-1]]
                start = self.tokens[kept[0]].start
                if len(kept) > 1 and start not in self.written_out and self.blame.straddles(kept[0], kept[-1]):
                    unclear.add(start)
                else:
                    blamed.append((kept[-1], error))
        self.written_out |= unclear
        return bool(lacking or unclear) or self.blame.gives_up(blamed, self.selection)

    def explained(self, found: list[Message]) -> str:
        return explaining.explained(list(self.about_the_user(found)), self.blame, self.selection)

    def about_the_user(self, found: list[Message]) -> Iterator[Message]:
        """Without the warnings that come from stand-ins, from libraries, or from code's being left out."""
        users = {as_logged(file) for file in self.preprocessor.names if os.path.dirname(file) != STAND_INS}
        for each in found:
            groups = self.rendering.tokens_at(each.file, each.line, each.column) if each.kind == "warning" else ()
            is_ours = any(self.blame.is_our_doing(group[-1], each, self.selection) for group in groups)
            is_of_a_test = "\n  #if " in each.text
            if each.kind != "warning" or (each.file in users and not is_ours and not is_of_a_test):
                yield each


def _test(guess: Guess, number: int) -> str:
    """An unknown directive is an error, and unlike #error it lets the compiler go on to the other tests."""
    is_wrong = f"!({guess.condition})" if guess.is_true else guess.condition
    return f"{line_mark(guess.line, guess.file)}#if {is_wrong}\n{line_mark(number, GUESSES)}#wrong\n#endif\n"


def _search(backend: Cxx) -> Search:
    return Search(backend.options._values("include_path"), backend.library_dirs())


def _source(backend: Cxx) -> Source:
    text = backend.source.replace("\r\n", "\n")
    return Source(text, backend.name, backend.file, backend.options._values("pre_include"))


def _setting(backend: Cxx, assumed: dict[str, int]) -> Setting:
    options, (major, minor) = backend.options, nvrtc.nvrtcVersion()[1:]
    undefined = options._values("undefine_macro")
    defined = (each.partition("=") for each in options._values("define_macro"))
    macros = [f"{name} {value if equals else 1}" for name, equals, value in defined if name not in undefined]
    likely = {
        **dict.fromkeys(("__CUDACC__", "__CUDACC_RTC__", "__LP64__", "__STDC__", "NULL", "assert", "__has_include"), 1),
        **dict.fromkeys(("__device__", "__host__", "__global__", "__forceinline__", "__CUDA_RUNTIME_H__"), 1),
        **dict.fromkeys(("__DRIVER_TYPES_H__", "__VECTOR_TYPES_H__"), 1),
        **dict.fromkeys(("CUDA_VERSION", "CUDART_VERSION"), 1000 * major + 10 * minor),
        "__CUDA_ARCH__": 10 * int(re.sub(r"\D", "", options._arch()) or 0),
        "__CUDACC_VER_MAJOR__": major,
        "__CUDACC_VER_MINOR__": minor,
        "__cplusplus": _STANDARDS.get(str(options.std)[-2:], _STANDARDS["17"]),
    }
    return Setting(
        macros, {name: value for name, value in assumed.items() if name not in undefined}, likely, dict(_learned)
    )


def _inputs(search: Search, compilers: files.Inputs | None, start: int) -> files.Inputs | None:
    """What NVRTC read, and what was read here."""
    with suppress(files.Unknowable, OSError):
        if compilers is not None:
            ours = files.record(search.texts, search.tried, (), start)
            return {"read": compilers["read"] | ours["read"], "kinds": compilers["kinds"] | ours["kinds"]}
    return None
