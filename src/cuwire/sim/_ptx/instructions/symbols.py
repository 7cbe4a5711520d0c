"""Operands that are names: variables, functions and special registers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from cuwire.sim._ptx.addresses import PARAMETERS
from cuwire.sim._ptx.code import WARP, Value
from cuwire.sim._ptx.reading.syntax import Symbol

if TYPE_CHECKING:
    from cuwire.sim._ptx.instructions.form import Form

BY_LANE: dict[str, Callable[[int], int]] = {
    "%laneid": lambda lane: lane,
    "%lanemask_eq": lambda lane: 1 << lane,
    "%lanemask_lt": lambda lane: (1 << lane) - 1,
    "%lanemask_le": lambda lane: (2 << lane) - 1,
    "%lanemask_ge": lambda lane: -(1 << lane),
    "%lanemask_gt": lambda lane: -(2 << lane),
}
THREAD_INDEXES = ("%tid.x", "%tid.y", "%tid.z")
BLOCK_X, BLOCK_Y, BLOCK_Z, WARP_NUMBER, MULTIPROCESSOR, CLOCK, WALL_CLOCK, ACTIVE_LANES, RANK, CLUSTER_X = range(10)
IN_CLUSTER_X = CLUSTER_X + 3
SPECIAL = {  # with how far each is shifted down. A clock ticks once a nanosecond
    "%ctaid.x": (BLOCK_X, 0),
    "%ctaid.y": (BLOCK_Y, 0),
    "%ctaid.z": (BLOCK_Z, 0),
    **{f"%clusterid.{axis}": (CLUSTER_X + number, 0) for number, axis in enumerate("xyz")},
    **{f"%cluster_ctaid.{axis}": (IN_CLUSTER_X + number, 0) for number, axis in enumerate("xyz")},
    "%cluster_ctarank": (RANK, 0),
    "%warpid": (WARP_NUMBER, 0),
    "%smid": (MULTIPROCESSOR, 0),
    **dict.fromkeys(("%clock", "%clock64"), (CLOCK, 0)),
    "%clock_hi": (CLOCK, 32),
    **dict.fromkeys(("%globaltimer", "%globaltimer_lo"), (WALL_CLOCK, 0)),
    "%globaltimer_hi": (WALL_CLOCK, 32),
}
OF_THE_LAUNCH = (  # running/host.py gives their values
    *(f"%{name}.{axis}" for name in ("ntid", "nctaid", "nclusterid", "cluster_nctaid") for axis in "xyz"),
    *("%nwarpid", "%nsmid", "%dynamic_smem_size", "%total_smem_size", "%envreg1", "%envreg2"),
    *("%reserved_smem_offset_1", "%cluster_nctarank", "%is_explicit_cluster"),
)


def value_of_symbol(form: Form, symbol: Symbol, size: int) -> Value:
    """It may have another size. A variable's address is in its own space, and a function's parameter is local."""
    variable, name, tables = symbol.variable, symbol.name, form.tables
    if variable is not None and variable.space == "kernel":
        return tables.constant(PARAMETERS + variable.offset + symbol.offset, size)
    if variable is None and name in BY_LANE:
        return tables.by_lane(map(BY_LANE[name], range(WARP)))
    if variable is None and name in form.program.functions:
        return tables.constant(form.program.address_of(name), size)

    result = tables.temporary(4 if name in THREAD_INDEXES else size)
    if variable is not None and variable.space in ("local", "param"):
        form.emit("local_address", [result], [], tables.number_of(variable, symbol.scope), constant=symbol.offset)
    elif variable is not None or name in OF_THE_LAUNCH:
        form.emit("symbol", [result], [], form.program.number_of(variable or name), constant=symbol.offset)
    elif name in THREAD_INDEXES:
        form.emit("thread_index", [result], [], THREAD_INDEXES.index(name))
    elif name in SPECIAL:
        form.emit("special", [result], [], *SPECIAL[name])
    elif name.startswith("%") and ("." in name or not name[-1].isdigit()):
        raise form.refuse(f"register {name} in")
    else:
        raise form.invalid(f"{name} is not declared")
    return result
