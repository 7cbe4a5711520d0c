"""A program with every kind of resource alive. Each test runs one of its functions in a process of its own."""

import asyncio
import gc
import threading
import warnings
from contextlib import suppress

import numpy as np

import cuwire
from cuwire import core
from leaks.bench import Bench
from leaks.makers import MAKERS
from support.build import ROOT, run_python

LARGE = 4 << 20  # elements: enough for a copy to take a pinned ring and the crew's threads


def run(function, *arguments, returncode=0):
    """Gives the finished process."""
    module = function.__module__.rpartition(".")[2]
    code = f"from mishaps import {module}; kept = {module}.{function.__name__}(*{arguments!r})"
    return run_python(code, cwd=ROOT / "tests", returncode=returncode, PYTHONFAULTHANDLER=1)


async def _awaited(thing):
    await thing


class World:
    def __init__(self, without=()):
        self.bench = bench = Bench()
        self.large = cuwire.to_device(np.ones(LARGE, np.int32), stream=bench.stream)
        self.on_default_stream = cuwire.zeros(4, np.int32)
        self.made = {name: make(bench) for name, make in MAKERS.items() if not any(each in name for each in without)}
        self.node = self.made["graph_definition"].empty()
        self.made["legacy_pinned_buffer"].fill(0, stream=bench.stream)

    def uses(self):
        """Calls that need what was made earlier, by name. Each is given a stream, which may be a new one."""
        bench, made = self.bench, self.made

        def launch(argument):
            return lambda stream: bench.kernel[1, 1, stream](argument, 1)

        return {
            "wait for a stream": lambda stream: bench.stream.sync(),
            "await a stream": lambda stream: asyncio.run(_awaited(bench.stream)),
            "follow a stream": lambda stream: stream.wait(bench.stream),
            "launch on a stream": lambda stream: bench.kernel[1, 1, bench.stream](bench.buffer, 1),
            "allocate on a stream": lambda stream: bench.allocate(),
            "upload on a stream": lambda stream: cuwire.to_device(bench.host, stream=bench.stream),
            "call back on a stream": lambda stream: core.host_launch(bench.stream, int),
            "wait for a borrowed stream": lambda stream: made["borrowed_stream"].sync(),
            "query an event": lambda stream: made["event"].is_done,
            "await an event": lambda stream: asyncio.run(_awaited(made["event"])),
            "record an event": lambda stream: stream.record(made["event"]),
            "follow an event": lambda stream: stream.wait(made["event"]),
            "download an array": lambda stream: bench.array.to_numpy(),
            "download a large array": lambda stream: self.large.to_numpy(stream=stream),
            "download on the default stream": lambda stream: self.on_default_stream.to_numpy(),
            "launch on the default stream": lambda stream: bench.kernel[1, 1](self.on_default_stream, 1),
            "launch with an array": launch(bench.array),
            "launch with pinned memory": launch(made["legacy_pinned_buffer"]),
            "fill device memory": lambda stream: made["synchronous_buffer"].fill(1, stream=stream),
            "copy pinned memory": lambda stream: made["legacy_pinned_buffer"].copy_to(bench.buffer, stream=stream),
            "launch a graph": lambda stream: made["executable"].launch(stream),
            "instantiate a graph": lambda stream: made["graph_definition"].instantiate(),
            "complete a builder": lambda stream: made["graph_builder"].complete(),
            "extend a graph": lambda stream: self.node.launch(bench.one_thread, bench.kernel, bench.buffer, 1),
            "capture a launch": lambda stream: bench.kernel[1, 1, made["open_capture"]](bench.buffer, 1),
            "copy an image": lambda stream: made["opaque_array"].copy_from(bench.host, stream=stream),
        }

    def messages(self, stream):
        """What each use raises."""
        return {name: message_of(use, stream) for name, use in self.uses().items()}

    def look_at_everything(self):
        """As a debugger does. What matters is that nothing crashes."""
        for each in [*self.made.values(), self.node, *vars(self.bench).values()]:
            for name in [name for name in dir(each) if not name.startswith("_")]:
                with suppress(Exception):
                    repr(getattr(each, name))

    def hold_up(self):
        """Leaves a stream inside a host function, with more behind it, and a thread and a task that wait for it."""
        stream, inside, self.gate = self.bench.device.create_stream(), threading.Event(), threading.Event()
        core.host_launch(stream, lambda: inside.set() or self.gate.wait())
        self.bench.kernel[1, 1, stream](self.bench.buffer, 1)
        core.host_launch(stream, int)
        for wait in (stream.sync, lambda: asyncio.run(_awaited(stream))):
            threading.Thread(target=wait, daemon=True).start()
        inside.wait()

    def drop(self):
        """Returns the warnings that this causes."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            vars(self.bench).update(dict.fromkeys(name for name in vars(self.bench) if not name.startswith("_")))
            self.made = self.node = self.large = self.on_default_stream = None
            gc.collect()
        return [str(each.message) for each in caught]


def message_of(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "no error"


def assert_all_say(phrase, messages):
    unclear = {name: message for name, message in messages.items() if phrase not in message}
    assert not unclear, "\n".join(f"{name}: {message}" for name, message in unclear.items())


def assert_work_runs(stream=None):
    array = cuwire.to_device(np.zeros(LARGE, np.int32), stream=stream)
    cuwire.compile("__global__ void put(int* x) { *x = 7; }").put[1, 1, stream](array)
    assert array.to_numpy()[:2].tolist() == [7, 0]
