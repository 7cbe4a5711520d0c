import pytest

from cuwire.bindings import driver
from cuwire.bindings.checked import driver as cu
from support.api import core
from support.memory import add_one, holding, read


@pytest.fixture
def pool(device):
    return core.DeviceMemoryResource(device, core.DeviceMemoryResourceOptions(max_size=1 << 25))


@pytest.mark.both
def test_a_pool_is_not_its_own_peer(pool, device):
    peers = pool.peer_accessible_by
    peers.add(device)
    peers.discard(device), peers.discard(99), peers.discard("0")
    assert (peers, len(peers), device in peers, "0" in peers) == (set(), 0, False, False)
    assert repr(peers) == "PeerAccessibleBySetProxy(set())"
    with pytest.raises(ValueError, match="within"):
        peers.add(99)
    with pytest.raises(KeyError):
        peers.remove(0)
    pool.close()
    with pytest.raises(RuntimeError, match="closed"):
        list(peers)


@pytest.mark.both
@pytest.mark.two_devices
def test_the_peers_are_a_set(pool):
    peers, other = pool.peer_accessible_by, core.Device(1)
    for change, arguments, expected in [
        (peers.add, [1], {other}),
        (peers.intersection_update, [[other, 0]], {other}),
        (peers.difference_update, [[0], [1]], set()),
        (peers.update, [[0], [other]], {other}),
        (peers.symmetric_difference_update, [[1]], set()),
        (peers.symmetric_difference_update, [[1]], {other}),
        (peers.intersection_update, [[]], set()),
    ]:
        change(*arguments)
        assert peers == expected
    pool.peer_accessible_by |= {1}
    assert (1 in peers, other in peers, peers | {3}) == (True, True, {other, 3})
    with pytest.raises(ValueError, match="within"):
        pool.peer_accessible_by = [99]
    assert (peers.pop(), peers) == (other, set())
    pool.peer_accessible_by = [0, 1, 1]
    pool.peer_accessible_by ^= {other}
    pool.peer_accessible_by &= {other}
    assert peers == set()


@pytest.mark.both
@pytest.mark.two_devices
def test_the_peers_are_the_drivers(pool):
    peers, location = pool.peer_accessible_by, driver.CUmemLocation(type=1, id=1)
    cu.cuMemPoolSetAccess(int(pool.handle), [driver.CUmemAccessDesc(location=location, flags=3)], 1)
    assert list(peers) == [core.Device(1)]
    peers.clear()
    assert cu.cuMemPoolGetAccess(int(pool.handle), location) == 0


@pytest.mark.two_devices
@pytest.mark.parametrize("kind", ["allocated", "wrapped", "slice"])
def test_a_launch_notices_that_access_was_taken_back(pool, stream, kind):
    whole, other = holding(b"\0\0", stream, pool), core.Device(1).create_stream()
    buffer = {"allocated": whole, "wrapped": core.Buffer.from_handle(whole.handle, 2), "slice": whole[:]}[kind]
    pool.peer_accessible_by = [1]
    add_one(other, buffer, 2)
    assert read(buffer, other) == b"\1\1"
    pool.peer_accessible_by = []
    with pytest.raises(ValueError, match="device 1 can't reach"):
        add_one(other, buffer, 2)
