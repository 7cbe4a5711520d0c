"""A call's arguments: as trees, which C must see, and as each package's Python objects."""

from collections import defaultdict
from importlib import import_module

from recording import memory
from recording.memory import Sampler
from recording.results import differences

BUFFER_BYTES = 512


class Arguments:
    def __init__(self, function, form):
        self.function, self.form = function, form
        sample = Sampler(function.symbol)
        self.trees = {}
        for name in sorted(form.places, key=lambda name: name not in form.fixed):  # lengths first
            self.trees[name] = form.fixed[name] if name in form.fixed else self._sample(name, sample)

    def shape(self, name):
        return self.form.shapes.get(name, "value")

    def ctype(self, name):
        """Of the argument itself, or of a list's items."""
        ctype = self.form.type_at(self.function, self.form.places[name])
        return ctype.item if self.shape(name) in ("pointee", "memory", "list", "records") else ctype

    def count(self, name, changed=None):
        """How many items a list or a buffer needs."""
        integers = {self.form.places[name][0]: value for name, value in (self.form.fixed | (changed or {})).items()}
        counter = self.form.counts.get(self.form.places[name][0])
        return counter(defaultdict(lambda: memory.ITEMS, integers)) if counter else memory.ITEMS

    def _sample(self, name, sample):
        ctype, shape = self.ctype(name), self.shape(name)
        if shape == "buffer":
            return sample.text(BUFFER_BYTES)
        if shape in ("list", "records"):
            return [memory.settle(ctype, sample(ctype)) for _ in range(self.count(name))]
        if shape == "address" or (shape == "value" and ctype.kind == "pointer"):
            return sample.address()
        return memory.settle(ctype, sample(ctype))

    def expected(self, name):
        """What the library must see at the argument's place."""
        tree, shape = self.trees[name], self.shape(name)
        if shape == "buffer":
            return tree[: self.count(name)]
        return [tree] if shape in ("pointee", "memory", "typed") else tree

    def misplaced(self, seen):
        """Each argument must be at the parameter of its name. Any other must be an output, a length or zero."""
        for name, (param, *fields) in self.form.places.items():
            value = seen[param]
            for field in fields:
                value = (value[0] if isinstance(value, list) else value)[field]
            found = differences(value, self.expected(name), f"C saw {name}")
            yield from (line for line in found if not line.startswith(f"C saw {name}.0.version:"))  # ours to fill in
        given = {param for param, *_ in self.form.places.values()} | self.form.lengths
        for param, ctype in self.function.params.items():
            if param not in given and seen[param] and (ctype.const or not isinstance(seen[param], list | bytes)):
                yield f"C saw {seen[param]!r:.100} for {param}, which is no argument"

    def objects(self, module):
        return {name: self.make(module, name) for name in self.form.places}

    def make(self, module, name):
        tree, ctype, shape = self.trees[name], self.ctype(name), self.shape(name)
        if shape == "buffer":
            return bytearray(tree)
        if shape == "list":
            return [self.instance(module, ctype, item) for item in tree]
        return tree if ctype.kind == "pointer" or shape == "address" else self.instance(module, ctype, tree)

    def instance(self, module, ctype, tree):
        homes = (module, import_module(f"{module.__name__.partition('.')[0]}.bindings.driver"))
        cls = next((getattr(home, name) for home in homes for name in ctype.names if hasattr(home, name)), None)
        if ctype.kind in ("record", "array") and cls is not None:
            memory.write(ctype, (made := cls()).getPtr(), tree)
            return made
        return bool(tree) if ctype.kind == "bool" else tree if cls is None else cls(tree)
