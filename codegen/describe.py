"""Merges the releases' headers and applies the rules."""

import keyword
from dataclasses import replace

from codegen import entry_points, naming, older, raising
from codegen.model import Declared, Description, Field, Function, GeneratorError, Headers, Options, Param, Struct
from codegen.rules import Rules

# kind -> (levels of pointer that it removes from the C type, the options that it takes); see docs/generator.md
KINDS: dict[str, tuple[int, set[str]]] = {
    "in": (0, {"type", "adapt", "older_name", "default"}),
    "ignored": (1, set()),
    "callback": (0, {"lifetime", "stream"}),
    "buffer": (0, {"size", "pitch", "rows", "offset", "size_call", "type", "written"}),
    "ref": (1, {"optional"}),
    "inout": (1, {"default", "optional"}),
    "out": (1, {"type", "pick", "fills", "fields", "optional_fields"}),
    "array": (1, {"count", "less", "optional", "update", "size", "per", "type", "address"}),
    "out_context": (1, set()),
    "out_array": (1, {"count", "count_call", "trim"}),
    "out_borrowed": (2, {"count"}),
    "value": (0, {"tag", "table"}),
    "out_value": (0, {"tag", "table", "size"}),
    "value_size": (1, {"of"}),
    "out_values": (0, {"tag", "table", "count", "size"}),
    "options": (0, {"tag", "table", "count", "owner"}),
    "owner": (0, {"release"}),
    "constant": (0, {"value"}),
    "length": (0, {"of"}),
    "count": (1, {"initial"}),
    "out_list": (1, {"count"}),
    "pointer": (1, {"count", "written"}),
    "request": (1, {"fields"}),
    "update": (1, set()),
    "kept": (0, {"owner", "type"}),
    "destroyed": (1, set()),
}
NAMES_A_PARAM = ("count", "size", "pitch", "rows", "offset", "per", "tag", "stream", "of", "owner")
NAMES_A_FUNCTION = ("size_call", "count_call")
# a list of functions in the rules -> the option that they get
FLAGS = {
    "keep_gil": "keep_gil",
    "queries": "query",
    "returns_status": "returns_status",
    "returns_count": "returns_count",
}


def describe(releases: dict[int, Headers], rules: Rules) -> Description:
    """`releases` maps CUDA versions to their headers, oldest first."""
    return Describer(releases, rules).run()


class Describer:
    def __init__(self, releases: dict[int, Headers], rules: Rules) -> None:
        self.releases, self.rules = releases, rules
        self.is_raising = rules.library["convention"] == "raising"
        *_, self.newest = releases.values()
        self.problems: list[str] = []
        self.result = Description(
            constants=self.newest.constants,
            enums=self.newest.enums,
            handles=self.newest.handles,
            callbacks=self.newest.callbacks,
            aliases=self.newest.aliases | rules.tables.get("aliases", {}),
            library={key: value for key, value in rules.library.items() if key not in ("headers", "defines")},
            joint_setters=rules.tables.get("joint_setters", {}),
        )

    def run(self) -> Description:
        for name, struct in self.newest.structs.items():
            if not self.rules.matches("unbound_types", name):
                self.result.structs[name] = self.struct(name, struct)
        for name, symbol in sorted(self.newest.public_functions().items()):
            if reason := self.rules.text("unbound", name):
                self.note("Not bound", f"`{name}`: {reason}")
            else:
                self.result.functions[name] = self.function(name, symbol, self.newest)
        for version, headers in list(self.releases.items())[:-1]:
            older.merge_functions(self, version, headers)
            older.merge_layouts(self, version, headers)
        older.date_functions(self)
        for table, types in self.rules.tables.get("value_types", {}).items():
            self.result.value_types[table] = self.value_types(table, types)
        self.check_references()
        if self.is_raising:
            _fail_on(self.problems)  # restating needs a sound description, and is what uses the remaining rules
            self.result = raising.restate(self.result, self.newest, self.rules)
        _fail_on(self.problems + self.rules.dead())
        return self.result

    def note(self, heading: str, line: str) -> None:
        self.result.notes.setdefault(heading, []).append(line)

    def function(self, name: str, symbol: str, headers: Headers) -> Function:
        prototype = headers.functions[symbol]
        options: Options = {}
        since = min(v for v, found in self.releases.items() if symbol in found.functions or symbol in found.renames)
        if self.rules.library.get("entry_points"):
            since, per_thread = entry_points.versions(headers, symbol)
            if per_thread != since:
                options["per_thread_since"] = per_thread
        options |= {option: True for table, option in FLAGS.items() if self.rules.has(table, name)}
        # What comes back in more than one register, or in a floating-point one, is out of the engine's reach.
        returned = self.newest.structs.get(self.newest.root(prototype.result))
        if prototype.result in ("f32", "f64") or (returned and (_has_floats(returned) or 8 < returned.size <= 16)):
            self.problems.append(f"{name}: the engine can't take a result of type {prototype.result}")
        params = tuple(self.param(name, declared, prototype.params) for declared in prototype.params)
        return Function(symbol, prototype.result, params, since, options)

    def param(self, function: str, declared: Declared, siblings: tuple[Declared, ...]) -> Param:
        where = f"{function}.{declared.name}"
        options = self.rules.member("params", function, declared.name) or {}
        kind = options.pop("kind", None) or self.evident_kind(declared)
        if kind not in KINDS:
            self.problems.append(f"{where} has the unknown kind {kind}" if kind else f"no rule classifies {where}")
            kind = "in"
        levels, allowed = KINDS[kind]
        if unknown := set(options) - allowed:
            self.problems.append(f"{where}: {kind} takes no {', '.join(sorted(unknown))}")
        if not declared.type.endswith("*" * levels):
            self.problems.append(f"{where}: {kind} does not fit the type {declared.type}")
        for key in NAMES_A_PARAM:
            if isinstance(options.get(key), str):
                if options[key] not in [sibling.name for sibling in siblings]:
                    self.problems.append(f"{where}: there is no parameter {options[key]}")
                options[key] = self.python_name(options[key])
        if kind == "pointer" and not declared.const:
            options.setdefault("written", True)
        type_ = options.pop("type", declared.type.removesuffix("*" * levels))
        struct = self.newest.structs.get(self.newest.root(type_))
        if kind == "in" and struct and _has_floats(struct):
            self.problems.append(f"{where}: the engine can't pass a struct of floats by value")
        return Param(self.python_name(declared.name), kind, type_, options)

    def evident_kind(self, declared: Declared) -> str | None:
        """Only values and strings speak for themselves."""
        if declared.type.endswith(("*", "]")):
            return "in" if declared.type == "char*" and declared.const else None
        return None if declared.type in self.newest.callbacks else "in"

    def python_name(self, name: str) -> str:
        name = naming.snake(name) if self.is_raising else name
        return self.rules.text("renamed_params", name) or (name + "_" if keyword.iskeyword(name) else name)

    def struct(self, name: str, struct: Struct) -> Struct:
        return replace(struct, fields=tuple(self.field(name, field, struct) for field in struct.fields))

    def field(self, owner: str, field: Field, struct: Struct) -> Field:
        options = self.rules.member("fields", owner, field.name) or {}
        kind, count = options.pop("kind", None), options.get("count")
        if kind is None and (not field.type.endswith("*") or field.type in ("void*", "char*")):
            return field
        if kind == "string" and field.type.startswith("char["):
            return replace(field, type=field.type.replace("char", "string"))
        if kind == "version":
            return replace(field, options={"version": options["value"]})
        if kind == "narrowed":
            return replace(field, options=options)
        if kind == "address":
            counted = {"count": count, "holds": field.type.removesuffix("*")} if count else {}
            return replace(field, type=options.get("type", "void*"), options=counted)
        if kind == "array" and (isinstance(count, int) or count in [other.name for other in struct.fields]):
            return replace(field, type=options.pop("type", field.type), options=options)
        if kind != "kernel_params":
            self.problems.append(f"no valid rule classifies the field {owner}.{field.name}")
        return field

    def value_types(self, enum: str, types: dict[str, list[str]]) -> dict[int, str]:
        """Every member must be listed, so that a new one can't get the wrong width unnoticed."""
        members = self.newest.enums.get(enum, {})
        listed: dict[str, str] = {}
        for key, names in types.items():
            type_, _, size_member = key.partition(":")
            listed |= dict.fromkeys(names, f"{type_}:{members[size_member]}" if size_member else type_)
        self.problems += [f"{enum}.{name} has no value type" for name in members if name not in listed]
        self.problems += [f"the rule [value_types] {enum}.{name} matches nothing" for name in listed.keys() - members]
        return {value: listed[name] for name, value in members.items() if listed.get(name, "none") != "none"}

    def check_references(self) -> None:
        for name, function in self.result.functions.items():
            for param in function.params:
                called = [param.options[key] for key in NAMES_A_FUNCTION if key in param.options]
                if any(other not in self.result.functions for other in called):
                    self.problems.append(f"{name}.{param.name} calls a function that is not bound")
                if "table" in param.options and param.options["table"] not in self.result.value_types:
                    self.problems.append(f"{name}.{param.name} names a table that [value_types] lacks")
        self.problems += [
            f"the alias {name} names no type"
            for name in self.rules.tables.get("aliases", {})
            if self.result.root(name) not in (*self.result.enums, *self.result.structs)
        ]
        for struct, setters in self.result.joint_setters.items():
            fields = (
                {field.name for field in self.result.structs[struct].fields} if struct in self.result.structs else ()
            )
            if any(name not in fields for names in setters.values() for name in names):
                self.problems.append(f"the rule [joint_setters] {struct} matches nothing")


def _fail_on(problems: list[str]) -> None:
    if problems:
        raise GeneratorError("\n".join(problems))


def _has_floats(struct: Struct) -> bool:
    return any(field.type.startswith(("f32", "f64")) for field in struct.fields)
