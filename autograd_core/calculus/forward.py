"""Forward mode: carry a tangent, the derivative along one direction, from operands to results.

It reads the same rules as the backward pass, in the other order. A tangent of None is a structural
zero: the number does not move, so it sends nothing, however steep the slope after it.
"""

from collections.abc import Callable, Sequence
from typing import Any

from autograd_core.calculus.reverse import Edge, Message, collect, masked, open_edges, sent
from autograd_core.op import Op
from autograd_core.tape import ancestors
from autograd_core.value import Value


def tangent(
    op: Op,
    operands: Sequence[Any],
    result: Any,
    directions: Sequence[Sequence[Any]],
    decide: Callable[[Any], Any],
) -> list[Any]:
    """The tangent of `result` along each direction, given as one tangent for each operand.

    The numbers may be floats, `Value`s or symbols. `decide` is as for `Reverse`. An edge whose cut
    it cannot decide sends 0 where it is cut, which an infinite slope further on turns into NaN:
    only a finite answer is then sure to be the eager one.
    """
    wanted = [any(t is not None for t in column) for column in zip(*directions, strict=True)]
    edges = open_edges(op, operands, result, wanted, decide)
    found = []
    for tangents in directions:
        messages = [
            sent(slope, tangents[i], True, cut)
            for i, slope, cut in edges
            if tangents[i] is not None
        ]
        found.append(masked(*collect(messages)) if messages else None)
    return found


def by_stored_slopes(ys: Sequence[Value], seeds: dict[int, float], since: int) -> list[float]:
    """The tangent of each of `ys`, from those of the inputs by serial, which start at `since`."""
    tangents = dict(seeds)
    for node in ancestors(ys, since):
        terms = [
            slope * tangents[operand.serial]
            for operand, slope in zip(node.operands, node.slopes, strict=True)
            if slope is not None and operand.serial in tangents
        ]
        if terms:
            tangents[node.serial] = sum(terms)
    return [tangents.get(y.serial, 0.0) for y in ys]


def by_rules(
    ys: Sequence[Value],
    seeds: dict[int, Any],
    since: int,
    edges_of: Callable[[Value, list[bool]], list[Edge]],
) -> list[Any]:
    """The same as a graph, to differentiate or replay. `edges_of` gives a node's `open_edges`."""
    moving: dict[int, Message] = {serial: (seed, True) for serial, seed in seeds.items()}
    for node in ancestors(ys, since):
        behind: list[Any] = [
            moving.get(x.serial) if isinstance(x, Value) else None for x in node.operands
        ]
        wanted = [message is not None for message in behind]
        if True in wanted and (edges := edges_of(node, wanted)):
            moving[node.serial] = collect(
                [sent(slope, behind[i][0], behind[i][1], cut) for i, slope, cut in edges]
            )
    return [masked(*moving[y.serial]) if y.serial in moving else 0.0 for y in ys]
