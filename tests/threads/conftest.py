import pytest


@pytest.fixture(autouse=True)
def always_eager_switches(eager_switches):
    pass
