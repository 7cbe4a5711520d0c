"""Random and damaged PTX, run on the simulator's executor. It must touch no memory but the device's.

Guard bytes show what it does near an allocation, and the sanitized build shows the rest.
"""

import re
import struct
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import note
from hypothesis import strategies as st

from benchmarks.parsers import HEADER
from cuwire.sim import KernelError, NotSimulatedError
from cuwire.sim._driver.api import tensor_maps
from cuwire.sim._errors import Aborted, InvalidPTX
from cuwire.sim._memory import AddressSpace
from cuwire.sim._ptx import Instance, Launch, Program
from cuwire.sim._ptx.running.host import Host
from cuwire.sim._textures import ArrayMemory, Image, Sampling, Texels, images
from support.generated import damaged_text, outcomes

pytestmark = pytest.mark.slow

SIZE, GUARD, GUARD_BYTE, TEXTURE, SURFACE = 1021, 4096, 0xA5, 1 << 50, 1 << 51
CHECKS = "barriers", "races", "uninitialized"
MODULE = """.extern .func (.param .b64 p) malloc(.param .b64 n); .extern .func free(.param .b64 p);
.extern .func (.param .b32 n) vprintf(.param .b64 text, .param .b64 values);
.shared .align 16 .b8 tile[600]; .extern .shared .align 16 .b8 dynamic[];
.global .align 8 .b8 text[6] = {37, 115, 37, 100};
.func (.param .b32 result) f(.param .b64 given) { DECLARATIONS ld.param.b64 d0, [given];
FUNCTION st.param.b32 [result], r1; }
.visible .entry k(.param .u64 memory) { DECLARATIONS ld.param.b64 d0, [memory]; KERNEL }"""
DECLARATIONS = """.reg .b16 h<4>; .reg .b32 r<6>; .reg .b32 s; .reg .b64 d<4>; .reg .pred p<3>;
.local .align 16 .b8 room[520]; mov.u32 r0, %tid.x;
mov.u32 r1, %ctaid.x; shl.b32 r2, r0, 2; mov.u32 s, tile; setp.lt.u32 p0, r0, 7;"""
# A capital stands for a register of that kind; N, for a register or a number; O, for an offset; and L, for a label.
INSTRUCTIONS = f"""
mov.u32 s, <tile|dynamic|tile+592> ~ mad.lo.u32 s, R, <0|1|4|16>, s ~ mad.wide.u32 d0, R, <1|4|8|16>, d0
cvt.u64.u32 D, s ~ mov.b64 D, {{R, R}}
mov.u64 D, <room|tile|text|f|k|malloc|free|{TEXTURE}|-1> ~ cvta.<local|shared|to.shared|param>.u64 D, D
<ld|ld.volatile|ld.global>.<u8|s16|u32> R, [d0+O] ~ ld.<local|param|const|shared>.u64 D, [D+O] ~ ld.shared.u32 R, [s+O]
ld.shared.v4.u32 {{R, R, R, R}}, [s+O] ~ ld.v8.u64 {{D, D, D, D, D, D, D, D}}, [d0+O] ~ ld.local.u32 R, [room+O]
<st|st.volatile|st.release.gpu>.<u8|u16|u32> [d0+O], R ~ st.shared.<u8|u32> [s+O], R ~ st.v2.u64 [D+O], {{D, D}}
st.shared.v4.u32 [s+O], {{R, R, R, R}} ~ st.local.u32 [room+O], R ~ st.v8.u64 [d0+O], {{d0, d0, d0, d0, d0, d0, d0, d0}}
atom.<add|exch|inc|min|or>.<u32|u8|s16> R, [d0+O], N ~ atom.shared.cas.b32 R, [s+O], N, N ~ red.add.noftz.f16 [D+O], H
cp.async.ca.shared.global [s+O], [d0+O], <4|8|16>, <N|P> ~ cp.async.<commit_group|wait_all|wait_group 1>
mbarrier.init.shared.b64 [s+O], N ~ mbarrier.<arrive|arrive_drop>.shared.b64 D, [s+O] ~ cp.async.mbarrier.arrive.b64 [D]
mbarrier.test_wait.parity.shared.b64 P, [s+O], N ~ membar.<gl|cta> ~ nanosleep.u32 1
bar.sync 0 ~ bar.sync 0 ~ bar.<sync|arrive> N, N ~ bar.red.popc.u32 R, 0, P ~ bar.warp.sync <-1|N> ~ activemask.b32 R
shfl.sync.<up|down|bfly|idx>.b32 R|P, R, N, N, <-1|N> ~ vote.sync.ballot.b32 R, P, -1 ~ match.any.sync.b32 R, R, <-1|N>
redux.sync.<add|min>.s32 R, R, <-1|N> ~ setp.<lt|eq|ge>.s32 P, R, N ~ selp.b32 R, N, N, P ~ <or|and>.b32 R, R, N
<add|div|rem|shl|shr|mul.hi|mul24.lo>.<s32|u32> R, N, N ~ <div|rem|add|mul.hi>.s64 D, D, <D|-1|0x8000000000000000>
<bfe.s32|prmt.b32|fns.b32|shf.l.clamp.b32|dp4a.s32.s32|fma.rm.f32|fma.rn.f16x2|fma.rn.bf16x2> R, N, N, N
cvt.<rzi.s32|rni.u8|rna.tf32|rz.sat.f32>.f32 R, R ~ cvt.<rzi.u64|rpi.s64>.f64 D, D ~ cvt.rm.<f16|bf16>.s64 H, D
@P bra L ~ @!P bra L ~ brx.idx R, table ~ @P <ret|exit|trap> ~ isspacep.<const|local> P, D
{{ .param .b64 a; .param .b32 b; st.param.b64 [a], D; call (b), <f|f|D>, (a); ld.param.b32 R, [b]; }}
{{ .param .b64 a; .param .b64 b; st.param.b64 [a], <8|600|-1>; call (b), malloc, (a); ld.param.b64 D, [b]; }}
{{ .param .b64 a; st.param.b64 [a], D; @P call free, (a); }}
{{ .param .b64 a, c, b; st.param.b64 [a], <text|D>; st.param.b64 [c], D; call (b), vprintf, (a, c); }}
mov.u64 d3, {TEXTURE}; <tex|tld4.g>.2d.v4.f32.f32 {{R, R, R, R}}, [d3, {{N, R}}]
mov.u64 d3, {SURFACE}; suld.b.2d.v2.b32.<trap|clamp|zero> {{R, R}}, [d3, {{N, N}}]
mov.u64 d3, {SURFACE}; sust.b.3d.b32.<trap|clamp|zero> [d3, {{N, N, N, N}}], {{R}}
"""
# A tensor map lies at the start of the memory. E stands for a descriptor of wgmma's.
OF_HOPPER = """
ldmatrix.sync.aligned.m8n8.<x1|x1.trans>.shared.b16 {R}, [s+O] ~ stmatrix.sync.aligned.m8n8.x2.shared.b16 [s+O], {R, R}
mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {R, R}, {R, R}, {R}, {R, R}
movmatrix.sync.aligned.m8n8.trans.b16 R, R ~ ld.u32 r4, [d0+<256|512>]; setp.lt.u32 P, <r4|R>, N; @P bra last
mma.sync.aligned.m8n8k32.row.col.s32.s4.u4.s32 {R, R}, {R}, {R}, {R, R} ~ ld.shared.u32 R, [s+O] ~ st.u32 [d0+O], R
wmma.load.a.sync.aligned.<row|col>.m16n16k16.<s8|u8> {R, R}, [d0+O], N ~ st.shared.v4.u32 [s+O], {R, R, R, R}
wmma.store.d.sync.aligned.<row|col>.m8n32k16.shared.f16 [s+O], {R, R, R, R}, N ~ mov.u32 s, <tile|dynamic>
wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {r4, r5}, E, E, P, 1, -1, <0|1>, <0|1> ~ mov.b32 R, N
wgmma.mma_async.sync.aligned.m64n16k32.f16.e4m3.e5m2 {R, R, R, R}, {R, R, R, R}, E, P, 1, 1
wgmma.commit_group.sync.aligned ~ wgmma.wait_group.sync.aligned <0|1> ~ elect.sync R|P, <-1|N> ~ bar.sync 0
mapa.shared::cluster.u32 s, s, <0|1|N> ~ getctarank.u32 R, s ~ barrier.cluster.<arrive|wait> ~ @P <ret|bra L>
mbarrier.init.shared.b64 [s+O], N ~ mbarrier.<expect_tx|complete_tx>.shared.b64 [s+O], N
mbarrier.try_wait.parity.shared.b64 P, [s+O], N ~ cp.async.bulk.<commit_group|wait_group 0|wait_group.read 0>
cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [s+O], [d0+O], N, [s+O], <0|3|H>
cp.<async|reduce.add.u32.async>.bulk.global.shared::cta.bulk_group [d0+O], [s+O], N ~ st.u8 [d0+<12|41|60|81|104>], N
cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [s+O], [d0, {N, N}], [s+O]
cp.<async|reduce.min.async>.bulk.tensor.2d.global.shared::cta.bulk_group [d0, {N, N}], [s+O]
st.async.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [s+O], {R, R}, [s+O]
"""
FILL_TILE = "mad.lo.u32 r3, r0, 4, s; st.shared.u32 [r3], r0; bar.sync 0;"
DESCRIPTORS = ["d1", 0, 1, 30, 1 << 16, 1 << 62, 2 << 62 | 1 << 32, 3 << 62 | 5 << 49 | 1 << 16, 0x3FFF]
NUMBERS = [0, 1, 2, 4, 16, 31, 32, 64, 255, 2**31, 2**31 - 1, -1, -4, 0x7FC00000]
OFFSETS = [0] * 8 + [1, 4, 8, 16, 64, -4, 512, 596, 1016, 1020, 1 << 20, 1 << 31, -(1 << 40)]
REGISTERS = [f"r{n}" for n in range(6)]
OPERANDS = {
    "R": REGISTERS,
    "D": ["d0", "d1", "d2", "d3"],
    "P": ["p0", "p1", "p2"],
    "H": ["h0", "h1"],
    "N": REGISTERS + NUMBERS,
    "O": OFFSETS,
    "L": ["first", "second", "last"],
    "E": DESCRIPTORS,
}


class TimeUp(Exception):
    pass


class Case(NamedTuple):
    """A module, and how it is launched."""

    text: str
    grid: int
    block: int
    cluster: tuple | None
    tensor_map: tuple | None
    written: int
    checks: tuple
    is_cooperative: bool
    address_modes: tuple
    sampling: tuple


def choice(*values):
    return st.sampled_from(values)


@st.composite
def instructions(draw, forms):
    line = re.sub(r"<(.*?)>", lambda found: draw(choice(*found[1].split("|"))), draw(forms))
    return re.sub(r"\b[RDPHNOLE]\b", lambda found: str(draw(choice(*OPERANDS[found[0]]))), line) + ";"


def bodies(table):
    def labelled(lines, first, second):
        lines.insert(first % len(lines), "first:")
        lines.insert(second % len(lines), "second:")
        return "\n".join(["table: .branchtargets first, last, second;", *lines, "last:"])

    forms = choice(*re.split(r" ~ |\n", table.strip()))
    return st.builds(labelled, st.lists(instructions(forms), min_size=2, max_size=13), *[st.integers(0, 13)] * 2)


def module(function, kernel):
    parts = {"DECLARATIONS": DECLARATIONS, "FUNCTION": function, "KERNEL": kernel}
    return HEADER + re.sub("|".join(parts), lambda found: parts[found[0]], MODULE)


def cases(**fields):
    return st.builds(
        Case,
        written=choice(SIZE, 512, 128),
        checks=choice(CHECKS, CHECKS, ("races",), ()),
        is_cooperative=choice(False, False, False, False, True),
        address_modes=st.tuples(*[st.integers(0, 3)] * 3),
        sampling=st.tuples(st.booleans(), st.booleans()),
        **fields,
    )


PLAIN = cases(
    text=st.builds(module, bodies(INSTRUCTIONS), bodies(INSTRUCTIONS)),
    grid=st.just(3),
    block=choice(1, 20, 32, 70),
    cluster=st.none(),
    tensor_map=st.none(),
)
HOPPER = cases(
    text=bodies(OF_HOPPER).map(lambda body: module("", FILL_TILE + body)),
    grid=st.just(4),
    block=choice(32, 128, 128, 140),
    cluster=choice(None, (2, 1, 1)),
    tensor_map=st.tuples(choice(3, 20, 99), choice(1, 2), st.integers(0, 3), st.integers(0, 3)),
)


def damaged(case):
    texts = damaged_text(case.text, [*map(str, NUMBERS), ".b8", ".b64", ".v4", "_"], r"\s+|[.%]?\w+|.")
    return texts.map(lambda text: case._replace(text=text))


def put_tensor_map(memory, width, step, kind, swizzle):
    axes = 112, 0, 0, 0, width, 7, 0, 0, 0, 16, 3, 0, 0, 0, 1, step, 0, 0, 0
    made = tensor_maps.LAYOUT.pack(memory.base + 128, *axes, tensor_maps.MARK, 2, kind, swizzle, 0)
    memory.data[: len(made)] = list(made)


def guard(allocation):
    """Moves its bytes to the middle of a larger array, whose two ends it returns. A word may overhang the last byte."""
    whole = np.full(allocation.size + 2 * GUARD, GUARD_BYTE, np.uint8)
    allocation.data = whole[GUARD:-GUARD]
    allocation.data[:] = 0
    return whole[:GUARD], whole[-GUARD + -allocation.size % 4 :]


def run(case):
    note(case.text)
    space, array = AddressSpace(), ArrayMemory(5 * 3 * 8)
    memory = space.allocate(SIZE, "device memory", None)
    guards = [*guard(memory), *guard(array)]
    memory.mark_written(0, case.written)
    texels = Texels(np.dtype(np.float32), 2, (5, 3, 1), 40, array)
    sampling = Sampling(case.address_modes, *case.sampling, False, False, (0,) * 4, False, 0, (0, 0))
    images.update({TEXTURE: Image(0, [texels], sampling), SURFACE: Image(0, [texels])})
    if case.tensor_map:
        put_tensor_map(memory, *case.tensor_map)
    grid, block, checks = (case.grid, 1, 1), (case.block, 1, 1), frozenset(case.checks)
    try:
        program = Program(case.text)
        for name, kernel in program.kernels.items():
            params = struct.pack("Q", memory.base).ljust(kernel.param_bytes)[: kernel.param_bytes]
            Instance(program, space, 0, lambda name, size: space.allocate(size, name, None)).run(
                Launch(name, grid, block, 256, params, case.is_cooperative, checks, cluster=case.cluster)
            )
    except (KernelError, Aborted, InvalidPTX, NotSimulatedError, TimeUp) as error:
        return type(error).__name__
    finally:
        del images[TEXTURE], images[SURFACE]
        assert all((each == GUARD_BYTE).all() for each in guards)
    return "ran"


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    def poll(host):
        raise TimeUp

    monkeypatch.setattr(Host, "poll", poll)


# Nothing else in `make quick` runs Hopper's instructions.
@pytest.mark.parametrize("programs", [PLAIN, pytest.param(HOPPER, marks=pytest.mark.quick)], ids=["plain", "hopper"])
def test_random_programs(programs):
    counts = outcomes(run, programs, 2500)
    for outcome in "ran", "OutOfBoundsError", "MisalignedError", "RaceError", "BarrierError", "UninitializedError":
        assert counts[outcome] >= 10, counts


def test_damaged_programs():
    counts = outcomes(run, PLAIN.flatmap(damaged), 1000) + outcomes(run, HOPPER.flatmap(damaged), 500)
    assert counts["InvalidPTX"] > 100 and counts.total() - counts["InvalidPTX"] - counts["NotSimulatedError"] > 100
