"""One run of NVRTC."""

from collections.abc import Sequence
from functools import cache

from cuwire.bindings._errors import program_log
from cuwire.bindings.checked import nvrtc
from cuwire.core._resource import Resource
from cuwire.pathfinder._headers import compiler_include_dirs


@cache
def toolkit_flags() -> list[bytes]:
    return [b"--include-path=" + folder.encode(errors="surrogateescape") for folder in compiler_include_dirs()]


class Unit(Resource):
    __slots__ = ("handle",)

    def __init__(self, source: str, name: str) -> None:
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
        nvrtc.nvrtcCompileProgram(self.handle, len(flags), flags)

    def lowered(self, expression: str | bytes) -> bytes:
        return nvrtc.nvrtcGetLoweredName(self.handle, expression)

    def output(self, kind: str) -> bytes:
        """The "ptx", "cubin" or "ltoir"; empty if the options did not make it."""
        buffer = bytearray(getattr(nvrtc, f"nvrtcGet{kind.upper()}Size")(self.handle))
        if buffer:
            getattr(nvrtc, f"nvrtcGet{kind.upper()}")(self.handle, buffer)
        return bytes(buffer)

    def log(self) -> str:
        return program_log(self.handle)
