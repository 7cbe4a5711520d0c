"""Bulk copies, with and without a tensor map, and the transaction counts of an mbarrier."""

import math
from dataclasses import replace

import numpy as np

from conformance.sweep.form import spellings, typed
from conformance.sweep.matrices import counting
from conformance.sweep.tile import TensorMap, TileForm, bits_in, dump, filling, keep, stage

SIZE, TENSOR_BYTES = 1280, 4096
COMPLETES = "mbarrier::complete_tx::bytes"
POLICY = "createpolicy.fractional.L2::evict_first.b64 %w, 1.0;"
MEET = "barrier.cluster.arrive; barrier.cluster.wait;"
START = f"{stage(SIZE, TENSOR_BYTES)} @%first mbarrier.init.shared.b64 [%bar], 1; fence.proxy.async; {MEET}"
FINISH = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
PEER = "mov.u32 %z, %cluster_ctarank; xor.b32 %z, %z, 1; mapa.shared::cluster.u32 %a0, %tile, %z;"
PEER += "mapa.shared::cluster.u32 %a1, %bar, %z;"
PAIR = {"grid": (2, 1, 1), "cluster": (2, 1, 1)}
ELEMENTS = {  # the PTX type of each of a tensor map's
    "UINT8": "u8",
    "UINT16": "u16",
    "UINT32": "u32",
    "INT32": "s32",
    "UINT64": "u64",
    "INT64": "s64",
    "FLOAT16": "f16",
    "BFLOAT16": "bf16",
    "FLOAT32": "f32",
    "FLOAT64": "f64",
    "FLOAT32_FTZ": "f32",
    "TFLOAT32": "f32",
    "TFLOAT32_FTZ": "f32",
}


def forms():
    yield from plain_copies()
    yield from tensor_copies()
    yield from reductions()
    yield from transactions()


def arrival(name, code, size, inputs=None, **how):
    """The code makes `size` bytes arrive in the tile. If they never do, the wait gives up and the outputs stay 0."""
    wait = """mov.u32 %c0, 0; wait: add.u32 %c0, %c0, 1; setp.gt.u32 %test, %c0, 100000; @%test ret;
    mbarrier.try_wait.parity.shared.b64 %test, [%bar], 0, 1000; @!%test bra wait;"""
    expect = f"@%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], {size};"
    code = f"{START} {POLICY} {expect} {code} {wait} {MEET} {dump(SIZE)}"
    inputs = inputs or [counting("b16", TENSOR_BYTES), np.full(SIZE, 0xEE, np.uint8)]
    return TileForm(name, code, inputs, SIZE * how.get("grid", [1])[0], arch=90, **how)


def departure(name, code, tile=None, outputs=TENSOR_BYTES, **how):
    inputs = [np.zeros(TENSOR_BYTES, np.uint8), counting("b16", SIZE) if tile is None else tile]
    return TileForm(name, f"{START} {POLICY} {code} {FINISH}", inputs, outputs, arch=90, **how)


def hinted(name):
    return ", %w" * ("cache_hint" in name)


def plain_copies():
    for name in spellings("cp.async.bulk", "shared::cluster shared::cta", f"global.{COMPLETES}", "- L2::cache_hint"):
        yield arrival(name, f"@%first {name} [%tile+16], [%in+48], 1040, [%bar]{hinted(name)};", 1040)
    name = f"cp.async.bulk.shared::cluster.global.{COMPLETES}.multicast::cluster"
    code = f"mov.u32 %z, %ctaid.x; mad.lo.u32 %x, %z, 256, %tile; mad.wide.u32 %q, %z, 1024, %in; @%first {name}"
    yield arrival(name, f"{code} [%x], [%q], 128, [%bar], 3;", 256, **PAIR)
    name, inputs = f"cp.async.bulk.shared::cluster.shared::cta.{COMPLETES}", [counting("b16", TENSOR_BYTES + SIZE)]
    yield arrival(name, f"{PEER} @%first {name} [%a0+512], [%tile+32], 96, [%a1];", 96, inputs, **PAIR)
    for name in spellings("cp.async.bulk.global.shared::cta.bulk_group", "- L2::cache_hint"):
        yield departure(name, f"@%first {name} [%out+32], [%tile+16], 528{hinted(name)};")
    name = "cp.async.bulk.wait_group.read"
    code = "mad.wide.u32 %q, %t, 64, %out; mad.lo.u32 %x, %t, 32, %tile; cp.async.bulk.prefetch.L2.global [%in], 64;"
    code += "cp.async.bulk.global.shared::cta.bulk_group [%q], [%x], 32; cp.async.bulk.commit_group;"
    yield departure(name, f"{code} {name} 0; st.shared.b32 [%x], 0;")
    for name, kind in typed(f"st.async.weak.shared::cluster.{COMPLETES}", "b32 b64 v2.b32 v4.b32 v2.b64"):
        count, value = int(name.split(".")[-2][1:]) if ".v" in name else 1, "%id" if kind == "b32" else "%q"
        size, values = count * bits_in(kind) // 8, "{" + ", ".join([value] * count) + "}" if count > 1 else value
        code = f"{PEER} mad.lo.u32 %x, %t, {size}, %a0; mul.wide.u32 %q, %id, 1000000007; {name} [%x], {values}, [%a1];"
        yield arrival(name, code, 32 * size, **PAIR)


def tensor_load(what, tensor_map, corner, start=0, space="shared::cluster", more="", inputs=None):
    name = f"cp.async.bulk.tensor.{len(corner)}d.{space}.global{more}.{COMPLETES}"
    steps = (1, *(tensor_map.steps or (1,) * 5)[1:])
    size = math.prod(-(-length // step) for length, step in zip(tensor_map.box, steps, strict=False))
    place = "[%map, {" + ", ".join(map(str, corner)) + "}]"
    code = f"prefetch.tensormap [%map]; @%first {name} [%tile+{start}], {place}, [%bar]{hinted(name)};"
    size *= bits_in(ELEMENTS[tensor_map.kind]) // 8
    return arrival(f"{name} {what}", code, size, inputs, tensor_map=tensor_map)


def tensor_store(what, tensor_map, corner, start=0, action="", **how):
    name = f"cp{'.reduce' * bool(action)}.async.bulk.tensor.{len(corner)}d.global.shared::cta{action}.tile.bulk_group"
    place = "[%map, {" + ", ".join(map(str, corner)) + "}]"
    return departure(f"{name} {what}", f"@%first {name} {place}, [%tile+{start}];", tensor_map=tensor_map, **how)


def tensor_copies():
    matrix = TensorMap("UINT16", (77, 20), (192,), (16, 5))
    cases = {
        "of a row": (TensorMap("UINT16", (1000,), (), (104,)), (24,)),
        "past the end of a row": (TensorMap("UINT16", (1001,), (), (104,)), (960,)),
        "of a matrix": (matrix, (8, 3)),
        "past the last column and row": (matrix, (64, 17)),
        "wholly outside": (matrix, (80, 40)),
        "of 3 axes": (TensorMap("UINT16", (24, 7, 5), (64, 512), (8, 3, 4)), (8, 5, 2)),
        "of 4 axes": (TensorMap("UINT16", (16, 4, 3, 5), (32, 160, 512), (8, 2, 2, 3)), (8, 1, 1, 3)),
        "of 5 axes": (TensorMap("UINT16", (8, 3, 3, 3, 3), (16, 64, 256, 1024), (8, 2, 2, 2, 2)), (0, 1, 0, 2, 1)),
        "of every third row": (replace(matrix, box=(16, 10), steps=(1, 3)), (8, 2)),
    }
    for code, span in ((1, 32), (2, 64), (3, 128)):
        cases[f"swizzled by {span}"] = replace(matrix, box=(span // 2, 9), swizzle=code), (8, 1)
        cases[f"swizzled by {span}, a row later"] = replace(matrix, box=(span // 2, 9), swizzle=code), (8, 1), 128
        cases[f"swizzled by {span}, with short rows"] = replace(matrix, box=(span // 4, 9), swizzle=code), (8, 1)
    for what, arguments in cases.items():
        yield tensor_load(what, *arguments)
        yield tensor_store(what, *arguments)
    yield tensor_load("before the first column and row", matrix, (-8, -2), space="shared::cta", more=".tile")
    yield tensor_load("of all columns, despite a step", replace(matrix, steps=(2, 1)), (8, 2))
    for kind, type_ in ELEMENTS.items():
        tensor_map = TensorMap(kind, (19, 6), (160,), (32, 3), fills_nan="FLOAT" in kind)
        for style in ("real", "tiny")[: 1 + (type_ == "f32")]:
            values = filling(type_, TENSOR_BYTES, style, kind)
            yield tensor_load(f"of {style} {kind}", tensor_map, (0, 4), inputs=[values, np.zeros(SIZE, np.uint8)])
            yield tensor_store(f"of {style} {kind}", tensor_map, (0, 4), tile=values[:SIZE])
    name = f"cp.async.bulk.tensor.2d.shared::cluster.global.{COMPLETES}.multicast::cluster.L2::cache_hint"
    code = "mov.u32 %z, %ctaid.x; mad.lo.u32 %x, %z, 256, %tile; cp.async.bulk.prefetch.tensor.2d.L2.global"
    code += f" [%map, {{0, 0}}]; @%first {name} [%x], [%map, {{8, %z}}], [%bar], 3, %w;"
    yield arrival(name, code, 320, tensor_map=matrix, **PAIR)


def reductions():
    of_integers = ["add.u32", "add.s32", "add.u64", "inc.u32", "dec.u32", *spellings("min max", "u32 s32")]
    of_words = [*of_integers, *spellings("and or xor", "b32")]
    for action, kind in typed(
        " ".join([*of_words, *spellings("min max", "u64 s64 f16 bf16"), *spellings("and or xor", "b64")])
        + " add.f32 add.f64 add.noftz.f16 add.noftz.bf16"
    ):
        for style in ("odd", "tiny")[: 1 + ("f" in kind)]:
            name, tile = f"cp.reduce.async.bulk.global.shared::cta.bulk_group.{action}", filling(kind, SIZE, style, 1)
            how = {"tile": tile, "outputs": filling(kind, 256, style, 2), "kind": kind}
            yield departure(f"{name} on {style} values", f"@%first {name} [%out+16], [%tile+32], 224;", **how)
            element = next(each for each, own in ELEMENTS.items() if own in (kind, kind.replace("b", "u")))
            tensor_map = TensorMap(element, (56 * 8 // bits_in(kind), 4), (64,), (48 * 8 // bits_in(kind), 3))
            corner, verb = (16 * 8 // bits_in(kind), 2), f".{action.split('.')[0]}"
            yield tensor_store(f"of {style} {element}", tensor_map, corner, action=verb, **how)
    for element in ("FLOAT32_FTZ", "TFLOAT32", "TFLOAT32_FTZ"):
        for style in ("real", "tiny"):
            how = {"tile": filling("f32", SIZE, style, 1), "outputs": filling("f32", 256, style, 2), "kind": "f32"}
            tensor_map = TensorMap(element, (14, 4), (64,), (12, 3))
            yield tensor_store(f"of {style} {element}", tensor_map, (4, 2), action=".add", **how)
    for action, kind in typed(" ".join(of_words)):
        inputs = [np.zeros(TENSOR_BYTES, np.uint8), filling(kind, 256, "real", 3), np.zeros(SIZE - 256, np.uint8)]
        name = f"cp.reduce.async.bulk.shared::cluster.shared::cta.{COMPLETES}.{action}"
        yield arrival(name, f"{PEER} @%first {name} [%a0], [%tile+128], 96, [%a1];", 96, inputs, **PAIR)
        name, size = f"red.async.relaxed.cluster.shared::cluster.{COMPLETES}.{action}", bits_in(kind) // 8
        code = f"{PEER} mad.lo.u32 %x, %t, {size}, %a0; mul.lo.u32 %y, %id, 100000007; mul.wide.u32 %q, %y, %y;"
        yield arrival(name, f"{code} {name} [%x], {'%y' if size == 4 else '%q'}, [%a1];", 32 * size, inputs, **PAIR)


def transactions():
    """One thread takes steps on a barrier of two arrivals. After each, it asks which parities' phases are over."""
    expect, complete = "mbarrier.expect_tx.relaxed.cta.shared.b64", "mbarrier.complete_tx.relaxed.cta.shared.b64"
    arrive, both = "mbarrier.arrive.shared.b64 %w, [%bar]", "mbarrier.arrive.expect_tx.release.cta.shared::cta.b64"
    for what, steps in {
        "that come last": [f"{expect} [%bar], 64", arrive, arrive, f"{complete} [%bar], 48", f"{complete} [%bar], 16"],
        "that come first": [f"{complete} [%bar], 64", arrive, f"{both} %w, [%bar], 64", f"{arrive}, 2"],
        "that are expected last": [f"{complete} [%bar], 8", arrive, f"{expect} [%bar], 8", arrive],
        "that are too many": [f"{both} _, [%bar], 16", f"{complete} [%bar], 32", arrive, f"{expect} [%bar], 16"],
        "at their limit": [f"{both} _, [%bar], 1048575", arrive, f"{complete} [%bar], 1048575"],
        "and a thread that drops out": [
            "mbarrier.arrive_drop.expect_tx.shared.b64 _, [%bar], 4",
            *(arrive, f"{complete} [%bar], 4", arrive, arrive),
        ],
    }.items():
        code = ["@!%first ret; mbarrier.init.shared.b64 [%bar], 2;"]
        for at, step in enumerate(steps):
            code.append(f"{step}; mbarrier.test_wait.parity.shared.b64 %test, [%bar], 0; selp.u32 %d{at}, 1, 0, %test;")
        yield TileForm(f"mbarrier bytes {what}", "\n".join([*code, keep("d", len(steps))]), [], 32, arch=90)
