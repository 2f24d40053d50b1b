"""The forward and backward passes as a list of steps, each in words, formulas and numbers."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from autograd_core.pictures import formula, style
from autograd_core.pictures.trace import Node


class Line(NamedTuple):
    """An equation: its subject, its rule in names, the same in numbers, and the outcome."""

    subject: str
    rule: str
    numbers: str
    result: str

    def __str__(self) -> str:
        return f"{self.subject} " + " = ".join(dict.fromkeys(filter(None, self[1:])))


@dataclass
class Step:
    """Forward, computing `node`. Backward, sending its gradient to `operand`, or seeding it."""

    phase: str
    title: str
    node: Node
    lines: list[Line]
    remark: str = ""
    operand: Node | None = None
    position: int = 0  # Of the operand, among the node's.
    sent: float | None = None  # None where the edge is cut or dead.
    grad: float = 0.0  # The operand's gradient so far.


def steps(nodes: list[Node], digits: int) -> list[Step]:
    """One step for each operation, one to seed the root's gradient, and one for each edge."""
    root = nodes[-1]
    seed = Line(f"grad({root.name}) =", f"∂{root.name}/∂{root.name}", "", "1")
    remark = "The backward pass starts at the root, whose derivative with respect to itself is 1."
    return [
        *(_forward(node, digits) for node in nodes if node.operands),
        Step("backward", f"Start at {root.name}", root, [seed], remark, grad=1.0),
        *_backward(root, digits),
    ]


def tell_apart(nodes: list[Node]) -> None:
    """Number the values that share a name, so that a formula means one thing: h#1, h#2."""
    named = [node for node in nodes if node.value is not None]
    totals, seen = Counter(node.name for node in named), Counter[str]()
    for node in named:
        if totals[node.name] > 1:
            seen[node.name] += 1
            node.name += f"#{seen[node.name]}"


def _forward(node: Node, digits: int) -> Step:
    rule = formula.definition(node)
    result = style.number(node.data, digits)
    line = Line(f"{node.name} =", rule.in_names(digits), rule.in_numbers(digits), result)
    return Step("forward", f"Compute {node.name}", node, [line])


def _backward(root: Node, digits: int) -> Iterator[Step]:
    """The edges in the order in which `backward` takes them, so that the sums round alike."""
    grads: dict[Node, float] = defaultdict(float, {root: 1.0})
    heard = Counter[Node]()
    ready = [root]
    for node in ready:
        partials = formula.partials(node) if node.operands else []
        for position, operand, slope in node.edges():
            step = Step("backward", f"From {node.name} back to {operand.name}", node, [])
            step.operand, step.position = operand, position
            if slope is None:
                step.remark = f"This edge is cut, so {node.name} sends nothing along it."
            elif not node.live:
                step.remark = (
                    f"Every path from {node.name} to the root is cut, so it sends nothing."
                )
            else:
                step.sent = slope * grads[node]
                step.lines = _chain_rule(node, operand, partials[position], slope, grads, digits)
                step.remark = _caveat(node, operand, partials[position], slope)
                grads[operand] += step.sent
            step.grad = grads[operand]
            yield step
            heard[operand] += 1
            if heard[operand] == operand.uses:
                ready.append(operand)


def _chain_rule(
    node: Node,
    operand: Node,
    partial: formula.Formula | None,
    slope: float,
    grads: dict[Node, float],
    digits: int,
) -> list[Line]:
    derivative = f"∂{node.name}/∂{operand.name}"
    working = (
        ("", "") if partial is None else (partial.in_names(digits), partial.in_numbers(digits))
    )
    local, upstream = style.number(slope, digits), style.number(grads[node], digits)
    product = f"{local} × " + (f"({upstream})" if grads[node] < 0 else upstream)
    sent = style.number(slope * grads[node], digits)
    return [
        Line(f"{derivative} =", *working, local),
        Line(f"grad({operand.name}) +=", f"{derivative} × grad({node.name})", product, sent),
    ]


def _caveat(node: Node, operand: Node, partial: formula.Formula | None, slope: float) -> str:
    if partial is not None and math.isnan(slope) and not math.isnan(partial.number):
        return f"{node.name} is NaN, so the formula does not hold and its slope is NaN too."
    if node.sources.count(operand) > 1:
        return f"{node.name} uses {operand.name} more than once, and each use has its own edge."
    return ""
