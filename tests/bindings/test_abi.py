"""Where arguments go. The calls in the other tests check this machine's convention; these pin down both."""

import pytest

from cuwire.bindings._abi import Placement


@pytest.mark.parametrize(
    ("machine", "sizes", "expected"),
    [
        ("x86_64", [8, 64, 8], [(0, 1), (6, 8), (1, 1)]),  # a large struct is copied to the stack
        ("aarch64", [8, 64, 8], [(0, 1), (1, 1), (2, 1)]),  # and here passed by address
        ("x86_64", [8] * 5 + [12, 8], [(6, 2), (5, 1)]),  # a struct is never split; a later word backfills
        ("aarch64", [8] * 7 + [12, 8], [(8, 2), (10, 1)]),  # and here does not
    ],
)
def test_placement(machine, sizes, expected):
    placement = Placement(machine)
    assert [placement.words(size) for size in sizes][-len(expected) :] == expected
