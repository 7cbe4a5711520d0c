"""The checks for the libraries whose functions have Python's names, return their outputs and raise on failure."""

import inspect
from dataclasses import replace

from recording import memory, results
from recording.arguments import Arguments
from recording.checks import Check, Output, pair_up
from recording.forms import narrow_lengths
from recording.memory import key
from recording.raising_forms import RECORD, RECORDS, raising_forms
from recording.two_calls import INSUFFICIENT_SIZE, TwoCallAnswer, versions

CALL_NOTHING = {"check_status", "check_status_size", "op_status_error"}
CUFILE_DRIVER_ERROR = 5011
# These pass a later version of a struct than their prototypes name, as its version field allows.
LATER_STRUCTS = dict.fromkeys(
    ("device_get_gpu_instance_profile_info_v", "device_get_gpu_instance_profile_info_by_id_v"),
    "nvmlGpuInstanceProfileInfo_v3_t",
)
# With fewer arguments than this they have no room for items, and don't ask again.
ASK_ONCE = {"device_get_nv_link_telemetry_samples_v1": 2, "system_get_cper_v1": 1}


class PlainArguments(Arguments):
    """Handles and enums are integers, text is str, and a struct goes by its address."""

    def make(self, module, name):
        tree, ctype, shape = self.trees[name], self.ctype(name), self.shape(name)
        if shape == "memory":
            record = getattr(module, RECORD[name])() if name in RECORD else None
            address = memory.allocate(ctype.size) if record is None else record.ptr
            memory.write(ctype, address, {field: value for field, value in tree.items() if field != "version"})
            return address if record is None else record
        if shape == "records":
            records = getattr(module, RECORDS[name])(len(tree))
            memory.write_items(ctype, records.ptr, tree)
            return records
        return tree if name == "uuid" and len(self.form.places[name]) > 1 else super().make(module, name)

    def instance(self, module, ctype, tree):
        if isinstance(tree, list):
            return bytes(tree).rstrip(b"\0")
        return tree.decode() if isinstance(tree, bytes) else bool(tree) if ctype.kind == "bool" else tree


class RaisingCheck(Check):
    answer = TwoCallAnswer

    def names(self):
        routines = (name for name in dir(self.module) if inspect.isroutine(getattr(self.module, name)))
        return [name for name in routines if not name.startswith("_") and name not in CALL_NOTHING]

    def symbol(self, name):
        for spelling, symbol in self.newest.symbols.items():
            if key(spelling) == self.library + key(name):
                return symbol
        raise LookupError("no function has this name")

    def cases(self, function, names):
        """With every argument, and without the optional ones."""
        described = self.api.FUNCTIONS.get(self.name) or self.api.FUNCTIONS["_" + self.name]
        self.fault(*narrow_lengths(described[4], function))
        if self.name in LATER_STRUCTS:
            info = replace(function.params["info"], item=self.declared.versioned.get(LATER_STRUCTS[self.name]))
            function = replace(function, params=function.params | {"info": info})
        parameters = inspect.signature(getattr(self.module, self.name)).parameters
        needed = [name for name in names if parameters[name].default is not None]
        choices = [names] if needed == names else [names, needed]
        return [PlainArguments(function, form) for each in choices for form in raising_forms(self.name, function, each)]

    def script_for(self, arguments):
        return {"available": 0} if len(arguments.trees) < ASK_ONCE.get(self.name, 0) else {}

    def check(self, arguments):
        script = self.script_for(arguments)
        # It gives less than it said it had, as when a process ends between the two calls.
        ours = self.succeed(self.module, arguments, spare=1, **script)
        if not ours:
            return False
        self.check_result(ours, arguments)
        unset = [name for name, version in versions(arguments.function, ours.call.seen).items() if not version]
        self.fault(*(f"the version of {name} is not set" for name in unset))
        self.check_ranges(arguments)
        failed = self.check_failure(arguments)
        is_query = len(ours.script.calls) > 1
        empty = self.succeed(self.module, arguments, available=0) if is_query else None
        if self.is_comparable and self.they_take(arguments) and (theirs := self.their_success(arguments, **script)):
            self.differ("result", results.differences(*(results.describe_all(o.value) for o in (ours, theirs))))
            self.differ("set-up", results.differences(*(prepared(o, arguments) for o in (ours, theirs))))
            for aspect, outcome in ("failure", failed), ("no items", empty):
                if outcome:
                    script = {"failure": outcome.script.failure, "available": outcome.script.available}
                    both = outcome, self.attempt(self.reference, arguments, **script)
                    self.differ(aspect, results.differences(*(results.describe_all(o.error or o.value) for o in both)))
        return True

    def they_take(self, arguments):
        return len(arguments.trees) <= len(inspect.signature(getattr(self.reference, self.name)).parameters)

    def check_result(self, outcome, arguments):
        value, form = outcome.value, arguments.form
        values = list(value) if isinstance(value, tuple) else [] if value is None else [value]
        carriers = {param for param, *_ in form.places.values()}
        outputs = []
        for name, tree in outcome.call.written.items():
            is_needed = name not in carriers | form.lengths
            if isinstance(tree, dict) and not any(is_like(each, tree) for each in values):
                outputs += [Output(f"{name}.{field}", inner, False, True) for field, inner in tree.items()]
                if is_needed and not values:
                    self.fault(f"nothing of the output {name} comes back")
            else:
                outputs.append(Output(name, tree, is_needed))
        if self.name == "get_last_error":  # its status is its result
            outputs.append(Output("the status", 0, True))
        self.fault(*pair_up(values, outputs)[1])

    def failure_for(self, arguments):
        result, status = arguments.function.result, self.declared.status
        codes = status.fields["err"][1] if status.kind == "record" else status  # cuFile's has the driver's beside it
        code = self.some_failure(set(codes.members) - {INSUFFICIENT_SIZE * (self.library == "nvml")})
        if self.library == "cufile" and self.name.startswith("driver_"):
            code = CUFILE_DRIVER_ERROR  # the only one with which the driver's status counts
        if result.is_same(status):
            return {"err": code, "cu_err": 2} if status.kind == "record" else code
        return -code if "ssize_t" in result.names else None

    def check_failure(self, arguments):
        if (failure := self.failure_for(arguments)) is None:
            return None
        code = failure["err"] if isinstance(failure, dict) else abs(failure)
        outcome = self.attempt(self.module, arguments, failure=failure)
        if getattr(outcome.error, "status", None) != code and (self.name, outcome.value) != ("get_last_error", code):
            self.fault(f"on failing with {code} it gave {outcome}")
        return outcome


def is_like(value, tree):
    """Whether a result is a whole struct, rather than one of its fields."""
    return hasattr(value, "ptr") and bool(results.attributes(value).keys() & map(key, tree))


def prepared(outcome, arguments):
    """What a package chose itself: the sizes of buffers, and the versions of structs."""
    seen = outcome.call.seen
    sizes = {name: seen[name] for name in arguments.form.lengths if isinstance(seen[name], int)}
    return sizes | {name: version for name, version in versions(arguments.function, seen).items() if version}
