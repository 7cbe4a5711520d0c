"""The device in use, real or simulated, gives the recorded bits for every form of every instruction."""

import pytest

from conformance import records
from conformance.sweep import FILES, form
from cuwire.core import CUDAError

SHOWN = 25
GROUPS = [
    pytest.param(file, forms, id=f"{file[:-3]}-{opcode}-{arch}", marks=[pytest.mark.hopper] * (arch == 90))
    for file, groups in FILES.items()
    for (opcode, arch), forms in groups.items()
]


@pytest.mark.parametrize(("file", "forms"), GROUPS)
def test_an_instruction_agrees_with_the_record(file, forms, device):
    code, problems = form.load(forms), {}
    for at, each in enumerate(forms):
        expected = records.expected(file, each)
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
