"""The library's side of the raising convention: versioned structs, and queries that ask twice."""

from recording import memory
from recording.memory import is_memory
from recording.responder import Answer

INSUFFICIENT_SIZE, VERSION_MISMATCH = 7, 25  # NVML's
TEXT_BYTES = 14
CUDLA_DESCRIPTORS = (2, 3, 5)  # the attributes that are arrays


def versions(function, seen):
    """Of the structs that have one. In vGPU metadata it is the library's to give."""
    items = {name: ctype.item for name, ctype in function.params.items() if seen[name] and isinstance(seen[name], list)}
    records = [name for name, item in items.items() if item.kind == "record" and "Metadata" not in name]
    return {name: seen[name][0]["version"] for name in records if memory.version_in(items[name])}


class TwoCallAnswer(Answer):
    """Where it is given too little room it says how much it needs, and writes nothing else."""

    is_short = False

    def give(self, result):
        for name in self.form.lengths:
            if self.function.params[name].kind == "pointer":
                self.fit(name)
        call = super().give(result)
        if self.is_short and self.script.failure is None:
            memory.write(self.function.result, result, INSUFFICIENT_SIZE)
        if not self.knows_versions():
            memory.write(self.function.result, result, VERSION_MISMATCH)
        return call

    def knows_versions(self):
        """A version has the struct's size in its low bits, but GPM's is only 1. The reference leaves some at 0."""
        return all(
            version & 0xFFFFFF
            == (1 if self.function.symbol.startswith("nvmlGpm") else self.function.params[name].item.size)
            for name, version in versions(self.function, self.call.seen).items()
            if version
        )

    def ask_for(self, needed, room):
        """The count to report."""
        self.is_short = room < needed
        return needed + self.script.spare * self.is_short

    def fit(self, length):
        arrays = {name: self.function.params[name].item for name in (*self.form.counts, *self.form.sizes.values())}
        needed = TEXT_BYTES if any(item.kind == "char" for item in arrays.values()) else self.script.available
        if length in self.form.sizes:
            needed = arrays[self.form.sizes[length]].size
        room = self.integers[length] if all(is_memory(self.cells[name]) for name in arrays) else 0
        self.reported = self.ask_for(needed, room)
        self.integers[length] = 0 if self.is_short else needed

    def inputs_in(self, param):
        return {place[1] for place in self.form.places.values() if place[0] == param and len(place) > 1}

    def look(self, name, ctype, address):
        seen = super().look(name, ctype, address)
        for field in self.inputs_in(name):
            if (type_ := ctype.item.fields[field][1]).kind == "pointer":
                seen[0][field] = memory.read_items(type_.item, seen[0][field], memory.ITEMS)
            elif type_.kind == "text":
                seen[0][field] = memory.read(type_, address + ctype.item.fields[field][0])
        return seen

    def fill(self, name, ctype, address, sample):
        if name in self.form.lengths:
            memory.write(ctype.item, address, self.reported)
            return self.reported
        if self.is_short or self.count(name) == 0:
            return []
        if self.function.symbol == "cudlaModuleGetAttributes":
            return self.fill_module_attribute(ctype.item.members_of_union, address, sample)
        if ctype.item.kind == "record" and name not in self.form.counts:
            return self.fill_record(ctype.item, address, sample(ctype.item), self.inputs_in(name))
        return super().fill(name, ctype, address, sample)

    def fill_module_attribute(self, members, address, sample):
        """The union takes a count, or holds the address of room for that many descriptors."""
        if self.cells["attrType"] not in CUDLA_DESCRIPTORS:
            memory.write(members["numInputTensors"], address, self.script.available)
            return self.script.available
        pointer = members["inputTensorDesc"]
        items = sample.items(pointer.item, self.script.available)
        memory.write_items(pointer.item, memory.cell(pointer, address), items)
        return items

    def fill_record(self, record, address, tree, inputs):
        """The version, the inputs and the pointers stay the caller's."""
        given, lengths = memory.read(record, address), memory.lengths_in(record)
        kinds = {name: ctype.kind for name, (_, ctype) in record.fields.items()}
        arrays = [name for name in tree if kinds[name] == "pointer" and lengths]
        kept = {name for name in tree if kinds[name] == "text" or (name in inputs and kinds[name] in ("int", "enum"))}
        tree = {name: value for name, value in tree.items() if name not in kept and name != memory.version_in(record)}
        for name in arrays:
            room = max(given[length] for length in lengths) if is_memory(given[name]) else 0
            counted = dict.fromkeys(lengths, self.ask_for(self.script.available, room))
            tree = counted if self.is_short else tree | counted | {name: tree[name][: self.script.available]}
            if tree.get(name):
                memory.write_items(record.fields[name][1].item, given[name], tree[name])
        memory.write(record, address, {name: value for name, value in tree.items() if name not in arrays})
        return tree
