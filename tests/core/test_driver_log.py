"""Errors carry what the driver logged about them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cuwire import sim
from cuwire.bindings import driver
from cuwire.bindings._catalogue import DRIVER
from cuwire.bindings._errors import FunctionNotFoundError
from cuwire.bindings.checked import CUDAError
from cuwire.bindings.checked import driver as cu

pytestmark = pytest.mark.usefixtures("device")


def explained_failure():
    """The two drivers have reasons for different calls."""
    with pytest.raises(CUDAError) as caught:
        if sim.is_enabled():
            cu.cuDevSmResourceSplitByCount(1, cu.cuDeviceGetDevResource(0, 1), 0, 1000)
        else:
            cu.cuMemcpyHtoD(1, b"four", 4)
    return str(caught.value)


def test_the_logs_reason_is_in_the_error(tmp_path):
    start = cu.cuLogsCurrent(0)
    message = explained_failure()
    cu.cuLogsDumpToFile(start, str(tmp_path / "log"), 0)
    reason, returning = (line.partition("[E] ")[2] for line in (tmp_path / "log").read_text().splitlines())
    assert f"The driver's log says: {reason}." in message and returning not in message


def test_an_earlier_failures_reason_is_not():
    explained_failure()
    with pytest.raises(CUDAError) as caught:
        cu.cuEventCreate(999)
    assert "log" not in str(caught.value)


def test_nor_is_another_threads(device, monkeypatch):
    def dump_after_another_failure(*arguments):
        monkeypatch.undo()
        with ThreadPoolExecutor(1, initializer=device.set_current) as pool:
            assert "log says" in pool.submit(explained_failure).result()
        return driver.cuLogsDumpToMemory(*arguments)

    alone = explained_failure()
    monkeypatch.setattr(driver, "cuLogsDumpToMemory", dump_after_another_failure)
    assert explained_failure() == alone


def test_a_driver_without_a_log(monkeypatch):
    def missing(*arguments):
        raise FunctionNotFoundError

    monkeypatch.setitem(DRIVER._made, ("cuLogsDumpToMemory", False), missing)
    assert "log says" not in explained_failure()
