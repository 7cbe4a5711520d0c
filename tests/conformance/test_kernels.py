"""The device in use, real or simulated, gives the recorded answer for every kernel of the corpus."""

import pytest

from conformance import records
from conformance.corpus import CASES
from conformance.corpus.messages import MESSAGES
from cuwire.bindings.driver import CUresult
from cuwire.core import CUDAError

pytestmark = pytest.mark.slow


def with_marks(case):
    return pytest.param(case, id=case.name, marks=[pytest.mark.hopper] * ("sm_90a" in case.name))


@pytest.mark.parametrize("case", [with_marks(case) for case in (*CASES, *MESSAGES)])
def test_a_kernel_agrees_with_the_record(case, device):
    expected = records.expected("kernels.xz", case)
    try:
        actual = case.run()
    except CUDAError as error:
        if error.status == CUresult.CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
            pytest.skip("the driver is older than the compiler, so it can't take its PTX")
        raise
    if problem := case.disagreement(expected, actual):
        pytest.fail(problem, pytrace=False)
