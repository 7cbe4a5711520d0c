"""Virtual memory. What has no marker holds for a GPU too."""

import ctypes
import os

import pytest

from cuwire import sim
from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from support.kernels import download, launch
from support.memory import GRANULE

DEVICE, HOST, NODE = 1, 2, 3


def properties(kind=DEVICE, number=0, handle_types=0):
    location = driver.CUmemLocation(type=kind, id=number)
    return driver.CUmemAllocationProp(type=1, location=location, requestedHandleTypes=handle_types)


def access(flags=3, kind=DEVICE):
    return [driver.CUmemAccessDesc(location=driver.CUmemLocation(type=kind), flags=flags)], 1


def status(result):
    return result[0].name.removeprefix("CUDA_").removeprefix("ERROR_")


@pytest.fixture
def base(device):
    """Four granules of addresses."""
    address = int(cu.cuMemAddressReserve(4 * GRANULE, 0, 0, 0))
    yield address
    cu.cuCtxSynchronize()
    cu.cuMemUnmap(address, 4 * GRANULE)
    cu.cuMemAddressFree(address, 4 * GRANULE)


def map_new(*addresses, size=GRANULE, flags=3, **options):
    """The same new memory at each."""
    handle = cu.cuMemCreate(size, properties(**options), 0)
    for address in addresses:
        cu.cuMemMap(address, size, 0, handle, 0)
        if flags:
            cu.cuMemSetAccess(address, size, *access(flags))
    cu.cuMemRelease(handle)


def test_two_addresses_for_one_memory(base):
    map_new(base, base + 2 * GRANULE)
    launch("put", 0, base + 8, 5)
    cu.cuCtxSynchronize()
    cu.cuMemUnmap(base, GRANULE)
    assert download(base + 2 * GRANULE + 8) == [5]


def test_copies_and_fills_span_neighbours_but_no_hole(base):
    map_new(base), map_new(base + GRANULE, size=2 * GRANULE)
    cu.cuMemsetD32(base + GRANULE - 8, 7, 4)
    launch("add", 0, base + GRANULE, 1)
    assert download(base + GRANULE - 8, 4) == [7, 7, 8, 7]
    assert [int(each) for each in cu.cuMemGetAddressRange(base + GRANULE + 4)] == [base + GRANULE, 2 * GRANULE]
    assert status(driver.cuMemsetD8(base, 0, 4 * GRANULE)) == "INVALID_VALUE"


def test_copies_need_access(base):
    map_new(base, flags=0), map_new(base + GRANULE, flags=1)
    host = bytearray(4)
    results = [
        driver.cuMemcpyDtoH(host, base, 4),
        driver.cuMemcpyDtoH(host, base + GRANULE, 4),
        driver.cuMemcpyHtoD(base + GRANULE, host, 4),
    ]
    assert list(map(status, results)) == ["INVALID_VALUE", "SUCCESS", "INVALID_VALUE"]


def test_the_host_uses_its_memory_at_the_reserved_address(base):
    map_new(base, kind=NODE)
    cu.cuMemSetAccess(base, GRANULE, *access(kind=HOST))
    ctypes.c_int.from_address(base).value = 4
    launch("add", 0, base, 1)
    cu.cuCtxSynchronize()
    assert ctypes.c_int.from_address(base).value == 5


def test_misuse(base):
    map_new(base, size=2 * GRANULE)
    handle, free = cu.cuMemCreate(GRANULE, properties(), 0), base + 2 * GRANULE
    expected = {
        "INVALID_VALUE": [
            driver.cuMemCreate(4096, properties(), 0),
            driver.cuMemCreate(GRANULE, properties(HOST, handle_types=1), 0),
            driver.cuMemAddressReserve(GRANULE, 3, 0, 0),
            driver.cuMemAddressReserve(GRANULE, 0, 4096, 0),
            driver.cuMemAddressFree(base, 4 * GRANULE),
            driver.cuMemMap(base, GRANULE, 0, handle, 0),
            driver.cuMemMap(free + 4096, GRANULE, 0, handle, 0),
            driver.cuMemSetAccess(base, GRANULE, *access()),
            driver.cuMemSetAccess(base, 4 * GRANULE, *access()),
            driver.cuMemUnmap(base, GRANULE),
            driver.cuMemFree(base),
            driver.cuMemRetainAllocationHandle(free),
            driver.cuMemExportToShareableHandle(handle, driver.CUmemAllocationHandleType(1), 0),
        ],
        "INVALID_DEVICE": [driver.cuMemCreate(GRANULE, properties(number=99), 0)],
        "NOT_SUPPORTED": [
            driver.cuMemMap(free, 2 * GRANULE, 0, handle, 0),
            driver.cuMemSetAccess(base, 2 * GRANULE, *access(kind=HOST)),
        ],
        "OUT_OF_MEMORY": [driver.cuMemAddressReserve(1 << 60, 0, 0, 0)],
    }
    cu.cuMemRelease(handle)
    for name, results in expected.items():
        assert list(map(status, results)) == [name] * len(results)


def test_a_released_handle_can_be_had_again_while_it_is_mapped(base):
    map_new(base, handle_types=1)
    handle = cu.cuMemRetainAllocationHandle(base + 9)
    descriptor = cu.cuMemExportToShareableHandle(handle, driver.CUmemAllocationHandleType(1), 0)
    imported = cu.cuMemImportFromShareableHandle(descriptor, 1)
    os.close(descriptor)
    assert [cu.cuMemGetAllocationPropertiesFromHandle(each).requestedHandleTypes for each in (handle, imported)] == [
        1,
        0,
    ]
    cu.cuMemRelease(handle), cu.cuMemRelease(imported)


@pytest.mark.simulator("a GPU would be lost")
def test_findings(base, new_stream):
    map_new(base, flags=1), map_new(base + GRANULE, flags=0), map_new(base + 2 * GRANULE)
    for address, error, words in [
        (base, sim.OutOfBoundsError, "may only read"),
        (base + GRANULE, sim.OutOfBoundsError, "can't reach"),
        (base + 2 * GRANULE, sim.UseAfterFreeError, "virtual memory, which has been freed"),
    ]:
        launch("put", new_stream(), address, 1)
        if error is sim.UseAfterFreeError:
            cu.cuMemUnmap(address, GRANULE)
        with pytest.raises(error, match=words):
            cu.cuCtxSynchronize()
