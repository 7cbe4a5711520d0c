"""The checks for the driver, the runtime and NVRTC, whose functions return (status, *outputs) or, if checked, raise."""

from importlib import import_module

from recording import forms, results
from recording.arguments import Arguments
from recording.checks import Check, Output, pair_up
from recording.headers import stem
from recording.responder import Answer

NOT_READY = 600


class StatusCheck(Check):
    answer = Answer

    def __init__(self, library, *rest):
        super().__init__(library, *rest)
        self.checked = import_module(f"cuwire.bindings.checked.{library}")
        if self.reference and library == "runtime":
            # It has a runtime of its own inside. That must have met the recording driver, and given up.
            assert self.reference.cudaGetDeviceCount()[0].name == "cudaErrorInsufficientDriver"

    def names(self):
        return list(self.api.FUNCTIONS)

    def symbol(self, name):
        return self.newest.symbols[name]

    def cases(self, function, names, table="FUNCTIONS"):
        described = getattr(self.api, table)[self.name][4]
        self.fault(*forms.narrow_lengths(described, function))
        return [
            Arguments(function, form) for form in forms.status_forms(self.module, self.api, described, function, names)
        ]

    def run(self, name):
        super().run(name)
        if name in self.api.OLDER_FORMS:
            self.run_older_form(name)

    def run_older_form(self, name):
        """The driver keeps its older entry points. The runtime's newest one stands in, given zeros for the rest."""
        if self.library == "driver" and self.declared.version == self.newest.version:
            return
        if self.library == "driver":
            function = self.declared.functions[self.declared.symbols[name]]
        else:
            function = self.counterpart(self.newest.functions[self.symbol(name)])
        params = self.api.OLDER_FORMS[name][4]
        names = [each for each, kind, *_ in params if kind not in ("out", "out_context", "constant")]
        for arguments in self.cases(function, names, "OLDER_FORMS"):
            if self.check(arguments, compare=False):
                self.findings.older_forms.add(name)

    def check(self, arguments, compare=True):
        raw, checked = self.succeed(self.module, arguments), self.succeed(self.checked, arguments)
        if not (raw and checked):
            return False
        status, *values = raw.value
        trees, problems = pair_up(values, self.outputs(raw, arguments))
        self.fault(*problems)
        if status is not type(status)(0):
            self.fault(f"the status is {status!r}")
        self.check_structs_in_place(raw, arguments)
        ours = results.describe(raw.value, [None, *trees])
        if checked.value is not True or not stem(self.name).endswith("Query"):
            is_bare = len(values) == 1 or (not values and checked.value is not None)
            same = (status, checked.value) if is_bare else (status, *(checked.value or ()))
            self.fault(*results.differences(results.describe(same, [None, *trees]), ours, "checked"))
        self.check_ranges(arguments)
        failed = self.check_failure(arguments, len(values))
        if compare and self.is_comparable:
            self.compare(arguments, raw, trees, failed)
        return True

    def outputs(self, outcome, arguments):
        given = {param for (param,) in arguments.form.places.values()}
        is_counted = bool(outcome.call.written.keys() & arguments.form.lengths)
        return [
            Output(name, tree, name not in given | arguments.form.silent, is_counted)
            for name, tree in outcome.call.written.items()
            if name not in given or isinstance(tree, int)
        ]

    def check_structs_in_place(self, outcome, arguments):
        """A struct that goes by address must show what was written to it. Only the rules know its arrays' lengths."""
        for name, (param,) in arguments.form.places.items():
            if isinstance(tree := outcome.call.written.get(param), dict):
                fields = {field: value for field, value in tree.items() if not isinstance(value, list)}
                if found := results.mismatch(outcome.objects[name], fields, name):
                    self.fault(found)

    def failure_for(self, arguments):
        if not arguments.function.result.is_same(self.declared.status):
            return None
        return self.some_failure(set(self.declared.status.members) - {NOT_READY})

    def check_failure(self, arguments, count):
        if (status := self.failure_for(arguments)) is None:
            return None
        raw, checked = (self.attempt(module, arguments, failure=status) for module in (self.module, self.checked))
        if raw.value != (status, *[None] * count):
            self.fault(f"on failing with {status} it gave {raw}")
        elif getattr(checked.error, "status", None) is not raw.value[0] or self.name not in str(checked.error):
            self.fault(f"on failing with {status} its checked form gave {checked}")
        return raw

    def compare(self, arguments, raw, trees, failed):
        if self.library == "runtime":  # all that its own runtime shows: what it takes, and how many results it gives
            theirs = self.attempt(self.reference, arguments)
            if theirs.error:
                return self.differ("call", [str(theirs)])
            self.findings.compared.add(self.name)
            return self.differ("result", results.differences(len(raw.value), len(theirs.value), "count"))
        if theirs := self.their_success(arguments):
            described = (results.describe(outcome.value, [None, *trees]) for outcome in (raw, theirs))
            self.differ("result", results.differences(*described))
            self.differ("in place", results.differences(*(updated(outcome, arguments) for outcome in (raw, theirs))))
            if failed:
                theirs = self.attempt(self.reference, arguments, failure=failed.script.failure)
                self.differ("failure", results.differences(*(results.describe(o.value) for o in (failed, theirs))))


def updated(outcome, arguments):
    """For each argument that the library wrote to, whether its Python object shows that."""
    written = {name: outcome.call.written.get(param) for name, (param,) in arguments.form.places.items()}
    return {
        name: not results.mismatch(value, written[name])
        for name, value in outcome.objects.items()
        if written[name] is not None
    }
