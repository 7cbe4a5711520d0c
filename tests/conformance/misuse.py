"""Runs the cases in misuse_cases/ on the driver in use, and writes what it answered.

    python tests/conformance/misuse.py OUTFILE [PART_OF_A_NAME ...]

recorded/misuse.json is this script's output on a real GPU. A case that crashes or hangs costs only its worker.
"""

import importlib
import json
import multiprocessing
import os
import sys
import time
from multiprocessing.connection import wait
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from conformance.misuse_cases import CASES
from conformance.misuse_cases.world import Alone, World, compile_images, plain
from cuwire import sim
from cuwire.bindings.checked import driver as checked

FORK = multiprocessing.get_context("fork")  # this process never calls cuInit, so its children can
WORKERS = min(os.cpu_count() or 1, 8)
PATIENCE = 20  # seconds for one case


def work(names, images, pipe):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # failed assertions print
    for name in names:
        case, world = CASES[name], World(images)
        try:
            if not isinstance(case, Alone) or case.started:
                world.start()
            answer = plain(case(world))
        except Exception as error:
            answer = f"raised {type(error).__name__}: {error}"
        pipe.send(answer)
        if isinstance(case, Alone) or not world.clean_up():
            break
    os._exit(0)


class Worker:
    def __init__(self, names, images):
        self.names, self.answered = names, 0
        self.pipe, theirs = FORK.Pipe(duplex=False)
        self.process = FORK.Process(target=work, args=(names, images, theirs))
        self.process.start()
        theirs.close()
        self.deadline = time.monotonic() + PATIENCE

    def collect(self, answers):
        """Takes what has arrived, and says whether the worker is still going."""
        try:
            while self.pipe.poll():
                answer = self.pipe.recv()
                answers[self.names.pop(0)] = answer
                self.answered, self.deadline = self.answered + 1, time.monotonic() + PATIENCE
            if time.monotonic() < self.deadline:
                return True
            fate = "hung"
        except EOFError:
            fate = "crashed"
        self.process.kill()
        self.process.join()
        if not self.answered:  # otherwise an earlier case may be to blame, and this one gets a new worker
            answers[self.names.pop(0)] = fate
        return False


def run(names, images):
    shared = [name for name in names if not isinstance(CASES[name], Alone)]
    batches = [[name] for name in names if isinstance(CASES[name], Alone)]
    batches += [batch for first in range(4) if (batch := shared[first::4])]
    answers, workers = {}, []
    while batches or workers:
        while batches and len(workers) < WORKERS:
            workers.append(Worker(batches.pop(), images))
        wait([worker.pipe for worker in workers], timeout=1)
        for worker in [worker for worker in workers if not worker.collect(answers)]:
            workers.remove(worker)
            if worker.names:
                batches.append(worker.names)
    return {name: answers[name] for name in names}


def describe_device():
    checked.cuInit(0)
    name = checked.cuDeviceGetName(256, 0).partition(b"\0")[0].decode()
    return name, "{}{}".format(*checked.cuDeviceComputeCapability(0)), checked.cuDriverGetVersion()


def main(output, *parts):
    # The record is of one device.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    with FORK.Pool(1) as pool:
        device, arch, version = pool.apply(describe_device)
        images = pool.apply(compile_images, [arch])  # NVRTC calls cuInit too
    if sim.is_enabled():
        importlib.import_module("cuwire.sim._driver")  # once, instead of in every worker
    names = [name for name in CASES if not parts or any(part in name for part in parts)]
    lines = [f"{json.dumps(name)}: {json.dumps(answer)}" for name, answer in run(names, images).items()]
    cases = ",\n".join(lines)
    Path(output).write_text(f'{{"device": {json.dumps(device)}, "driver": {version}, "cases": {{\n{cases}\n}}}}\n')
    print(f"{len(names)} cases on {device}")


if __name__ == "__main__":
    main(*sys.argv[1:])
