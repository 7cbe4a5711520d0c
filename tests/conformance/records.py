"""The files in recorded/: a GPU's answers, each with a digest of the question.

A file is compressed with xz. It holds a line of JSON that lists the arrays, and then their bytes.
"""

import hashlib
import json
import lzma
from functools import cache
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).with_name("recorded")
REMEDY = "On a GPU, run: python tests/conformance/record.py tests/conformance/recorded"


class StaleRecordError(Exception):
    pass


def digest(*parts):
    """Of arrays, and of anything else by its repr."""
    summary = hashlib.sha256()
    for part in parts:
        summary.update(part.tobytes() if isinstance(part, np.ndarray | np.generic) else repr(part).encode())
    return summary.hexdigest()[:12]


def write(path, origin, answers):
    """`answers` maps a name to a digest and a list of flat arrays."""
    index = {name: [key, [(x.dtype.str, x.size) for x in arrays]] for name, (key, arrays) in answers.items()}
    data = b"".join(array.tobytes() for _, arrays in answers.values() for array in arrays)
    path.write_bytes(lzma.compress(json.dumps({"origin": origin, "index": index}).encode() + b"\n" + data))


@cache
def read(path):
    """Gives back the origin and the answers."""
    line, _, data = lzma.decompress(path.read_bytes()).partition(b"\n")
    head, answers, offset = json.loads(line), {}, 0
    for name, (key, layout) in head["index"].items():
        arrays = []
        for dtype, size in layout:
            arrays.append(np.frombuffer(data, dtype, size, offset).copy())
            offset += arrays[-1].nbytes
        answers[name] = key, arrays
    return head["origin"], answers


def expected(file, question):
    """The recorded arrays for a case or a form."""
    key, arrays = read(FOLDER / file)[1].get(question.name, (None, None))
    if key != question.digest():
        problem = "has changed since it was recorded" if key else "has not been recorded"
        raise StaleRecordError(f"{question.name} {problem}. {REMEDY}")
    return arrays
