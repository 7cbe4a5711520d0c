"""The backend of cuwire.compile(). A hit in the cache needs only this file."""

from __future__ import annotations

import os
from dataclasses import replace

from cuwire.bindings import nvrtc
from cuwire.bindings.checked import NVRTCError
from cuwire.core import _device_runtime
from cuwire.core._caching import directives
from cuwire.core._compiling.backend import Compiled
from cuwire.core._compiling.cxx import Cxx
from cuwire.core._patterns import pattern

_NEEDS_RELOCATION = pattern(
    r'requires separate compilation|device-side kernel launch|identifier "cuda[A-Z]\w+" is undefined'
)


class Compiler(Cxx):
    """Source that NVRTC takes as it is, is compiled as it is. Only otherwise is host code left out."""

    takes_host_code = True

    def build(self, target: str, names: list[str], watch: bool) -> Compiled:
        try:
            compiled = self._unlinked(target, names, watch)
        except NVRTCError as error:
            if self.options.relocatable_device_code or not _NEEDS_RELOCATION.search(str(error)):
                raise
            relocatable = Compiler(self.source, replace(self.options, relocatable_device_code=True))
            compiled = relocatable._unlinked(target, names, watch)
        if not names and _device_runtime.SIGN not in compiled.ptx:
            return compiled
        from cuwire._device_code.linking import finished

        return finished(compiled, self.options, names)

    def _unlinked(self, target: str, names: list[str], watch: bool) -> Compiled:
        try:
            if not self._has_large_header():
                return super().build(target, names, watch)
            from cuwire._device_code import adapting, precompiled

            if not adapting.lacks_a_header(self):
                return precompiled.compile_quickly(self.variant(self.source, self.options), target, names, watch)
        except NVRTCError as error:
            if error.status != nvrtc.nvrtcResult.NVRTC_ERROR_COMPILATION:
                raise
        return self._adapted(target, names, watch)

    def _has_large_header(self) -> bool:
        if self.is_self_contained():
            return False
        from cuwire._device_code.precompiled import is_large

        return any(is_large(name[1:-1]) for text in self.nearby_texts() for name in directives.included(text))

    def _adapted(self, target: str, names: list[str], watch: bool) -> Compiled:
        from cuwire._device_code import adapting, precompiled

        # What is left unmarked is constexpr, or has no body.
        options = replace(self.options, device_as_default_execution_space=True, device_int128=True, pre_include=None)

        def run(text: adapting.Text) -> Compiled:
            std = options.std or text.std
            backend = self.variant(text.source, replace(options, std=std), text.headers, text.folders)
            backend.file = self.name
            if adapting.PREFIX in text.headers:
                return precompiled.compile_quickly(backend, target, names, watch)
            return backend.build(target, names, watch)

        return adapting.adapted(self, list(map(os.fsdecode, names)), run)
