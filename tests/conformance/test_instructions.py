"""The device in use, real or simulated, gives the recorded bits for every form of every instruction."""

import pytest

from conformance import records
from conformance.sweep import GROUPS, form
from cuwire.core import CUDAError

SHOWN = 25


@pytest.mark.parametrize("opcode", GROUPS)
def test_an_instruction_agrees_with_the_record(opcode, device):
    forms = GROUPS[opcode]
    code, problems = form.load(forms), {}
    for at, each in enumerate(forms):
        expected = records.expected("instructions.xz", each)
        try:
            problem = each.disagreement(expected, each.run(code.get_kernel(f"form{at}")))
        except CUDAError as error:
            problem = f"{each.name}: {error}"
        if problem:
            problems[each.name] = problem
    if problems:
        lines = [f"{len(problems)} of {len(forms)} forms disagree", *list(problems.values())[:SHOWN]]
        lines += [f"and {', '.join(list(problems)[SHOWN:])}"] if len(problems) > SHOWN else []
        pytest.fail("\n".join(lines), pytrace=False)
