"""`cuwire run`."""

import os
import signal
import subprocess
import sys

import pytest

from support.build import run_command

PROGRAM = """
import sys, cuda.bindings
print(cuda.bindings.__name__, __name__, sys.argv[1:])
sys.exit(7)
"""
ARGUMENTS = ["--help", "-m", "two words", "", "--", "-I", "é"]


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my 程序"
    (folder / "app").mkdir(parents=True)
    for name in "program.py", "app/__main__.py", "plain":
        (folder / name).write_text(PROGRAM)
    (folder / "app/tool").write_text(f"#!{sys.executable}\n{PROGRAM}")
    (folder / "app/tool").chmod(0o755)
    return folder


@pytest.mark.parametrize(
    "target",
    [
        ["program.py"],
        ["--", "program.py"],
        ["plain"],
        ["app"],
        ["-m", "program"],
        ["-mprogram"],
        ["-c", PROGRAM],
        ["-u", "-W", "error::ImportWarning", "-Wignore::ImportWarning", "program.py"],
        ["tool"],
        [sys.executable, "program.py"],
    ],
    ids=lambda target: target[0].rpartition("/")[2],
)
def test_arguments_and_status_pass_through(folder, target):
    path = f"{folder / 'app'}:{os.environ['PATH']}"
    done = run_command("run", *target, *ARGUMENTS, cwd=folder, returncode=7, PATH=path)
    assert (done.stdout, done.stderr) == (f"cuwire.bindings __main__ {ARGUMENTS}\n", "")


def test_a_traceback_is_pythons_own(tmp_path):
    (tmp_path / "fails.py").write_text("1 / 0")
    plain = subprocess.run([sys.executable, "fails.py"], cwd=tmp_path, capture_output=True, text=True)
    assert run_command("run", "fails.py", cwd=tmp_path, returncode=1).stderr == plain.stderr


def test_death_by_a_signal_passes_through():
    run_command("run", "-c", "import os, signal; os.kill(os.getpid(), signal.SIGTERM)", returncode=-signal.SIGTERM)
    run_command("run", "sh", "-c", "kill -PIPE $$", returncode=-signal.SIGPIPE)


def test_standard_input_and_pythonpath_are_the_programs(tmp_path):
    (tmp_path / "mine.py").write_text("print(input())")
    environment = {**os.environ, "PYTHONPATH": f"{tmp_path}:{os.environ.get('PYTHONPATH', '/')}"}
    command = sys.executable, "-m", "cuwire", "run", "-m", "mine"
    assert subprocess.check_output(command, input="typed\n", env=environment, text=True) == "typed\n"


def test_it_writes_nothing(folder, tmp_path):
    before = set(tmp_path.rglob("*"))
    run_command("run", "program.py", cwd=folder, returncode=7, HOME=tmp_path, TMPDIR=tmp_path)
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a script"),
        (["missing.py"], "no file or command called 'missing.py'"),
        (["-I", "program.py"], "-I would turn import redirection off"),
        (["-X", "dev", "-uE", "program.py"], "-E would turn import redirection off"),
        (["--check-hash-based-pycs", "always", "-S", "program.py"], "-S would turn import redirection off"),
        ([sys.executable, "-I", "program.py"], "-I would turn import redirection off"),
    ],
)
def test_a_bad_command_line_is_explained(folder, arguments, message):
    done = run_command("run", *arguments, cwd=folder, returncode=2)
    assert message in done.stderr and done.stdout == ""


@pytest.mark.parametrize("command", [[], ["run"], ["doctor"], ["cache"]])
def test_help(command):
    assert run_command(*command, "--help").stdout.startswith(" ".join(["usage: cuwire", *command]))


@pytest.mark.parametrize(("redirection", "message"), [("| true", ""), (">&-", ""), (">/dev/full", "No space left")])
def test_output_that_goes_nowhere_is_no_traceback(redirection, message):
    command = f'"$0" -m cuwire cache {redirection}'
    errors = subprocess.run(["sh", "-c", command, sys.executable], capture_output=True, text=True).stderr
    assert message in errors and errors.count("\n") == bool(message)


def test_a_stray_colon_in_the_path_is_not_the_current_folder(tmp_path):
    (tmp_path / "bin").mkdir()
    for path in tmp_path / "tool", tmp_path / "bin/tool":
        path.write_text(f"#!/bin/sh\necho {path}")
        path.chmod(0o755)
    assert run_command("run", "tool", cwd=tmp_path, PATH=f":{tmp_path}/bin").stdout == f"{tmp_path}/bin/tool\n"
