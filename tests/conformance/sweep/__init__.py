"""The instruction sweep: one tiny kernel for each form of each PTX instruction that moves or computes data."""

from conformance.sweep import bulk, clusters, conversions, floating, integer, matrices, memory, newer, warp, warpgroups


def _grouped(*families):
    """By opcode, and by the architecture that they are assembled for."""
    groups = {}
    for family in families:
        for form in family.forms():
            groups.setdefault((form.opcode, form.arch), []).append(form)
    return groups


FILES = {
    "instructions.xz": _grouped(integer, floating, conversions, memory, warp, newer),
    "tiles.xz": _grouped(matrices, warpgroups, bulk, clusters),
}
