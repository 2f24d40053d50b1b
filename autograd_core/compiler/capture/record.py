"""Run a function on `Value`s, and write down what it did as a `Recording`."""

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from autograd_core import modes
from autograd_core.arrays.bulk import identical
from autograd_core.arrays.outside import call_explaining
from autograd_core.blame import Line, is_library, user_line
from autograd_core.calculus.reverse import dependents
from autograd_core.calculus.structure import Structure, flatten, map_values
from autograd_core.calculus.transforms import Function, split_extras
from autograd_core.compiler.capture.feed import Feed
from autograd_core.compiler.capture.python import interpreter
from autograd_core.compiler.capture.recorder import Escape, Guard, Raises, Recorder
from autograd_core.compiler.capture.symbolic import searching
from autograd_core.compiler.capture.symbolic.control import TANGLED, Control, Plan
from autograd_core.compiler.capture.symbolic.draws import Draws
from autograd_core.compiler.capture.symbolic.numbers import Number
from autograd_core.compiler.capture.symbolic.tables import Tabler
from autograd_core.compiler.errors import ReplayError
from autograd_core.compiler.graph import LOAD, LOOP, Graph
from autograd_core.op import Op
from autograd_core.value import Value


@dataclass(frozen=True)
class Subject:
    """A function as it is to be called: on an `x` of this structure, and further arguments."""

    f: Function
    structure: Structure
    has_aux: bool = False

    def call(self, inputs: list[Value], args: Sequence[Any]) -> Outputs:
        """A plain call."""
        return self.outputs(self.f(self.structure.build(inputs), *args))

    def outputs(self, result: Any) -> Outputs:
        """What the function returned, taken apart."""
        result, extras = split_extras(result) if self.has_aux else (result, None)
        structure, items = flatten(result, "the function's result")
        return Outputs(structure, [x if isinstance(x, Value) else Value(x) for x in items], extras)


class Outputs(NamedTuple):
    structure: Structure
    items: list[Value]
    extras: Any


@dataclass
class Recording:
    """One path through a function."""

    graph: Graph
    given: list[Value]  # The inputs, which are the graph's first nodes.
    outputs: list[int]
    structure: Structure  # Of the outputs.
    extras: list[int]
    rebuild_extras: Callable[[Sequence[float]], Any]
    guards: list[Guard]
    passed: int  # The node that counts the guards a row passes before it fails one.
    captured: list[Value]
    feed: Feed
    live: list[Any]  # The arrays that it reads in place, and in no other way.
    ops: int  # How many were recorded...
    eager_ops: int  # ...and about how many an eager call makes.
    definitions: tuple[tuple[Op, Hashable], ...]  # What the rules of the user's own ops came to.
    notes: list[tuple[Line, str]]  # What became of each loop and test.
    draws: int | None  # How many a row makes from `ac.random`. If that varies, the last extra says.

    @cached_property
    def key(self) -> Hashable:
        """Equal for two recordings only if the same native code serves both."""
        shape = *self.outputs, self.structure, *self.extras, self.passed, len(self.guards)
        # Unlike a tuple, a frozen set works out its hash only once.
        return frozenset([(self.graph.key(), shape, self.draws, self.definitions)])

    @property
    def forks(self) -> bool:
        """Whether other rows may need other paths."""
        return any(guard.required is None for guard in self.guards)

    def parting(self, other: Recording) -> int | None:
        """The guard at which the two part ways, if any. Raises if they differ before it."""
        for index, (mine, theirs) in enumerate(zip(self.guards, other.guards, strict=False)):
            if mine.outcome != theirs.outcome:
                same = self.graph.key(mine.size) == other.graph.key(theirs.size)
                same = same and identical(
                    self.captured[: mine.captured], other.captured[: mine.captured]
                )
                if same and self._has_tables_of(other, mine.tables):
                    return index
                break
        else:
            same = self.key == other.key and identical(self.captured, other.captured)
            if same and self._has_tables_of(other, None):
                return None
        raise ReplayError(
            "two recordings of the function disagree, though no test of a Value led them apart. "
            "It draws random numbers, or reads something else that changes from call to call. "
            "Pass such data as an argument"
        )

    def _has_tables_of(self, other: Recording, count: int | None) -> bool:
        pairs = zip(self.feed.fixed[:count], other.feed.fixed, strict=False)
        return all(a is b or np.array_equal(a, b, equal_nan=True) for a, b in pairs)


def capturing[F: Callable[..., Any]](f: F) -> F:
    """`f`, for library code to call, so that a recording captures its loops and tests too."""
    recorder = modes.current().recorder
    return f if recorder is None else recorder.follow(f)


class Unwatched(Exception):
    """Some arguments have turned out to be part of the recording, and must be watched."""


def record(
    subject: Subject, row: Sequence[float], args: tuple[Any, ...], plan: Plan, watched: list[Any]
) -> Recording:
    """Record a call, capturing all that can be. The plan keeps what had to be given up."""
    if modes.current().recorder is not None:
        modes.current().recorder.leaked("records another function")
    while True:
        size = plan.size
        try:
            recording = _attempt(subject, row, args, plan, watched)
        except (Escape, Exception) as escape:
            if plan.tangled and not isinstance(escape, Unwatched):
                plan.end_trial()  # The interpreter may replay what failed, or else fails alike.
            elif not isinstance(escape, Escape):
                raise
            elif plan.size == size or not escape.origins <= plan.banned.keys():
                _give_up(plan, escape)  # Otherwise it may have met the remains of a capture.
        else:
            if plan.size == size:  # Otherwise it has the remains of what was given up.
                return recording


def _give_up(plan: Plan, escape: Escape) -> None:
    fresh = [origin for origin in escape.origins if origin not in plan.banned]
    if "careless" in fresh:
        plan.careful = True
    elif TANGLED in fresh:
        plan.tangled = True
    elif fresh:
        # Loops and tests go first, as an argument that is given up costs a recording a call.
        sites = [origin for origin in fresh if type(origin) is not tuple]
        plan.banned |= dict.fromkeys(sites or fresh, escape.reason)
    else:
        plan.native = escape.reason


def _attempt(
    subject: Subject, row: Sequence[float], args: tuple[Any, ...], plan: Plan, watched: list[Any]
) -> Recording:
    recorder, feed = Recorder(plan.careful), Feed(args)
    recorder.inputs = list(map(Value, row))
    control = Control(recorder, plan, bool(args))
    recorder.judge = control.judge
    draws = Draws(control.heap, recorder.position)
    recorder.next_position = draws.next_position
    recorder.repeat = partial(searching.repeat, control)
    with modes.switched(grad=True, recorder=recorder, detector=None):
        tabler = Tabler(control, feed)
        given = [subject.structure.build(recorder.inputs), *tabler.arguments()]
        if not all(any(x is known for known in watched) for x in feed.constants):
            watched[:] = feed.constants
            raise Unwatched
        casts: dict[int, type] = {}
        live: list[Any] = []
        if plan.interprets:
            result, live = _interpreted(subject.f, given, tabler, casts)
        else:
            result = call_explaining(subject.f, *given)
    if recorder.refusal is not None:
        raise ReplayError(recorder.refusal)

    structure, outputs, extras = subject.outputs(result)
    found: list[Value] = []
    map_values(found.append, extras)
    kinds = [casts.get(value.serial, float) for value in found]
    fixed = type(draws.count) is int
    found += [] if fixed else [draws.count.value]
    graph, nodes, guards, passed = recorder.finish([*outputs, *found])
    if plan.tangled and (guards or recorder.escaped):
        raise Escape(frozenset([TANGLED]), "")
    if not plan.careful and not graph.straight:
        # The results of a loop were only guessed, so a guard cannot yet know its outcome.
        guessed = dependents(graph.operands, [*graph.nodes(LOOP), *graph.nodes(LOAD)])
        if any(
            guessed[x] and g.required is None for x, g in zip(recorder.tests, guards, strict=True)
        ):
            raise Escape(frozenset(["careless"]), "")
    feed.finish(recorder.tables)

    notes = dict(control.notes.values())
    notes |= {g.line: "guarded" for g in guards if g.required is None and g.line not in notes}
    if plan.native:
        notes[control.line] = f"unrolled and guarded throughout, as {plan.native}"
    if plan.tangled:
        notes[control.line] = "run as it stands, as it is long and does not repeat"
    return Recording(
        graph,
        recorder.inputs,
        nodes[: len(outputs)],
        structure,
        nodes[len(outputs) :],
        partial(_rebuilt, map_values(lambda _: Value(0.0), extras), kinds),
        guards,
        passed,
        recorder.captured,
        feed,
        live,
        sum(map(len, graph.nested())),
        len(recorder.body.events) + recorder.body.skipped,
        tuple(recorder.vetted.items()),
        sorted(notes.items()),
        draws.count if fixed else None,
    )


def _interpreted(
    f: Function, given: list[Any], tabler: Tabler, casts: dict[int, type]
) -> tuple[Any, list[Any]]:
    """The function's result in `Value`s, and the arrays that are read only in place."""
    recorder, control = tabler.recorder, tabler.control
    package = str(getattr(getattr(f, "func", f), "__module__", "")).partition(".")[0]
    calls = interpreter.Interpreter(tabler, package).calls
    recorder.follow, recorder.line = calls.follow, partial(_line, control)
    recorder.captures = lambda origin: origin not in control.plan.banned
    _own(given[0], control)

    def unboxed(number: Number) -> Value:
        value = +number.value
        if number.boxed is False and len(number.kinds) == 1:
            (casts[value.serial],) = number.kinds
        return value

    try:
        result = calls.natives.real(calls.call(f, given, {}), unboxed)
    except Escape:
        control.plan.line = control.line
        raise
    except (Exception, Raises) as error:
        calls.natives.check()
        if not (control.line.number or tabler.feed.results[0]):
            raise  # Nothing was interpreted, so the error is the function's own.
        control.plan.line = control.line
        # Either the function raises, and should do so as itself, or the interpreter is at fault.
        raise Escape(frozenset(), f"it raised {error!r:.80} while it was interpreted") from None
    return result, [] if calls.natives.unseen else tabler.read_in_place()


# CPython keeps its frames in chunks of 16 kB, and maps a new one for every call across an edge. The
# interpreter's deep stack would cross one thousands of times. A large frame gets a large chunk.
_interpreted.__code__ = _interpreted.__code__.replace(co_stacksize=1 << 15)


def _own(x: Any, control: Control) -> None:
    if isinstance(x, (list, tuple, dict)):
        for part in x.values() if isinstance(x, dict) else x:
            _own(part, control)
    while isinstance(x, np.ndarray) and x.base is not None:
        x = x.base
    control.heap.own(x)


def _line(control: Control) -> Line:
    """The user's line that is being run, by Python or by the interpreter."""
    frame: Any = sys._getframe()
    while frame is not None and is_library(frame.f_code):
        if frame.f_code.co_filename == interpreter.__file__:
            return control.line
        frame = frame.f_back
    return user_line()


def _rebuilt(extras: Any, kinds: list[type], numbers: Sequence[float]) -> Any:
    found = (kind(number) for kind, number in zip(kinds, numbers, strict=False))
    return map_values(lambda _: next(found), extras)
