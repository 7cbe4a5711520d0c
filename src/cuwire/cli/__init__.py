"""The `cuwire` command. Each subcommand is imported only when it is run."""

import argparse
import io
import os
import signal
import sys

import cuwire

__all__ = ["main"]


def main() -> int:
    """Runs the command in sys.argv, and returns its exit status."""
    if sys.argv[1:2] == ["run"] and sys.argv[2:3] not in (["-h"], ["--help"]):
        from cuwire.cli._run import run

        return run(sys.argv[2:])  # argparse would take the program's options for ours
    arguments = _parser().parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a path may hold what the terminal can't show
    try:
        status = _report(arguments)
        print(end="", flush=True)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (OSError, ValueError) as error:
        if not isinstance(error, BrokenPipeError):
            print(f"cuwire {arguments.command}: {error}", file=sys.stderr)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python fails again, flushing as it exits
        return 1
    return status


def _report(arguments: argparse.Namespace) -> int:
    if arguments.command == "doctor":
        from cuwire.cli._doctor import doctor

        return doctor(as_json=arguments.json)
    from cuwire.cli._cache import cache

    cache(clear=arguments.action == "clear", as_json=arguments.json)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cuwire", description="All of CUDA for Python.")
    parser.add_argument("--version", action="version", version=f"cuwire {cuwire.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser(
        "run",
        help="run a program with cuwire in the place of NVIDIA's packages",
        usage="cuwire run [Python's options] (script.py | -m module | -c code | command) [arguments]",
        description="Runs a program, and the processes that it starts, with cuda.bindings, cuda.core and "
        "cuda.pathfinder giving cuwire's modules. The exit status is the program's.",
    )
    doctor = commands.add_parser(
        "doctor",
        help="show the driver, devices and libraries, try a kernel, and explain what is wrong",
        description="Shows the driver, devices and libraries, then compiles and launches a kernel. "
        "The exit status is 1 if kernels can't run.",
    )
    cache = commands.add_parser(
        "cache", help="show or clear the kernel cache", description="Shows or clears the cache of cuwire.compile()."
    )
    cache.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    for command in doctor, cache:
        command.add_argument("--json", action="store_true", help="print JSON")
    return parser
