"""What the recording library does in a call: notes what it was given, and writes through each pointer that it may."""

import ctypes
import traceback
from dataclasses import dataclass, field

from recording import memory
from recording.forms import ADDRESS, Form
from recording.headers import CType, Function, stem
from recording.memory import ITEMS, Sampler, cell, is_memory


@dataclass
class Call:
    """A pointer to memory is seen as the list of what it points to, so that it can't pass for a value."""

    seen: dict = field(default_factory=dict)
    written: dict = field(default_factory=dict)  # the result too, unless it is a status


@dataclass
class Script:
    """What to do when `function` is called. Any other function succeeds, with small numbers for its outputs."""

    function: Function | None = None
    form: Form = field(default_factory=Form)
    failure: object = None  # the result to fail with
    available: int = ITEMS  # what a two-call query has to give
    spare: int = 0  # how much more it asks room for
    is_silent: bool = False  # whether it only succeeds, and touches none of its arguments
    calls: list = field(default_factory=list)
    others: list = field(default_factory=list)


class Responder:
    def __init__(self, declared, answer):
        self.declared, self.status, self.answer = declared, declared.status, answer
        self.script, self.errors, self.library = Script(), [], None

    def __call__(self, symbol, slots):
        try:
            function, wanted = self.declared.functions[symbol.decode()], self.script.function
            if wanted and wanted.symbol == function.symbol:
                function = wanted
            places = {name: slots[index + 1].address for index, name in enumerate(function.params)}
            assert [slots[i + 1].size for i in range(len(places))] == [each.size for each in function.params.values()]
            if stem(function.symbol) == "cuGetProcAddress" and self.resolve(function, places):
                return
            if wanted and function is not wanted and function.symbol == "cuDriverGetVersion":
                ctypes.c_int.from_address(memory.read(ADDRESS, *places.values())).value = self.declared.version
            elif function is wanted and self.script.is_silent:
                self.script.calls.append(Call())
            elif function is wanted:
                self.script.calls.append(self.answer(function, places, self.script, self.status).give(slots[0].address))
            else:
                self.script.others.append(function.symbol)
                self.oblige(function, places, slots[0].address)
        except Exception:  # ctypes would only print it
            self.errors.append(traceback.format_exc())

    def resolve(self, function, places):
        """As the driver does: a name gives the prototype of its newest PFN typedef that is not after the version."""
        name, output, version, *_ = (memory.read(type_, places[name]) for name, type_ in function.params.items())
        if not name.startswith(b"cu"):  # a sample
            return False
        versions = self.declared.entry_points.get(name.decode(), {})
        prototype = versions.get(max((each for each in versions if each <= version), default=0))
        found = self.declared.revisions(name.decode(), prototype)
        # Where revisions share a prototype, the newest has the newest typedef.
        age = sum(each > version and other == prototype for each, other in versions.items())
        is_offered = age < len(found) and version <= self.declared.version
        memory.write(ADDRESS, output, ctypes.cast(self.library[found[age]], ctypes.c_void_p).value if is_offered else 0)
        return True

    def oblige(self, function, places, result):
        if function.result.kind == "text":
            memory.write(function.result, result, b"words")
        for name, ctype in function.params.items():
            is_output = ctype.kind == "pointer" and not ctype.const and ctype.item.kind in ("int", "text")
            if is_output and is_memory(address := cell(ctype, places[name])):
                memory.write(ctype.item, address, ITEMS if ctype.item.kind == "int" else b"words")


class Answer:
    """One call of the function under test."""

    def __init__(self, function, places, script, status):
        self.function, self.script, self.form, self.status = function, script, script.form, status
        self.call = Call()
        self.cells = {name: memory.read(ctype, places[name]) for name, ctype in function.params.items()}
        self.integers = {name: self.length(name) for name in self.form.lengths if name in self.cells}

    def length(self, name):
        ctype, value = self.function.params[name], self.cells[name]
        if ctype.kind != "pointer":
            return value
        if self.form.borrowed or not is_memory(value):
            return ITEMS
        return cell(ctype.item, value)

    def give(self, result):
        pointers = []
        for name, ctype in self.function.params.items():
            value = self.call.seen[name] = self.cells[name]
            has_target = ctype.kind == "pointer" or name in self.form.typed or name in self.form.counts
            if has_target and isinstance(value, int) and is_memory(value):
                self.call.seen[name] = self.look(name, ctype, value)
                pointers.append((name, ctype, value))
        if self.script.failure is not None:
            memory.write(self.function.result, result, self.script.failure)
            return self.call
        if self.function.result.kind != "void" and not self.function.result.is_same(self.status):
            self.call.written["the result"] = Sampler(self.function.symbol).result(self.function.result)
            memory.write(self.function.result, result, self.call.written["the result"])
        for name, ctype, address in pointers:
            if not ctype.const and name not in self.form.untouched:
                self.call.written[name] = self.fill(name, ctype, address, Sampler(f"{self.function.symbol}.{name}"))
        return self.call

    def count(self, name):
        return self.form.counts[name](self.integers) if name in self.form.counts else None

    def look(self, name, ctype, address):
        if name in self.form.untouched and name in self.form.typed:
            return [memory.read(self.form.typed[name], address)]
        if name in self.form.typed or name in self.form.borrowed:
            return []
        count = self.count(name)
        if ctype.kind == "address":
            return ctypes.string_at(address, count)
        return memory.read_items(ctype.item, address, 1 if count is None else count, follow=ctype.const or bool(count))

    def fill(self, name, ctype, address, sample):
        if name in self.form.typed:
            return self.fill_typed(self.form.typed[name], address, sample)
        count = self.count(name)
        if name in self.form.borrowed:
            tree = sample.items(ctype.item.item, count)
        elif count is not None:
            item = ctype.item or CType("char", 1)
            memory.write_items(item, address, items := sample.items(item, count))
            return items
        elif name in self.form.lengths:
            tree = self.integers[name] - (not self.form.borrowed)  # less than was asked for, where that is harmless
        else:
            tree = sample.address() if ctype.item.kind == "pointer" else sample(ctype.item)
        memory.write(ctype.item, address, tree)
        return tree

    def fill_typed(self, ctype, address, sample):
        if isinstance(ctype, list):
            addresses = memory.read_items(ADDRESS, address, len(ctype))
            return [self.fill_typed(*pair, sample) for pair in zip(ctype, addresses, strict=True)]
        memory.write(ctype, address, tree := sample(ctype))
        return tree
