"""Sort the operations into layers, to see where along the graph gradients vanish or explode."""

from collections import defaultdict
from typing import NamedTuple

from autograd_core.modes import Scope
from autograd_core.pictures import folding, style
from autograd_core.pictures.folding import Paths
from autograd_core.pictures.trace import Node


class Layer(NamedTuple):
    """Operations that are equally far from the inputs, in all samples."""

    name: str
    outputs: list[Node]
    weights: list[Node]


def layers(nodes: list[Node], paths: Paths) -> list[Layer]:
    """The scopes at the depth where most follow one another: layers or time steps, not samples.

    Where none do, each operation counts as a layer.
    """
    operations = [node for node in nodes if node.operands]
    tries = [
        _levels(
            operations, {x: paths[x.scope][depth] for x in operations if paths[x.scope][depth:]}
        )
        for depth in range(max(map(len, paths.values())))
    ]
    unit, level = max(tries, key=lambda found: _height(found[1]), default=({}, {}))
    if _height(level) < 2:
        unit, level = _levels(operations, {node: node for node in operations})
    names: dict[int, set[str]] = defaultdict(set)
    outputs: dict[int, dict[Node, None]] = defaultdict(dict)
    weights: dict[int, dict[Node, None]] = defaultdict(dict)
    for node in operations:
        own = unit.get(node)
        if isinstance(own, Scope):
            names[level[own]].add(style.printable(own.name))
        for source in node.sources:
            if source.kind == "weight" and own is not None:
                weights[level[own]][source] = None
            elif (behind := unit.get(source, own)) is not own and behind is not None:
                outputs[level[behind]][source] = None
    if nodes[-1] in unit:
        outputs[level[unit[nodes[-1]]]][nodes[-1]] = None
    return [
        Layer(
            folding.common_name(sorted(names[i])) if names[i] else f"depth {i}",
            list(outputs[i]),
            list(weights[i]),
        )
        for i in sorted(outputs)
    ]


def _levels(
    operations: list[Node], unit: dict[Node, Node | Scope]
) -> tuple[dict[Node, Node | Scope], dict[Node | Scope, int]]:
    """The units, and for each the most units on a path that ends in it."""
    level: dict[Node | Scope, int] = defaultdict(lambda: 1)
    passed: dict[Node, int] = {}  # By operations that are in no unit.
    for node in operations:
        own = unit.get(node)
        behind = 0
        for x in node.sources:
            if (other := unit.get(x)) is None:
                behind = max(behind, passed.get(x, 0))
            elif other is not own:
                behind = max(behind, level[other])
        if own is None:
            passed[node] = behind
        elif behind >= level[own]:
            level[own] = behind + 1
    return unit, level


def _height(level: dict[Node | Scope, int]) -> int:
    return max(level.values(), default=0)
