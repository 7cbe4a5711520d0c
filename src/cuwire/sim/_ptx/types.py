"""PTX's types."""

BITS = ("b8", "b16", "b32", "b64")
UNSIGNED = ("u8", "u16", "u32", "u64")
SIGNED = ("s8", "s16", "s32", "s64")
INTEGERS = UNSIGNED + SIGNED
HALVES = ("f16", "bf16", "f16x2", "bf16x2")
FLOATS = ("f32", "f64", *HALVES)

SIZES = {  # in bytes
    **{name: int(name[1:]) // 8 for name in (*BITS, *INTEGERS, "f32", "f64")},
    **dict.fromkeys(("f16", "bf16", "e4m3x2", "e5m2x2"), 2),
    **dict.fromkeys(("f16x2", "bf16x2", "tf32", "u16x2", "s16x2"), 4),
    "pred": 0,
}


def width(type_: str) -> int:
    return 8 * SIZES[type_]
