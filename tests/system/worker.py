"""Runs pieces of code on the fake NVML, each in a fork of its own, so that each starts from the same state.

Arguments: the package (cuwire or cuda) and the fake's path. Code comes in and outcomes go out as pickles. In the code,
`whole`, `split` and `future` are the fake's GPUs, `instance` is a MIG instance, and the last line is the result.
"""

import ast
import ctypes
import importlib
import os
import pickle
import re
import signal
import sys
import warnings
from pathlib import Path

from system.plain import Raised, outcome

package, path = sys.argv[1:]
fake = ctypes.CDLL(path)  # whoever asks the loader for its soname from now on gets this
numpy = importlib.import_module("numpy")
core = importlib.import_module(f"{package}.core")
system = importlib.import_module(f"{package}.core.system")

DEVICES = {
    "whole": lambda: system.Device(index=0),
    "split": lambda: system.Device(index=1),
    "future": lambda: system.Device(index=2),
    "instance": lambda: system.Device(index=1).mig.get_device_by_index(0),
}


def knob(name, value):
    fake.fakeSet(name.encode(), ctypes.c_longlong(value))


def sweep(name, values, read):
    """What `read` gives with a knob at each value."""
    return [knob(name, value) or read() for value in values]


def seen(name):
    return ctypes.c_int.in_dll(fake, name).value


def raised(function):
    """The name of the exception that it raises."""
    return getattr(outcome(function), "name", None)


def warned(function):
    """Its result, then each warning's class and text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return function(), *(f"{each.category.__name__}: {each.message}" for each in caught)


def run(code):
    names = {name: getattr(module, name) for module in (system, system.typing) for name in module.__all__}
    names |= {each.__name__: each for each in (knob, sweep, seen, raised, warned)}
    names |= {"core": core, "system": system, "np": numpy}
    tree = ast.parse(code)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    names |= {name: make() for name, make in DEVICES.items() if name in used}
    result = ast.Expression(tree.body.pop().value)
    exec(compile(tree, "<test>", "exec"), names)
    return eval(compile(result, "<test>", "eval"), names)


def in_a_fork(function, *arguments):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        signal.alarm(30)
        warnings.simplefilter("error")
        os.write(writing, pickle.dumps(outcome(function, *arguments)))
        os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    status = os.waitpid(child, 0)[1]
    return Raised(f"wait status {status}") if status else pickle.loads(answer)


def identify():
    name = system.Device(index=0).name
    return name, sorted(set(re.findall(r"/\S*libnvidia-ml\S*", Path("/proc/self/maps").read_text())))


def main():
    # The tests change settings, so none may run unless the package is talking to the fake and to nothing else.
    if (found := in_a_fork(identify)) != ("Fake Whole", [os.path.realpath(path)]):
        sys.exit(f"{package} is not using the fake NVML: {found}")
    answers = open(os.dup(1), "wb", buffering=0)  # noqa: SIM115
    os.dup2(2, 1)  # the code may print
    while sys.stdin.buffer.peek(1):
        answers.write(pickle.dumps(in_a_fork(run, pickle.load(sys.stdin.buffer))))


main()
