"""Wrong calls of every function. Each must raise before it reaches C, and no call, right or wrong, may leak."""

import ctypes
import inspect
import random
from dataclasses import dataclass, field

from cuwire.bindings.checked import FunctionNotFoundError
from recording import memory, wrong_values
from recording.responder import Script
from recording.wrong_values import HUGE_COUNTS, NEVER, ODD, READ_ONLY, Empties, Refusal
from support.references import leaks

# The last is for an older form that the library lacks.
REFUSALS = (TypeError, ValueError, OverflowError, MemoryError, Refusal, FunctionNotFoundError)
# Pointers that are not const, and yet not written to.
ONLY_READ = {"cuLinkAddData.data", "cuMemHostRegister.p", "cudaHostRegister.ptr", "cuParamSetv.ptr"}
ONLY_READ |= {"batch_io_get_status.timeout", "handle_register.descr"}
SAMPLES = 4  # from each pool, for each argument
ROOM = ctypes.create_string_buffer(b"\1", 1 << 20)  # behind an address that the bindings may read, as for a count
TAKEN, REFUSED, EITHER, FAILS = "be taken", "be refused", "be taken or refused", "fail"


@dataclass
class Trial:
    must: str
    what: str
    args: tuple
    keywords: dict = field(default_factory=dict)
    script: dict = field(default_factory=lambda: {"is_silent": True})
    prepare: object = None


class Abuse:
    """Goes before a convention's class, and takes the place of its checks."""

    def check(self, arguments, compare=False):
        self.random = random.Random(f"{self.name} {arguments.form.fixed}")
        for module in (self.module, *([self.checked] if hasattr(self, "checked") else [])):
            valid = arguments.objects(module)
            trials = [*self.right_calls(arguments, valid), *self.wrong_counts(module, valid)]
            valid |= {name: ctypes.addressof(ROOM) for name in valid if arguments.shape(name) == "address"}
            for name in valid:
                for must, value, *prepare in self.values_for(arguments, valid, name, module is not self.module):
                    args = tuple((valid | {name: value}).values())
                    trials.append(Trial(must, name, args, prepare=prepare[0] if prepare else None))
            self.try_all(getattr(module, self.name), arguments, trials)
        return True

    def try_all(self, function, arguments, trials):
        def work():
            problems = [problem for trial in trials if (problem := self.problem(function, arguments, trial))]
            if self.of_kind("kept"):  # they live as long as the handle does
                self.module.destroy(trials[0].args[0])
                self.module.destroy(1)  # which is what the floats are truncated to
            return problems

        self.fault(*work())
        values = [value for trial in trials for value in (*trial.args, *trial.keywords.values())]
        values += [item for value in values if type(value) is list for item in value[:2]]
        watched = {id(each): each for value in values for each in (value, type(value))}
        self.fault(*leaks(work, watched.values()))

    def of_kind(self, wanted):
        return [name for name, kind, *_ in self.api.FUNCTIONS.get(self.name, [()])[-1] if kind == wanted]

    def problem(self, function, arguments, trial):
        script = self.responder.script = Script(arguments.function, arguments.form, **trial.script)
        if trial.prepare:
            trial.prepare()
        try:
            with memory.temporary():
                function(*trial.args, **trial.keywords)
            outcome, shown = TAKEN, "was taken"
        except Exception as error:
            outcome = FAILS if hasattr(error, "status") else REFUSED if isinstance(error, REFUSALS) else None
            outcome, shown = outcome if outcome == FAILS or not script.calls else None, f"gave {error!r:.200}"
        self.responder.script = Script()
        if outcome in {EITHER: (TAKEN, REFUSED), FAILS: (TAKEN, FAILS)}.get(trial.must, (trial.must,)):
            return None
        given = dict(zip(arguments.form.places, trial.args, strict=False)).get(trial.what, "")
        return f"{trial.what} {given!r:.80} must {trial.must}, but {shown}"

    def right_calls(self, arguments, valid):
        args = tuple(valid.values())
        yield Trial(TAKEN, "a right call", args, script=self.script_for(arguments))
        yield Trial(TAKEN, "a call with keywords", (), valid)
        if (failure := self.failure_for(arguments)) is not None:
            yield Trial(FAILS, "a failing call", args, script={"failure": failure})
            for name in self.of_kind("callback"):
                yield Trial(FAILS, "a callback", (), valid | {name: lambda *_: 0}, script={"failure": failure})

    def wrong_counts(self, module, valid):
        args, parameters = tuple(valid.values()), inspect.signature(getattr(module, self.name)).parameters.values()
        yield Trial(REFUSED, "too many", args + (0,) * 17)
        yield Trial(EITHER, "one more", (*args, 0))  # it may be optional, or make the older form
        yield Trial(EITHER, "one less", args[:-1])
        yield Trial(REFUSED, "an unknown keyword", args, {"unknown": NEVER[0]})
        if any(parameter.default is parameter.empty for parameter in parameters):
            yield Trial(REFUSED, "no arguments", ())
            yield Trial(REFUSED, "a value twice", args, dict([next(iter(valid.items()))]))

    def values_for(self, arguments, valid, name, is_checked):
        form, ctype, shape = arguments.form, arguments.ctype(name), arguments.shape(name)
        refused = [*wrong_values.for_type(ctype, shape), *self.random.sample(NEVER, SAMPLES)]
        odd = self.random.sample(ODD, SAMPLES)
        is_number = ctype.kind not in ("text", "callback") and shape not in ("buffer", "memory")
        if not is_checked and (is_number or (shape == "buffer" and hasattr(self, "checked"))):  # it truncates
            odd += filter(wrong_values.has_floats, refused)
            refused = [value for value in refused if not wrong_values.has_floats(value)]
        if form.places[name][0] in form.lengths:
            odd += HUGE_COUNTS
            refused += HUGE_COUNTS * self.counts_an_argument(arguments, name)
        if shape in ("list", "buffer") and (needed := arguments.count(name)) > 1:
            refused.append(valid[name][: needed - 1])
        if shape == "memory" and ctype.size > 1:
            refused.append(bytearray(ctype.size - 1))
        if shape in ("buffer", "memory") and not arguments.function.params[form.places[name][0]].const:
            refused += [READ_ONLY] * (f"{self.name}.{name}" not in ONLY_READ)
        yield from ((REFUSED, value) for value in (*refused, *self.overcounted(valid[name])))
        yield from ((EITHER, value) for value in odd)
        if shape == "list" and ctype.kind in ("int", "enum", "address"):
            items = []
            full = [Empties(valid[name][0], items), *valid[name][1:]]
            yield TAKEN, items, lambda: items.__init__(full)

    def counts_an_argument(self, arguments, name):
        """Whether a list or a buffer of the caller's needs more items if this argument is larger."""
        lists = [each for each in arguments.trees if arguments.shape(each) in ("list", "buffer")]
        return any(arguments.count(each, {name: 1 << 20}) > arguments.count(each) for each in lists)

    def overcounted(self, value):
        """Structs like this one, with a count that runs past its list."""
        name = type(value).__name__
        for list_name, _, _, options in self.api.STRUCTS.get(self.api.ALIASES.get(name, name), [()])[-1]:
            if isinstance(count := dict(options).get("count"), str) and getattr(value, count):
                items = bytearray(8) if "holds" in dict(options) else list(getattr(value, list_name))
                made = type(value)(**{list_name: items})
                setattr(made, count, 10**4)
                yield made
