"""The instruction sweep: one tiny kernel for each form of each PTX data instruction, run over edge values."""

from conformance.sweep import conversions, floating, integer, memory, warp

GROUPS = {}  # opcode -> its forms
for _family in (integer, floating, conversions, memory, warp):
    for _form in _family.forms():
        GROUPS.setdefault(_form.opcode, []).append(_form)
