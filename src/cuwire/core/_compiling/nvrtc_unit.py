"""One run of NVRTC."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from sys import intern

from cuwire._ownership.closing import Resource
from cuwire.bindings import nvrtc as unchecked
from cuwire.bindings._catalogue import NVRTC
from cuwire.bindings._errors import program_log
from cuwire.bindings.checked import NVRTCError, nvrtc
from cuwire.core._compiling.forking import no_fork
from cuwire.pathfinder._headers import compiler_include_dirs
from cuwire.pathfinder._libraries import library_path

PCH_STATUSES = {"NVRTC_SUCCESS": "created", "NVRTC_ERROR_NO_PCH_CREATE_ATTEMPTED": "not_attempted"}
# NVRTC leaves --restrict on for the whole process, whoever set it, which breaks later kernels whose arguments overlap.
# So each other compile switches it off. The option is undocumented.
UNRESTRICT = [b"-Xnvvm=-Xopt", b"-Xnvvm=-nvptx-kernel-params-restrict=0"]
NO_CACHE, NO_CACHE_SINCE = b"--no-cache", (12, 9)  # earlier releases have no cache, and refuse the option

_dirs_by_library: dict[str, list[str]] = {}
_running: list[None] = []  # an item for each compile without --restrict
_turns = threading.Condition()


def toolkit_dirs() -> list[str]:
    library = library_path("nvrtc")
    if library not in _dirs_by_library:
        _dirs_by_library[library] = compiler_include_dirs()
    return _dirs_by_library[library]


@contextmanager
def _restricted() -> Iterator[None]:
    """Such a compile runs alone. An empty one then switches the option off, for the sake of other libraries."""
    with _turns:
        _turns.wait_for(lambda: not _running)
        try:
            yield
        finally:
            with suppress(NVRTCError), Unit("", "unrestrict") as unit:
                unit.run([NO_CACHE, b"--minimal", *UNRESTRICT])


@contextmanager
def _unrestricted() -> Iterator[None]:
    with _turns:
        _running.append(None)
    try:
        yield
    finally:
        with _turns:
            _running.pop()
            _turns.notify_all()


class Unit(Resource):
    __slots__ = ("handle", "source")

    def __init__(self, source: str, name: str, headers: Mapping[str, str] | None = None) -> None:
        self.source, headers = source, headers or {}
        try:
            self.handle = nvrtc.nvrtcCreateProgram(source, name, len(headers), [*headers.values()], [*headers])
        except BaseException:
            self._claim()
            raise

    def _free(self) -> None:
        nvrtc.nvrtcDestroyProgram(self.handle)

    def compile(self, flags: list[bytes], expressions: Sequence[str | bytes]) -> None:
        for expression in expressions:
            nvrtc.nvrtcAddNameExpression(self.handle, expression)
        is_restricted = b"--restrict" in flags
        with no_fork(), _restricted() if is_restricted else _unrestricted():
            self.run(flags if is_restricted else flags + UNRESTRICT)

    def run(self, flags: list[bytes]) -> None:
        if NO_CACHE in flags and nvrtc.nvrtcVersion() < NO_CACHE_SINCE:
            flags = [flag for flag in flags if flag != NO_CACHE]
        nvrtc.nvrtcCompileProgram(self.handle, len(flags), flags)

    def lowered(self, expression: str | bytes) -> bytes:
        return nvrtc.nvrtcGetLoweredName(self.handle, expression)

    def output(self, kind: str) -> bytes:
        """The "ptx", "cubin" or "ltoir"; empty if the options did not make it."""
        buffer = bytearray(getattr(nvrtc, intern(f"nvrtcGet{kind.upper()}Size"))(self.handle))
        if buffer:
            getattr(nvrtc, intern(f"nvrtcGet{kind.upper()}"))(self.handle, buffer)
        return bytes(buffer)

    def log(self) -> str:
        return program_log(NVRTC, self.handle)

    def pch_status(self) -> str:
        """The value of a PCHStatusType."""
        (status,) = unchecked.nvrtcGetPCHCreateStatus(self.handle)
        return PCH_STATUSES.get(status.name, "failed")

    def grow_pch_heap(self) -> bool:
        """Makes room for this unit's precompiled header, if lack of room is why it was not made."""
        (status,) = unchecked.nvrtcGetPCHCreateStatus(self.handle)
        if status != unchecked.nvrtcResult.NVRTC_ERROR_PCH_CREATE_HEAP_EXHAUSTED:
            return False
        nvrtc.nvrtcSetPCHHeapSize(nvrtc.nvrtcGetPCHHeapSizeRequired(self.handle))
        return True
