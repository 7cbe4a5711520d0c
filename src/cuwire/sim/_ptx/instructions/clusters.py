"""A cluster's barrier, and the addresses of its blocks' shared memory."""

from collections.abc import Callable

from cuwire.sim._ptx.code import NEXT
from cuwire.sim._ptx.instructions.form import Form
from cuwire.sim._ptx.instructions.moves import read_space


def barrier(form: Form) -> None:
    operation = "arrive_at_cluster" if form.need("arrive", "wait") == "arrive" else "wait_for_cluster"
    form.ignore("aligned", "release", "acquire", "relaxed")
    form.emit(operation, [], [], targets=[NEXT])


def _mapa(form: Form) -> None:
    read_space(form)
    type_ = form.need("u32", "u64")
    form.compute("map_address", [type_, type_, "u32"])


def _getctarank(form: Form) -> None:
    read_space(form)
    form.compute("rank_of_address", ["u32", form.need("u32", "u64")])


HANDLERS: dict[str, Callable[[Form], None]] = {"mapa": _mapa, "getctarank": _getctarank}
