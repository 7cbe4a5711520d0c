"""nvJitLink reads an input's name long after the call that gave it."""

import sys

from cuwire.bindings import nvjitlink

PTX = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }"


def test_a_name_lives_until_its_linker_is_destroyed():
    linker, name = nvjitlink.create(1, ["-arch=sm_80"]), b"part".upper()
    alone = sys.getrefcount(name)
    nvjitlink.add_data(linker, nvjitlink.InputType.PTX, PTX, len(PTX), name)
    assert sys.getrefcount(name) == alone + 1
    nvjitlink.destroy(linker)
    assert sys.getrefcount(name) == alone
