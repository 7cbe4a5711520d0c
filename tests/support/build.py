"""Builds the tests' C code, and runs Python in a fresh process."""

import os
import re
import subprocess
import sys
import textwrap
from functools import cache
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[2]
NATIVE = ROOT / "tests/native"
IS_SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")


def run_python(code, *, cwd=None, returncode=0, **environment):
    """Returns the finished process. A variable set to None is removed."""
    return _run(["-c", textwrap.dedent(code)], cwd, returncode, environment)


def run_command(*arguments, cwd=None, returncode=0, **environment):
    """Likewise, for the `cuwire` command."""
    return _run(["-m", "cuwire", *arguments], cwd, returncode, environment)


def _run(arguments, cwd, returncode, environment):
    merged = {name: str(value) for name, value in {**os.environ, **environment}.items() if value is not None}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, env=merged, cwd=cwd, capture_output=True, text=True, timeout=120)
    assert done.returncode == returncode, done.stdout + done.stderr
    return done


def pytorch_environment():
    """What a process needs to import the PyTorch that the Makefile unpacks, if it has no other."""
    folder = Path(sys.prefix, "pytorch")
    if find_spec("torch") or not folder.exists():
        return {}
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


def cuda_include_dir():
    """CUDA 13's headers. They are looked up in another process, so as not to fix this one's toolkit."""
    code = "from cuwire import pathfinder; print(pathfinder.find_nvidia_header_directory('cudart'))"
    return run_python(code, CUWIRE_CUDA_MAJOR=13).stdout.strip()


@cache
def has_library(name, major):
    """Whether a library of that major version is installed. Asking doesn't fix this process's toolkit."""
    code = f"""
        from cuwire import pathfinder
        try:
            print(pathfinder.load_nvidia_dynamic_lib({name!r}))
        except pathfinder.DynamicLibNotFoundError:
            pass
    """
    return bool(run_python(code, CUWIRE_CUDA_MAJOR=major).stdout)


def compile_c(source, output, *flags):
    command = [os.environ.get("CC", "cc"), "-O1", "-Wall", "-o", str(output), str(source), *map(str, flags)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return output


def shared_library(source, output, *flags):
    return compile_c(source, output, "-shared", "-fPIC", f"-Wl,-soname,{output.name}", *flags)
