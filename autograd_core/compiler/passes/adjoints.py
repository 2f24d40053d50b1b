"""Reverse mode on a graph. Each loop is differentiated in the cheapest of three ways.

- A loop that only adds up terms differentiates each term on the trip that makes it.
- A loop with few inputs carries their tangents along, and stores nothing.
- Any other writes its variables to a tape, which a second loop reads backwards.

After the first two, the loop is like any op: it has a slope for each result in each operand.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

from autograd_core import ops
from autograd_core.calculus.reverse import Reverse, masked, sent
from autograd_core.compiler.array_calls import Call
from autograd_core.compiler.graph import (
    ELEMENT,
    GATHER,
    GOING,
    LOAD,
    LOOP,
    PRODUCT,
    READ,
    SCATTER,
    STORE,
    TRIP,
    WEIGHTS,
    Graph,
    Loop,
    LoopBuilder,
    Term,
    View,
    decide,
)
from autograd_core.compiler.passes.flow import has_independent_trips, moving, running_sums
from autograd_core.compiler.passes.tangents import WIDEST, Forward, fits_lanes

TAPE_WORDS = 1 << 20  # A loop that may need a longer tape keeps checkpoints instead...
CHECKPOINT_TRIPS = 2048  # ...this far apart, and runs each stretch again.
FEW_DIRECTIONS = 5  # Unless tangents share a vector, a tape is cheaper than more than these.


class Outer(NamedTuple):
    """Adds `left[i] * right[j]`, over all rows, to entry (i, j) of a matrix among the sums."""

    view: View
    left: Sequence[int]
    right: Sequence[int]


@dataclass
class Reversal:
    """What all the sweeps of one task share."""

    arrays: set[Hashable]  # Those whose numbers have a gradient.
    in_lanes: bool  # Whether tangents may share a vector.
    trainable: int = 0  # Matrices that start before this get gradients, as `outers`.
    outers: list[Outer] = field(default_factory=list)
    exact: bool = True  # False once a zero has stood in for a cut edge.
    names: count[int] = field(default_factory=count)

    def is_cheap_forward(self, loop: Loop, directions: int) -> bool:
        """Whether forward mode is the better way through a loop."""
        if self.in_lanes and fits_lanes(loop, self.arrays):
            return directions <= WIDEST
        return directions <= FEW_DIRECTIONS and self.arrays.isdisjoint(loop.body.arrays())

    def adds_up(self, loop: Loop, marks: list[bool]) -> bool:
        """Whether all that moves from trip to trip is a few running sums."""
        carried = {i for i in loop.carried if marks[loop.variables[i]]}
        plain = self.arrays.isdisjoint(loop.body.arrays())
        return plain and len(carried) <= FEW_DIRECTIONS and carried <= running_sums(loop)


_Slopes = dict[int, dict[int, int]]  # For each result of a loop, its slope in each operand.


class _Tape(NamedTuple):
    loop: Loop
    marks: list[bool]  # Which nodes of its body move.
    name: Hashable
    saved: list[int]  # The variables that each trip writes down.


class Sweep(Reverse):
    """Copies `old` into `graph`, as `copies`, and runs backward passes over that copy.

    `marks` says which nodes of `old` have a gradient, and `given` which have a copy already.
    """

    def __init__(
        self, shared: Reversal, graph: Graph, old: Graph, marks: list[bool], given: dict[int, int]
    ) -> None:
        self._shared, self._graph = shared, graph
        self._plans: dict[int, _Slopes | _Tape] = {}
        self._effects: list[int] = []  # What has a gradient to pass on, though nothing uses it.
        self._deltas: dict[int, dict[int, Any]] = defaultdict(dict)  # Of products' and loops'.
        self.copies: list[int] = []
        for node in range(len(old)):
            self.copies.append(given[node] if node in given else self._copy(old, node, marks))
        active = [False] * len(graph)
        for copy, mark in zip(self.copies, marks, strict=True):
            active[copy] |= mark
        terms = [Term(graph, node) for node in range(len(graph))]
        super().__init__(graph.kinds, graph.operands, terms, active, decide)  # type: ignore[arg-type]

    def gradient(
        self, root: int | None, targets: Sequence[int], number: int | None = None
    ) -> list[int]:
        """The derivative of one node of the copy in others, or that of all that has been sent.

        The pass keeps the deltas of arrays under its `number`, which a pass within it shares.
        """
        self._number = next(self._shared.names) if number is None else number
        for node in self._effects:
            self.send(node, 0.0, True)
        if root is not None:
            self.send(root, 1.0, True)
        return [self._graph.node(delta) for delta in self.spread(targets)]

    # The forward half.

    def _copy(self, old: Graph, node: int, marks: list[bool]) -> int:
        graph, shared, kind = self._graph, self._shared, old.kinds[node]
        if kind is not LOOP:
            copy = graph.copy_node(old, node, self.copies)
            if kind is STORE and _written(old.details[node]) in shared.arrays:
                self._effects.append(copy)
            return copy
        loop: Loop = old.details[node]
        operands = [self.copies[x] for x in old.operands[node]]
        inputs = [i for i, x in enumerate(old.operands[node]) if marks[x] and i > GOING]
        uses_arrays = not shared.arrays.isdisjoint(loop.body.arrays())
        if not inputs and not uses_arrays:
            return graph.add(LOOP, tuple(operands), loop)
        shared.exact = False
        copy, plan = self._copy_loop(loop, operands, inputs, moving(loop, inputs, shared.arrays))
        self._plans[copy] = plan
        self._effects += [copy] * uses_arrays
        return copy

    def _copy_loop(
        self, loop: Loop, operands: list[int], inputs: list[int], marks: list[bool]
    ) -> tuple[int, _Slopes | _Tape]:
        if self._shared.adds_up(loop, marks):
            return self._term_by_term(loop, operands, marks)
        if self._shared.is_cheap_forward(loop, len({operands[i] for i in inputs})):
            return self._with_tangents(loop, operands, inputs)
        return self._taped(loop, operands, inputs)

    def _term_by_term(
        self, loop: Loop, operands: list[int], marks: list[bool]
    ) -> tuple[int, _Slopes]:
        graph = self._graph
        builder, given = restart(graph, loop, operands)
        body, variables = builder.body, list(given.values())
        # The lanes are for the trips.
        sweep = Sweep(replace(self._shared, in_lanes=False), body, loop.body, marks, given)
        carry_on(builder, loop, sweep.copies)
        moves = [i for i, node in enumerate(loop.variables) if marks[node]]
        sums = [i for i in moves if i in loop.carried]
        inputs = [i for i in moves if i not in sums]
        totals: _Slopes = {i: {} for i in sums}
        for i in sums:
            slopes = sweep.gradient(sweep.copies[loop.nexts[i]], [variables[j] for j in inputs])
            for j, slope in zip(inputs, slopes, strict=True):
                totals[i][j] = total = builder.variable(graph.constant(0.0))
                builder.update(total, body.apply(ops.add, (total, slope)))
                builder.tangents.add(total)
        node, one = builder.finish(), graph.constant(1.0)
        return node, {
            i: {i: one} | {j: builder.result(total) for j, total in totals[i].items()} for i in sums
        }

    def _with_tangents(
        self, loop: Loop, operands: list[int], inputs: list[int]
    ) -> tuple[int, _Slopes]:
        graph, shared = self._graph, self._shared
        places = {operands[i]: i for i in inputs}  # A node that is given twice is one direction.
        one = graph.constant(1.0)
        seeds = [[one if x == source else None for source in places] for x in operands]
        forward = Forward(graph, len(places), shared.arrays, shared.in_lanes)
        node, tangents = forward.loop(loop, operands, list(seeds))
        return node, {
            i: {j: t for j, t in zip(places.values(), tangents[i], strict=True) if t is not None}
            for i in loop.carried
        }

    def _taped(self, loop: Loop, operands: list[int], inputs: list[int]) -> tuple[int, _Tape]:
        sums = running_sums(loop)  # No slope depends on their values.
        if loop.most > CHECKPOINT_TRIPS and loop.most * (len(loop.carried) + 1) > TAPE_WORDS:
            stretches: Any = -ops.floor(Term(self._graph, operands[TRIP]) / -CHECKPOINT_TRIPS)
            loop, operands = _in_stretches(loop), [stretches.node, *operands[1:], operands[TRIP]]
        saved = [i for i in loop.carried if i not in sums]
        marks = moving(loop, inputs, self._shared.arrays)
        tape = _Tape(loop, marks, ("tape", next(self._shared.names)), saved)
        builder, given = restart(self._graph, loop, operands)
        body = builder.body
        for i, place in zip(saved, _places(Term(body, builder.trip), saved), strict=True):
            body.add(STORE, (place, given[loop.variables[i]], body.constant(1.0)), tape.name)
        carry_on(builder, loop, body.copy_of(loop.body, given))
        return builder.finish(), tape

    # The backward half.

    def visit(self, step: int, delta: Any, live: Any) -> None:
        graph = self._graph
        kind, operands, detail = graph.kinds[step], graph.operands[step], graph.details[step]
        if kind is ELEMENT:
            self._deltas[operands[0]][detail] = delta, live
            self.send(operands[0], 0.0, True)
        elif kind is PRODUCT:
            self._visit_product(step)
        elif kind is LOOP:
            self._visit_loop(step)
        elif kind is LOAD or kind is STORE or kind is GATHER:
            if _written(detail) in self._shared.arrays:
                self._visit_array(step, graph.node(delta), graph.node(live))
        elif kind is not READ:
            super().visit(step, delta, live)

    def _visit_product(self, node: int) -> None:
        graph, shared, found = self._graph, self._shared, self._deltas.pop(node)
        view, vector = graph.details[node], graph.operands[node]
        deltas = [graph.node(masked(*found.get(row, (0.0, True)))) for row in range(view.rows)]
        shared.exact &= len(found) == view.rows and all(live is True for _, live in found.values())
        # A product is a `dot` of blocks, and the table's rule for `dot` serves it as it stands.
        matrix_slope, vector_slope = ops.dot.formulas((view, vector), None, (True, True))
        if view.offset < shared.trainable:
            shared.outers.append(Outer(view, deltas, matrix_slope))
        wanted = [i for i, operand in enumerate(vector) if self.active[operand]]
        if wanted:
            first = wanted[0]
            terms = graph.product(vector_slope.transposed().cropped(first, wanted[-1] + 1), deltas)
            for i in wanted:
                self.send(vector[i], Term(graph, terms[i - first]), True)

    def _visit_array(self, node: int, delta: int, live: int) -> None:
        graph, (index, *rest) = self._graph, self._graph.operands[node]
        if graph.kinds[node] is GATHER:
            graph.add(SCATTER, (index, delta, live), WEIGHTS)
            return
        self._shared.exact = False
        if type(call := graph.details[node]) is Call:
            graph.add(STORE, (index, *rest), call.backward("deltas", self._number))
            return
        name = graph.details[node], "deltas", self._number
        held = graph.add(LOAD, (index,), name)
        if graph.kinds[node] is LOAD:
            graph.add(STORE, (index, graph.apply(ops.add, (held, delta)), live), name)
            return
        number, condition = rest
        # An array that is made within a loop is used again by the trip before.
        graph.add(STORE, (index, graph.constant(0.0), condition), name)
        stored = decide(Term(graph, condition))
        if self.active[number] and stored is not False:
            self.send(number, Term(graph, held), stored)

    def _visit_loop(self, node: int) -> None:
        graph, operands = self._graph, self._graph.operands[node]
        plan, deltas = self._plans.get(node, {}), self._deltas.pop(node, {})
        if isinstance(plan, _Tape):
            seeds = {i: graph.node(masked(*message)) for i, message in deltas.items()}
            for i, delta in self._run_backwards(node, plan, seeds).items():
                if self.active[operands[i]]:
                    self.send(operands[i], Term(graph, delta), True)
            return
        for i, (delta, live) in deltas.items():
            # A variable that never changes is its operand.
            for j, slope in plan.get(i, {i: graph.constant(1.0)} if i > GOING else {}).items():
                if self.active[operands[j]]:
                    self.send(operands[j], *sent(Term(graph, slope), delta, live, False))

    def _run_backwards(self, node: int, tape: _Tape, seeds: dict[int, int]) -> dict[int, int]:
        """Add the loop that undoes a taped one. Returns the delta of each operand that has one."""
        graph, operands, loop = self._graph, self._graph.operands[node], tape.loop
        trips, zero = graph.add(ELEMENT, (node,), TRIP), graph.constant(0.0)
        builder = LoopBuilder(graph, trips, graph.constant(1.0), loop.most)
        body = builder.body
        trip = Term(body, builder.trip)
        if not has_independent_trips(loop):  # Or else they keep their order, which suits the lanes.
            trip = Term(body, builder.variable(trips)) - 1 - trip
        places = dict(zip(tape.saved, _places(trip, tape.saved), strict=True))
        variables = [trip.node, body.constant(1.0)] + [
            body.add(LOAD, (places[i],), tape.name) if i in places else builder.variable(first)
            for i, first in enumerate(operands[2:], 2)
        ]
        moves = [i for i, variable in enumerate(loop.variables) if tape.marks[variable]]
        deltas = {i: builder.variable(seeds.get(i, zero)) for i in moves}

        given = dict(zip(loop.variables, variables, strict=True))
        sweep = Sweep(self._shared, body, loop.body, tape.marks, given)
        carried = set(loop.carried)
        for i in sorted(carried.intersection(moves)):
            sweep.send(sweep.copies[loop.nexts[i]], Term(body, deltas[i]), True)
        found = sweep.gradient(None, [variables[i] for i in moves], self._number)
        for i, delta in zip(moves, found, strict=True):
            total = delta if i in carried else body.apply(ops.add, (deltas[i], delta))
            builder.update(deltas[i], total)
        builder.tangents = set(deltas.values())
        again = builder.finish()
        graph.details[again] = _without_stores(graph.details[again], _only_written(loop))
        return {i: builder.result(variable) for i, variable in deltas.items()}


def _only_written(loop: Loop) -> set[Hashable]:
    """The arrays that a loop fills and never reads, so that to run it again need not fill them."""
    stored, read = set[Hashable](), set[Hashable]()
    for graph in loop.body.nested():
        read.update(graph.details[node] for node in graph.nodes(LOAD))
        for detail in (graph.details[node] for node in graph.nodes(STORE)):
            if type(detail) is Call:
                read.update(buffer.name for buffer in detail.buffers)
            else:
                stored.add(detail)
    return stored - read


def _without_stores(loop: Loop, names: set[Hashable]) -> Loop:
    """A loop whose stores to these arrays go to one that nothing reads, and so will be pruned."""
    if not names:
        return loop
    body = loop.body.copy()
    for node, kind in enumerate(body.kinds):
        if kind is LOOP:
            body.details[node] = _without_stores(body.details[node], names)
        elif kind is STORE and body.details[node] in names:
            body.details[node] = ("unread",)
    return replace(loop, body=body)


def _written(detail: Any) -> Hashable:
    """The array that a `STORE` writes to."""
    return detail.writes[0].name if type(detail) is Call else detail


def _places(trip: Term, saved: list[int]) -> list[int]:
    """Where on the tape a trip's variables are."""
    start = trip * len(saved)
    return [(start + i).node for i in range(len(saved))]


def restart(graph: Graph, loop: Loop, operands: list[int]) -> tuple[LoopBuilder, dict[int, int]]:
    """Start a loop with the same variables. Returns the new node of each, by its old one."""
    builder, variables = LoopBuilder.like(graph, loop, operands)
    return builder, dict(zip(loop.variables, variables, strict=True))


def carry_on(builder: LoopBuilder, loop: Loop, copies: list[int]) -> None:
    """Let a restarted loop's variables change as the old one's do."""
    for i in GOING, *loop.carried:
        builder.update(copies[loop.variables[i]], copies[loop.nexts[i]])


def _in_stretches(loop: Loop) -> Loop:
    """The same work as a loop over stretches of trips. It has one more variable, the count."""
    scratch = Graph()
    nothing = scratch.constant(0.0)
    outer, given = restart(scratch, replace(loop, most=math.inf), [nothing] * len(loop.variables))
    middle, variables = outer.body, list(given.values())
    start = Term(middle, outer.trip) * CHECKPOINT_TRIPS
    left = Term(middle, outer.variable(nothing)) - start
    trips = middle.node(ops.minimum(left, CHECKPOINT_TRIPS))

    stretch = replace(loop, most=CHECKPOINT_TRIPS)
    inner, given = restart(middle, stretch, [trips, *variables[1:]])
    offset = inner.variable(start.node)
    given[loop.variables[TRIP]] = inner.body.apply(ops.add, (offset, inner.trip))
    carry_on(inner, loop, inner.body.copy_of(loop.body, given))
    inner.finish()
    for i in loop.carried:
        outer.update(variables[i], inner.result(given[loop.variables[i]]))
    outer.update(outer.going, inner.result(inner.going))
    stretches: Loop = scratch.details[outer.finish()]
    return stretches
