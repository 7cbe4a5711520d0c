"""Every size, alignment, offset, enum value and constant, as this machine's C compiler has it."""

import importlib
import re
import subprocess

import pytest

from support import build

pytest.importorskip("clang.cindex", reason="the generator needs libclang")
from codegen import releases
from codegen.describe import describe
from codegen.generate import read_headers
from codegen.model import GeneratorError
from codegen.rules import Rules

pytestmark = pytest.mark.slow


def c_facts(library, source):
    """Yields (C expression, the value that the Python classes have)."""
    module = importlib.import_module(f"cuwire.bindings.{library}")
    api = importlib.import_module(f"cuwire.bindings._api.{library}")
    spellings = {target: name for name, target in api.ALIASES.items()}
    pending = [(name, spellings.get(name)) for name in api.STRUCTS if not name.startswith("anon_")]
    checked = set()

    def tagged(name):
        keyword = re.search(rf"\b(struct|union)\s+(__attribute__\S*\s+)*{name}\b", source)
        return f"{keyword[1]} {name}" if keyword else name

    while pending:
        name, spelling = pending.pop()
        spelling = spelling or tagged(name)
        cls = getattr(module, name)
        checked.add(name)
        yield f"sizeof({spelling})", module.sizeof(cls)
        yield f"_Alignof({spelling})", cls._ctype.align
        for field, _, type_, _ in api.STRUCTS[name][2]:
            offset, size = getattr(cls, field).layout
            yield f"__builtin_offsetof({spelling}, {field})", offset
            yield f"sizeof((({spelling}*)0)->{field})", size
            if type_.startswith("anon_"):
                pending.append((type_, f"__typeof__((({spelling}*)0)->{field})"))
    assert checked == set(api.STRUCTS)
    for name in {*api.HANDLES, *api.ALIASES}:
        if not hasattr(getattr(module, name), "__members__"):
            yield f"sizeof({name})", module.sizeof(getattr(module, name))
    for name in api.ENUMS:
        yield from getattr(module, name).__members__.items()
    yield from ((name, getattr(module, name)) for name in api.CONSTANTS)


def record_facts(library, rules):
    """The same for the raising convention, whose names a rerun of the generator gives. Fields pair up in order."""
    module, headers = importlib.import_module(f"cuwire.bindings.{library}"), read_headers(rules)
    newest, described = headers[max(headers)], describe(headers, rules)
    bound = [name for name in newest.structs if not rules.matches("unbound_types", name)]
    records = dict(zip(bound, described.structs, strict=True))
    spellings = {target: name for name, target in newest.aliases.items()}
    pending = [(name, spellings.get(name, name)) for name in bound if not name.startswith("anon_")]
    while pending:
        name, spelling = pending.pop()
        dtype = getattr(module, records[name])()._data.dtype
        yield f"sizeof({spelling})", dtype.itemsize
        for field, (format_, offset) in zip(newest.structs[name].fields, dtype.fields.values(), strict=True):
            member = f"(({spelling}*)0)->{field.name}"
            yield f"__builtin_offsetof({spelling}, {field.name})", offset
            yield f"sizeof({member})", format_.itemsize
            if field.type.startswith("anon_"):
                pending.append((field.type.partition("[")[0], f"__typeof__({member}{'[0]' * ('[' in field.type)})"))


@pytest.mark.parametrize("library", ["driver", "runtime", "nvrtc", "cufile", "nvml", "cudla"])
def test_the_c_compiler_agrees(library, tmp_path):
    try:
        include_dirs = releases.RELEASES[-1].include_dirs()
    except GeneratorError as error:
        pytest.skip(str(error))
    rules = Rules.load(library)
    lines = [f"#include <{header}>" for header in rules.library["headers"]]
    # The shims stand in only for what this machine lacks.
    flags = [*(f"-I{folder}" for folder in include_dirs), "-idirafter", releases.SHIMS, "-w"]
    if rules.library["convention"] == "raising":
        facts = list(record_facts(library, rules))
    else:
        (tmp_path / "types.c").write_text("\n".join(lines))
        facts = list(
            c_facts(library, build.compile_c(tmp_path / "types.c", tmp_path / "types", "-E", *flags).read_text())
        )
    lines += ["int printf(const char*, ...);", "int main(void) {"]
    lines += [f'printf("%lld\\n", (long long)({expression}));' for expression, _ in facts]
    (tmp_path / "facts.c").write_text("\n".join([*lines, "}"]))
    program = build.compile_c(tmp_path / "facts.c", tmp_path / "facts", *flags)
    answers = map(int, subprocess.run([program], capture_output=True, check=True).stdout.split())
    assert [fact for fact, answer in zip(facts, answers, strict=True) if fact[1] != answer] == []
    assert len(facts) > {"driver": 2500, "runtime": 2000, "nvml": 1500}.get(library, 30)


def test_structs_are_allocated_with_their_alignment():
    from cuwire.bindings import driver

    maps = [driver.CUtensorMap() for _ in range(50)]
    assert {item.getPtr() % 64 for item in maps} == {0}
