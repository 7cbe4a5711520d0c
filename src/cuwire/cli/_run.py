"""`cuwire run`. This process becomes the program, so arguments, signals and the exit status need no passing on."""

import os
import shutil
import signal
import sys

from cuwire.compat import _children

USAGE_ERROR, NOT_RUNNABLE = 2, 126
ISOLATING = "EIS"  # Python's options that make it ignore PYTHONPATH or sitecustomize, which carry the redirection


def run(arguments: list[str]) -> int:
    try:
        command = _command(arguments[1:] if arguments[:1] == ["--"] else arguments)
        environment = {**os.environ, "PYTHONPATH": _children.python_path()}
    except (ValueError, RuntimeError) as error:
        print(f"cuwire run: {error}", file=sys.stderr)
        return USAGE_ERROR
    for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores them, and the program would inherit that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execve(command[0], command, environment)
    except OSError as error:
        print(f"cuwire run: can't start {command[0]}: {error.strerror}", file=sys.stderr)
        return NOT_RUNNABLE


def _command(arguments: list[str]) -> list[str]:
    if not arguments:
        raise ValueError("name a script, -m and a module, -c and code, or a command")
    first, *rest = arguments
    if first.startswith("-") or _is_for_python(first):
        command = [sys.executable, *arguments]
    elif program := shutil.which(first, path=os.pathsep.join(filter(None, os.get_exec_path()))):  # no stray colon
        command = [program, *rest]
    elif os.path.exists(first):
        command = [sys.executable, *arguments]
    else:
        raise ValueError(f"there is no file or command called {first!r}")
    if command[0] == sys.executable or os.path.basename(command[0]).startswith("python"):
        _refuse_isolation(command[1:])
    return command


def _is_for_python(path: str) -> bool:
    """A script is run by this Python, whatever its first line says."""
    return os.path.isfile(path if path.endswith((".py", ".pyc", ".pyz")) else os.path.join(path, "__main__.py"))


def _refuse_isolation(arguments: list[str]) -> None:
    words = iter(arguments)
    for word in words:
        if not word.startswith("-") or word in ("-", "--"):
            return
        if word == "--check-hash-based-pycs":  # the one long option that takes a value
            next(words, None)
        for position, letter in enumerate("" if word.startswith("--") else word):
            if letter in ISOLATING:
                advice = "call cuwire.compat.install() in the program"
                raise ValueError(f"-{letter} would turn import redirection off: {advice}")
            if letter in "cm":
                return
            if letter in "WX":
                if position == len(word) - 1:
                    next(words, None)
                break
