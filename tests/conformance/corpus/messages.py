"""Kernels that print. Each runs in a process of its own, since the driver writes to the C library's streams."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from conformance import records

SOURCE = Path(__file__).with_name("messages.cu")
PROGRAM = """
import sys
import cuwire
module = cuwire.compile(open(sys.argv[1]).read(), name="messages.cu", disable_warnings=True)
try:
    module.{launch}
    cuwire.core.Device().sync()
except cuwire.core.CUDAError as error:
    sys.exit(error.status.name)
"""


@dataclass
class Message:
    name: str
    launch: str
    is_ordered: bool = False  # threads print in no fixed order

    def digest(self):
        return records.digest(SOURCE.read_text(), self.launch)  # the whole text: an assert gives its line

    def run(self):
        """Returns the bytes of stdout and of stderr, which also gets the status if that is an error."""
        command = [sys.executable, "-c", PROGRAM.format(launch=self.launch), SOURCE]
        done = subprocess.run(command, capture_output=True, timeout=120)
        streams = [text.splitlines(keepends=True) for text in (done.stdout, done.stderr)]
        return [np.frombuffer(b"".join(x if self.is_ordered else sorted(x)), np.uint8) for x in streams]

    def disagreement(self, expected, actual):
        wanted, got = (b"--- stderr\n".join(map(bytes, streams)).decode() for streams in (expected, actual))
        return None if wanted == got else f"{self.name} should print\n{wanted}\nbut printed\n{got}"


MESSAGES = [
    Message("messages.formats", "formats[1, 1](42, -(2**40) - 5, 3.14159, 12345.678901234)", is_ordered=True),
    Message("messages.many_threads", "many_threads[3, 40]()"),
    Message("messages.passing_assert", "failing_assert[2, (4, 3)](1000)"),
    Message("messages.failing_assert", "failing_assert[2, (4, 3)](122)"),
]
