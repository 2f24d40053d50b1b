"""A snapshot of a tape, with everything that a picture says about each value."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from autograd_core import modes, ops
from autograd_core.backward import deltas
from autograd_core.modes import Scope
from autograd_core.pictures import notation, style
from autograd_core.pictures.formula import RESULT
from autograd_core.pictures.notation import Phrase, Template
from autograd_core.tape import Tape, outdated
from autograd_core.value import Datum, Value

# Nothing else tells an input from a weight, as both are leaves: x, x1, x[0], x_t, y, target...
_INPUT_LABEL = re.compile(r"(x|y|t|inputs?|targets?)(?![a-z])", re.IGNORECASE)


@dataclass(eq=False, slots=True)
class Node:
    """One value. Plain numbers that `dot` weighs are inputs, and get a node with no `value`."""

    name: str
    kind: str  # A key of `style.KINDS`.
    data: float
    value: Any = None
    grad: float = 0.0  # In forward mode, the tangent.
    operands: tuple[Node | float, ...] = ()
    sources: tuple[Node, ...] = ()  # The operands that are nodes.
    scope: Scope | None = None  # Of an operation. A leaf belongs to no scope.
    uses: int = 0
    live: bool = False  # Whether any path between here and where the pass starts is uncut.
    outdated: bool = False  # Whether an operand's `.data` has changed since this ran.
    binding: int | None = None  # Of a name that is an expression.

    def edges(self) -> list[tuple[int, Node, float | None]]:
        """For each operand that is a `Value`: its position, its node, and the slope unless cut."""
        slopes = self.value.slopes if self.operands else ()
        return [
            (i, operand, slopes[i])
            for i, operand in enumerate(self.operands)
            if isinstance(operand, Node) and operand.value is not None
        ]

    def phrase(self) -> Phrase:
        """The name, for use in a formula."""
        return (
            notation.label(self.name) if self.binding is None else Phrase(self.name, self.binding)
        )

    def definition(self) -> Template:
        """The operation that made this value."""
        return notation.definition(self.value.rule, len(self.operands))

    def numbers(self) -> list[float]:
        """What fills the slots of this operation's formulas: its operands, and then its result."""
        return [x if isinstance(x, float) else x.data for x in (*self.operands, self)]

    def in_names(self, template: Template, digits: int) -> Phrase:
        """One of this operation's formulas, such as "w × x"."""
        return template.fill(lambda slot: self._spell(slot, digits, named=True))

    def in_numbers(self, template: Template, digits: int) -> Phrase:
        """One of this operation's formulas, such as "2 × (−3)"."""
        return template.fill(lambda slot: self._spell(slot, digits, named=False))

    def _spell(self, slot: int, digits: int, named: bool) -> Phrase:
        x = self if slot == RESULT else self.operands[slot]
        if isinstance(x, float) or x.value is None:
            return notation.numeral(style.constant(x if isinstance(x, float) else x.data, digits))
        return x.phrase() if named else notation.numeral(style.number(x.data, digits))


def trace(tape: Tape, inputs: Iterable[Any] | None) -> list[Node]:
    """The nodes of a tape, operands first. Those without a label are named as the tape prints."""
    named_inputs = None if inputs is None else _serials(inputs)
    with modes.switched(detector=None):  # A picture is how one looks for the NaN.
        grads = deltas(tape[-1], tape)
    nodes: list[Node] = []
    node_of: dict[int, Node] = {}  # By serial.
    vectors: dict[tuple[float, ...], list[Node]] = {}
    for i, value in enumerate(tape):
        operands = [x if type(x) is float else node_of[x.serial] for x in value.operands]
        if value.rule is ops.dot:
            operands = _with_input_nodes(operands, vectors, nodes)
        sources = tuple([x for x in operands if type(x) is Node])
        for source in sources:
            source.uses += 1
        name = style.printable(value.label) if value.label else f"v{i}"
        node = node_of[value.serial] = Node(name, "operation", value.data, value, grads[i])
        if operands:
            node.operands, node.sources, node.scope = tuple(operands), sources, value.scope
            node.outdated = outdated(value)
        else:
            node.kind = _leaf_kind(value, named_inputs)
        nodes.append(node)
    _mark_live(nodes)
    return nodes


def carry_forward(nodes: list[Node], wrt: Node) -> None:
    """Forward mode: put in each node's `grad` its derivative with respect to the leaf `wrt`."""
    for node in nodes:
        node.live, node.grad = node is wrt, float(node is wrt)
        for _, operand, slope in node.edges():
            if operand.live and slope is not None:
                node.live = True
                node.grad += slope * operand.grad


def find(nodes: list[Node], wanted: Value | str, option: str) -> Node:
    """The node of that value, or the latest of that name."""
    name = style.printable(wanted) if isinstance(wanted, str) else None
    for node in reversed(nodes):
        if node.value is not None and (node.value is wanted or node.name == name):
            return node
    raise ValueError(
        f"{option} must be a value that the root depends on, or its name; got {wanted!r:.80}"
    )


def first_nan(nodes: list[Node], forward_mode: bool = False) -> tuple[Node, str] | None:
    """Where NaN first appears, in a value or else a derivative. One that does harm comes first."""
    values = [(node, "first NaN") for node in nodes if math.isnan(node.data)]
    order, word = (nodes, "tangent") if forward_mode else (nodes[::-1], "grad")
    grads = [(node, f"first NaN {word}") for node in order if math.isnan(node.grad)]
    return min(values + grads, key=lambda found: not found[0].live, default=None)


def _serials(inputs: Iterable[Any]) -> set[int]:
    values = [inputs] if isinstance(inputs, Value) else list(inputs)
    for value in values:
        if not isinstance(value, Value):
            raise TypeError(f"inputs must be a flat sequence of Values, but holds {value!r:.60}")
    return {value.serial for value in values}


def _leaf_kind(value: Value, inputs: set[int] | None) -> str:
    if value.op:  # From detach or no_grad.
        return "constant"
    is_input = _INPUT_LABEL.match(value.label) if inputs is None else value.serial in inputs
    return "input" if is_input or isinstance(value, Datum) else "weight"


def _with_input_nodes(
    operands: list[Any], vectors: dict[tuple[float, ...], list[Node]], nodes: list[Node]
) -> list[Any]:
    """Swap plain numbers for nodes, which all the neurons that weigh the same numbers share."""
    numbers = tuple([x for x in operands if type(x) is float])
    if numbers not in vectors:
        vectors[numbers] = [Node("input", "input", x) for x in numbers]
        nodes += vectors[numbers]
    fresh = iter(vectors[numbers])
    return [next(fresh) if type(x) is float else x for x in operands]


def _mark_live(nodes: list[Node]) -> None:
    """A gradient shows that a node is live. Only where it is 0 do the edges have to tell."""
    dormant = {node for node in nodes if node.grad == 0}
    for node in reversed(nodes):
        node.live = node not in dormant
        if node.live and not dormant.isdisjoint(node.sources):
            dormant -= {operand for _, operand, slope in node.edges() if slope is not None}
