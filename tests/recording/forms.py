"""How to call a function: what kind of Python object each argument is, and how many items lie behind each pointer.

Headers don't say, so under the status convention this comes from our descriptions, and the reference is the check on
it. It is matched to the header's parameters by name. No type, width or position is taken from a description, except
the type of a value behind a `void*`.
"""

from dataclasses import dataclass, field

from recording.headers import CType
from recording.memory import ITEMS, key

# Python's name -> C's
RENAMED = {"numbytes": "bytes", "pformat": "format", "length": "len", "typename": "type", "dstDevice": "location"}
SHAPES = {
    "ref": "pointee",
    "inout": "pointee",
    "array": "list",
    "options": "list",
    "buffer": "buffer",
    "value": "typed",
}
LENGTH_OPTIONS = ("count", "size", "per", "pitch", "rows")
ADDRESS, BYTE = CType("address", 8), CType("int", 1)


@dataclass
class Form:
    """Parameters go by their names in C."""

    # In Python's order: the path to each argument's place, from a parameter down through fields.
    places: dict = field(default_factory=dict)
    shapes: dict = field(default_factory=dict)  # by argument; "value" where it is missing
    fixed: dict = field(default_factory=dict)  # arguments that can't be sampled, such as lengths
    counts: dict = field(default_factory=dict)  # pointer -> a function from the call's integers to its count of items
    lengths: set = field(default_factory=set)  # parameters that hold such a count
    sizes: dict = field(default_factory=dict)  # a length in bytes -> the one record that it measures
    borrowed: set = field(default_factory=set)  # pointers through which the library gives an array of its own
    untouched: set = field(default_factory=set)  # pointers that are not const, and yet not to be written
    typed: dict = field(default_factory=dict)  # void* -> the type that an enum selects, or a list of them
    silent: set = field(default_factory=set)  # outputs that need not come back

    def type_at(self, function, place):
        param, *fields = place
        ctype = self.typed.get(param) or function.params[param]
        for name in fields:
            ctype = (ctype.item or ctype).fields[name][1]
        return ctype


def c_name(name, params):
    found = [param for param in params if key(param) == key(name)] or [RENAMED.get(name)]
    if found[0] not in params:
        raise LookupError(f"the header has no parameter {name}")
    return found[0]


def narrow_lengths(described, function):
    """A length can't be given a value that needs all its width, so this alone is read from the description."""
    lengths = {value for *_, options in described for option, value in options if option in LENGTH_OPTIONS}
    for name, kind, type_, _ in described:
        if (name in lengths or kind == "length") and type_[1:].isdigit():
            ctype = function.params[c_name(name, function.params)]
            ctype = ctype.item or ctype
            if type_ != f"{'i' if ctype.signed else 'u'}{8 * ctype.size}":
                yield f"the length {name} is described as {type_}"


def status_forms(module, api, described, function, names):
    """One form for each type that an enum can select, and for buffers one with their addresses instead."""
    described = [each for each in described if each[1] != "ignored" or each[0] in function.params]
    params = {c_name(name, function.params): (kind, type_, dict(pairs)) for name, kind, type_, pairs in described}
    for _, _, options in params.values():
        for option in {*LENGTH_OPTIONS, "tag"} & options.keys():
            if isinstance(options[option], str):
                options[option] = c_name(options[option], function.params)
    tables = [options["table"] for kind, _, options in params.values() if kind in ("value", "out_value")]
    for choice in [member for member, _ in api.VALUE_TYPES[tables[0]]] if tables else [None]:
        yield _form(module, api, params, function, names, choice)
    if any(rule[0] == "buffer" and function.params[name].kind == "address" for name, rule in params.items()):
        plain = {name: ("in", None, {}) if rule[0] == "buffer" else rule for name, rule in params.items()}
        yield _form(module, api, plain, function, names, None)


def _form(module, api, params, function, names, choice):
    form = Form(places={name: (c_name(name, function.params),) for name in names})
    arguments = {place: name for name, (place,) in form.places.items()}
    fixed = {}
    for name, (kind, _, options) in params.items():
        for option in LENGTH_OPTIONS:
            if isinstance(length := options.get(option), str) and length not in form.lengths:
                form.lengths.add(length)
                fixed[length] = 2 if option == "per" else 4 * len(form.lengths)  # whole numbers of 32-bit words
        if kind in SHAPES and function.params[name].kind in ("pointer", "address"):
            form.shapes[arguments[name]] = SHAPES[kind]
        if kind in ("array", "options", "out_array", "out_borrowed", "buffer"):
            form.counts[name] = _counter(options)
        if kind == "out_borrowed":
            form.borrowed.add(name)
        if kind == "value_size":
            form.lengths.add(name)
            form.untouched.add(name)
        if kind == "out" and function.params[name].kind == "address":
            form.typed[name] = ADDRESS
        if kind in ("ignored", "constant"):
            form.silent.add(name)
    for name, (kind, _, options) in params.items():
        if "table" not in options:
            continue
        table, tag, count = dict(api.VALUE_TYPES[options["table"]]), options["tag"], fixed.get(options.get("count"))
        if kind == "options":  # each value stands in a pointer's place
            fixed[tag] = (sorted(member for member, type_ in table.items() if type_ == "u32")[:4] * count)[:count]
            fixed[name] = [0x7654_3210 + index for index in range(count)]
            form.untouched |= {name, tag}
        elif kind == "out_values":
            fixed[tag] = (list(table) * count)[-count:]
            if "size" in options:
                fixed[options["size"]] = [4] * count
            form.typed[name] = [_value_type(module, table[member]) for member in fixed[tag]]
        else:
            fixed[tag], form.typed[name] = choice, _value_type(module, table[choice])
            if kind == "value":
                form.untouched.add(name)
    form.fixed = {arguments[name]: value for name, value in fixed.items() if name in arguments}
    return form


def _counter(options):
    def count(integers):
        given = options.get("count", options.get("size", ITEMS))
        return integers.get(given, given) // integers.get(options.get("per"), 1) - options.get("less", 0)

    return count


def _value_type(module, name):
    if name.endswith("[]"):
        return CType("array", 4, item=_value_type(module, name[:-2]), length=1)
    if name.startswith("string"):
        return CType("array", 40, item=CType("char", 1), length=40)
    if name == "bool":
        return CType("bool", 1)
    if name == "cuuint64_t":  # the driver's class, also in the runtime
        return CType("int", 8, (name,))
    if name[1:].isdigit():
        return CType("int", int(name[1:]) // 8, signed=name[0] == "i")
    size = module.sizeof(cls := getattr(module, name))
    if hasattr(cls, "__index__"):
        return CType("int", size, (name,))
    return CType("array", size, (name,), item=BYTE, length=size)
