"""core.system has a name for everything that NVML's header has one for."""

import pickle

import pytest

from cuwire.bindings import nvml
from cuwire.core import system
from cuwire.core.system import _codes, _fields, _nvlink, _temperature, typing

CODES = [each for each in vars(_codes).values() if isinstance(each, _codes.Codes)]

# For each of NVML's enums, the numbers that core.system knows.
KNOWN = {codes.theirs: {codes.encode(member) for member in codes.ours} for codes in CODES} | {
    nvml.BrandType: set(_codes.BRANDS),
    nvml.NvlinkVersion: set(_nvlink.VERSIONS),
    nvml.ValueType: set(_fields.UNION_MEMBERS),
}
# Members that need no name, besides each enum's COUNT.
UNNAMED = {
    nvml.CoolerControl: ["NONE"],  # is None
    nvml.CoolerTarget: ["GPU_RELATED"],  # is three other bits
    nvml.DeviceAddressingModeType: ["NONE"],  # is None
    nvml.NvlinkVersion: ["VERSION_INVALID"],  # is an error
}


@pytest.mark.parametrize("enum", KNOWN, ids=lambda enum: enum.__name__)
def test_no_member_of_nvmls_is_missing(enum):
    members = enum.__members__
    accounted_for = KNOWN[enum] | {members[name] for name in UNNAMED.get(enum, [])} | {members.get("COUNT")}
    assert [name for name, member in members.items() if member not in accounted_for] == []


def test_that_covers_every_enum_of_ours():
    nvmls_own = {name for name in typing.__all__ if getattr(typing, name) is getattr(nvml, name, None)}
    assert nvmls_own == {"DeviceArch", "FieldId"}
    assert {codes.ours.__name__ for codes in CODES} == set(typing.__all__) - nvmls_own


def test_every_status_has_an_exported_error():
    offered = {name for name in system.__all__ if name.endswith("Error")}
    in_bindings = {name for name in dir(nvml) if name.endswith("Error")}
    assert offered == in_bindings
    assert all(getattr(system, name) is getattr(system.exceptions, name) is getattr(nvml, name) for name in offered)


def test_the_fields_that_warnings_name_exist():
    assert set(_temperature.REPLACING_FIELDS.values()) <= set(typing.FieldId.__members__)


def test_an_unknown_member_is_like_the_others():
    unknown = typing.EventType("unknown_32")
    assert (unknown.name, unknown.value, str(unknown)) == ("UNKNOWN_32", "unknown_32", "unknown_32")
    assert unknown not in list(typing.EventType)
    for member in (unknown, typing.EventType.CLOCK):
        copy = pickle.loads(pickle.dumps(member))
        assert (type(copy), copy) == (typing.EventType, member)
    with pytest.raises(ValueError, match="unknown_x"):
        typing.EventType("unknown_x")
