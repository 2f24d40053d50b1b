"""Find the matrix products in a recording, and lay its weights out to suit them.

A weighted sum may have been written as `dot`, as `sum` or as a chain of `+`. Sums over the same
vector are the rows of one product, and rows that always appear together are one matrix, however
many vectors it meets: each step of a recurrence, or each patch of an image.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autograd_core import ops
from autograd_core.compiler.capture.record import Recording
from autograd_core.compiler.graph import CONSTANT, LOOP, STORE, WEIGHT, Graph, Kind, View
from autograd_core.compiler.passes.prune import prune

ALIGNMENT = 8  # Numbers in a cache line and in the widest vector.

_FEWEST_TERMS = 3  # A shorter sum must round as it does eagerly.
_FEWEST_ENTRIES = {WEIGHT: 16, CONSTANT: 64}  # A smaller matrix is quicker as scalar code.
_NEAREST_CACHE = 4096  # In numbers.
_LONG_ROW = 128

_Nodes = tuple[int, ...]


def padded(count: int, unit: int = ALIGNMENT) -> int:
    """`count`, rounded up to a whole number of units."""
    return -(-count // unit) * unit


@dataclass
class Model:
    """A recording with its products found. It holds no `Value`, so recordings can share it."""

    graph: Graph
    inputs: int
    outputs: list[int]
    extras: list[int]
    passed: int
    guards: int
    # The weight buffer holds matrices of weights, lone weights, then matrices of constants.
    places: NDArray[np.intp]  # Where each captured Value lives in it.
    trainable: int  # Where the constants start.
    buffer: NDArray[np.float64]  # Its contents, with zeros for the weights.

    @property
    def work(self) -> int:
        """Roughly what a row costs, forward and backward, in multiply-adds."""
        views = [view for view in self.graph.details if isinstance(view, View)]
        return 3 * sum(view.rows * view.columns for view in views) + 12 * self.graph.steps


class _Sum(NamedTuple):
    """`dot(coefficients, vector) + sum(rest)`, with weights or constants as coefficients."""

    node: int
    coefficients: _Nodes
    vector: _Nodes
    rest: list[_Nodes]  # Lone terms, and pairs to multiply.


class _Matrix(NamedTuple):
    entries: NDArray[Any]  # Constants, or which captured Value each is.
    uses: list[list[_Sum]]  # For each vector that it meets, the sum that each row makes.


def find_products(recording: Recording, captured: int, width: int = ALIGNMENT) -> Model:
    """Rewrite the weighted sums of a recording as products, for vectors of this width."""
    graph, roots = recording.graph, [*recording.outputs, *recording.extras, recording.passed]
    if graph.plain:
        graph = graph.copy()
    else:  # A variable that nothing reads must not decide how its loop is differentiated.
        graph = Graph()
        copies = prune(recording.graph, graph, roots, long_sums=False)
        roots = [copies[node] for node in roots]
    one = graph.constant(1.0)
    layout = _Layout(captured, width)
    sums = _weighted_sums(graph, roots, one)
    placed = [(layout.place_weights(m), m) for m in _matrices(graph, sums, WEIGHT)]
    trainable = layout.place_lone_weights()
    placed += [(layout.place_constants(m), m) for m in _matrices(graph, sums, CONSTANT)]
    products = [(view, rows) for view, matrix in placed if view for rows in matrix.uses]
    if products:
        graph, roots = _rewrite(graph, roots, products)
    cut = len(recording.outputs)
    counts = len(recording.given), roots[:cut], roots[cut:-1], roots[-1], len(recording.guards)
    return Model(graph, *counts, layout.places, trainable, np.concatenate(layout.pieces))


def _weighted_sums(graph: Graph, roots: list[int], one: int) -> list[_Sum]:
    kinds, operands = graph.kinds, graph.operands
    uses = Counter(chain(roots, chain.from_iterable(operands)))
    absorbed: set[int] = set()
    sums = []
    for node in reversed(range(len(graph))):
        if kinds[node] not in (ops.add, ops.total, ops.dot) or node in absorbed:
            continue
        terms: list[_Nodes] = []
        pending = [node]
        while pending:
            part = pending.pop()
            kind, behind = kinds[part], operands[part]
            if kind is CONSTANT and graph.details[part] == 0:
                continue  # The start of Python's `sum`.
            if part != node and uses[part] > 1:
                terms.append((part,))
            elif kind is ops.add or kind is ops.total:
                absorbed.add(part)
                pending += reversed(behind)
            elif kind is ops.dot or kind is ops.multiply:
                absorbed.add(part)
                half = len(behind) // 2
                terms += zip(behind[:half], behind[half:], strict=True)
            else:
                terms.append((part,))
        if len(terms) >= _FEWEST_TERMS:
            found = _split(graph, node, terms, WEIGHT, one)
            if len(found.vector) < _FEWEST_TERMS:
                found = _split(graph, node, terms, CONSTANT, one)
            if len(found.vector) >= _FEWEST_TERMS:
                sums.append(found)
    return sums[::-1]


def _split(graph: Graph, node: int, terms: list[_Nodes], kind: Kind, one: int) -> _Sum:
    """Part the terms that have one factor of this kind from the rest. A bias has the factor 1."""
    kinds = graph.kinds
    coefficients, vector, rest, biases = [], [], [], []
    for term in terms:
        first, last = term[0], term[-1]
        if len(term) == 1 and kinds[first] is kind is WEIGHT:
            biases.append(first)
        elif kinds[first] is kind and kinds[last] is not kind:
            coefficients.append(first)
            vector.append(last)
        elif kinds[last] is kind and kinds[first] is not kind:
            coefficients.append(last)
            vector.append(first)
        else:
            rest.append(term)
    return _Sum(node, (*coefficients, *biases), (*vector, *[one] * len(biases)), rest)


def _matrices(graph: Graph, sums: list[_Sum], kind: Kind) -> list[_Matrix]:
    """The matrices whose entries are of one kind, the hardest working first."""
    vectors: dict[_Nodes, int] = {}
    rows: dict[_Nodes, dict[int, _Sum]] = defaultdict(dict)  # Each row's sum with each vector.
    for found in sums:
        if graph.kinds[found.coefficients[0]] is kind:
            rows[found.coefficients][vectors.setdefault(found.vector, len(vectors))] = found
    companions: dict[_Nodes, list[_Nodes]] = defaultdict(list)
    for row, met in rows.items():
        companions[tuple(sorted(met))].append(row)
    matrices = [
        _Matrix(
            np.array([[graph.details[node] for node in row] for row in group]),
            [[rows[row][vector] for row in group] for vector in met],
        )
        for met, group in companions.items()
        if len(group) * len(group[0]) >= _FEWEST_ENTRIES[kind]
    ]
    return sorted(matrices, key=lambda matrix: -matrix.entries.size * len(matrix.uses))


class _Layout:
    """Hands out room in the weight buffer."""

    def __init__(self, weights: int, width: int) -> None:
        self._size, self._width = 0, width
        self.places = np.full(weights, -1, np.intp)
        self.pieces: list[NDArray[np.float64]] = []

    def place_weights(self, matrix: _Matrix) -> View | None:
        numbers = matrix.entries
        if (self.places[numbers] >= 0).any() or len(np.unique(numbers)) < numbers.size:
            return None  # A weight lives in one place only, so these sums stay scalar.
        view, cells = self._allot(*numbers.shape)
        self.places[numbers] = view.offset + cells
        return view

    def place_lone_weights(self) -> int:
        lone = np.flatnonzero(self.places < 0)
        self.places[lone] = self._grow(padded(len(lone))) + np.arange(len(lone))
        return self._size

    def place_constants(self, matrix: _Matrix) -> View | None:
        if len(matrix.entries) == 1:
            return None  # A plain weighted sum is better as a loop.
        view, cells = self._allot(*matrix.entries.shape)
        self.pieces[-1][cells] = matrix.entries
        return view

    def _allot(self, rows: int, columns: int) -> tuple[View, NDArray[np.intp]]:
        """Room for a matrix, whichever way round needs less padding."""
        down, across = self._pitch(columns, rows), self._pitch(rows, columns)
        # One with long rows goes row by row if it can. Otherwise a product would take a cache line
        # for each column, and have lost them all by the time it came back for the next rows.
        allowance = 1.1 if columns > _LONG_ROW else 1
        if down * columns * allowance <= across * rows:
            size, strides = padded(down * columns), (1, down)
        else:
            size, strides = padded(across * rows), (across, 1)
        cells = np.add.outer(np.arange(rows) * strides[0], np.arange(columns) * strides[1])
        return View(self._grow(size), rows, columns, *strides), cells

    def _pitch(self, lines: int, length: int) -> int:
        pitch = padded(length, self._width)
        # Lines that start a multiple of 256 bytes apart would crowd into a few sets of the cache.
        return pitch + self._width * (pitch % 32 == 0 and lines * pitch > _NEAREST_CACHE)

    def _grow(self, size: int) -> int:
        self.pieces.append(np.zeros(size))
        self._size += size
        return self._size - size


def _rewrite(
    old: Graph, roots: list[int], products: list[tuple[View, list[_Sum]]]
) -> tuple[Graph, list[int]]:
    """Copy what the roots need, with each product in place of its rows' sums."""
    sums = {row.node: row for _, rows in products for row in rows}
    for node, row in sums.items():
        old.operands[node] = (*row.vector, *chain.from_iterable(row.rest))
    product_of = {row.node: product for product in products for row in product[1]}
    new = Graph()
    copies: dict[int, int] = {}
    entries: dict[int, int] = {}

    def copied(nodes: _Nodes) -> _Nodes:
        # Constants are copied when they are first used.
        return tuple(copies[x] if x in copies else new.constant(old.details[x]) for x in nodes)

    for node, needed in enumerate(old.needed([*roots, *old.nodes(STORE), *old.nodes(LOOP)])):
        if not needed or old.kinds[node] is CONSTANT:
            continue
        if node not in sums:
            copies[node] = new.add(old.kinds[node], copied(old.operands[node]), old.details[node])
            continue
        if node not in entries:
            view, rows = product_of[node]
            elements = new.product(view, copied(rows[0].vector))
            entries.update(zip([row.node for row in rows], elements, strict=True))
        copies[node] = entries[node]
        for term in map(copied, sums[node].rest):
            addend = new.apply(ops.multiply, term) if len(term) == 2 else term[0]
            copies[node] = new.apply(ops.add, (copies[node], addend))
    return new, list(copied(tuple(roots)))
