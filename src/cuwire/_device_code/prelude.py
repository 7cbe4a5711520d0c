"""Writes what stands in for the standard library, by the names that device code uses. names.toml has the lists."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from cuwire._device_code.declarations import Declaration, Kind
from cuwire._device_code.headers import STAND_INS, Search, is_listed, key_for, table
from cuwire._device_code.messages import Message
from cuwire._device_code.selection import Selection
from cuwire._device_code.tokens import is_name, line_mark

FILE = "<cuwire>"  # what messages and line information call it
BORROWED = "<cuwire std>"  # each line of this gives one name, which this libcu++ may turn out not to have
THRUST = "Thrust's headers"

_FLOAT = f'#include "{STAND_INS}/float.h"\n'
_TRAITS = """
template <class __T> struct __cuwire_unreferenced { typedef __T type; };
template <class __T> struct __cuwire_unreferenced<__T&> { typedef __T type; };
template <class __T> constexpr __T __cuwire_exponent(__T __x) { return __x; }
constexpr long __cuwire_exponent(int __x) { return __x; }
template <class __T> struct __cuwire_number {};
"""
_CLASSIFYING = """
template <class __T> int fpclassify(__T __x) {
    __T __least = sizeof(__T) == 4 ? 1.17549435082228750797e-38 : 2.22507385850720138309e-308;
    return isnan(__x) ? 0 : isinf(__x) ? 1 : __x == 0 ? 2 : fabs(__x) < __least ? 3 : 4;
}
template <class __T> bool isnormal(__T __x) { return fpclassify(__x) == 4; }
template <class __A, class __B> bool isunordered(__A __a, __B __b) { return isnan(__a) || isnan(__b); }
template <class __A, class __B> bool isgreater(__A __a, __B __b) { return __a > __b; }
template <class __A, class __B> bool isgreaterequal(__A __a, __B __b) { return __a >= __b; }
template <class __A, class __B> bool isless(__A __a, __B __b) { return __a < __b; }
template <class __A, class __B> bool islessequal(__A __a, __B __b) { return __a <= __b; }
template <class __A, class __B> bool islessgreater(__A __a, __B __b) { return __a < __b || __a > __b; }
"""
_BITS = """
template <class __T> constexpr int __cuwire_popcount(__T __x) {
    if (!__builtin_is_constant_evaluated()) return sizeof(__T) == 4 ? __popc(__x) : __popcll(__x);
    return __x ? (__x & 1) + __cuwire_popcount<__T>(__x >> 1) : 0;
}
template <class __T> constexpr int __cuwire_clz(__T __x) {
    if (!__builtin_is_constant_evaluated()) return sizeof(__T) == 4 ? __clz(__x) : __clzll(__x);
    return __x ? __cuwire_clz<__T>(__x >> 1) - 1 : 8 * sizeof(__T);
}
template <class __T> constexpr int __cuwire_ctz(__T __x) { return __cuwire_popcount<__T>(~__x & (__x - 1)); }
"""
# libcu++'s would add a second to the compile of most files that use anything of std.
_EXTREME = """namespace std {{
template <class> class initializer_list;
template <class __T> constexpr const __T& {name}(const __T& __a, const __T& __b) {{ return {x} < {y} ? __b : __a; }}
template <class __T, class __Less> constexpr const __T& {name}(const __T& __a, const __T& __b, __Less __less) {{
    return __less({x}, {y}) ? __b : __a;
}}
template <class __T> constexpr __T {name}(initializer_list<__T> __all) {{
    const __T* __best = __all.begin();
    for (const __T& __each : __all) __best = &std::{name}<__T>(*__best, __each);
    return *__best;
}}
}}
"""
# They are less special than libcu++'s, so that a call which finds both takes those.
_OF_COMPLEX = """namespace std {{
template <class __Z, class = typename __Z::value_type> auto {0}(const __Z& __z) {{ return ::cuda::std::{0}(__z); }}
}}
"""
_COMPLEX_POWERS = """namespace std {
template <class __Z, class __W, class = typename __Z::value_type> auto pow(const __Z& __z, const __W& __w) {
    return ::cuda::std::pow(__z, __w);
}
template <class __Z, class __W, class = typename __cuwire_number<__Z>::type, class = typename __W::value_type>
auto pow(const __Z& __z, const __W& __w) { return ::cuda::std::pow(__z, __w); }
}
"""
# Thrust's headers declare how to print their types.
_STREAMS = (
    "namespace std { template <class, class> struct basic_ostream; template <class, class> struct basic_istream; }\n"
)
_ARITHMETIC = "bool", "char", "signed char", "unsigned char", "float", "double", "long double"
_INTEGERS = "short", "int", "long", "long long"


def c_library(taken: Collection[str]) -> str:
    """Its types and functions, but for the names that the user has taken."""
    names = table("names")
    lines = [line_mark(1, FILE), _TRAITS, "#if __cplusplus >= 201402L", _BITS]
    lines += [_EXTREME.format(name="min", x="__b", y="__a"), _EXTREME.format(name="max", x="__a", y="__b"), "#endif"]
    for each in (*_ARITHMETIC, *_INTEGERS, *(f"unsigned {name}" for name in _INTEGERS)):
        lines.append(f"template <> struct __cuwire_number<{each}> {{ typedef double type; }};")
    maths = names["other_maths"].split()
    for letters, key in ("A", "maths_of_one"), ("AB", "maths_of_two"), ("ABC", "maths_of_three"):
        maths += names[key].split()
        lines += (_promoting(name, letters) for name in names[key].split() if name not in taken)
    classifying = re.findall(r"^template <.*?> \w+ (\w+)", _CLASSIFYING, re.MULTILINE)
    has_own = any(name in taken for name in classifying)
    lines += [] if has_own else [_CLASSIFYING]
    lines += (f"typedef {meaning} {name};" for name, meaning in types(taken).items())
    twins = [f"{name}f" for name in maths if not name.startswith(("is", "sign"))]
    in_std = [*names["global"].split(), *maths, *twins, *classifying * (not has_own), *types(taken)]
    return "\n".join([*lines, "namespace std {", *(f"using ::{name};" for name in in_std), "}\n"])


def for_libraries(name: str) -> str:
    """A standard header, for a library that includes one even under NVRTC. C's names are there already."""
    return _FLOAT if name in ("float.h", "cfloat") else ""


def types(taken: Collection[str]) -> dict[str, str]:
    listed = table("names")["types"].items()
    return {name: meaning for meaning, names in listed for name in names.split() if name not in taken}


def _promoting(name: str, letters: str) -> str:
    """An overload for the arguments that match none of NVRTC's exactly."""
    parameters = ", ".join(f"class __{each}, class = typename __cuwire_number<__{each}>::type" for each in letters)
    arguments = ", ".join(f"__{each} __{each.lower()}" for each in letters)
    doubles, zeros = ", ".join(f"double(__{each.lower()})" for each in letters), ", ".join("0.0" for _ in letters)
    return f"template <{parameters}> decltype({name}({zeros})) {name}({arguments}) {{ return {name}({doubles}); }}"


class Needs:
    """What the code that is kept takes from libcu++ and Thrust. `lacking` is what they turned out not to give."""

    def __init__(self, selection: Selection, search: Search, lacking: Collection[str]) -> None:
        self.search, self.selection, self.lacking = search, selection, lacking
        self.headers: dict[str, None] = {}
        self.borrowed: list[str] = []  # from libcu++, each with the namespace that it is given in
        self.held: list[str] = []
        names, words = table("names"), ["", "", "", "", *selection.kept_words, ";", *selection.wanted, ""]
        opened = {words[at + 2] for at in range(len(words) - 2) if words[at : at + 2] == ["using", "namespace"]}
        opened |= {"std" for each in selection.kept if each.namespace == ("std",)}
        standard = {*self._named_in("std", words, "std" in opened)}
        standard |= {each.names[0] for each in selection.kept if _extends_std(each)}
        for name in sorted(set(self._named_in("thrust", words, "thrust" in opened))):
            header = key_for(name, names["thrust"])
            if header and THRUST not in lacking:
                self.headers[f"thrust/{header}.h"] = None
                standard.add("numeric_limits")
            elif header or is_listed(name, names["thrust_from_std"]):
                self._borrow("thrust", name, key_for(name, names["std"]))
            elif THRUST in lacking and is_listed(name, f"{names['of_complex']} pow"):
                self._borrow("thrust", name, "complex")
        for name in sorted(standard):
            if name in names["held"]:
                self.held.append(name)
            elif name in ("tuple_size", "tuple_element"):  # libcu++ puts these in std itself, for structured bindings
                self.headers["cuda/std/tuple"] = None
            elif not is_listed(name, names["built_in"]):
                self._borrow("std", name, key_for(name, names["std"]))
        undeclared = selection.mentioned - selection.outline.names
        self.has_float = any(word.startswith(("FLT_", "DBL_")) for word in undeclared)

    def _named_in(self, namespace: str, words: list[str], is_open: bool) -> Iterator[str]:
        names, declared = table("names"), self.selection.outline.names
        standard = {*self.search.standard, *names["implicit"].split()}
        for at in range(4, len(words) - 1):
            word, before = words[at], words[at - 1]
            if before == "::":
                if words[at - 2] == namespace and words[at - 4 : at - 2] != ["cuda", "::"] and is_name(word):
                    yield word
            elif is_open and before not in (".", "->") and word not in declared:
                is_used = words[at + 1] in ("<", "(", "::") or word.endswith(("_type", "string"))
                if is_used and (namespace != "std" or word in names["held"] or key_for(word, names["std"]) in standard):
                    yield word

    def _borrow(self, namespace: str, name: str, header: str | None) -> None:
        # Older releases have their algorithms under a private name.
        candidates = (f"cuda/std/{each}" for each in (header, f"__{header}_") if header)
        if (found := next(filter(self.search.in_library, candidates), None)) and name not in self.lacking:
            self.headers[found] = None
            self.borrowed.append(f"{namespace}::{name}")

    def text(self) -> str:
        names, lines = table("names"), [line_mark(1, FILE), _FLOAT * self.has_float]
        lines += (f"#include <{name}>\n" for name in self.headers if name.startswith("cuda/"))
        lines += ["namespace thrust {}\n"] * ("thrust" in self.selection.mentioned - self.selection.outline.names)
        lines += map(_held, self.held)
        if "std::complex" in self.borrowed:
            lines += [*map(_OF_COMPLEX.format, names["of_complex"].split()), _COMPLEX_POWERS]
        lines.append(line_mark(1, BORROWED))
        for namespace, _, name in (each.partition("::") for each in self.borrowed):
            is_namespace = is_listed(name, names["namespaces"])
            using = f"namespace {name} = ::cuda::std::{name}" if is_namespace else f"using ::cuda::std::{name}"
            lines.append(f"namespace {namespace} {{ {using}; }}\n")
        if thrust := [f"#include <{name}>\n" for name in self.headers if name.startswith("thrust/")]:
            lines += [line_mark(1, FILE), _STREAMS, *thrust]
        return "".join(lines)

    def lacked(self, error: Message) -> str | None:
        """What to do without, if the error is in what this brought."""
        if error.file == BORROWED and error.line <= len(self.borrowed):
            return self.borrowed[error.line - 1].partition("::")[2]
        is_thrusts = "/thrust/" in error.file and "detected during" not in error.text
        return THRUST if is_thrusts and any(name.startswith("thrust/") for name in self.headers) else None

    def edits(self) -> dict[int, str]:
        """A specialization of a template that is libcu++'s must be made in its namespace."""
        words, edits = self.selection.words, {}
        for each in self.selection.kept:
            is_whole = each.start not in self.selection.edits
            if not (_extends_std(each) and is_whole and f"std::{each.names[0]}" in self.borrowed):
                continue
            if each.namespace:
                last = self.selection.edits.get(each.stop - 1, words[each.stop - 1])
                edits[each.start] = f"}} namespace cuda {{ namespace std {{ {words[each.start]}"
                edits[each.stop - 1] = f"{last} }} }} namespace std {{"
            else:
                edits[each.named_at - 2] = "cuda::std"
        return edits


def _extends_std(each: Declaration) -> bool:
    is_in_std = each.namespace == ("std",) or (not each.namespace and each.qualifier == "std")
    return (
        each.is_specialization and is_in_std and each.kind is not Kind.UNKNOWN and bool(each.names) and not each.owner
    )


def _held(name: str) -> str:
    """It takes the room that it does for nvcc, and has no member to use."""
    parameters, size = table("names")["held"][name]
    members = f"public: {name}(); {name}(const {name}&); ~{name}();"
    head = f"template <{', '.join(['class'] * parameters)}>" if parameters else ""
    bits = f"template <> class vector<bool> {{ void* held[5]; {members} }};" if name == "vector" else ""
    return f"namespace std {{ {head} class {name} {{ void* held[{size}]; {members} }}; {bits} }}\n"
