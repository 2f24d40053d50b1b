"""The Hessian as a sparse matrix plus a few dyads, by edge pushing.

The second differential is a sum of terms `w * da * db`, where `a` and `b` are nodes. Each op starts
one for each operand, with the op's delta as `w` and its slope as `b`. The latest node's
differential is then replaced by those of its operands, until only inputs are left.

A *hub*, in which many inputs meet, would so turn one term into thousands. Its terms are instead
left to a matrix kernel as dyads: outer products of gradients.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from autograd_core import ops
from autograd_core.calculus.reverse import Edge, Message, collect, masked, sent
from autograd_core.compiler.graph import (
    DYADS,
    ELEMENT,
    PRODUCT,
    WEIGHT,
    Graph,
    Loop,
    Patch,
    Term,
)
from autograd_core.compiler.passes.adjoints import Reversal, Sweep, carry_on, restart
from autograd_core.compiler.passes.products import Model
from autograd_core.op import Op

_FEW = 8  # A node that more than so many others move is a hub.
_SMALL_DYAD = 32  # In entries. Scalar code does one of these.
_PATCH_NODES = 50  # What a patch costs to compile.

Vector = dict[int, Any]
"""A sparse one, of terms and plain numbers."""


class Unsuited(Exception):
    """The Hessian has to be found line by line."""


@dataclass
class Job:
    """What a graph and the bodies of its loops share."""

    model: Model
    allowance: int  # How many more nodes may be made.

    @cached_property
    def weights(self) -> dict[int, int]:
        """Which captured Value is at each place of the buffer."""
        return {place: which for which, place in enumerate(self.model.places.tolist())}


class Curvature(Sweep):
    """A `Sweep` that also finds second derivatives.

    The pushing stops at the *ends*: inputs, or a loop's steady variables. `basis` has the gradient
    of each, by column of the Hessian.
    """

    def __init__(
        self, job: Job, graph: Graph, old: Graph, marks: list[bool], given: dict[int, int]
    ) -> None:
        self._job = job
        self._loops: dict[int, tuple[Loop, list[int], list[bool]]] = {}
        super().__init__(Reversal(set(), False), graph, old, marks, given)
        self._size = len(graph)
        self.basis: dict[int, Vector] = {}
        self._links: dict[int, list[Edge]] = {}  # Of each node that moves, by operand's node.
        self._movers: dict[int, frozenset[int]] = {}  # The nearest hubs and ends behind it.
        self._hubs: set[int] = set()
        self._terms: dict[int, dict[int, list[Message]]] = defaultdict(lambda: defaultdict(list))
        self._dyads: dict[Patch, list[int]] = defaultdict(list)

    def hessian(self, seeds: Iterable[tuple[int, Any]]) -> dict[tuple[int, int], Any]:
        """For a weighted sum of nodes: add its dyads, and give each other `w` by pair of ends."""
        for end in self.basis:
            self._links[end], self._movers[end] = [], frozenset([end])
        seeds = list(seeds)
        self._link([node for node, _ in seeds])
        self._start_terms(self._deltas_from((node, (weight, True)) for node, weight in seeds))
        for node in sorted(self._links.keys() - self.basis.keys(), reverse=True):
            if node in self._terms:
                terms = {other: collect(found) for other, found in self._terms.pop(node).items()}
                remove = self._emit if node in self._hubs else self._push
                remove(node, terms)
                self._spend(0)
        for patch, operands in self._dyads.items():
            self._graph.add(DYADS, tuple(operands), patch)
        return {
            (a, b): masked(*collect(messages))
            for a, terms in sorted(self._terms.items())
            for b, messages in sorted(terms.items())
        }

    def _spend(self, nodes: int) -> None:
        self._job.allowance -= nodes + len(self._graph) - self._size
        self._size = len(self._graph)
        if self._job.allowance < 0:
            raise Unsuited

    # First derivatives.

    def _link(self, roots: Iterable[int]) -> None:
        """Find the edges, and the hubs, among all that the roots need."""
        graph, links, movers, hubs = self._graph, self._links, self._movers, self._hubs
        self.items = [Term(graph, node) for node in range(len(graph))]
        for node, needed in enumerate(graph.needed(roots)):
            if needed and node not in links and (edges := self._edges_of(node)):
                links[node], behind = edges, [operand for operand, _, _ in edges]
                own = frozenset().union(*[(x,) if x in hubs else movers[x] for x in behind])
                movers[node] = own
                if len(own) > _FEW or (len(own) > 1 and not hubs.isdisjoint(behind)):
                    hubs.add(node)
                self._spend(0)

    def _edges_of(self, node: int) -> list[Edge]:
        graph, links = self._graph, self._links
        kind, behind, detail = graph.kinds[node], graph.operands[node], graph.details[node]
        if isinstance(kind, Op):
            wanted = [operand in links for operand in behind]
            if not kind.builtin and sum(wanted) > 1:
                raise Unsuited  # The user's slopes need not have a symmetric Jacobian.
            edges = self.edges(node, wanted) if True in wanted else []
            return [(behind[i], slope, cut) for i, slope, cut in edges]
        if kind is not ELEMENT:
            return []
        (whole,) = behind
        operands = graph.operands[whole]
        if graph.kinds[whole] is PRODUCT:
            view = graph.details[whole]
            places = view.offset + detail * view.row_stride
            places += view.column_stride * np.arange(view.columns)
            pairs = zip(operands, places.tolist(), strict=True)
            return [(x, self._entry(place), False) for x, place in pairs if x in links]
        plan: Any = self._plans.get(whole, {})
        slopes = plan.get(detail, {detail: graph.constant(1.0)})
        return [
            (operands[i], Term(graph, x), False) for i, x in slopes.items() if operands[i] in links
        ]

    def _entry(self, place: int) -> Term:
        graph, job = self._graph, self._job
        if place >= job.model.trainable:
            return Term(graph, graph.constant(float(job.model.buffer[place])))
        return Term(graph, graph.add(WEIGHT, (), job.weights[place]))

    def _deltas_from(self, seeds: Iterable[tuple[int, Message]]) -> dict[int, Message]:
        """A backward pass over the edges. Gives the delta of each node that it reaches."""
        for node, message in seeds:
            self.send(node, *message)
        deltas = {}
        for node, delta, live in self.arrivals():
            deltas[node] = delta, live
            for operand, slope, cut in self._links.get(node, ()):
                self.send(operand, *sent(slope, delta, live, cut))
        self._spend(len(deltas) // 2)
        return dict(reversed(deltas.items()))

    def _slopes(self, seeds: Iterable[tuple[int, Message]]) -> Vector:
        """The gradient, by end, of a weighted sum of nodes."""
        deltas = self._deltas_from(seeds)
        return {node: masked(*delta) for node, delta in deltas.items() if node in self.basis}

    # Second derivatives.

    def _start_terms(self, deltas: dict[int, Message]) -> None:
        """Start a term for each edge whose slope moves, and those of each loop's trips."""
        graph = self._graph
        sums: dict[int, dict[int, Any]] = defaultdict(dict)
        starts: list[tuple[int, int, Message]] = []
        for node, (delta, live) in deltas.items():
            if graph.kinds[node] is not ELEMENT:
                for operand, slope, cut in self._links.get(node, ()):
                    if type(slope) is Term:
                        starts.append((operand, slope.node, sent(1.0, delta, live, cut)))
            elif graph.details[node] in self._plans.get(loop := graph.operands[node][0], ()):
                sums[loop][graph.details[node]] = masked(delta, live)
        self._link(slope for _, slope, _ in starts)
        for operand, slope, message in starts:
            if slope in self._links:
                self._add(operand, slope, message)
        for loop, weights in sums.items():
            self._add_loop(*self._loops[loop], weights)

    def _add(self, a: int, b: int, message: Message) -> None:
        """Keep a term with the node that is to be replaced first."""
        first = b in self.basis if (a in self.basis) != (b in self.basis) else a > b
        self._terms[a if first else b][b if first else a].append(message)

    def _push(self, node: int, terms: dict[int, Message]) -> None:
        """Hand a node's terms, given by their other node, to its operands."""
        edges, square = self._links[node], terms.pop(node, None)
        for other, (weight, live) in terms.items():
            for operand, slope, cut in edges:
                self._add(operand, other, sent(slope, weight, live, cut))
        if square is not None:
            self._add_square(edges, square)

    def _add_square(self, edges: Sequence[Edge], message: Message) -> None:
        once = [sent(slope, *message, cut) for _, slope, cut in edges]
        twice = [(2.0 * weight, live) for weight, live in once[:-1]]
        for i, j in combinations_with_replacement(range(len(edges)), 2):
            operand, slope, cut = edges[j]
            self._add(edges[i][0], operand, sent(slope, *(once if i == j else twice)[i], cut))

    def _emit(self, hub: int, terms: dict[int, Message]) -> None:
        """Write a hub's terms in the ends at once."""
        own, square = self._slopes([(hub, (1.0, True))]), terms.pop(hub, None)
        if square is not None and len(own) ** 2 <= 2 * _SMALL_DYAD:
            self._add_square([(end, slope, False) for end, slope in own.items()], square)
        elif square is not None:
            self._add_dyad(*square, own)
        others = self._slopes(terms.items()) if terms else {}
        # Where the hub is dead its gradient means nothing, and may be NaN.
        live = collect([(0.0, live) for _, live in terms.values()])[1] if terms else False
        if len(own) * len(others) > _SMALL_DYAD:
            self._add_dyad(1.0, live, own, others)
            return
        for a, weight in others.items():
            for b, slope in own.items():
                self._add(a, b, sent(slope, weight, live, False))

    def _add_dyad(self, weight: Any, live: Any, *vectors: Vector) -> None:
        sides = list(map(self._by_column, vectors))
        if not all(sides):
            return
        for patch in self._dyads:  # Zeros cost less than one more patch does.
            pairs = zip(sides, patch, strict=False)
            fits = (len(a) <= len(b) <= 2 * len(a) and a.keys() <= {*b} for a, b in pairs)
            if bool(patch.columns) == (len(sides) > 1) and all(fits):
                break
        else:
            patch = Patch(*[tuple(sorted(side)) for side in sides])
            self._spend(_PATCH_NODES)
        numbers = [side.get(i, 0.0) for side, own in zip(sides, patch, strict=False) for i in own]
        self._dyads[patch] += map(self._graph.node, [live, weight, *numbers])

    def _by_column(self, vector: Vector) -> Vector:
        found: dict[int, list[Message]] = defaultdict(list)
        for end, slope in vector.items():
            for column, factor in self.basis[end].items():
                found[column].append(sent(factor, slope, True, False))
        return {column: collect(messages)[0] for column, messages in found.items()}

    # Loops.

    def _copy_loop(
        self, loop: Loop, operands: list[int], inputs: list[int], marks: list[bool]
    ) -> tuple[int, Any]:
        if not self._shared.adds_up(loop, marks):
            raise Unsuited
        node, slopes = self._term_by_term(loop, operands, marks)
        self._loops[node] = loop, operands, marks
        return node, slopes

    def _add_loop(
        self, loop: Loop, operands: list[int], marks: list[bool], weights: dict[int, Any]
    ) -> None:
        """Run a loop again, for the second derivatives of the terms of its weighted sums."""
        graph = self._graph
        builder, given = restart(graph, loop, operands)
        inner, body = Curvature(self._job, builder.body, loop.body, marks, given), builder.body
        carry_on(builder, loop, inner.copies)

        def inside(x: Any) -> Any:
            return Term(body, builder.fixed(x.node)) if type(x) is Term else x

        outside = {
            given[variable]: operand
            for i, (variable, operand) in enumerate(zip(loop.variables, operands, strict=True))
            if marks[variable] and i not in loop.carried and operand in self._links
        }
        for variable, operand in outside.items():
            gradient = self._by_column(self._slopes([(operand, (1.0, True))]))
            inner.basis[variable] = {column: inside(x) for column, x in gradient.items()}
        seeds = [(inner.copies[loop.nexts[i]], inside(weight)) for i, weight in weights.items()]
        totals = {}
        for (a, b), term in inner.hessian(seeds).items():
            totals[a, b] = total = builder.variable(graph.constant(0.0))
            builder.update(total, body.apply(ops.add, (total, body.node(term))))
            builder.tangents.add(total)
        builder.finish()
        for (a, b), total in totals.items():
            self._add(outside[a], outside[b], (Term(graph, builder.result(total)), True))
