"""Gets NVRTC to say a kernel's exact type, which the symbol of an extern "C" kernel does not.

The name expression &PROBE<decltype(kernel)> lowers to a symbol in which the kernel's type is mangled. An
instance of the kernel LAYOUT makes the compiler describe a type in its debugging information.
"""

import re

from cuwire._patterns import pattern

PROBE = "__cuwire_signature"
# It goes after the source, so that line numbers stay the user's. Its parameter has no name, which a macro could take.
DECLARATION = f"\n\ntemplate <class> __device__ char {PROBE};\n"
LAYOUT = "__cuwire_layout"
# Of a struct that is only pointed to, the compiler gives the fields once some code steps over it.
LAYOUT_DECLARATION = """

template <class _Type, unsigned long = sizeof(_Type)> __device__ void __cuwire_step(_Type*& _At, int) { ++_At; }
template <class _Type> __device__ void __cuwire_step(_Type*&, long) {}
template <class _Type> __global__ void __cuwire_layout(_Type* _At) { __cuwire_step(_At, 0); }
"""

_COMMENT_OR_DIRECTIVE = pattern(r"//[^\n]*|/\*.*?(?:\*/|\Z)|^[ \t]*#(?:[^\n\\]|\\.)*+", re.DOTALL | re.MULTILINE)
_KERNEL = pattern(r"\b__global__\b((?:[^;{}()]|\([^;{}()]*+\)){0,400}?)\b(?!__)([A-Za-z_]\w*+)\s*+\(")
_PTX_VARIABLE = pattern(rb"^(?>.*?\.global ).*" + PROBE.encode() + rb".*\n?", re.MULTILINE)


def expression(kernel: str) -> str:
    return f"&{PROBE}<decltype({kernel})>"


def layout_expression(type_: str) -> str:
    return f"&{LAYOUT}<{type_} >"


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
