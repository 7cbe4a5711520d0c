"""Runs numba-cuda's own tests on NVIDIA's packages and under `cuwire run`, and prints the difference.

    python tests/clients/numba_suite.py [cudadrv cudapy doc_examples nocuda ...] [-k EXPRESSION]

It needs NumPy below 2.5, filecheck, cffi, ml_dtypes and pytest-xdist. It exits with 1 if a test does worse on cuwire.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

LAUNCHERS = {"reference": [], "cuwire": ["-m", "cuwire", "run"]}
SAFE = "not managed and not Managed"  # those tests can oversubscribe a card and hang it
RANK = {"passed": 3, "xfailed": 2, "skipped": 1, "failed": 0, "absent": 0}


def start(side, suites, folder, workers=0, keyword=None):
    folder.mkdir(parents=True)
    command = [sys.executable, *LAUNCHERS[side], "-m", "pytest", "-q", "--tb=short", "-p", "numba_plugin"]
    command += ["-p", "no:cuwire", "-p", "no:cacheprovider", "-o", "consider_namespace_packages=true"]
    command += ["-k", f"{SAFE} and ({keyword})" if keyword else SAFE, "-n", str(workers), "--dist", "loadscope"]
    command += ["--rootdir", Path(find_spec("numba_cuda").origin).parent / "numba/cuda/tests"]
    command += ["--continue-on-collection-errors", "--pyargs", *(f"numba.cuda.tests.{suite}" for suite in suites)]
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent.resolve()), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path, "NUMBA_SUITE_RESULTS": str(folder)}
    with (folder / "log").open("w") as log:
        return subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT)


def results(side, folder):
    """Each test's outcome and reason, once it is sure that every process ran on its own side's packages alone."""
    records = [json.loads(path.read_text()) for path in folder.glob("*.json")]
    outcomes = {name: outcome for record in records for name, outcome in record["outcomes"].items()}
    used = {(bool(record["reference"]), record["bindings"]) for record in records if record["bindings"]}
    if not outcomes or used != {(True, "cuda.bindings") if side == "reference" else (False, "cuwire.bindings")}:
        log = (folder / "log").read_text()[-3000:]
        raise RuntimeError(f"the {side} side did not run as it should; (reference loaded, bindings): {used}\n{log}")
    return outcomes


def differences(reference, ours):
    """(test, the reference's outcome, ours, whether ours is worse) for each test on which they differ."""
    for name in sorted({*reference, *ours}):
        before, after = (side.get(name, ("absent",))[0] for side in (reference, ours))
        if before != after:
            if "absent" in (before, after) and "skipped" in (before, after):  # a skipped subtest or module
                yield name, before, after, after == "skipped"
            else:
                yield name, before, after, after in ("skipped", "failed") or RANK[after] < RANK[before]


def suite_of(name):
    return name.partition("/")[0]


def report(reference, ours):
    print(f"{'':14}{'':11}" + "".join(f"{outcome:>9}" for outcome in RANK if outcome != "absent"))
    for suite in sorted(set(map(suite_of, {*reference, *ours}))):
        for side, outcomes in ("reference", reference), ("cuwire", ours):
            counts = Counter(outcome for name, (outcome, _) in outcomes.items() if suite_of(name) == suite)
            print(f"{suite:14}{side:11}" + "".join(f"{counts[outcome]:9}" for outcome in RANK if outcome != "absent"))
    found = list(differences(reference, ours))
    for name, before, after, is_worse in found:
        print(f"{'WORSE' if is_worse else 'better'}: {name}: {before} on the reference, {after} on cuwire")
        if is_worse and name in ours:
            print("    " + "\n    ".join(ours[name][1].splitlines()[-3:]))
    worse = sum(is_worse for *_, is_worse in found)
    print(f"{worse} worse and {len(found) - worse} better on cuwire")
    return worse


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", default=["cudadrv", "cudapy", "doc_examples"])
    parser.add_argument("-k", dest="keyword", help="only the tests that match")
    parser.add_argument("--workers", type=int, default=max(len(os.sched_getaffinity(0)) // 2, 1), help="for each side")
    parser.add_argument("--keep", type=Path, help="a new folder for the logs")
    arguments = parser.parse_args()
    versions = ("numba-cuda", "numpy", "cuda-bindings", "cuda-core", "cuda-pathfinder")
    print(", ".join(f"{name} {metadata.version(name)}" for name in versions), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folders = {side: Path(arguments.keep or scratch, side).resolve() for side in LAUNCHERS}
        options = arguments.workers, arguments.keyword
        for process in [start(side, arguments.suites, folder, *options) for side, folder in folders.items()]:
            process.wait()
        return 1 if report(*(results(side, folder) for side, folder in folders.items())) else 0


if __name__ == "__main__":
    sys.exit(main())
