"""The steps of each instruction. A handler takes the modifiers one by one, and any left over are refused."""

from collections.abc import Callable

from cuwire.sim._ptx.code import Step
from cuwire.sim._ptx.instructions import (
    asynchronous,
    atomics,
    bits,
    bulk,
    clusters,
    collectives,
    comparisons,
    control,
    conversions,
    floats,
    integers,
    matrices,
    memory,
    moves,
    textures,
    warpgroups,
    wmma,
)
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.types import FLOATS

Handler = Callable[[Form], None]

_FAMILIES = (
    *(asynchronous, atomics, bits, clusters, collectives, comparisons, control, conversions),
    *(floats, integers, matrices, memory, moves, textures, warpgroups, wmma),
)
HANDLERS: dict[str, Handler] = {opcode: handler for family in _FAMILIES for opcode, handler in family.HANDLERS.items()}
_VIDEO = [f"v{name}{n}" for name in ("add", "sub", "avrg", "min", "max", "set") for n in ("", "2", "4")]
REFUSED = {
    **dict.fromkeys(("txq", "sured", "suq", "istypep"), "texture instruction"),
    **dict.fromkeys((*_VIDEO, "vabsdiff", "vshl", "vshr", "vmad"), "video instruction"),
    **dict.fromkeys(("alloca", "stacksave", "stackrestore", "brkpt", "tensormap", "multimem"), "instruction"),
    **dict.fromkeys(("tcgen05", "clusterlaunchcontrol", "clmad", "fabric"), "instruction"),
}


def _handler(form: Form) -> Handler:
    """Some opcodes have forms that belong to another family."""
    if form.opcode in floats.HANDLERS and any(modifier in FLOATS for modifier in form.modifiers):
        return floats.HANDLERS[form.opcode]
    if form.opcode in ("st", "red") and form.flag("async"):
        return bulk.store
    return clusters.barrier if form.opcode == "barrier" and form.flag("cluster") else HANDLERS[form.opcode]


def decode(form: Form) -> list[Step]:
    if form.opcode in REFUSED:
        raise form.refuse(REFUSED[form.opcode])
    _handler(form)(form)
    if form.modifiers:
        raise form.refuse(f"modifier .{form.modifiers[0]} of")
    return form.finish()
