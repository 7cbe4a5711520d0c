"""Gets NVRTC to say a kernel's exact type, which the symbol of an extern "C" kernel does not.

The name expression &PROBE<decltype(kernel)> lowers to a symbol in which the kernel's type is mangled.
"""

import re

from cuwire._patterns import pattern

PROBE = "__cuwire_signature"
# It goes after the source, so that line numbers stay the user's. Its parameter has no name, which a macro could take.
DECLARATION = f"\n\ntemplate <class> __device__ char {PROBE};\n"

_COMMENT_OR_DIRECTIVE = pattern(r"//[^\n]*|/\*.*?(?:\*/|\Z)|^[ \t]*#(?:[^\n\\]|\\.)*+", re.DOTALL | re.MULTILINE)
_KERNEL = pattern(r"\b__global__\b((?:[^;{}()]|\([^;{}()]*+\)){0,400}?)\b(?!__)([A-Za-z_]\w*+)\s*+\(")
_PTX_VARIABLE = pattern(rb"^(?>.*?\.global ).*" + PROBE.encode() + rb".*\n?", re.MULTILINE)


def expression(kernel: str) -> str:
    return f"&{PROBE}<decltype({kernel})>"


def guess_kernels(source: str) -> list[str]:
    """The names of what look like extern "C" kernels. A wrong or missing guess only costs another pass."""
    if '"C"' not in source:
        return []
    code = _COMMENT_OR_DIRECTIVE.sub(" ", source)
    names = []
    for found in _KERNEL.finditer(code):
        before = re.split(r"[;}]", code[max(found.start() - 400, 0) : found.start()])[-1]
        if not re.search(r"\btemplate\b", before):
            names.append(found[2])
    return list(dict.fromkeys(names))


def without_probes(ptx: bytes) -> bytes:
    return _PTX_VARIABLE.sub(b"", ptx)
