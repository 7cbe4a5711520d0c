"""The driver in use answers misuse as the recorded GPU's did."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from conformance.misuse_cases import CASES

HERE = Path(__file__).parent
RECORDED = json.loads((HERE / "recorded/misuse.json").read_text())["cases"]


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    output = tmp_path_factory.mktemp("misuse") / "answers.json"
    subprocess.run([sys.executable, HERE / "misuse.py", output], check=True, timeout=300)
    return json.loads(output.read_text())["cases"]


def test_the_record_is_of_these_cases_and_each_ran_to_its_end():
    assert list(RECORDED) == list(CASES), "record again on a GPU: python misuse.py recorded/misuse.json"
    assert [name for name, answer in RECORDED.items() if str(answer).startswith(("crashed", "hung", "raised"))] == []


@pytest.mark.parametrize("name", CASES)
def test_the_answer_is_the_gpus(answers, name):
    assert answers[name] == RECORDED[name]
