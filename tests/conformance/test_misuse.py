"""The driver in use answers misuse as the recorded GPU's did."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from conformance.misuse_cases import CASES
from cuwire import core, sim

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
RECORDED = json.loads((HERE / "recorded/misuse.json").read_text())["cases"]
OF_THE_CARD = ("resources", "hopper", "runtime: attributes", "runtime: properties", "runtime: kernels")


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    output = tmp_path_factory.mktemp("misuse") / "answers.json"
    like_the_record = os.environ | {"CUWIRE_SIMULATE_ARCH": "sm_90"}
    subprocess.run([sys.executable, HERE / "misuse.py", output], check=True, timeout=300, env=like_the_record)
    return json.loads(output.read_text())["cases"]


def test_the_record_is_of_these_cases_and_each_ran_to_its_end():
    assert list(RECORDED) == list(CASES), "record again on a GPU: python misuse.py recorded/misuse.json"
    assert [name for name, answer in RECORDED.items() if str(answer).startswith(("crashed", "hung", "raised"))] == []


@pytest.mark.parametrize("name", CASES)
def test_the_answer_is_the_gpus(answers, name):
    if name.startswith(OF_THE_CARD) and not sim.is_enabled() and core.Device(0).arch != "90":
        pytest.skip("the answer is that of compute capability 9.0")
    assert answers[name] == RECORDED[name]
