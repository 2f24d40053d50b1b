"""Forward mode on a graph: a copy of it that carries tangents along several directions."""

import operator
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any

from autograd_core import ops
from autograd_core.calculus.forward import tangent
from autograd_core.calculus.reverse import Reverse, dependents, sent
from autograd_core.compiler.array_calls import Call
from autograd_core.compiler.graph import (
    ELEMENT,
    GOING,
    INPUT,
    LOAD,
    LOOP,
    PRODUCT,
    READ,
    STORE,
    Graph,
    Loop,
    LoopBuilder,
    Term,
    decide,
)
from autograd_core.compiler.passes.flow import moving
from autograd_core.compiler.passes.machine import MachineGraph
from autograd_core.op import Op

Tangents = Sequence[int | None]
"""A node for each direction, or None where the number does not move along it."""

Moves = Sequence[Tangents]  # For each variable of a loop.
Trip = tuple[
    list[int], dict[int, Tangents]
]  # A body's copies, and the tangents of its next values.

_LARGEST_TRIAL = 600
WIDEST = 16  # The most directions that share a vector.
LARGEST_BODY = 1200  # A loop with more nodes than this is compiled in parts, and shares none.


class Forward:
    """Copies graphs into `new`. `arrays` names those whose numbers move.

    With `in_lanes`, a loop holds the tangents of each variable side by side in one vector.
    `order` counts the forward passes so far, this one included, to keep their arrays apart.
    """

    def __init__(
        self, new: Graph, directions: int, arrays: set[Hashable], in_lanes: bool, order: int = 1
    ) -> None:
        self.order = order
        self.new, self.directions, self.arrays, self.in_lanes = new, directions, arrays, in_lanes
        self._still: Tangents = [None] * directions

    def copy(
        self, old: Graph, given: dict[int, tuple[int, Tangents]]
    ) -> tuple[list[int], list[Tangents]]:
        """The copy and the tangents of each node of `old`, of which some are `given`."""
        new = self.new
        copies: list[int] = []
        tangents: list[Tangents] = []
        wide: dict[int, list[Tangents]] = {}  # The tangents of the results of products and loops.
        for node, kind in enumerate(old.kinds):
            operands, detail = old.operands[node], old.details[node]
            behind = [tangents[operand] for operand in operands]
            found = self._still
            if node in given:
                copy, found = given[node]
            elif kind is LOOP:
                copy, wide[node] = self.loop(detail, [copies[x] for x in operands], behind)
            else:
                if type(detail) is Call and detail.writes[0].name in self.arrays:
                    for direction in range(self.directions):
                        call = detail.along("tangents", self.order, direction)
                        new.add(STORE, tuple(copies[x] for x in operands), call)
                copy = new.copy_node(old, node, copies)
                if kind is ELEMENT:
                    found = wide[operands[0]][detail]
                elif kind is PRODUCT:
                    wide[node] = self._product(detail, behind)
                elif (kind is LOAD or kind is STORE) and detail in self.arrays:
                    found = self._in_array(copy, behind)
                elif isinstance(kind, Op) and any(t is not self._still for t in behind):
                    found = self._op(kind, copy, behind)
            copies.append(copy)
            tangents.append(self._still if found == self._still else found)
        return copies, tangents

    def or_zero(self, node: int | None) -> int:
        """A tangent as a node."""
        return self.new.constant(0.0) if node is None else node

    def _op(self, op: Op, node: int, behind: list[Tangents]) -> Tangents:
        new, operands = self.new, self.new.operands[node]
        directions = list(zip(*behind, strict=True))
        if op is ops.where or op is ops.take:  # A choice of numbers is that choice of tangents.
            return [
                None
                if all(t is None for t in sides)
                else new.apply(op, (operands[0], *map(self.or_zero, sides)))
                for _, *sides in directions
            ]

        def terms(nodes: Sequence[int | None]) -> list[Term | None]:
            return [None if x is None else Term(new, x) for x in nodes]

        found = tangent(op, terms(operands), Term(new, node), list(map(terms, directions)), decide)
        return [None if term is None else new.node(term) for term in found]

    def _product(self, view: Any, behind: list[Tangents]) -> list[Tangents]:
        columns = [
            [None] * view.rows
            if all(t is None for t in vector)
            else self.new.product(view, list(map(self.or_zero, vector)))
            for vector in zip(*behind, strict=True)
        ]
        return [list(row) for row in zip(*columns, strict=True)]

    def _in_array(self, node: int, behind: list[Tangents]) -> Tangents:
        """Do to each direction's array what the node does to its own."""
        new = self.new
        kind, operands = new.kinds[node], list(new.operands[node])
        found = []
        for direction in range(self.directions):
            if kind is STORE:
                operands[1] = self.or_zero(behind[1][direction])
            found.append(
                new.add(
                    kind, tuple(operands), (new.details[node], "tangents", self.order, direction)
                )
            )
        return found

    def loop(
        self, loop: Loop, operands: list[int], behind: list[Tangents]
    ) -> tuple[int, list[Tangents]]:
        """A loop with the same results first, and the tangents of those."""
        builder, variables = LoopBuilder.like(self.new, loop, operands)
        # The directions that one variable of the new loop stands for.
        groups = [[direction] for direction in range(self.directions)]
        if self.in_lanes and fits_lanes(loop, self.arrays):
            every = range(self.directions)
            used = [d for d in every if any(tangents[d] is not None for tangents in behind)]
            groups = [used[i : i + WIDEST] for i in range(0, len(used), WIDEST)]

        inner: list[list[int | None]] = [[] for _ in variables]
        for group in groups:
            seeds = [i for i, t in enumerate(behind) if any(t[d] is not None for d in group)]
            marks = moving(loop, seeds, self.arrays)
            for i, found in enumerate(inner):
                firsts = [self.or_zero(behind[i][d]) for d in group if marks[loop.variables[i]]]
                steady = len(firsts) == 1 and loop.nexts[i] == loop.variables[i]
                make = builder.fixed if steady else builder.variable
                found.append(make(*firsts) if firsts else None)

        way = self._cheaper(loop, inner, max(map(len, groups), default=1))
        copies, tangents = way(builder.body, loop, variables, inner)
        for i in GOING, *loop.carried:
            builder.update(variables[i], copies[loop.nexts[i]])
            for variable, following in zip(inner[i], tangents[loop.nexts[i]], strict=True):
                if variable is not None:
                    builder.update(
                        variable, builder.body.node(0.0) if following is None else following
                    )
        builder.tangents = {x for found in inner for x in found if x is not None}
        node = builder.finish()

        results = list(behind)
        for i in 0, GOING, *loop.carried:
            results[i] = found = [None] * self.directions
            for group, variable in zip(groups, inner[i], strict=True):
                for lane, direction in enumerate(group if variable is not None else ()):
                    found[direction] = builder.result(variable, lane)  # type: ignore[arg-type]
        return node, results

    def _op_by_op(self, body: Graph, loop: Loop, variables: list[int], inner: Moves) -> Trip:
        """One trip, with the tangents taken through each op."""
        given = dict(zip(loop.variables, zip(variables, inner, strict=True), strict=True))
        copies, tangents = Forward(body, len(inner[0]), self.arrays, False, self.order).copy(
            loop.body, given
        )
        return copies, {node: tangents[node] for node in loop.nexts}

    def _cheaper(self, loop: Loop, inner: Moves, lanes: int) -> Callable[..., Trip]:
        """The way of making a trip that takes fewer instructions, found by trying each."""
        carried = [i for i in loop.carried if any(t is not None for t in inner[i])]
        if not loop.body.straight or len(loop.body) > _LARGEST_TRIAL or lanes * len(inner[0]) == 1:
            return self._op_by_op
        ways: list[Callable[..., Trip]] = [self._op_by_op, _by_statements]
        if len(carried) * len(loop.body) <= _LARGEST_TRIAL:
            ways.append(_by_jacobian)

        def cost(way: Callable[..., Trip]) -> float:
            body = MachineGraph()
            variables = [body.add(INPUT) for _ in inner]
            start = len(body)
            moves = [[t if t is None else body.add(INPUT) for t in own] for own in inner]
            seeds = range(start, len(body))
            tangents = way(body, loop, variables, moves)[1]
            needed = body.needed(t for i in carried for t in tangents[loop.nexts[i]] if t)
            wide = dependents(body.operands, seeds)
            # Scalars may go several trips at once.
            # Vectors take a register for each four lanes, and a product is fused with its sum.
            weights = 0.3 if lanes > 1 and loop.counted else 1, -(-lanes // 4) * 0.7
            return sum(weights[wide[x]] for x in range(len(body)) if needed[x] and body.operands[x])

        return min(ways, key=cost)


def _by_statements(body: Graph, loop: Loop, variables: list[int], inner: Moves) -> Trip:
    """One trip, in which only what is used more than once has tangents."""
    old = loop.body
    uses = Counter(operand for operands in old.operands for operand in set(operands))
    # A side that is not taken may have tangents of NaN, which a slope of 0 would not stop.
    live = _always_live(old, loop.nexts)
    shared = [node for node, count in uses.items() if count > 1 and live >> node & 1]
    return _by_jacobian(body, loop, variables, inner, shared)


def _always_live(graph: Graph, roots: Sequence[int]) -> int:
    """As bits, the nodes that lead to some root whichever way each choice goes."""
    behind: list[int] = []
    for node, kind in enumerate(graph.kinds):
        sets = [behind[operand] for operand in graph.operands[node]]
        if isinstance(kind, Op) and kind.cut_rules:
            sets = [sets[1] & sets[2]] if kind is ops.where else []
        behind.append(reduce(operator.or_, sets, 1 << node))
    return reduce(operator.or_, [behind[root] for root in roots])


def _by_jacobian(
    body: Graph, loop: Loop, variables: list[int], inner: Moves, stops: Sequence[int] = ()
) -> Trip:
    """One trip, whose own Jacobian is found by reverse mode and then multiplies the tangents.

    The nodes in `stops` get tangents too, and so cut that Jacobian into factors.
    """
    copies = body.copy_of(loop.body, dict(zip(loop.variables, variables, strict=True)))
    # What changes comes last in each sum, so that the next trip waits for little.
    order = sorted(range(len(variables)), key=loop.carried.__contains__)
    known = {variables[i]: inner[i] for i in order if any(t is not None for t in inner[i])}
    active, operands = dependents(body.operands, known), body.operands.copy()
    for node in body.nodes(READ):
        active[node] = False
    terms = [Term(body, node) for node in range(len(body))]
    ends = {copies[node] for node in loop.nexts} | {copies[x] for x in stops if active[copies[x]]}
    for node in sorted(ends - known.keys()):
        sweep = Reverse(body.kinds, operands, terms, active, decide)  # type: ignore[arg-type]
        slopes = sweep.run(node, list(known)) if active[node] else [0.0] * len(known)
        found: list[int | None] = []
        for column in zip(*known.values(), strict=True):
            parts = [
                sent(slope, Term(body, t), True, False)[0]
                for slope, t in zip(slopes, column, strict=True)
                if t is not None
                and not (type(slope) is float and slope == 0)  # No path leads there.
            ]
            found.append(body.node(reduce(operator.add, parts)) if parts else None)
        known[node], operands[node] = found, ()  # Later sweeps stop here.
    return copies, {node: known[copies[node]] for node in loop.nexts}


def fits_lanes(loop: Loop, arrays: set[Hashable]) -> bool:
    """Whether a loop can hold its tangents in vectors. Arrays hold one number for each row."""
    return 3 * loop.size <= LARGEST_BODY and arrays.isdisjoint(loop.body.arrays())
