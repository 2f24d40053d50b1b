"""Say what a kernel is to compute, differentiating the graph where that is asked for.

Each function here makes a `Task` from a `Model`. `wide` says that rows will fill the vector lanes.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

from autograd_core import ops
from autograd_core.calculus.reverse import dependents
from autograd_core.compiler.array_calls import Call
from autograd_core.compiler.graph import GATHER, INPUT, LOOP, PRODUCT, WEIGHT, WEIGHTS, Graph, Term
from autograd_core.compiler.passes.adjoints import FEW_DIRECTIONS, Outer, Reversal, Sweep
from autograd_core.compiler.passes.curvature import Curvature, Job, Unsuited
from autograd_core.compiler.passes.flow import Flow, moving
from autograd_core.compiler.passes.products import Model
from autograd_core.compiler.passes.tangents import WIDEST, Forward, Tangents

_UNROLLED = 20_000, 8  # A Jacobian may add this many nodes, or this many times the graph's.
_FEW_INPUTS = 16  # With no more, a Hessian's lines cost as little as its dyads.


@dataclass
class Task:
    """What a kernel computes: results for each row, or sums over the rows."""

    graph: Graph
    inputs: int
    results: list[int] = field(default_factory=list)  # The last counts the guards passed.
    sums: dict[int, int] = field(default_factory=dict)  # The node to add up at each place.
    outers: list[Outer] = field(default_factory=list)
    # With `passes`, a row gives one line of a Jacobian, and an added last input says which.
    passes: int = 0
    transposed: bool = False
    # If not exact, a cut edge may have sent 0 * inf. Finite results are right all the same.
    exact: bool = True
    slopes: slice = field(default_factory=lambda: slice(None))  # The results that this concerns.
    # With `cells`, a row gives a symmetric matrix: its dyads, plus each result at a cell of it.
    cells: list[tuple[int, int]] | None = None
    # With a `lease`, the graph is not compiled but walked, for so many rows.
    lease: int = 0
    walks_back: bool = False  # Whether the walk puts the first result's gradient after it.
    order: int = 0  # How often forward mode has been applied.

    @property
    def columns(self) -> int:
        """How many numbers a row gives."""
        if self.cells is not None:
            return self.inputs**2
        return len(self.results[:-1]) + self.inputs * self.walks_back


TaskMaker = Callable[[Model, bool], Task]


def value_task(model: Model, wide: bool) -> Task:
    """The outputs, then the extras."""
    return Task(model.graph.copy(), model.inputs, [*model.outputs, *model.extras, model.passed])


def gradient_task(model: Model, wide: bool) -> Task:
    """The one output, its gradient in the inputs, then the extras."""
    task = value_task(model, wide)
    (gradient,) = _slopes(task, 1, not wide)
    task.results[1:1], task.slopes = gradient, slice(1, 1 + task.inputs)
    return task


def jacobian_task(model: Model, wide: bool) -> Task:
    """The gradient of each output."""
    return _jacobian(_outputs(model), wide)


def hessian_task(model: Model, wide: bool) -> Task:
    """The Jacobian of the one output's gradient."""
    few = _FEW_INPUTS * (3 if wide and model.graph.straight else 1)  # Dyads take one row at a time.
    if model.inputs > few and model.graph.arrays() <= {WEIGHTS}:
        with suppress(Unsuited):
            return _by_dyads(model)
    task = _gradient(model)
    return _jacobian(task, wide) if model.graph.straight else _by_columns(task, wide)


def jvp_task(model: Model, wide: bool) -> Task:
    """The derivative of the outputs along a direction, which follows the inputs in a row."""
    return _along(_outputs(model))


def hvp_task(model: Model, wide: bool) -> Task:
    """The derivative of the one output's gradient along such a direction."""
    return _along(_gradient(model))


def loss_task(model: Model, wide: bool) -> Task:
    """Sums: the gradient in the weight buffer, then the output, then the rows that fail a guard."""
    old = model.graph
    weights = old.nodes(WEIGHT)
    matrices = [node for node in old.nodes(PRODUCT) if old.details[node].offset < model.trainable]
    marks, arrays = _moving(old, [*weights, *matrices], [WEIGHTS])
    shared, graph = Reversal(arrays, not wide, model.trainable), Graph()
    sweep = Sweep(shared, graph, old, marks, {})
    loss, passed = sweep.copies[model.outputs[0]], sweep.copies[model.passed]
    gradient = sweep.gradient(loss, [sweep.copies[node] for node in weights])
    places = model.places[[old.details[node] for node in weights]].tolist()
    sums = dict(zip(places, gradient, strict=True))
    sums[model.trainable] = loss
    sums[model.trainable + 1] = graph.node(Term(graph, passed) < model.guards)
    return Task(graph, model.inputs, sums=sums, outers=shared.outers, exact=shared.exact)


def _outputs(model: Model) -> Task:
    return Task(model.graph.copy(), model.inputs, [*model.outputs, model.passed])


def _gradient(model: Model) -> Task:
    """The gradient alone, in a form that can be differentiated again."""
    task = _outputs(model)
    (gradient,) = _slopes(task, 1, in_lanes=False)
    task.results[:1] = gradient
    return task


def _inputs(task: Task) -> list[int]:
    """The node of each input. One that nothing uses may have been dropped, and is made anew."""
    graph = task.graph
    found = {graph.details[node]: node for node in graph.nodes(INPUT)}
    return [found[i] if i in found else graph.add(INPUT, (), i) for i in range(task.inputs)]


def _moving(
    graph: Graph, sources: list[int], arrays: Sequence[Hashable] = ()
) -> tuple[list[bool], set[Hashable]]:
    """The nodes and arrays that have a slope in the sources."""
    if graph.plain:
        gathers = graph.nodes(GATHER) if WEIGHTS in arrays else []
        return dependents(graph.operands, [*sources, *gathers]), {WEIGHTS} if gathers else set()
    marks = Flow(graph, slopes=True).after(sources, arrays)
    return marks[graph], marks.arrays


def _reversible(task: Task, sources: list[int], in_lanes: bool) -> tuple[Sweep, Reversal]:
    """Give the task a graph that is ready for backward passes to these nodes of its old one."""
    old, task.graph = task.graph, Graph()
    marks, arrays = _moving(old, sources)
    shared = Reversal(arrays, in_lanes)
    sweep = Sweep(shared, task.graph, old, marks, {})
    task.results = [sweep.copies[node] for node in task.results]
    return sweep, shared


def _slopes(task: Task, outputs: int, in_lanes: bool) -> list[list[int]]:
    """The gradient of each of the task's first few results, by the cheaper mode."""
    inputs = _inputs(task)
    if _prefers_forward(task.graph, inputs, in_lanes):
        return _pushed(task, _unit_seeds(task), in_lanes)[:outputs]
    sweep, shared = _reversible(task, inputs, in_lanes)
    inputs = [sweep.copies[node] for node in inputs]
    lines = [sweep.gradient(output, inputs) for output in task.results[:outputs]]
    task.exact &= shared.exact
    return lines


def _prefers_forward(graph: Graph, inputs: list[int], in_lanes: bool) -> bool:
    """Whether some loop would need a tape for its own inputs, and none would for the graph's."""
    # A `Call` costs as much for each direction as for a backward pass, and goes forward only once.
    if graph.straight or any(Call in map(type, part.details) for part in graph.nested()):
        return False
    marks, arrays = _moving(graph, inputs)
    shared, gains = Reversal(arrays, in_lanes), False
    for node in graph.nodes(LOOP):
        loop, operands = graph.details[node], graph.operands[node]
        own = [i for i, operand in enumerate(operands) if marks[operand]]
        with_arrays = not arrays.isdisjoint(loop.body.arrays())
        if with_arrays or (own and not shared.adds_up(loop, moving(loop, own, arrays))):
            if len(inputs) > FEW_DIRECTIONS and not shared.is_cheap_forward(loop, len(inputs)):
                return False
            # The nodes outside the loop are computed again for each direction.
            long = loop.steps > len(inputs) * len(graph)
            gains |= long and (with_arrays or len(own) > len(inputs))
    return gains


def _unit_seeds(task: Task) -> list[Tangents]:
    one, every = task.graph.constant(1.0), range(task.inputs)
    return [[one if i == direction else None for direction in every] for i in every]


def _pushed(task: Task, seeds: list[Tangents], in_lanes: bool) -> list[list[int]]:
    """The tangents of each result, given those of the first inputs as constants or inputs."""
    inputs = _inputs(task)[: len(seeds)]
    old, new = task.graph, Graph()
    task.order += 1
    forward = Forward(new, len(seeds[0]), _moving(old, inputs)[1], in_lanes, task.order)
    # The seeds are the latest nodes of the old graph, but must precede all that uses them.
    early = old.needed(node for tangents in seeds for node in tangents if node is not None)
    copies = [-1] * len(old)
    for node in sorted({*inputs, *(node for node, needed in enumerate(early) if needed)}):
        copies[node] = new.copy_node(old, node, copies)
    still: Tangents = [None] * forward.directions
    given = {node: (copy, still) for node, copy in enumerate(copies) if copy >= 0}
    for node, tangents in zip(inputs, seeds, strict=True):
        given[node] = copies[node], [None if t is None else copies[t] for t in tangents]
    copies, found = forward.copy(old, given)
    lines = [list(map(forward.or_zero, found[node])) for node in task.results[:-1]]
    task.graph, task.results, task.exact = new, [copies[node] for node in task.results], False
    return lines


def _along(task: Task) -> Task:
    size, task.inputs = task.inputs, 2 * task.inputs
    lines = _pushed(task, [[node] for node in _inputs(task)[size:]], False)
    task.results[:-1] = chain.from_iterable(lines)
    return task


def _by_dyads(model: Model) -> Task:
    """The Hessian, unless that takes too many nodes, or more work than its lines would."""
    task, graph = _outputs(model), Graph()
    old, inputs = task.graph, _inputs(task)
    entries = sum(old.details[x].rows * old.details[x].columns for x in old.nodes(PRODUCT))
    if entries > _UNROLLED[0]:  # Each would become an edge.
        raise Unsuited
    size = entries + sum(len(part) + sum(map(len, part.operands)) // 2 for part in old.nested())
    job = Job(model, min(task.inputs * size, max(_UNROLLED[0], _UNROLLED[1] * size)))
    sweep = Curvature(job, graph, old, _moving(old, inputs)[0], {})
    columns = {sweep.copies[node]: column for column, node in enumerate(inputs)}
    sweep.basis = {node: {column: 1.0} for node, column in columns.items()}
    output, passed = (sweep.copies[node] for node in task.results)
    terms = sweep.hessian([(output, 1.0)])
    results = [graph.node(term if a == b else 0.5 * term) for (a, b), term in terms.items()]
    cells = [(columns[a], columns[b]) for a, b in terms]
    return Task(graph, task.inputs, [*results, passed], cells=cells, exact=False)


def _by_columns(task: Task, wide: bool) -> Task:
    """The Jacobian by forward mode: whole if the inputs are few, else the column a row picks."""
    size = task.inputs
    if size <= WIDEST and size * sum(map(len, task.graph.nested())) <= _UNROLLED[0]:
        seeds = _unit_seeds(task)
    else:
        task.inputs, task.passes, task.transposed = size + 1, size, True
        choice = Term(task.graph, _inputs(task)[size])
        seeds = [[(choice == i).node] for i in range(size)]
    lines = _pushed(task, seeds, not wide and not task.passes)
    task.results[:-1] = chain.from_iterable(lines)
    return task


def _jacobian(task: Task, wide: bool) -> Task:
    """The Jacobian of the results or, if that takes too many nodes, the line that a row picks."""
    outputs, inputs = len(task.results) - 1, _inputs(task)
    if not task.graph.straight:
        if outputs > 1 and 2 * outputs >= task.inputs:
            return _by_columns(task, wide)
        if outputs == 1:
            task.results[:-1] = _slopes(task, 1, not wide)[0]
            return task
    elif outputs > 2 * task.inputs:
        # One pass for each input is less work. The gradient of dot(u, outputs) is linear in u,
        # and its Jacobian in u is the transpose of the one that we want.
        us = [task.graph.add(INPUT) for _ in range(outputs)]
        task.results[:-1] = [*us, task.graph.apply(ops.dot, (*us, *task.results[:-1]))]
        sweep, _ = _reversible(task, inputs, False)
        *us, mixture, passed = task.results
        task.results = [*sweep.gradient(mixture, [sweep.copies[x] for x in inputs]), passed]
        inputs, task.transposed, task.exact = us, True, False

    sweep, shared = _reversible(task, inputs, False)
    graph, start, (*roots, _) = task.graph, len(task.graph), task.results
    inputs = [sweep.copies[node] for node in inputs]
    allowance = max(_UNROLLED[0], _UNROLLED[1] * start) / max(len(roots), 1)
    lines: list[list[int]] = []
    # The slack lets a few dense lines pass among many sparse ones.
    while len(lines) < len(roots) and len(graph) - start <= allowance * len(lines) + start:
        lines.append(sweep.gradient(roots[len(lines)], inputs))
    if len(lines) == len(roots):
        transposed, task.transposed = task.transposed, False
        task.results[:-1] = chain.from_iterable(zip(*lines, strict=True) if transposed else lines)
    else:  # Too much code. Differentiate once instead, and let each vector lane choose its output.
        choice = Term(graph, graph.add(INPUT, (), task.inputs))
        for i, root in enumerate(roots):
            sweep.send(root, 1.0, choice == i)
        task.results[:-1] = sweep.gradient(None, inputs)
        task.inputs, task.passes = task.inputs + 1, len(roots)
    task.exact &= shared.exact
    return task
