"""nvJitLink's habits: what it keeps, overruns and leaves behind."""

import sys

import pytest

from cuwire.bindings import nvjitlink

PTX = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }"


def test_a_name_lives_until_its_linker_is_destroyed():
    linker, name = nvjitlink.create(1, ["-arch=sm_80"]), b"part".upper()
    alone = sys.getrefcount(name)
    nvjitlink.add_data(linker, nvjitlink.InputType.PTX, PTX, len(PTX), name)
    assert sys.getrefcount(name) == alone + 1
    nvjitlink.destroy(linker)
    assert sys.getrefcount(name) == alone


def test_an_empty_log_stays_inside_its_buffer():
    linker, around = nvjitlink.create(1, ["-arch=sm_80"]), bytearray(b"XYZ")
    nvjitlink.get_error_log(linker, memoryview(around)[: nvjitlink.get_error_log_size(linker)])
    nvjitlink.destroy(linker)
    assert around == b"XYZ"


def test_a_linker_that_refuses_an_option_names_it():
    with pytest.raises(nvjitlink.nvJitLinkError, match=r"(?s)create failed with ERROR_UNRECOGNIZED_OPTION.*-bogus"):
        nvjitlink.create(2, ["-arch=sm_80", "-bogus"])
