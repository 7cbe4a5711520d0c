"""Every size, alignment, offset, enum value and constant, as this machine's C compiler has it."""

import importlib
import subprocess

import pytest

from support import build

releases = pytest.importorskip("codegen.releases")
from codegen.model import GeneratorError  # noqa: E402
from codegen.rules import Rules  # noqa: E402


def c_facts(library):
    """Yields (C expression, the value that the Python classes have)."""
    module = importlib.import_module(f"cuwire.bindings.{library}")
    api = importlib.import_module(f"cuwire.bindings._api.{library}")
    spellings = {target: name for name, target in api.ALIASES.items()}
    pending = [(name, spellings.get(name)) for name in api.STRUCTS if not name.startswith("anon_")]
    checked = set()
    while pending:
        name, spelling = pending.pop()
        spelling = spelling or (name if not name.endswith("_st") else f"struct {name}")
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


@pytest.mark.parametrize("library", ["driver", "nvrtc"])
def test_the_c_compiler_agrees(library, tmp_path):
    try:
        include_dirs = releases.RELEASES[-1].include_dirs()
    except GeneratorError as error:
        pytest.skip(str(error))
    facts = list(c_facts(library))
    lines = [f"#include <{header}>" for header in Rules.load(library).library["headers"]]
    lines += ["int printf(const char*, ...);", "int main(void) {"]
    lines += [f'printf("%lld\\n", (long long)({expression}));' for expression, _ in facts]
    (tmp_path / "facts.c").write_text("\n".join([*lines, "}"]))
    flags = [*(f"-I{folder}" for folder in include_dirs), f"-I{releases.SHIMS}", "-w"]
    program = build.compile_c(tmp_path / "facts.c", tmp_path / "facts", *flags)
    answers = map(int, subprocess.run([program], capture_output=True, check=True).stdout.split())
    assert [fact for fact, answer in zip(facts, answers, strict=True) if fact[1] != answer] == []
    assert len(facts) > (2500 if library == "driver" else 30)


def test_structs_are_allocated_with_their_alignment():
    from cuwire.bindings import driver

    maps = [driver.CUtensorMap() for _ in range(50)]
    assert {item.getPtr() % 64 for item in maps} == {0}
