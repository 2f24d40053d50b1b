"""`Graph`, the one program form that every stage of the compiler reads and writes."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from autograd_core import ops
from autograd_core.calculus.symbol import Symbol
from autograd_core.op import Op, as_float

# Kinds of node besides the ops of the table, and what each keeps as its detail.
INPUT = "input"  # Its column in a row of inputs.
WEIGHT = "weight"  # Which captured Value it is.
CONSTANT = "constant"  # The number.
PRODUCT = "product"  # The `View` that multiplies the vector of its operands.
ELEMENT = "element"  # Which entry of its operand, a product, it is.
ACCUMULATE = "accumulate"  # Where in the sums its operand is added up over the rows.


class View(NamedTuple):
    """A matrix within the weight buffer. One of its strides is 1."""

    offset: int
    rows: int
    columns: int
    row_stride: int
    column_stride: int

    def transposed(self) -> "View":
        """The same numbers with rows and columns exchanged."""
        return View(self.offset, self.columns, self.rows, self.column_stride, self.row_stride)

    def cropped(self, start: int, stop: int) -> "View":
        """Rows `start` to `stop`."""
        return self._replace(offset=self.offset + start * self.row_stride, rows=stop - start)


class Graph:
    """A branch-free computation on one row. Nodes are numbers, and operands precede consumers."""

    def __init__(self) -> None:
        self.kinds: list[Any] = []
        self.operands: list[tuple[int, ...]] = []
        self.details: list[Any] = []
        self._constants: dict[Hashable, int] = {}

    def __len__(self) -> int:
        return len(self.kinds)

    def add(self, kind: Any, operands: tuple[int, ...] = (), detail: Any = None) -> int:
        """Append a node as it is."""
        self.kinds.append(kind)
        self.operands.append(operands)
        self.details.append(detail)
        return len(self.kinds) - 1

    def constant(self, number: float) -> int:
        """The one node for a number."""
        # As keys, 0.0 and -0.0 would be one, and each NaN would differ from the rest.
        key = number if number == number != 0 else repr(number)
        node = self._constants.get(key)
        if node is None:
            node = self._constants[key] = self.add(
                CONSTANT, (), math.nan if key == "nan" else number
            )
        return node

    def apply(self, op: Op, operands: tuple[int, ...]) -> int:
        """The node for `op` of the operands. What constants alone decide is decided now."""
        kinds = self.kinds
        if kinds[operands[0]] is CONSTANT:
            if op is ops.where:
                return operands[1] if self.details[operands[0]] else operands[2]
            if all(kinds[operand] is CONSTANT for operand in operands):
                return self.constant(op.evaluate([self.details[x] for x in operands]))
        return self.combine(op, operands)

    def combine(self, op: Op, operands: tuple[int, ...]) -> int:
        """What `apply` does when the result is not known yet."""
        return self.add(op, operands)

    def product(self, view: View, vector: Sequence[int]) -> list[int]:
        """The nodes for the entries of a matrix times a vector."""
        product = self.add(PRODUCT, tuple(vector), view)
        return [self.add(ELEMENT, (product,), row) for row in range(view.rows)]

    def node(self, term: Any) -> int:
        """The node for a `Term` or a plain number."""
        if type(term) is Term:
            return term.node
        number = term if type(term) is float else as_float(term)
        if number is None:
            raise TypeError(f"expected a number, got {term!r:.60}")
        return self.constant(number)

    def needed(self, roots: Iterable[int]) -> list[bool]:
        """For each node, whether any of the roots depends on it."""
        marks = [False] * len(self)
        for root in roots:
            marks[root] = True
        for node in reversed(range(len(self))):
            if marks[node]:
                for operand in self.operands[node]:
                    marks[operand] = True
        return marks

    def copy(self) -> "Graph":
        """A graph with the same nodes, to which more can be added."""
        twin = Graph()
        twin.kinds, twin.operands = self.kinds.copy(), self.operands.copy()
        twin.details, twin._constants = self.details.copy(), self._constants.copy()
        return twin

    def key(self, size: int | None = None) -> Hashable:
        """Equal for two graphs only if their first `size` nodes are the same."""
        constants = [key for key, node in self._constants.items() if size is None or node < size]
        parts = self.kinds[:size], self.operands[:size], self.details[:size], constants
        return tuple(map(tuple, parts))


class Term(Symbol):
    """A node in the role of a number, so that the op table's rules can add to its graph."""

    __slots__ = ("graph", "node")

    def __init__(self, graph: Graph, node: int) -> None:
        self.graph = graph
        self.node = node

    def _apply(self, op: Op, operands: Sequence[Any]) -> "Term":
        graph = self.graph
        nodes = [x.node if type(x) is Term else graph.node(x) for x in operands]
        return Term(graph, graph.apply(op, tuple(nodes)))
