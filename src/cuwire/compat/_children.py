"""How import redirection reaches child processes: a folder on PYTHONPATH, whose sitecustomize turns it on."""

import os

FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")


def python_path() -> str:
    """PYTHONPATH, with the folder first."""
    if os.pathsep in FOLDER:
        raise RuntimeError(f"PYTHONPATH can't name {FOLDER}: install cuwire in a path that has no {os.pathsep!r}")
    given = os.environ.get("PYTHONPATH")
    others = [entry for entry in given.split(os.pathsep) if entry != FOLDER] if given else []
    return os.pathsep.join([FOLDER, *others])
