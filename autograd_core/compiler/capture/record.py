"""Run a function on `Value`s and write down what it did, as a `Graph`.

The graph is the forward pass exactly as it ran. Nothing is merged or reordered before it is
differentiated, so its gradient meets the same infinities and NaNs as the eager one.
"""

import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from autograd_core import modes
from autograd_core.blame import Line, user_line
from autograd_core.calculus.transforms import Function, as_argument, as_outputs
from autograd_core.compiler.errors import ReplayError
from autograd_core.compiler.graph import INPUT, WEIGHT, Graph, Term
from autograd_core.op import Op
from autograd_core.value import Value, now, peek

MAX_OPS = 2_000_000


class Guard(NamedTuple):
    """One `if` or `while` on a `Value`, or one use of it as an index."""

    outcome: bool | int
    line: Line
    size: int  # The graph and the captured Values up to these counts came before the branch.
    captured: int


@dataclass
class Recording:
    """One path through a function."""

    graph: Graph
    inputs: int  # The inputs are the graph's first nodes.
    outputs: list[int]
    scalar: bool  # Whether the function returned a bare number.
    guards: list[Guard]
    passed: int  # The node that counts the guards a row passes before it fails one.
    captured: list[Value]
    ops: int
    definitions: tuple[tuple[Op, Hashable], ...]  # What the rules of the user's own ops came to.

    @cached_property
    def key(self) -> Hashable:
        """Equal for two recordings only if the same native code serves both."""
        shape = *self.outputs, self.scalar, self.passed, len(self.guards)
        return self.graph.key(), shape, self.definitions

    def parting(self, other: "Recording") -> int | None:
        """The guard at which the two part ways, if any. Raises if they differ before it."""
        for index, (mine, theirs) in enumerate(zip(self.guards, other.guards, strict=False)):
            if mine.outcome != theirs.outcome:
                same = self.graph.key(mine.size) == other.graph.key(theirs.size)
                if same and identical(self.captured[: mine.captured], other.captured):
                    return index
                break
        else:
            if self.key == other.key and identical(self.captured, other.captured):
                return None
        raise ReplayError(
            "two recordings of the function disagree, though no test of a Value led them apart. "
            "It draws random numbers, or reads an attribute or array that has changed. Pass such "
            "data in x or hold it in a Value, or compile the function again"
        )


def identical(values: Sequence[Value], others: Sequence[Value]) -> bool:
    """Whether `others` starts with these very values."""
    return len(values) <= len(others) and all(map(operator.is_, values, others))


def record(f: Function, row: Sequence[float], scalar: bool) -> Recording:
    """Run `f` once at a row."""
    if modes.current().recorder is not None:
        modes.current().recorder.leaked("records another function")
    recorder = _Recorder(row)
    with modes.switched(grad=True, recorder=recorder, detector=None):
        result = f(as_argument(recorder.inputs, scalar))
    if recorder.refusal is not None:
        raise ReplayError(recorder.refusal)
    return recorder.finish(*as_outputs(result))


class _Recorder:
    """Hears from the engine of everything that this thread does with `Value`s."""

    def __init__(self, row: Sequence[float]) -> None:
        self.start = now()
        self.inputs = [Value(number) for number in row]
        self.events: list[Any] = []  # Nodes, and for each test a tuple.
        self.refusal: str | None = None
        self.graph = Graph()
        self.nodes = {x.serial: self.graph.add(INPUT, (), i) for i, x in enumerate(self.inputs)}
        self.captured: list[Value] = []
        self.vetted: dict[Op, Hashable] = {}

    def created(self, event: object) -> None:
        self.events.append(event)
        if len(self.events) > MAX_OPS:
            self.events.clear()  # The traceback would keep them all.
            raise RuntimeError(
                f"recording stopped at its limit of {MAX_OPS:,} operations, at {user_line()}. "
                "Is there a loop that never ends?"
            )

    def tested(self, condition: Value, outcome: bool | int) -> None:
        self.created((condition, outcome, user_line()))

    def leaked(self, what: str) -> None:
        self.refusal = self.refusal or (
            f"the function {what} at {user_line()}, and a recording cannot replay that. "
            "Compute with the Value itself; v.detach() gives its number without the gradient"
        )

    def finish(self, outputs: list[Value], scalar: bool) -> Recording:
        graph, nodes, guards = self.graph, self.nodes, []
        passing, passed = Term(graph, graph.constant(1.0)), Term(graph, graph.constant(0.0))
        for event in self.events:
            if type(event) is tuple:
                condition, outcome, line = event
                test = Term(graph, self._nodes([condition])[0])
                guards.append(Guard(outcome, line, len(graph), len(self.captured)))
                passing = passing & (test if outcome is True else test == outcome)
                passed = passed + passing
            elif operands := event.operands:
                nodes[event.serial] = graph.apply(self._vetted(event.rule), self._nodes(operands))
        results = list(self._nodes(outputs))
        ops_made = len(self.events) - len(guards)
        return Recording(
            graph,
            len(self.inputs),
            results,
            scalar,
            guards,
            passed.node,
            self.captured,
            ops_made,
            tuple(self.vetted.items()),
        )

    def _nodes(self, operands: Sequence[Any]) -> tuple[int, ...]:
        nodes = []
        for x in operands:
            node = self.graph.constant(x) if type(x) is float else self.nodes.get(x.serial)
            if node is None:
                node = self.nodes[x.serial] = self._leaf(x)
            nodes.append(node)
        return tuple(nodes)

    def _leaf(self, value: Value) -> int:
        """The node for a Value not met before: a weight if older than the call, else a constant."""
        if value.serial < self.start:
            self.captured.append(value)
            return self.graph.add(WEIGHT, (), len(self.captured) - 1)
        if value.op:
            raise ReplayError("the function computes with Values in another thread")
        return self.graph.constant(peek(value))

    def _vetted(self, op: Op) -> Op:
        if not op.builtin and op not in self.vetted:
            self.vetted[op], used = definition(op)
            for inner in used:
                self._vetted(inner)
        return op


def definition(op: Op) -> tuple[Hashable, list[Op]]:
    """What the rules of a user's op come to, and the ops they use. Refuses opaque rules."""
    scratch = Graph()
    *operands, result = [Term(scratch, scratch.add(INPUT)) for _ in range(op.arity + 1)]
    try:
        slopes = op.slopes(operands, result, [True] * op.arity)
        rules = [op.value(*operands), *slopes, *op.cuts(operands, result)]
        nodes = [scratch.node(rule) for rule in rules if rule is not None]
    except TypeError as error:
        raise ReplayError(str(op.refusal("be compiled", error))) from error
    return (scratch.key(), *nodes), [kind for kind in scratch.kinds if isinstance(kind, Op)]
