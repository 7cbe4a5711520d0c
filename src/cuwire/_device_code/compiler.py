"""The backend of cuwire.compile(). A hit in the cache needs only this file."""

from __future__ import annotations

import os
from dataclasses import replace

from cuwire._patterns import pattern
from cuwire.bindings import nvrtc
from cuwire.bindings.checked import NVRTCError
from cuwire.core._compiling import device_runtime
from cuwire.core._compiling.backend import Compiled
from cuwire.core._compiling.cxx import Cxx

_NEEDS_RELOCATION = pattern(
    r'requires separate compilation|device-side kernel launch|identifier "cuda[A-Z]\w+" is undefined'
)


class Compiler(Cxx):
    """Source that NVRTC takes as it is, is compiled as it is. Only otherwise is it adapted."""

    takes_host_code = True

    def build(self, target: str, names: list[str], watch: bool) -> Compiled:
        try:
            compiled = self._unlinked(target, names, watch)
        except NVRTCError as error:
            if self.options.relocatable_device_code or not _NEEDS_RELOCATION.search(str(error)):
                raise
            relocatable = Compiler(self.source, replace(self.options, relocatable_device_code=True))
            relocatable.describes_types = self.describes_types
            compiled = relocatable._unlinked(target, names, watch)
        if self.describes_types or (not names and device_runtime.SIGN not in compiled.ptx):
            return compiled
        from cuwire._device_code.linking import finished

        return finished(compiled, self.options, names)

    def _unlinked(self, target: str, names: list[str], watch: bool) -> Compiled:
        return self._as_it_is(target, names, watch) or self._adapted(target, names, watch)

    def _as_it_is(self, target: str, names: list[str], watch: bool) -> Compiled | None:
        from cuwire._device_code import screening

        texts = screening.users_texts(self)
        is_large, is_suspect = screening.include_a_large_header(texts), screening.may_be_misread(texts)
        is_large &= not self.options.use_bundled_headers  # they may not have been unpacked yet
        if screening.have_false_line_ends(texts[1:]):
            return None
        try:
            if is_large or is_suspect:
                from cuwire._device_code import adapting, precompiled

                if adapting.lacks_a_header(self) or (is_suspect and adapting.is_misread(self)):
                    return None
                if is_large:
                    return precompiled.compile_quickly(self.variant(self.source, self.options), target, names, watch)
            return super().build(target, names, watch)
        except NVRTCError as error:
            if error.status != nvrtc.nvrtcResult.NVRTC_ERROR_COMPILATION:
                raise
        return None

    def _adapted(self, target: str, names: list[str], watch: bool) -> Compiled:
        from cuwire._device_code import adapting, precompiled

        # What is left unmarked is constexpr, or has no body.
        options = replace(self.options, device_as_default_execution_space=True, device_int128=True, pre_include=None)
        # NVRTC would not see that the headers which it is given in memory have changed.
        options = replace(options, pch=None, pch_dir=None, create_pch=None, use_pch=None)

        def run(text: adapting.Text) -> Compiled:
            std = options.std or text.std
            backend = self.variant(text.source, replace(options, std=std), text.headers, text.folders)
            backend.file = self.name
            if adapting.PREFIX in text.headers:
                return precompiled.compile_quickly(backend, target, names, watch)
            return backend.build(target, names, watch)

        return adapting.adapted(
            self, list(map(os.fsdecode, names)), run, lambda: bool(self._as_it_is(target, [], False))
        )
