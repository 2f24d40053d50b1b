"""What depends on what, through loops and arrays."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

from autograd_core import ops
from autograd_core.compiler.array_calls import Call
from autograd_core.compiler.graph import (
    DYADS,
    ELEMENT,
    GATHER,
    GOING,
    LOAD,
    LOOP,
    SCATTER,
    STORE,
    Graph,
    Kind,
    Loop,
)
from autograd_core.op import Op


class Marks:
    """The nodes of some graphs, and the arrays, that a search has reached."""

    def __init__(self, flow: Flow, reached: list[bool]) -> None:
        self._starts, self._reached = flow.starts, reached
        self.arrays = {name for name, vertex in flow.arrays.items() if reached[vertex]}

    def __getitem__(self, graph: Graph) -> list[bool]:
        start = self._starts[graph]
        return self._reached[start : start + len(graph)]


class Flow:
    """The dependencies within a graph, or within a loop, as one network.

    With `slopes`, it has only the edges along which a derivative can pass. Otherwise it has all of
    them, those from a loop's condition included.
    """

    def __init__(self, program: Graph | Loop, slopes: bool = False) -> None:
        self._slopes = slopes
        self._results: dict[Graph, list[int]] = {}  # By body, the variable behind each result.
        self._behind: list[list[int]] = []
        self.starts: dict[Graph, int] = {}
        self.arrays: dict[Hashable, int] = {}
        self.scatters: list[int] = []
        if isinstance(program, Loop):
            self._add_loop(program, [])
        else:
            self._add(program, [])

    def after(self, nodes: Iterable[int], arrays: Iterable[Hashable] = ()) -> Marks:
        """All that depends on these nodes of the outermost graph, or on these arrays."""
        sources = [*nodes, *[self.arrays[name] for name in arrays if name in self.arrays]]
        return self._search(sources, self._ahead)

    def before(self, nodes: Iterable[int]) -> Marks:
        """All that is needed for these nodes of the outermost graph, and for every scatter."""
        return self._search([*nodes, *self.scatters], self._behind)

    def _search(self, found: list[int], links: Sequence[list[int]]) -> Marks:
        reached = [False] * len(links)
        while found:
            vertex = found.pop()
            if not reached[vertex]:
                reached[vertex] = True
                found += links[vertex]
        return Marks(self, reached)

    @cached_property
    def _ahead(self) -> list[list[int]]:
        ahead: list[list[int]] = [[] for _ in self._behind]
        for vertex, behind in enumerate(self._behind):
            for other in behind:
                ahead[other].append(vertex)
        return ahead

    def _array(self, name: Hashable) -> int:
        if name not in self.arrays:
            self.arrays[name] = len(self._behind)
            self._behind.append([])
        return self.arrays[name]

    def _start(self, graph: Graph) -> int:
        """Where a graph's vertices are. Loops that share a body share those too."""
        if graph not in self.starts:
            self.starts[graph] = len(self._behind)
            self._behind += [[] for _ in range(len(graph))]
        return self.starts[graph]

    def _add(self, graph: Graph, loops: list[int]) -> None:
        """Add a graph that is within these loops' nodes."""
        start = self._start(graph)
        for node, kind in enumerate(graph.kinds):
            behind, detail = [start + x for x in graph.operands[node]], graph.details[node]
            if kind is LOOP:
                self._link(detail, behind, [*loops, start + node])
            elif kind is ELEMENT and graph.kinds[graph.operands[node][0]] is LOOP:
                loop = graph.details[graph.operands[node][0]]
                behind[:] = [self._results[loop.body][detail], *([] if self._slopes else behind)]
            elif kind is LOAD or kind is GATHER:
                behind[:] = [self._array(detail), *([] if self._slopes else behind)]
            elif type(detail) is Call:
                reads = [self._array(buffer.name) for buffer in detail.reads]
                behind[:] = reads if self._slopes else reads + behind + loops
                for buffer in detail.writes:
                    self._behind[self._array(buffer.name)].append(start + node)
            elif kind is STORE or kind is SCATTER or kind is DYADS:
                behind[:] = behind[1:2] if self._slopes else behind + loops
                if kind is STORE:
                    self._behind[self._array(detail)].append(start + node)
                else:
                    self.scatters.append(start + node)
            elif self._slopes and behind:
                behind[:] = _sloping(kind, behind)
            self._behind[start + node] += behind

    def _add_loop(self, loop: Loop, loops: list[int]) -> list[int]:
        variables = [self._start(loop.body) + node for node in loop.variables]
        going = [] if self._slopes else [variables[GOING]]
        self._add(loop.body, loops)
        for i in GOING, *loop.carried:
            self._behind[variables[i]] += [self.starts[loop.body] + loop.nexts[i], *going]
        return variables

    def _link(self, loop: Loop, behind: list[int], loops: list[int]) -> None:
        """Add a loop, and join its variables to its node's operands."""
        variables = self._add_loop(loop, loops)
        places = [vertex for vertex, span in zip(variables, loop.spans, strict=True) for _ in span]
        self._results[loop.body] = places
        for variable, operand in zip(places[2:], behind[2:], strict=True):
            self._behind[variable].append(operand)
        if not self._slopes:  # The count decides when the loop ends, not how trips are numbered.
            self._behind[variables[GOING]] += behind[:2]
        behind[:] = variables[2:] if self._slopes else [variables[GOING]]


def _sloping(kind: Op | Kind, operands: list[int]) -> list[int]:
    """Those of a node's operands in which it has a slope."""
    if kind is Kind.READ or kind is ops.argmax:
        return []
    if isinstance(kind, Kind) or kind.arity < 0:
        return operands[kind is ops.take :]
    return [x for x, rule in zip(operands, kind.partials, strict=True) if rule is not None]


def moving(loop: Loop, variables: Iterable[int], arrays: Iterable[Hashable]) -> list[bool]:
    """For each node of a loop's body, whether it has a slope in these variables or arrays."""
    nodes = [loop.variables[i] for i in variables if i > GOING]
    return Flow(loop, slopes=True).after(nodes, arrays)[loop.body]


def has_independent_trips(loop: Loop) -> bool:
    """Whether a loop, with none within it, passes nothing from trip to trip but running sums."""
    body = loop.body
    loaded, stored = ({body.details[x] for x in body.nodes(kind)} for kind in (LOAD, STORE))
    plain = LOOP not in body.kinds and Call not in map(type, stored) and loaded.isdisjoint(stored)
    return plain and running_sums(loop) == set(loop.carried)


def running_sums(loop: Loop) -> set[int]:
    """The variables to which a trip only adds something, and which nothing else in it reads."""
    body = loop.body
    consumers: dict[int, list[int]] = defaultdict(list)
    for node, operands in enumerate(body.operands):
        for operand in operands:
            consumers[operand].append(node)
    inner = {node: running_sums(body.details[node]) for node in body.nodes(LOOP)}

    def is_sum(variable: int) -> bool:
        totals, found = {loop.variables[variable]}, [loop.variables[variable]]
        for total in found:
            for node in consumers[total]:
                following = [node]
                if node in inner:
                    places = {i for i, x in enumerate(body.operands[node]) if x == total}
                    if not places <= inner[node] or max(body.details[node].widths) > 1:
                        return False
                    following = [x for x in consumers[node] if body.details[x] in places]
                elif body.kinds[node] not in _ADDITIVE:
                    return False
                found += [x for x in following if x not in totals]
                totals.update(following)
        return [i for i, node in enumerate(loop.nexts) if node in totals] == [variable] and all(
            [x in totals for x in body.operands[node]] in _ADDITIVE[body.kinds[node]]
            for node in found[1:]
            if body.kinds[node] is not ELEMENT
        )

    return set(filter(is_sum, loop.carried))


# For each op that a running sum may pass through, which of its operands may be that sum.
_ADDITIVE: dict[object, list[list[bool]]] = {
    ops.add: [[True, False], [False, True]],
    ops.subtract: [[True, False]],
    ops.where: [[False, True, True]],
}
