"""Records a real GPU's answers: python tests/conformance/record.py OUTDIR

The tests read the files from tests/conformance/recorded. A case that fails, or gives two answers, is left out.
"""

import argparse
import itertools
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import cuwire
from conformance import records, sweep
from conformance.corpus import CASES
from conformance.corpus.messages import MESSAGES
from conformance.sweep import form
from cuwire.bindings.checked import driver, nvrtc

FILES = {
    "kernels.xz": [*CASES, *MESSAGES],
    **{file: [each for forms in groups.values() for each in forms] for file, groups in sweep.FILES.items()},
}
QUESTIONS = {question.name: question for questions in FILES.values() for question in questions}
PATIENCE = 40  # seconds for one answer, compiling included


def work(names, pipe):
    """Sends None once it is ready, and then each question's arrays.

    At an error it sends the text and stops, since the context may be spoilt.
    """
    try:
        batch = [QUESTIONS[name] for name in names]
        cuwire.core.Device(0).set_current()
        code = form.load(batch) if hasattr(batch[0], "entry") else None
        arguments = [[code.get_kernel(f"form{at}")] if code else [] for at in range(len(batch))]
        pipe.send(None)
        for question, given in zip(batch, arguments, strict=True):
            first, second = question.run(*given), question.run(*given)
            if [x.tobytes() for x in first] != [x.tobytes() for x in second]:
                raise RuntimeError(f"two runs differ. {question.disagreement(first, second)}")
            pipe.send(first)
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {error}")


def receive(pipe):
    try:
        return pipe.recv() if pipe.poll(PATIENCE) else "it did not finish"
    except EOFError:
        return "its process died"


def answer(batch):
    """Runs the batch in a process, and what is left after a failure in another. A failure's answer is its text."""
    context, answers = multiprocessing.get_context("spawn"), {}
    while left := [question.name for question in batch if question.name not in answers]:
        ours, theirs = context.Pipe()
        worker = context.Process(target=work, args=(left, theirs))
        worker.start()
        theirs.close()
        if problem := receive(ours):
            print(f"FAILED to load {len(left)} cases, from {left[0]} on: {problem[:1500]}", flush=True)
            answers |= dict.fromkeys(left, problem)
        else:
            for name in left:
                answers[name] = receive(ours)
                if isinstance(answers[name], str):
                    print(f"FAILED {name}: {answers[name][:1500]}", flush=True)
                    break
        worker.kill()
        worker.join()
    return answers


def describe_machine():
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    return {
        "card": cuwire.core.Device(0).name,
        "driver": subprocess.run(query, capture_output=True, text=True, check=True).stdout.split()[0],
        "driver API": driver.cuDriverGetVersion(),
        "compiler": "NVRTC {}.{}".format(*nvrtc.nvrtcVersion()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outdir", type=Path)
    folder = parser.parse_args().outdir
    if not cuwire.is_available() or "simulated" in cuwire.core.Device(0).name.lower():
        sys.exit("Recording needs a real GPU.")
    origin = describe_machine()
    batches = [list(cases) for _, cases in itertools.groupby(CASES, lambda case: (case.file, case.build))]
    batches = [*([message] for message in MESSAGES), *reversed(batches)]
    for file, arch in itertools.product(sweep.FILES, form.HEADERS):
        forms = [each for each in FILES[file] if each.arch == arch]
        batches += [forms[start::4] for start in range(4)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        answers = {name: arrays for part in pool.map(answer, batches) for name, arrays in part.items()}
    failed = [name for name, arrays in answers.items() if isinstance(arrays, str)]
    folder.mkdir(parents=True, exist_ok=True)
    for file, questions in FILES.items():
        kept = {each.name: (each.digest(), answers[each.name]) for each in questions if each.name not in failed}
        records.write(folder / file, origin, kept)
        print(f"{file}: {len(kept)} of {len(questions)} recorded, {(folder / file).stat().st_size} bytes, {origin}")
    sys.exit(f"{len(failed)} failed" if failed else 0)


if __name__ == "__main__":
    main()
