"""Asks cuwire.pathfinder and cuda.pathfinder for everything in the catalogue, and prints where they differ.

Run it in any environment that has both. It exits with 1 if the reference finds something that cuwire does not.
"""

import argparse
import multiprocessing
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

from cuwire.pathfinder import _catalogue, _file_catalogue

QUESTIONS = {
    "load_nvidia_dynamic_lib": [*_catalogue.DRIVER_LIBRARIES, *_catalogue.LIBRARIES],
    "locate_nvidia_header_directory": list(_file_catalogue.HEADERS),
    "locate_static_lib": list(_file_catalogue.STATIC_LIBRARIES),
    "locate_bitcode_lib": list(_file_catalogue.BITCODE_LIBRARIES),
    "find_nvidia_binary_utility": list(_file_catalogue.TOOLS),
}
SAME, NEITHER, OTHER = "the same", "found by neither", "another copy"
ONLY_OURS, ONLY_THEIRS = "only cuwire", "only the reference"


def isolated(function, *arguments):
    """Loading is for good, so each question gets a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def answer(package, function, name):
    """The path and how it was found, or None."""
    try:
        found = getattr(import_module(f"{package}.pathfinder"), function)(name)
    except RuntimeError:
        return None
    return found if found is None or isinstance(found, str) else f"{found.abs_path} ({found.found_via})"


def verdict(ours, theirs):
    if ours == theirs:
        return SAME if ours else NEITHER
    return OTHER if ours and theirs else ONLY_OURS if ours else ONLY_THEIRS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="ask for these alone")
    parser.add_argument("-v", "--verbose", action="store_true", help="also list what they agree on")
    options = parser.parse_args()
    for module in ("cuda.pathfinder", "cuwire.pathfinder._located"):
        import_module(module)  # once, for all the children
    counts = Counter()
    for function, names in QUESTIONS.items():
        for name in (name for name in names if name in (options.names or names)):
            ours, theirs = (isolated(answer, package, function, name) for package in ("cuwire", "cuda"))
            counts[outcome := verdict(ours, theirs)] += 1
            if ours != theirs:
                print(f"{function}({name!r}): {outcome}\n  cuwire:    {ours}\n  reference: {theirs}")
            elif options.verbose:
                print(f"{function}({name!r}): {ours}")
    print(", ".join(f"{outcome}: {counts[outcome]}" for outcome in (SAME, NEITHER, OTHER, ONLY_OURS, ONLY_THEIRS)))
    return 1 if counts[ONLY_THEIRS] else 0


if __name__ == "__main__":
    sys.exit(main())
