"""Calls every function of one library. It needs a process of its own, since its libraries take the real ones' names."""

import faulthandler
import gc
import json
import os
import resource
import sys

from recording import library
from recording.raising import RaisingCheck
from recording.responder import Responder
from recording.status import StatusCheck
from support.build import IS_SANITIZED


def main(root, name, major, per_thread=False, compare=False, only=None, abuse=False):
    """Prints the findings as JSON. `compare` calls the reference too, and `abuse` makes wrong calls instead."""
    faulthandler.enable()
    if not IS_SANITIZED:  # which reserves far more, and has a limit of its own
        resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))  # a sample taken for a length must fail fast
    assert os.environ["CUWIRE_CUDA_MAJOR"] == str(major)
    assert "CUWIRE_SIMULATE" not in os.environ
    convention = StatusCheck if name in ("driver", "runtime", "nvrtc") else RaisingCheck
    if abuse:
        from recording.abuse import Abuse

        convention = type("AbusiveCheck", (Abuse, convention), {})
    responders = {}
    for each in dict.fromkeys(("driver", name)):  # any library's bindings may ask the driver
        path = library.path_of(root, each, major, per_thread and each == name)
        responder = responders[each] = Responder(library.declarations(path), convention.answer)
        responder.library = library.load(path, each, responder, ("cuwire", "cuda") if compare else ("cuwire",))
    newest = library.declarations(library.path_of(root, name, 13, per_thread))
    check = convention(name, responders[name], newest, compare)
    library.assert_none_is_real(root)
    for function in only or check.names():
        print(function, file=sys.stderr, flush=True)  # says where, after a crash
        gc.freeze()  # or each collection goes through the headers and all that was made since
        check.run(function)
    library.assert_none_is_real(root)
    errors = [error for responder in responders.values() for error in responder.errors]
    assert not errors, errors[0]
    print(json.dumps(vars(check.findings), default=sorted))
