"""What both conventions are held to: the headers, and the reference."""

import inspect
import random
import re
from dataclasses import dataclass, field, replace
from importlib import import_module

from cuwire.bindings.checked import FunctionNotFoundError
from recording import results
from recording.differences import UNSAFE
from recording.headers import stem
from recording.responder import Script


@dataclass
class Findings:
    faults: dict = field(default_factory=dict)  # function -> what is wrong, going by the headers
    differences: dict = field(default_factory=dict)  # function -> how the reference differs
    called: set = field(default_factory=set)
    older_forms: set = field(default_factory=set)  # called in their older form
    absent: set = field(default_factory=set)  # not in this library, and refused as they should be
    compared: set = field(default_factory=set)


@dataclass
class Outcome:
    script: Script
    objects: dict = field(default_factory=dict)  # the arguments
    value: object = None
    error: Exception | None = None

    @property
    def call(self):
        return self.script.calls[-1]

    def __str__(self):
        return f"{self.error or self.value!r:.300}"


class Check:
    """A convention adds `names`, `symbol`, `cases`, `failure_for` and `check`."""

    def __init__(self, library, responder, newest, compare):
        self.library, self.responder, self.declared, self.newest = library, responder, responder.declared, newest
        self.module = import_module(f"cuwire.bindings.{library}")
        self.api = import_module(f"cuwire.bindings._api.{library}")
        self.reference = import_module(f"cuda.bindings.{library}") if compare else None
        self.findings, self.name = Findings(), None

    @property
    def is_comparable(self):
        return hasattr(self.reference, self.name) and self.name not in UNSAFE

    def fault(self, *found):
        if found:
            self.findings.faults.setdefault(self.name, []).extend(found)

    def differ(self, aspect, found):
        for line in found:
            self.findings.differences.setdefault(self.name, []).append(f"{aspect}: {line}")

    def run(self, name):
        self.name = name
        names = list(inspect.signature(getattr(self.module, name)).parameters)
        try:
            newest = self.newest.functions[self.symbol(name)]
            function = self.counterpart(newest)
            cases = list(self.cases(function or newest, names))
        except LookupError as error:
            return self.fault(f"does not fit the header: {error}")
        if function is None:
            return self.check_absent(cases[0])
        if all([self.check(arguments) for arguments in cases]):  # noqa: C419
            self.findings.called.add(name)

    def counterpart(self, newest):
        """The loaded library's function that has the newest prototype, under the newest names for its parameters."""
        if self.declared.version == self.newest.version:
            return newest
        for symbol in self.declared.revisions(stem(newest.symbol), newest.prototype):
            if symbol == newest.symbol or symbol not in self.newest.functions:
                params = dict(zip(newest.params, self.declared.functions[symbol].params.values(), strict=True))
                return replace(self.declared.functions[symbol], params=params)
        return self.declared.functions.get(newest.symbol)

    def attempt(self, module, arguments, changed=None, **script):
        outcome = Outcome(Script(arguments.function, arguments.form, **script))
        self.responder.script = outcome.script
        try:
            outcome.objects = arguments.objects(module) | (changed or {})
            outcome.value = getattr(module, self.name)(*outcome.objects.values())
        except Exception as error:
            outcome.error = error
        self.responder.script = Script()
        return outcome

    def succeed(self, module, arguments, **script):
        """A call that must reach its function with its arguments in their places. None if it did not get there."""
        outcome = self.attempt(module, arguments, **script)
        if outcome.error or not outcome.script.calls:
            return self.fault(f"gave {outcome}, not calling {arguments.function.symbol} but {outcome.script.others}")
        self.fault(*arguments.misplaced(outcome.call.seen))
        return outcome

    def their_success(self, arguments, **script):
        outcome = self.attempt(self.reference, arguments, **script)
        if outcome.error or not outcome.script.calls:
            return self.differ("call", [f"gave {outcome} after calling {outcome.script.others}"])
        self.findings.compared.add(self.name)
        self.differ("arguments", arguments.misplaced(outcome.call.seen))
        return outcome

    def script_for(self, arguments):
        """What a right call needs of the library, beyond the usual."""
        return {}

    def some_failure(self, statuses):
        return random.Random(self.name).choice([status for status in statuses if status])

    def check_absent(self, arguments):
        outcome = self.attempt(self.module, arguments)
        # The typedefs of CUDA 13 date cuGreenCtxGetId to 12.9, whose header lacks it.
        why = r"does not offer it" if self.name == "cuGreenCtxGetId" else r"needs .*CUDA 1\d\.\d"
        if isinstance(outcome.error, FunctionNotFoundError) and re.search(why, str(outcome.error)):
            self.findings.absent.add(self.name)
        else:
            self.fault(f"this release lacks it, and yet it gave {outcome}")

    def check_ranges(self, arguments):
        """Samples show an integer that is too narrow, and this one that is too wide. Lengths can't be sampled."""
        fixed = arguments.form.fixed
        for name in arguments.form.places:
            ctype = arguments.ctype(name)
            if ctype.kind != "int" or arguments.shape(name) != "value":
                continue
            beyond = 1 << 8 * ctype.size - ctype.signed
            outcome = self.attempt(self.module, arguments, {name: beyond})
            if outcome.script.calls or not isinstance(outcome.error, Exception if name in fixed else OverflowError):
                self.fault(f"{name} takes {beyond}, which its C type can't hold")


def pair_up(values, outputs):
    """Gives each value's tree, and what is wrong. Values must be the outputs in order, and leave out none needed."""
    pending, trees, problems = list(outputs), [], []
    for position, value in enumerate(values):
        while pending and not pending[0].is_needed and pending[0].mismatch(value):
            pending.pop(0)
        if not pending:
            problems.append(f"result {position}, {value!r:.100}, is nothing that the library wrote")
        elif found := pending[0].mismatch(value):
            problems.append(found)
        trees.append(pending.pop(0).tree if pending else None)
    return trees, problems + [f"the output {output.name} does not come back" for output in pending if output.is_needed]


@dataclass
class Output:
    name: str
    tree: object
    is_needed: bool
    has_length: bool = False  # whether the library can say that it gave fewer items

    def mismatch(self, value):
        return results.mismatch(value, self.tree, self.name, self.has_length)
