"""Copy a graph without the nodes, variables and arrays that its results do not need."""

from collections import defaultdict

from autograd_core import ops
from autograd_core.compiler.graph import (
    DYADS,
    ELEMENT,
    GOING,
    LOOP,
    PRODUCT,
    SCATTER,
    TRIP,
    Graph,
    Kind,
    Loop,
    LoopBuilder,
)
from autograd_core.compiler.passes.flow import Flow, Marks

_LONG_SUM = 16


def prune(old: Graph, new: Graph, roots: list[int], long_sums: bool = True) -> list[int]:
    """Copy what the roots need into `new`. Returns the copy of each node, or -1.

    With `long_sums`, a long sum takes in each term as soon as it exists. The terms then need not
    be kept, and the additions join the rolled loop that makes them.
    """
    effects = [*old.nodes(SCATTER), *old.nodes(DYADS)]
    marks = {old: old.needed([*roots, *effects])} if old.plain else Flow(old).before(roots)
    return _copy(old, new, marks, {}, long_sums)


def _copy(
    old: Graph,
    new: Graph,
    marks: Marks | dict[Graph, list[bool]],
    given: dict[int, int],
    long_sums: bool,
) -> list[int]:
    needed, kinds = marks[old], old.kinds
    awaited: dict[int, list[int]] = defaultdict(list)
    running: dict[int, int] = {}
    for node in old.nodes(ops.total) if long_sums else ():
        if needed[node] and len(old.operands[node]) > _LONG_SUM:
            running[node] = new.constant(0.0)
            for term in old.operands[node]:
                awaited[term].append(node)

    copies = [-1] * len(old)
    loops: dict[int, tuple[LoopBuilder, list[tuple[int, int]]]] = {}
    for node, kind in enumerate(kinds):
        operands = old.operands[node]
        # A product keeps all its entries.
        if not (
            needed[node]
            or (kind is ELEMENT and kinds[operands[0]] is PRODUCT and needed[operands[0]])
        ):
            continue
        if not isinstance(kind, Kind):
            behind = tuple([copies[operand] for operand in operands])
            copies[node] = running[node] if node in running else new.apply(kind, behind)
        elif node in given:
            copies[node] = given[node]
        elif kind is LOOP:
            firsts = [copies[operand] for operand in operands]
            loops[node] = _copy_loop(old.details[node], new, firsts, marks, long_sums)
        elif kind is ELEMENT and operands[0] in loops:
            builder, places = loops[operands[0]]
            variable, lane = places[old.details[node]]
            copies[node] = lane if variable < 0 else builder.result(variable, lane)
        else:
            copies[node] = new.copy_node(old, node, copies)
        for total in awaited.get(node, ()):
            running[total] = new.apply(ops.add, (running[total], copies[node]))
    return copies


def _copy_loop(
    loop: Loop, new: Graph, firsts: list[int], marks: Marks | dict[Graph, list[bool]], long: bool
) -> tuple[LoopBuilder, list[tuple[int, int]]]:
    """Returns each result's variable and lane or, if it never changes, -1 and its node."""
    builder = LoopBuilder(new, firsts[TRIP], firsts[GOING], loop.most)
    needed, carried = marks[loop.body], {TRIP, GOING, *loop.carried}
    given = {loop.variables[TRIP]: builder.trip, loop.variables[GOING]: builder.going}
    steady: dict[tuple[int, ...], int] = {}
    places: list[tuple[int, int]] = []
    for i, (variable, span) in enumerate(zip(loop.variables, loop.spans, strict=True)):
        own = tuple(firsts[span.start : span.stop])
        if needed[variable] and variable not in given:
            if i not in carried and own not in steady:
                steady[own] = builder.fixed(*own) if len(own) == 1 else builder.variable(*own)
            given[variable] = builder.variable(*own) if i in carried else steady[own]
        changes = i in carried and variable in given
        places += [(given[variable], lane) if changes else (-1, x) for lane, x in enumerate(own)]
    copies = _copy(loop.body, builder.body, marks, given, long)
    for i in carried - {TRIP}:
        if needed[loop.variables[i]]:
            builder.update(given[loop.variables[i]], copies[loop.nexts[i]])
    builder.tangents = {given.get(loop.variables[i], -1) for i in loop.tangents}
    builder.plain = {given.get(loop.variables[i], -1) for i in loop.plain}
    builder.finish()
    return builder, places
