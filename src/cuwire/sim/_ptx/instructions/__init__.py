"""The steps of each instruction. A handler takes the modifiers one by one, and any left over are refused."""

from collections.abc import Callable

from cuwire.sim._ptx.code import Step
from cuwire.sim._ptx.instructions import (
    asynchronous,
    atomics,
    bits,
    collectives,
    comparisons,
    control,
    conversions,
    floats,
    integers,
    memory,
    moves,
    textures,
)
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.types import FLOATS

Handler = Callable[[Form], None]

_FAMILIES = (
    *(asynchronous, atomics, bits, collectives, comparisons, control),
    *(conversions, floats, integers, memory, moves, textures),
)
HANDLERS: dict[str, Handler] = {opcode: handler for family in _FAMILIES for opcode, handler in family.HANDLERS.items()}
_VIDEO = [f"v{name}{n}" for name in ("add", "sub", "avrg", "min", "max", "set") for n in ("", "2", "4")]
REFUSED = {
    **dict.fromkeys(
        ("mma", "wmma", "wgmma", "tcgen05", "ldmatrix", "stmatrix", "movmatrix"), "tensor-core instruction"
    ),
    **dict.fromkeys(("txq", "sured", "suq", "istypep"), "texture instruction"),
    **dict.fromkeys(("mapa", "getctarank", "clusterlaunchcontrol"), "cluster instruction"),
    **dict.fromkeys(("tensormap", "prefetchu"), "TMA instruction"),
    **dict.fromkeys((*_VIDEO, "vabsdiff", "vshl", "vshr", "vmad"), "video instruction"),
    **dict.fromkeys(("alloca", "stacksave", "stackrestore", "brkpt", "elect", "griddepcontrol"), "instruction"),
    **dict.fromkeys(("multimem", "setmaxnreg", "clmad", "fabric"), "instruction"),
}


def decode(form: Form) -> list[Step]:
    if form.opcode in REFUSED:
        raise form.refuse(REFUSED[form.opcode])
    if "bulk" in form.modifiers:
        raise form.refuse("TMA instruction")
    if any(modifier.endswith("cluster") for modifier in form.modifiers):
        raise form.refuse("cluster instruction")
    is_float = form.opcode in floats.HANDLERS and any(modifier in FLOATS for modifier in form.modifiers)
    (floats.HANDLERS if is_float else HANDLERS)[form.opcode](form)
    if form.modifiers:
        raise form.refuse(f"modifier .{form.modifiers[0]} of")
    return form.finish()
