"""`Graph`, the one program form that every stage of the compiler reads and writes."""

import math
import operator
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import accumulate, compress, count, pairwise, repeat
from typing import Any, NamedTuple, Self

from autograd_core import ops
from autograd_core.calculus.symbol import Symbol
from autograd_core.compiler.array_calls import Call
from autograd_core.op import Op, as_float


class Kind(Enum):
    """What a node is, if it is no op of the table. Each comment gives `(operands) detail`."""

    INPUT = auto()  # () Its column in a row of inputs, or which variable of a loop it is.
    WEIGHT = auto()  # () Which captured Value it is.
    CONSTANT = auto()  # () The number.
    PRODUCT = auto()  # (*vector) The `View` that multiplies it.
    LOOP = auto()  # (*first values) The `Loop`.
    ELEMENT = auto()  # (product or loop) Which of its results this is.
    READ = auto()  # (index) Which table of plain numbers to read.
    # Each row has arrays of its own, which start as zeros. These nodes keep their order.
    LOAD = auto()  # (index) The array's name.
    STORE = auto()  # (index, number, condition) The array's name, or a `Call` that fills some.
    GATHER = auto()  # (which captured Value) `WEIGHTS`.
    SCATTER = auto()  # (which captured Value, term of its gradient, condition) `WEIGHTS`.
    ACCUMULATE = auto()  # (term) Where in the sums it is added up over the rows.
    DYADS = auto()  # (for each: condition, weight, *left, *right) The `Patch` that they add to.

    __hash__ = object.__hash__  # An enum's own is written in Python.


INPUT, WEIGHT, CONSTANT, PRODUCT, LOOP, ELEMENT = list(Kind)[:6]
READ, LOAD, STORE, GATHER, SCATTER, ACCUMULATE, DYADS = list(Kind)[6:]
_IN_ARRAYS = {LOAD, STORE, GATHER, SCATTER, DYADS}

WEIGHTS = "weights"
"""The name of the captured Values, as an array."""

POSITION = -1
"""The detail of the `INPUT` that says where in `ac.random`'s stream a row starts to draw."""

TRIP, GOING = 0, 1
"""The first two variables of every loop."""


class View(NamedTuple):
    """A matrix within the weight buffer. One of its strides is 1."""

    offset: int
    rows: int
    columns: int
    row_stride: int
    column_stride: int

    def transposed(self) -> View:
        """The same numbers with rows and columns exchanged."""
        return View(self.offset, self.columns, self.rows, self.column_stride, self.row_stride)

    def cropped(self, start: int, stop: int) -> View:
        """Rows `start` to `stop`."""
        return self._replace(offset=self.offset + start * self.row_stride, rows=stop - start)


class Patch(NamedTuple):
    """Where a dyad's two vectors lie in a Hessian. Without `columns`, they are one vector."""

    rows: tuple[int, ...]
    columns: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        """How many operands a dyad takes."""
        return 2 + len(self.rows) + len(self.columns)


class Graph:
    """A computation on one row. Nodes are numbers, and operands precede consumers.

    It has no branches: both sides of a choice are computed, and `where` picks one.
    """

    is_body = False  # Of a loop.

    def __init__(self) -> None:
        self.kinds: list[Op | Kind] = []
        self.operands: list[tuple[int, ...]] = []
        self.details: list[Any] = []
        self._constants: dict[Hashable, int] = {}

    def __len__(self) -> int:
        return len(self.kinds)

    def add(self, kind: Op | Kind, operands: tuple[int, ...] = (), detail: Any = None) -> int:
        """Append a node as it is."""
        self.kinds.append(kind)
        self.operands.append(operands)
        self.details.append(detail)
        return len(self.kinds) - 1

    def add_leaves(self, kind: Kind, details: Sequence[Any]) -> range:
        """Append many nodes without operands."""
        self.kinds += [kind] * len(details)
        self.operands += [()] * len(details)
        self.details += details
        return range(len(self.kinds) - len(details), len(self.kinds))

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

    def number(self, node: int) -> float | None:
        """The node's value, if it is a constant."""
        return self.details[node] if self.kinds[node] is CONSTANT else None

    def nodes(self, kind: Op | Kind) -> list[int]:
        """The nodes of one kind."""
        return list(compress(count(), map(operator.is_, self.kinds, repeat(kind))))

    def nested(self) -> Iterator[Graph]:
        """This graph and the bodies of its loops, to any depth."""
        yield self
        for node in self.nodes(LOOP):
            yield from self.details[node].body.nested()

    def arrays(self) -> set[Hashable]:
        """The names of the arrays that it uses, in its loops too."""
        return {
            name
            for graph in self.nested()
            for kind, detail in zip(graph.kinds, graph.details, strict=True)
            if kind in _IN_ARRAYS
            for name in ([x.name for x in detail.buffers] if type(detail) is Call else [detail])
        }

    @property
    def straight(self) -> bool:
        """Whether it has neither loops nor arrays."""
        return (_IN_ARRAYS | {LOOP}).isdisjoint(self.kinds)

    @property
    def plain(self) -> bool:
        """Whether nothing passes from node to node but by operands: no loop, and no store."""
        return LOOP not in self.kinds and STORE not in self.kinds

    @property
    def steps(self) -> int:
        """Roughly how many nodes a row runs, counting every trip."""
        return len(self) + sum(self.details[node].steps for node in self.nodes(LOOP))

    def copy_node(self, old: Graph, node: int, copies: Sequence[int]) -> int:
        """Append a node of another graph, given the copies of its operands."""
        if old.kinds[node] is CONSTANT:
            return self.constant(old.details[node])
        operands = tuple([copies[operand] for operand in old.operands[node]])
        return self.add(old.kinds[node], operands, old.details[node])

    def copy_of(self, old: Graph, given: dict[int, int]) -> list[int]:
        """Append another graph, of whose nodes some are `given`. Returns the copy of each."""
        copies: list[int] = []
        for node in range(len(old)):
            copies.append(given[node] if node in given else self.copy_node(old, node, copies))
        return copies

    def needed(self, roots: Iterable[int]) -> list[bool]:
        """For each node, whether any of the roots has it as an operand, however far back."""
        marks = [False] * len(self)
        for root in roots:
            marks[root] = True
        for node in reversed(range(len(self))):
            if marks[node]:
                for operand in self.operands[node]:
                    marks[operand] = True
        return marks

    def copy(self) -> Graph:
        """A graph with the same nodes, to which more can be added."""
        twin = Graph()
        twin.kinds, twin.operands = self.kinds.copy(), self.operands.copy()
        twin.details, twin._constants = self.details.copy(), self._constants.copy()
        return twin

    def key(self, size: int | None = None) -> Hashable:
        """Equal for two graphs only if their first `size` nodes are the same."""
        constants = [key for key, node in self._constants.items() if size is None or node < size]
        kinds, operands, details = self.kinds[:size], self.operands[:size], self.details[:size]
        return tuple(kinds), tuple(operands), tuple(details), tuple(constants)


@dataclass(frozen=True, eq=False)
class Loop:
    """A body that runs while `TRIP` is below a count and `GOING` is not 0.

    The loop's node has an operand for each variable: its first value or, for `TRIP`, the count. Its
    results are the variables' last values. A variable whose next value is itself never changes.
    A variable with a width above 1 stands for that many, on which the body acts alike.
    """

    body: Graph
    variables: tuple[int, ...]  # The body's inputs.
    nexts: tuple[int, ...]
    widths: tuple[int, ...]
    most: float  # A bound on the trips, or infinity.
    tangents: frozenset[int]  # The variables whose rounding no test can see.
    plain: frozenset[int]  # Plain floats, such as a clock, which must round as Python's do.

    @cached_property
    def spans(self) -> list[range]:
        """Each variable's places among the operands, and among the results."""
        return [range(*ends) for ends in pairwise(accumulate(self.widths, initial=0))]

    @cached_property
    def carried(self) -> list[int]:
        """The variables, after the first two, that a trip may change."""
        return [i for i in range(2, len(self.nexts)) if self.nexts[i] != self.variables[i]]

    @property
    def counted(self) -> bool:
        """Whether no trip can end it early."""
        going = self.nexts[GOING]
        return going == self.variables[GOING] or bool(self.body.number(going))

    @cached_property
    def size(self) -> int:
        """The nodes in the body, those of inner loops included."""
        return sum(map(len, self.body.nested()))

    @cached_property
    def steps(self) -> int:
        """Roughly how many nodes it runs in all. Without a bound, the trips are a guess."""
        return int(self.most if self.most < math.inf else 100) * self.body.steps

    @cached_property
    def _key(self) -> Hashable:
        return (
            self.body.key(),
            self.variables,
            self.nexts,
            self.widths,
            self.most,
            self.tangents,
            self.plain,
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Loop) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class LoopBuilder:
    """Builds a loop's `body`, and then adds the loop to the `outer` graph."""

    def __init__(self, outer: Graph, count: int, going: int, most: float) -> None:
        self.outer, self.body, self._most = outer, type(outer)(), most
        self.body.is_body = True
        self._firsts: list[Sequence[int]] = []
        self._nexts: dict[int, int] = {}
        self.tangents: set[int] = set()  # Those of the variables that are derivatives...
        self.plain: set[int] = set()  # ...and plain floats.
        self.trip, self.going = self.variable(count), self.variable(going)

    @classmethod
    def like(cls, outer: Graph, loop: Loop, firsts: Sequence[int]) -> tuple[Self, list[int]]:
        """Start a loop with the same variables as another, and give those."""
        builder = cls(outer, firsts[TRIP], firsts[GOING], loop.most)
        variables = [builder.trip, builder.going, *map(builder.variable, firsts[2:])]
        builder.plain = {variables[i] for i in loop.plain}
        return builder, variables

    def variable(self, *firsts: int) -> int:
        """A new variable, which starts as a node of the outer graph, or as several side by side."""
        node = self.body.add(INPUT, (), len(self._firsts))
        self._firsts.append(firsts)
        self._nexts[node] = node
        return node

    def fixed(self, node: int) -> int:
        """A node of the outer graph, as the body sees it."""
        number = self.outer.number(node)
        return self.variable(node) if number is None else self.body.constant(number)

    def update(self, variable: int, node: int) -> None:
        """Say what a variable holds on the next trip."""
        self._nexts[variable] = node

    def finish(self) -> int:
        """The loop's node."""
        widths = tuple(map(len, self._firsts))
        variables, nexts = tuple(self._nexts), tuple(self._nexts.values())
        tangents, plain = (
            frozenset(i for i, node in enumerate(variables) if node in nodes)
            for nodes in (self.tangents, self.plain)
        )
        self._loop = Loop(self.body, variables, nexts, widths, self._most, tangents, plain)
        operands = tuple([node for firsts in self._firsts for node in firsts])
        self._node = self.outer.add(LOOP, operands, self._loop)
        return self._node

    def result(self, variable: int, lane: int = 0) -> int:
        """A variable's last value, in the outer graph. The loop must be finished."""
        index: int = self.body.details[variable]
        if index > GOING and self._nexts[variable] == variable:
            return self._firsts[index][lane]
        place = self._loop.spans[index][lane]
        return self.outer.add(ELEMENT, (self._node,), place)


class Term(Symbol):
    """A node in the role of a number, so that the op table's rules can add to its graph."""

    __slots__ = ("graph", "node")

    def __init__(self, graph: Graph, node: int) -> None:
        self.graph = graph
        self.node = node

    def _apply(self, op: Op, operands: Sequence[Any]) -> Term:
        graph = self.graph
        nodes = [x.node if type(x) is Term else graph.node(x) for x in operands]
        return Term(graph, graph.apply(op, tuple(nodes)))


def decide(cut: Any) -> Any:
    """A condition as a bool if it is known now, and otherwise as it is."""
    number = cut.graph.number(cut.node) if isinstance(cut, Term) else cut
    return cut if number is None else bool(number)
