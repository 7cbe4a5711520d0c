"""Each library's stub says what its module holds at run time: names, parameters, values, bases and fields."""

import ast
import builtins
import enum
import inspect
from importlib import import_module
from pathlib import Path

import pytest

from cuwire import bindings

HOME = Path(bindings.__file__).parent
STUBS = {".".join(path.relative_to(HOME).with_suffix("").parts): path for path in sorted(HOME.rglob("[!_]*.pyi"))}
UNTYPED = {"cudaBindingsDriverGlobal", "cudaBindingsRuntimeGlobal"}  # the reference's internals, of no use to callers


def declarations(body):
    """By name. An overloaded function or a property with a setter has several; an import counts if it is `x as x`."""
    found = {}
    for node in body:
        if isinstance(node, ast.ImportFrom):
            names = [alias.name for alias in node.names if alias.asname == alias.name]
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names = [(node.targets[0] if isinstance(node, ast.Assign) else node.target).id]
        else:
            names = [node.name] if isinstance(node, ast.FunctionDef | ast.ClassDef) else []
        for name in names:
            found.setdefault(name, []).append(node)
    return found


def public(names):
    return {name for name in names if not name.startswith("_")}


def parameters(node):
    """(name, whether it has a default)"""
    first_default = len(node.args.args) - len(node.args.defaults)
    return [(argument.arg, index >= first_default) for index, argument in enumerate(node.args.args)]


class Comparison:
    def __init__(self, source, module):
        self.tree, self.module = ast.parse(source), module
        self.imported = {
            alias.asname or alias.name: (node.module, alias.name)
            for node in self.tree.body
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }

    def resolve(self, node):
        """What a name in the stub stands for at run time."""
        if isinstance(node, ast.Attribute):
            return getattr(self.resolve(node.value), node.attr)
        if node.id in self.imported:
            home, name = self.imported[node.id]
            return getattr(__import__(home, fromlist=[name]), name)
        return getattr(self.module if hasattr(self.module, node.id) else builtins, node.id)

    def mismatches(self):
        declared = declarations(self.tree.body)
        yield from (f"{name} is in one only" for name in public(declared) ^ public(dir(self.module)) - UNTYPED)
        for name in public(declared) & public(dir(self.module)):
            nodes, value = declared[name], getattr(self.module, name)
            yield from (f"{name}: {found}" for found in self.compare(name, nodes, value))

    def compare(self, name, nodes, value):
        node = nodes[0]
        if isinstance(node, ast.FunctionDef):
            actual = [(p.name, p.default is not p.empty) for p in inspect.signature(value).parameters.values()]
            if actual not in map(parameters, nodes):  # the other overload is CUDA 12's form
                yield f"takes {actual}"
        elif isinstance(node, ast.ClassDef):
            yield from self.compare_class(node, value)
        elif isinstance(node, ast.AnnAssign) and node.value is None:
            if type(value).__name__ != "VoidDType":
                yield f"is {value!r}"
        elif isinstance(node, ast.AnnAssign):
            if ast.literal_eval(node.value) != value:
                yield f"is {value!r}"
        elif self.resolve(node.value if isinstance(node, ast.Assign) else ast.Name(name)) is not value:
            yield f"is {value!r}"

    def compare_class(self, node, cls):
        bases, declared = [self.resolve(base) for base in node.bases], declarations(node.body)
        yield from (f"is no {base.__name__}" for base in bases if not issubclass(cls, base))
        if issubclass(cls, enum.Enum):
            members = {name: ast.literal_eval(each.value) for name, (each,) in declared.items()}
            actual = {name: member.value for name, member in cls.__members__.items()}
            yield from (f"has {pair} in one only" for pair in members.items() ^ actual.items())
            return
        inherited = {name for base in bases for name in dir(base)}
        yield from (f"has {name} in one only" for name in (public(declared) ^ public(dir(cls))) - inherited)
        for name in public(declared) & public(dir(cls)):
            yield from self.compare_field(cls, name, declared[name][0])

    def compare_field(self, cls, name, node):
        """Where the stub names a class, a new object's field must be of it."""
        annotation = node.annotation if isinstance(node, ast.AnnAssign) else node.returns
        is_field = isinstance(node, ast.AnnAssign) or node.decorator_list
        if is_field and isinstance(annotation, ast.Name):
            value = getattr(cls(), name)
            if not isinstance(value, self.resolve(annotation)):
                yield f"{name} is a {type(value).__name__}"


def test_every_library_has_a_stub():
    libraries = {path.stem for path in HOME.glob("_api/[!_]*.py")}
    assert len(libraries) == 9
    assert set(STUBS) == libraries | {"checked.driver", "checked.runtime", "checked.nvrtc"}


@pytest.mark.parametrize("name", STUBS)
def test_the_stub_matches(name):
    assert list(Comparison(STUBS[name].read_text(), import_module(f"cuwire.bindings.{name}")).mismatches()) == []


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("nvvm", "def version(", "def versions(", "version is in one only"),
        ("nvvm", "def llvm_version(arch:", "def llvm_version(target:", "llvm_version: takes [('arch', False)]"),
        ("nvvm", "    SUCCESS = 0", "    SUCCESS = 1", "Result: has ('SUCCESS', 0) in one only"),
        ("cufile", "    num_gpus: int", "    gpus: int", "StatsLevel3: has num_gpus in one only"),
        ("cufile", "    num_gpus: int", "    num_gpus: float", "StatsLevel3: num_gpus is a int"),
        ("cufile", "class IOVec(RecordArray)", "class IOVec(IOParams)", "IOVec: is no IOParams"),
    ],
)
def test_a_wrong_stub_is_noticed(name, old, new, message):
    source = STUBS[name].read_text().replace(old, new)
    assert message in Comparison(source, import_module(f"cuwire.bindings.{name}")).mismatches()
