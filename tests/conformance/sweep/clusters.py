"""A cluster's registers, its barrier and its shared memory."""

from conformance.sweep.bulk import MEET, PAIR, PEER
from conformance.sweep.form import spellings
from conformance.sweep.matrices import counting
from conformance.sweep.tile import TileForm, dump, keep, stage

REGISTERS = [
    *spellings("%clusterid %nclusterid %cluster_ctaid %cluster_nctaid", "x y z"),
    *("%cluster_ctarank", "%cluster_nctarank"),
]
GENERIC = "cvta.shared.u64 %q, tile; mapa.u64 %q, %q, %z;"


def forms():
    code = [f"mov.u32 %d{at}, {name};" for at, name in enumerate(REGISTERS)]
    code += ["mov.pred %test, %is_explicit_cluster; selp.u32 %d14, 1, 0, %test;", keep("d", 15)]
    for cluster in (None, (1, 1, 1), (2, 3, 1), (4, 2, 1), (1, 2, 1)):
        name = f"mov of the registers of a cluster of {cluster}"
        yield TileForm(name, " ".join(code), [], 24 * 60, arch=90, threads=1, grid=(4, 6, 1), cluster=cluster)

    for name, code in {
        "getctarank.shared::cluster.u32": "getctarank.shared::cluster.u32 %d0, %a0;",
        "getctarank of its own": "getctarank.shared::cluster.u32 %d0, %tile;",
        "getctarank.u64": f"{GENERIC} getctarank.u64 %d0, %q;",
        "mapa of a mapped address": "mapa.shared::cluster.u32 %x, %a0, 1; getctarank.shared::cluster.u32 %d0, %x;",
        "mapa.shared::cluster.u64": "mapa.shared::cluster.u64 %q, tile+8, %z; ld.shared::cluster.u32 %d0, [%q];",
        "mapa.u64": f"{GENERIC} mad.wide.u32 %q, %t, 4, %q; ld.u32 %d0, [%q];",
        "cvta.to.shared::cluster": f"{GENERIC} cvta.to.shared::cluster.u64 %q, %q; ld.shared::cluster.u32 %d0, [%q];",
        "cvta.shared::cluster": "cvt.u64.u32 %q, %a0; cvta.shared::cluster.u64 %q, %q; ld.u32 %d0, [%q+4];",
        "isspacep.shared::cluster": f"{GENERIC} isspacep.shared::cluster %test, %q; selp.u32 %d0, 7, 3, %test;",
        "ld.acquire.cluster.shared::cluster": "ld.acquire.cluster.shared::cluster.u32 %d0, [%a0+12];",
    }.items():
        own = "mad.lo.u32 %x, %t, 4, %tile; mul.lo.u32 %y, %id, 3; st.shared.u32 [%x], %y;"
        yield TileForm(name, f"{own} {MEET} {PEER} {code} {MEET} {keep('d', 1)}", [], 256, arch=90, **PAIR)

    for name in spellings("barrier.cluster.arrive", "- release", "- aligned"):
        wait = name.replace("arrive", "wait").replace("release", "acquire")
        for access in ("st.shared::cluster.u32", "red.relaxed.cluster.shared::cluster.add.u32"):
            code = f"{stage(256)} {name}; {PEER} {wait}; mad.lo.u32 %x, %t, 8, %a0; {access} [%x], %id;"
            code += f" fence.acq_rel.cluster; barrier.cluster.arrive.relaxed; {wait}; {dump(256)}"
            yield TileForm(f"{name} around {access}", code, [counting("b16", 256)], 512, arch=90, **PAIR)

    for mask in (0xFFFFFFFF, 0xFFFF0000, 0x00000A50):
        code = f"shl.b32 %x, 1, %t; and.b32 %x, %x, {mask}; setp.eq.u32 %test, %x, 0; @%test ret;"
        code += f"elect.sync %d0|%test, {mask}; selp.u32 %d1, 1, 0, %test; {keep('d', 2)}"
        yield TileForm(f"elect.sync among {mask:#x}", code, [], 256, arch=90)
