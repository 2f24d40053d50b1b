"""`Recorder`: hears of all that a function does with `Value`s, and makes graphs of it.

The graph is the forward pass exactly as it ran. Nothing is merged or reordered before it is
differentiated, so its gradient meets the same infinities and NaNs as the eager one.

Code in a *region*, a side of a choice or the body of a loop, is recorded whether or not this run
would reach it. What it takes for granted becomes a *requirement*: a guard that never forks, since
a row that fails it runs eagerly. Such a row's numbers mean nothing from there on, so it must not
enter or stay in a loop that only its numbers could end.
"""

import math
import operator
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np

from autograd_core import modes, ops
from autograd_core.blame import Line, user_line
from autograd_core.compiler.callbacks import called_back
from autograd_core.compiler.capture.evaluate import Evaluator
from autograd_core.compiler.errors import ReplayError, warn_slow
from autograd_core.compiler.graph import (
    ELEMENT,
    INPUT,
    LOOP,
    POSITION,
    READ,
    STORE,
    WEIGHT,
    Graph,
    Kind,
    LoopBuilder,
    Term,
)
from autograd_core.compiler.passes.rolling import SHORTEST_TANGLE, repeats
from autograd_core.op import Op
from autograd_core.random import stream
from autograd_core.value import Value, link, now, peek

MAX_OPS = 2_000_000
MANY_OPS = 200_000  # So many take ten seconds or more to compile.
_UNCAPTURED = (
    "Is there a loop that never ends, or a long one that cannot be captured? "
    "None can at a bare prompt, which keeps no source: use a file or a notebook"
)
_SERIAL = operator.attrgetter("serial")
_LONG = 10**7  # A bound on the trips that is higher than this is as good as none.
_DETACH = "Compute with the Value itself; v.detach() gives its number without the gradient"

Origins = frozenset[Hashable]
"""The loops, tests and arguments whose capture made something symbolic."""

Operand = Value | float


class Escape(BaseException):
    """Capture cannot go on soundly, and must be tried again without the `origins`.

    Without any, the function is to run as it stands. Only a recording can catch this.
    """

    def __init__(self, origins: Origins, reason: str) -> None:
        self.origins, self.reason = origins, reason


class Raises(BaseException):
    """The side that is being recorded ends in `raise`."""


class Guard(NamedTuple):
    """One test of a `Value`, or one use of it as an index."""

    outcome: float
    line: Line
    required: Origins | None  # For a requirement, the captures that would do without it.
    # The graph, the captured Values and the tables up to these counts came before the test.
    tables: int
    size: int = 0
    captured: int = 0


class _Test(NamedTuple):
    condition: Value
    guard: Guard


class _Special(NamedTuple):
    """A node that is no op of the table."""

    kind: Kind
    operands: tuple[Operand, ...]
    detail: Any


class _Weights(NamedTuple):
    """A table that is to say which of the captured Values each of these is."""

    values: Sequence[Value]
    table: Any
    number: int


class _Passing(NamedTuple):
    """A leaf that is to say whether a row has passed every guard so far."""

    leaf: Value


class _Opaque(Op):
    """The op of a `Value` that stands for a `_Special` node."""

    def formulas(self, *_: Any) -> NoReturn:
        raise Escape(frozenset(), "the function differentiates through it")


OPAQUE = _Opaque("captured", "", float, None, module=__name__)


@dataclass(eq=False)
class Body:
    """What has happened in the function itself, or in one pass over a loop's body."""

    variables: set[int] = field(default_factory=set)  # The serials of its own leaves.
    start: int = field(default_factory=now)
    events: list[Any] = field(default_factory=list)
    active: Value | None = None  # The condition on which the present code runs, if any.
    broken: dict[Guard, Value] = field(default_factory=dict)  # When a trip fails a requirement.
    skipped: int = 0  # The ops of its loops' later trips.
    unbounded: bool = False  # Whether it has a loop with no bound on its trips, at any depth.


class Recorder:
    """With `careful`, each loop is also run in full, so that the numbers after it are right."""

    def __init__(self, careful: bool) -> None:
        self.start = now()
        self.inputs: list[Value] = []
        self.position = Value(stream().position)
        self.next_position: Callable[[], Value]  # That of a draw from `ac.random`.
        self.bodies = [Body()]
        self.body = self.bodies[0]
        self.regions: list[Origins] = []
        self.tables: list[Any] = []
        self.evaluator = Evaluator(self.tables) if careful else None
        self.refusal: str | None = None
        self.escaped: Escape | None = None  # Kept, as native code may swallow the exception.
        self.line: Callable[[], Line] = user_line
        self.follow: Callable[[Any], Any] = lambda f: f
        self.captures: Callable[[Hashable], bool] = lambda origin: False
        self.repeat: Callable[..., Any]  # Captures a loop of the library's own.
        self.judge: Callable[[bool], None] = lambda tangled: None
        self._milestone = min(SHORTEST_TANGLE, MANY_OPS, MAX_OPS + 1)
        self.captured: list[Value] = []
        self.tests: list[int] = []  # The node that each guard tests.
        self.vetted: dict[Op, Hashable] = {}
        self._native: dict[Op, Op] = {}
        self._specials: dict[int, _Special] = {}
        self._everywhere: set[int] = set()
        self._passes = True  # Whether this run meets its own requirements so far.
        self._stored = Value(0.0)  # Has every Value that was put in an array as an ancestor.

    # What the engine calls.

    def created(self, event: Any) -> None:
        events = self.body.events
        events.append(event)
        if len(events) >= self._milestone:
            self._take_stock(events)
        op = event.rule if isinstance(event, Value) else OPAQUE
        if not op.builtin and op is not OPAQUE and self.vet(op) is not op:
            self.require(event == event, frozenset())  # A callback that raises gives NaN.

    def _take_stock(self, events: list[Any]) -> None:
        passed, limits = self._milestone, (2 * self._milestone, MANY_OPS)
        self._milestone = min(MAX_OPS + 1, *[x for x in limits if x > passed])
        if passed == MANY_OPS:
            warn_slow(
                f"compiling will take a while: the recording has reached {MANY_OPS:,} operations, "
                f"at {self.line()}. {_UNCAPTURED}"
            )
        if len(events) > MAX_OPS:
            events.clear()  # The traceback would keep them all.
            raise RuntimeError(
                f"recording stopped at its limit of {MAX_OPS:,} operations, at {self.line()}. "
                + _UNCAPTURED
            )
        if passed >= SHORTEST_TANGLE:
            latest = events[-max(len(events) // 2, SHORTEST_TANGLE) :]
            self.judge(not repeats([x.rule if isinstance(x, Value) else None for x in latest]))

    def tested(self, condition: Value, outcome: float) -> None:
        if self.regions:
            self.require(condition if outcome is True else condition == outcome)
        else:
            self.created(_Test(condition, Guard(outcome, self.line(), None, len(self.tables))))

    def leaked(self, what: str, advice: str = "") -> None:
        if self.regions:  # Only a path that really does so is to be refused.
            self.leave_region(f"it {what}")
        self.refusal = self.refusal or (
            f"the function {what} at {self.line()}, and a recording cannot replay that. "
            + (advice or _DETACH)
        )

    def vet(self, op: Op) -> Op:
        """Note the rules of a user's op, and give the op that native code is to compute."""
        if op not in self._native:
            found = [op]
            for own in found:
                self.vetted[own], used = definition(own)
                found += [x for x in dict.fromkeys(used) if not x.builtin and x not in found]
            self._native[op] = op if all(map(self.vetted.get, found)) else called_back(op)
        return self._native[op]

    # What capture calls.

    def escape(self, origins: Iterable[Hashable], reason: str) -> NoReturn:
        """Give up some captures."""
        self.escaped = Escape(frozenset(origins), reason)
        raise self.escaped

    def leave_region(self, reason: str) -> NoReturn:
        """Give up the innermost region or, outside any, all capture."""
        self.escape(self.regions[-1] if self.regions else (), reason)

    def require(self, holds: Value | bool, origins: Origins | None = None) -> None:
        """Let a row run eagerly if it gets here and the condition fails."""
        if holds is True:
            return
        active = self.body.active
        broken = Value(1.0) if holds is False else ~holds
        if origins is None:
            origins = self.regions[-1] if self.regions else frozenset()
        guard = Guard(False, self.line(), origins, 0)
        self._require(broken if active is None else active & broken, guard)

    def _require(self, broken: Value, guard: Guard) -> None:
        if len(self.bodies) == 1:
            self._passes &= not peek(broken)
            self.created(_Test(broken, guard._replace(tables=len(self.tables))))
        else:
            earlier = self.body.broken.get(guard)
            self.body.broken[guard] = broken if earlier is None else earlier | broken

    def _sound(self, going: Operand) -> Operand:
        """A loop's condition, cleared for a row that has failed a guard in the present body."""
        if len(self.bodies) > 1:
            broken = self.body.broken.values()
            return ~reduce(operator.or_, broken) & going if broken else going
        passing = _Passing(Value(self._passes))
        self.created(passing)
        return passing.leaf & going

    @contextmanager
    def side(self, origins: Origins, condition: Value) -> Iterator[None]:
        """Record code that runs only where the condition holds."""
        body, outer = self.body, self.body.active
        body.active = condition if outer is None else outer & condition
        self.regions.append(origins)
        try:
            yield
        finally:
            body.active = outer
            self.regions.pop()

    @contextmanager
    def trip(self, origins: Origins, variables: Iterable[Value]) -> Iterator[Body]:
        """Record the body of a loop, which `loop` can then make a node of."""
        self.body = Body({variable.serial for variable in variables})
        self.bodies.append(self.body)
        self.regions.append(origins)
        try:
            yield self.body
        finally:
            self.regions.pop()
            self.bodies.pop()
            self.body = self.bodies[-1]

    def home(self, values: Iterable[Value]) -> Body:
        """The outermost body that has all these Values."""
        serials = {value.serial for value in values} - self._everywhere
        latest = max(serials, default=0)
        for body in self.bodies[:0:-1]:
            if latest >= body.start or not serials.isdisjoint(body.variables):
                return body
        return self.bodies[0]

    def special(
        self,
        kind: Kind,
        operands: Sequence[Operand],
        detail: Any,
        guess: float,
        everywhere: bool = False,
    ) -> Value:
        """A `Value` for a node that reads memory. `guess` is what it holds, unless `careful`.

        One that is valid `everywhere` has only constant operands, and belongs to no loop.
        """
        if self.evaluator is not None and len(self.bodies) == 1:
            guess = self.evaluator.step(kind, list(map(peek, operands)), detail, guess)
        value = _linked(guess, [*operands, self._stored])
        self._specials[value.serial] = _Special(kind, tuple(operands), detail)
        if everywhere and len(self.bodies) > 1:
            self.bodies[0].events.append(self.body.events.pop())
            self._everywhere.add(value.serial)
        return value

    def store(self, name: Hashable, index: Operand, number: Operand, home: Body | None) -> None:
        """Write to an array: here and now, or on every run of the `home` body."""
        active = self.body.active if home is None else None
        special = _Special(STORE, (index, number, 1.0 if active is None else active), name)
        (home or self.body).events.append(special)
        self._stored = _linked(0.0, [number, self._stored])
        if self.evaluator is not None and (home or self.body) is self.bodies[0]:
            self.evaluator.step(STORE, list(map(peek, special.operands)), name, 0.0)

    def weights(self, values: Sequence[Value]) -> int:
        """The number of a new table that says which captured Value each of these is."""
        self.tables.append(np.zeros(len(values)))
        self.bodies[0].events.append(_Weights(values, self.tables[-1], len(self.tables) - 1))
        self._stored = _linked(0.0, [*values, self._stored])
        return len(self.tables) - 1

    def loop(
        self,
        body: Body,
        variables: Sequence[tuple[Value, Operand, Operand]],
        most: float,
        plain: Collection[int],
    ) -> list[Value]:
        """Add a loop, given each variable's leaf, first value and next. Returns their last values.

        The first two variables are `TRIP` and `GOING`, and `plain` numbers the plain floats.
        """
        scratch, outside = Graph(), list[Operand]()

        def operand(x: Operand) -> int:
            outside.append(x)
            return scratch.add(INPUT)

        (_, count, _), (_, going, _), *rest = variables
        if self.body.active is not None:
            going = self.body.active & going
        if most > _LONG or body.unbounded:
            going, self.body.unbounded = self._sound(going), True
        builder = LoopBuilder(scratch, operand(count), operand(going), most)
        own = [builder.trip, builder.going, *[builder.variable(operand(x)) for _, x, _ in rest]]
        failures = [builder.variable(operand(0.0)) for _ in body.broken]
        builder.plain = {own[i] for i in plain}

        def leaf(value: Value) -> int:
            outer = value.serial < body.start or value.serial in self._everywhere
            return builder.variable(operand(value)) if outer else -1

        nodes = {value.serial: node for (value, _, _), node in zip(variables, own, strict=True)}
        translation = _Translation(self, builder.body, nodes, leaf)
        translation.add(body.events)
        nexts = translation.nodes([following for _, _, following in variables[1:]])
        for variable, following in zip(own[1:], nexts, strict=True):
            builder.update(variable, following)
        proceeds = Term(builder.body, nexts[0])
        # A loop that only its count can end keeps that form, which lets its trips share a vector.
        counted = peek(count) < math.inf and builder.body.number(nexts[0]) == 1
        for total, broken in zip(failures, translation.nodes(body.broken.values()), strict=True):
            builder.update(total, builder.body.apply(ops.add, (total, broken)))
            if body.unbounded or (most > _LONG and not counted):
                proceeds = proceeds & (Term(builder.body, broken) == 0)
                builder.update(builder.going, proceeds.node)
        loop = scratch.details[builder.finish()]

        lasts = [peek(following) for _, _, following in variables] + [0.0] * len(failures)
        if self.evaluator is not None and len(self.bodies) == 1:
            lasts = self.evaluator.loop(loop, list(map(peek, outside)))[: len(lasts)]
        self._stored = node = _linked(0.0, [*outside, self._stored])
        self._specials[node.serial] = _Special(LOOP, tuple(outside), loop)
        results = [self.special(ELEMENT, [node], i, last) for i, last in enumerate(lasts)]
        for guard, times in zip(body.broken, results[len(variables) :], strict=True):
            self._require(times != 0, guard)
        return results[: len(variables)]

    # The end.

    def finish(self, outputs: Sequence[Operand]) -> tuple[Graph, list[int], list[Guard], int]:
        """The graph, the outputs' nodes, the guards, and the node that counts those passed."""
        graph, places = Graph(), dict[int, int]()

        def place(value: Value) -> int:
            which = places.setdefault(value.serial, len(places))
            if which == len(self.captured):
                self.captured.append(value)
            return which

        def placed(values: Sequence[Value], serials: Sequence[int]) -> Sequence[int]:
            """`place` for each. Weights that are all new take a few passes that C makes."""
            which = range(len(places), len(places) + len(values))
            fresh = dict(zip(serials, which, strict=True))
            if len(fresh) < len(values) or not places.keys().isdisjoint(fresh):
                return list(map(place, values))
            places.update(fresh)
            self.captured += values
            return which

        def new_weights(values: Sequence[Value], serials: Sequence[int]) -> tuple[int, ...]:
            """What `leaf` would give for a neuron's weights, or nothing if these are not such."""
            if max(serials) >= self.start or type(which := placed(values, serials)) is not range:
                return ()
            found = tuple(graph.add_leaves(WEIGHT, which))
            nodes.update(zip(serials, found, strict=True))
            return found

        def leaf(value: Value) -> int:
            if value is self.position:
                return graph.add(INPUT, (), POSITION)
            return graph.add(WEIGHT, (), place(value)) if value.serial < self.start else -1

        nodes = {x.serial: graph.add(INPUT, (), i) for i, x in enumerate(self.inputs)}
        translation, guards = _Translation(self, graph, nodes, leaf, new_weights), []
        passing, passed = Term(graph, graph.constant(1.0)), Term(graph, graph.constant(0.0))

        def other(event: _Test | _Weights | _Passing) -> None:
            nonlocal passing, passed
            if isinstance(event, _Passing):
                nodes[event.leaf.serial] = passing.node
                return
            if isinstance(event, _Weights):
                event.table[:] = which = placed(event.values, list(map(_SERIAL, event.values)))
                if type(which) is range:
                    translation.counting[event.number] = float(which[0])
                return
            test, guard = Term(graph, translation.nodes([event.condition])[0]), event.guard
            guards.append(guard._replace(size=len(graph), captured=len(self.captured)))
            self.tests.append(test.node)
            passing = passing & (test if guard.outcome is True else test == guard.outcome)
            passed = passed + passing

        translation.add(self.body.events, other)
        return graph, list(translation.nodes(outputs)), guards, passed.node


class _Translation:
    """Turns events into nodes. `leaf` gives the node of a `Value` from outside, or else -1.

    `wide` sees each side of a `dot` first, with its serials, and may give all its nodes at once.
    """

    def __init__(
        self,
        recorder: Recorder,
        graph: Graph,
        nodes: dict[int, int],
        leaf: Callable[[Value], int],
        wide: Callable[..., tuple[int, ...]] = lambda *_: (),
    ) -> None:
        self._graph, self._nodes, self._leaf, self._wide = graph, nodes, leaf, wide
        self._specials, self._vet = recorder._specials, recorder.vet
        self._sides: dict[tuple[int, ...], tuple[int, ...]] = {}  # A layer's neurons share one.
        self.counting: dict[int, float] = {}  # The first entry of each table that only counts up.

    def add(self, events: list[Any], other: Callable[[Any], None] = lambda _: None) -> None:
        graph, nodes = self._graph, self._nodes
        for event in events:
            if type(event) is _Special:
                graph.add(event.kind, self.nodes(event.operands), event.detail)
            elif not isinstance(event, Value):
                other(event)
            elif (op := event.rule) is not OPAQUE:
                if operands := event.operands:
                    behind = self._of_dot(operands) if op is ops.dot else self.nodes(operands)
                    nodes[event.serial] = graph.apply(op if op.builtin else self._vet(op), behind)
            elif event.serial in self._specials:
                kind, operands, detail = self._specials[event.serial]
                if kind is READ and detail in self.counting:
                    terms = self.nodes([*operands, self.counting[detail]])
                    nodes[event.serial] = graph.apply(ops.add, terms)
                else:
                    nodes[event.serial] = graph.add(kind, self.nodes(operands), detail)

    def _of_dot(self, operands: Sequence[Any]) -> tuple[int, ...]:
        half = len(operands) // 2
        return self._of_side(operands[:half]) + self._of_side(operands[half:])

    def _of_side(self, side: Sequence[Any]) -> tuple[int, ...]:
        try:
            serials = tuple(map(_SERIAL, side))
        except AttributeError:  # It has a plain number.
            return self.nodes(side)
        found = self._sides.get(serials)
        if found is None:
            found = self._sides[serials] = self._wide(side, serials) or self.nodes(side)
        return found

    def nodes(self, operands: Iterable[Any]) -> tuple[int, ...]:
        nodes, known = [], self._nodes.get
        for x in operands:
            node = self._graph.constant(x) if type(x) is float else known(x.serial)
            if node is None:
                node = self._leaf(x)
                if node < 0 and x.op:
                    raise ReplayError("the function computes with Values in another thread")
                node = self._nodes[x.serial] = self._graph.constant(peek(x)) if node < 0 else node
            nodes.append(node)
        return tuple(nodes)


def recording() -> Recorder:
    """The recorder of this thread or task."""
    recorder: Recorder = modes.current().recorder
    return recorder


def uncut() -> Any:
    """A block for nodes that only pass a `Value` on, which `no_grad` must therefore not cut."""
    return nullcontext() if modes.current().grad else modes.switched(grad=True)


def _linked(number: float, operands: list[Operand]) -> Value:
    # With its operands at hand, a derivative taken within the function finds it, and gives up.
    with uncut():
        return link(OPAQUE, float(number), tuple(operands), [0.0] * len(operands))


def definition(op: Op) -> tuple[Hashable, list[Op]]:
    """What the rules of a user's op come to, or None if they need floats, and the ops they use."""
    scratch = Graph()
    *operands, result = [Term(scratch, scratch.add(INPUT)) for _ in range(op.arity + 1)]
    try:
        slopes = op.slopes(operands, result, [True] * op.arity)
        rules = [op.value(*operands), *slopes, *op.cuts(operands, result)]
        nodes = [scratch.node(rule) for rule in rules if rule is not None]
    except TypeError, AttributeError, ValueError:
        return None, []
    return (scratch.key(), *nodes), [kind for kind in scratch.kinds if isinstance(kind, Op)]
