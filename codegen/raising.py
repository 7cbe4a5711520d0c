"""Restates a description in the "raising" convention: Python's names, plain integers for handles, and records."""

import re
from dataclasses import replace

from codegen import naming
from codegen.model import Description, Field, Function, GeneratorError, Headers, Options, Param, Struct
from codegen.rules import Rules

TYPE = re.compile(r"(\w+)(.*)")  # a name, and its pointers or dimensions


def restate(description: Description, headers: Headers, rules: Rules) -> Description:
    return _Restater(description, headers, rules).run()


class _Restater:
    def __init__(self, description: Description, headers: Headers, rules: Rules) -> None:
        self.c, self.rules = description, rules
        self.prefixes: list[str] = rules.library["prefixes"]
        self.problems: list[str] = []
        self.integers = headers.constants | {k: v for members in headers.enums.values() for k, v in members.items()}
        self.functions = {name: self.function_name(name) for name in description.functions}
        self.types = {name: self.type_name(name) for name in (*description.enums, *description.structs)}
        self.types |= {name: "handle" if kind == "void*" else kind for name, kind in description.handles.items()}

    def run(self) -> Description:
        c, library = self.c, self.c.library
        if c.callbacks or c.older_forms or c.older_structs:
            raise GeneratorError(f"{library['name']}: the raising convention has no callbacks, older forms or layouts")
        for name in self.only_used_inside():
            self.types[name] = "_" + self.types[name].lstrip("_")
        result = Description(
            library={key: library[key] for key in ("name", "convention", "docs", "handwritten")},
            constants={name: self.integer(value) for name, value in self.rules.tables.get("constants", {}).items()},
            enums=self.enums(),
            structs={self.types[name]: self.struct(name, struct) for name, struct in c.structs.items()},
            functions={self.functions[name]: self.function(function) for name, function in c.functions.items()},
            notes=c.notes,
        )
        result.library["status"] = self.type(library["status"])
        if "grows" in library:
            result.library["grows"] = self.integer(library["grows"])
        result.records = {
            name: (self.dtype_name(name), self.rules.has("record_arrays", name)) for name in result.structs
        }
        if len(result.structs) + len(result.functions) != len(c.structs) + len(c.functions):
            self.problems.append("two declarations have the same Python name")
        if self.problems:
            raise GeneratorError("\n".join(self.problems))
        return result

    def integer(self, value: int | str) -> int:
        """A rule gives a number, or the name that the headers have for it."""
        if isinstance(value, str) and value not in self.integers:
            self.problems.append(f"the headers have no constant {value}")
        return self.integers.get(value, 0) if isinstance(value, str) else value

    def function_name(self, name: str) -> str:
        short = naming.without_prefix(name, self.prefixes)
        for word, spelling in self.rules.library.get("words", {}).items():
            short = short.replace(word, spelling)
        python = self.rules.text("names", name) or naming.snake(short)
        return "_" + python if python in self.rules.library["handwritten"] else python

    def typedefs(self, name: str) -> list[str]:
        return [alias for alias in self.c.aliases if self.c.root(alias) == name]

    def type_name(self, name: str) -> str:
        if name.startswith("anon_"):
            return "_" + name
        spelled = name if name.endswith("_t") else next(iter(self.typedefs(name)), name)
        return self.rules.text("names", name) or naming.without_prefix(spelled, self.prefixes).removesuffix("_t")

    def dtype_name(self, record: str) -> str:
        return self.rules.text("names", f"{record}_dtype") or naming.snake(record) + "_dtype"

    def type(self, spelling: str) -> str:
        name, suffix = TYPE.fullmatch(spelling).groups()  # type: ignore[union-attr]
        if self.c.root(name) not in self.types and name not in self.c.aliases and name.startswith("CU"):
            return ("i32" if name == "CUresult" else "handle") + suffix  # the driver's, in cufile.h
        return self.types.get(self.c.root(name), self.c.root(name)) + suffix

    def only_used_inside(self) -> set[str]:
        """Structs that carry a call's arguments or its one result, which Python never sees."""
        inside, seen = {self.c.root(self.c.library["status"])}, set[str]()
        for name, function in self.c.functions.items():
            for param in function.params:
                is_hidden = param.kind == "request" or "pick" in param.options or self.functions[name][0] == "_"
                (inside if is_hidden else seen).add(self.c.root(param.type))
        return {name for name in inside - seen if name in self.c.structs and not self.rules.has("public", name)}

    def enums(self) -> dict[str, dict[str, int]]:
        given: dict[str, Options] = dict(self.rules.tables.get("enums", {}))
        sources = {
            self.types[name]: (members, given.pop(self.types[name], {})) for name, members in self.c.enums.items()
        }
        sources |= {name: (naming.macro_members(self.integers, rule), rule) for name, rule in given.items()}
        enums = {}
        for name, (members, rule) in sources.items():
            prefixes = rule.get("strip", [naming.common_prefix(members)])
            if self.rules.has("long_names", name):
                prefixes = [*prefixes, self.rules.library["enum_prefix"]]
            first = {member: self.integer(value) for member, value in rule.get("first", {}).items()}
            last = {member: self.integer(value) for member, value in rule.get("last", {}).items()}
            named = naming.enum_members(members, prefixes, keeps_case=rule.get("keeps_case", False))
            enums[name] = dict(sorted((first | named | first | last).items(), key=lambda item: item[1] % 2**64))
            if not enums[name] or not all(any(member.startswith(p) for p in prefixes) for member in members):
                self.problems.append(f"the rule [enums] {name} leaves members without a name")
        return enums

    def struct(self, name: str, struct: Struct) -> Struct:
        return replace(struct, fields=tuple(self.field(name, field) for field in struct.fields))

    def field(self, owner: str, field: Field) -> Field:
        options = dict(field.options)
        if isinstance(options.get("count"), str):
            options["count"] = self.field_name(options["count"])
        if field.name == "version" and field.offset == 0 and field.type == "u32":
            # The macro that gives a struct's version is named as the struct is, unless a rule names it.
            macros = [spelling.removesuffix("_t") for spelling in (owner, *self.typedefs(owner))]
            version = options.pop("version", next((macro for macro in macros if macro in self.integers), None))
            if version is None:
                self.problems.append(f"no macro or rule gives the version of {owner}")
            elif self.integer(version):
                options["version"] = self.integer(version)
        return Field(self.field_name(field.name), field.offset, self.type(field.type), options)

    def field_name(self, name: str) -> str:
        return self.rules.text("names", name) or naming.field_name(name)

    def function(self, function: Function) -> Function:
        # The argument for a struct's one field may have the struct's own name.
        declared = [replace(p, name="request") if p.kind == "request" else p for p in function.params]
        params = [self.param(param) for param in declared]
        params += [argument for param in declared for argument in self.field_arguments(param)]
        if len({param.name for param in params}) < len(params):
            self.problems.append(f"two parameters of {function.symbol} have the same name")
        return replace(function, result=self.type(function.result), params=tuple(params))

    def param(self, param: Param) -> Param:
        options = {key: value for key, value in param.options.items() if key not in ("fields", "optional_fields")}
        for key in options.keys() & {"size_call", "count_call"}:
            options[key] = self.functions[options[key]]
        for key in options.keys() & {"value", "initial"}:
            options[key] = self.integer(options[key])
        for key in options.keys() & {"pick", "fills"}:
            options[key] = self.field_name(self.find_field(param, options[key]).name)
        if param.kind == "update":
            options["default"] = None
        return Param(param.name, param.kind, self.type(param.type), options)

    def field_arguments(self, param: Param) -> list[Param]:
        """Arguments that go into a struct which we make. They follow the C parameters."""
        arguments = []
        for key, default in (("fields", {}), ("optional_fields", {"default": None})):
            for name, c_name in param.options.get(key, {}).items():
                field = self.find_field(param, c_name)
                options = {"of": param.name, "field": self.field_name(c_name), **default}
                arguments.append(Param(name, "field", self.type(field.type), options))
        return arguments

    def find_field(self, param: Param, name: str) -> Field:
        struct = self.c.structs.get(self.c.root(param.type))
        if found := next((field for field in (struct.fields if struct else ()) if field.name == name), None):
            return found
        raise GeneratorError(f"{param.name}: {param.type} has no field {name}")
