"""Passes on what the compiler says of a module and its instances."""

from __future__ import annotations

import os
import warnings

from cuwire._patterns import pattern
from cuwire.core._compiling.nvrtc_unit import toolkit_dirs
from cuwire.core._program import Writable

_VARIABLE = pattern(r"__(?:device|constant|managed)__[^(){};]*$")


class CompilerWarning(UserWarning):
    """The compiler has warned of something in the source."""


class Reporter:
    def __init__(self, logs: Writable | None) -> None:
        self.logs = logs
        self.given: set[str] = set()  # an instance's log repeats its module's warnings

    def report(self, log: str, stacklevel: int) -> None:
        if log and self.logs is not None and not getattr(self.logs, "closed", False):
            self.logs.write(log)
        elif "warning" in log:
            from cuwire._device_code.messages import UNUSED, messages

            toolkit = tuple(os.path.join(folder, "") for folder in toolkit_dirs())
            for each in messages(log):
                # Python, or an instance that it makes later, may use a function or a variable that nothing else does.
                is_shared = each.words.startswith("function") or _VARIABLE.search(each.before_caret)
                is_of_no_use = each.number in UNUSED and is_shared
                is_users = each.kind == "warning" and not each.file.startswith(toolkit) and not is_of_no_use
                text = each.text.rstrip()
                key = text.replace(each.file, os.path.basename(each.file))  # its folder may be spelled another way
                if (is_users or text.startswith("ptxas warning")) and key not in self.given:
                    warnings.warn(text, CompilerWarning, stacklevel)
                    self.given.add(key)
