"""One run of NVRTC."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from sys import intern

from cuwire.bindings import nvrtc as unchecked
from cuwire.bindings._errors import program_log
from cuwire.bindings.checked import NVRTCError, nvrtc
from cuwire.core._resource import Resource
from cuwire.pathfinder._headers import compiler_include_dirs
from cuwire.pathfinder._libraries import library_path

PCH_STATUSES = {"NVRTC_SUCCESS": "created", "NVRTC_ERROR_NO_PCH_CREATE_ATTEMPTED": "not_attempted"}
UNRESTRICT = [b"--no-cache", b"--minimal", b"-Xnvvm=-Xopt", b"-Xnvvm=-nvptx-kernel-params-restrict=0"]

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
    """NVRTC leaves --restrict on for the whole process, which breaks other kernels whose arguments overlap.

    So such a compile runs alone, and an empty one then switches it off.
    """
    with _turns:
        _turns.wait_for(lambda: not _running)
        try:
            yield
        finally:
            with suppress(NVRTCError), Unit("", "unrestrict") as unit:
                nvrtc.nvrtcCompileProgram(unit.handle, len(UNRESTRICT), UNRESTRICT)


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

    def __init__(self, source: str, name: str) -> None:
        self.source = source
        try:
            self.handle = nvrtc.nvrtcCreateProgram(source, name, 0, None, None)
        except BaseException:
            self._claim()
            raise

    def _free(self) -> None:
        nvrtc.nvrtcDestroyProgram(self.handle)

    def compile(self, flags: list[bytes], expressions: Sequence[str | bytes]) -> None:
        for expression in expressions:
            nvrtc.nvrtcAddNameExpression(self.handle, expression)
        with _restricted() if b"--restrict" in flags else _unrestricted():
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
        return program_log(self.handle)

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
