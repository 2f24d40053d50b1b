"""A graph with its steps in order: all that the page and the table are made from."""

from collections.abc import Iterator

from autograd_core.pictures import folding
from autograd_core.pictures.explorer import naming
from autograd_core.pictures.explorer.working import Working, Workings
from autograd_core.pictures.trace import Node, carry_forward

COMPUTE, SEED = -1, -2

Step = tuple[Node, int]
"""Carry a derivative along the edge of the node's operand at a position.

In place of a position, COMPUTE finds the node's value, and SEED sets its derivative to 1.
"""


class Walk:
    """Reverse mode, or else forward mode from `wrt`. It is a snapshot, which training leaves be."""

    def __init__(self, nodes: list[Node], wrt: Node | None, digits: int, quiz: bool) -> None:
        self.nodes, self.wrt, self.digits, self.quiz = nodes, wrt, digits, quiz
        self.paths = folding.scope_paths(nodes)
        self.scopes = naming.name_scopes(nodes, self.paths)
        self.operations = [node for node in nodes if node.operands]
        self.origins = naming.origins(self.operations, self.paths)
        naming.name_values(nodes, self.paths, self.origins, digits)
        workings = Workings(digits)
        self.precision: dict[Node, int] = {}
        self.workings: dict[Node, list[Working]] = {}
        for node in self.operations:
            numbers = node.numbers()
            self.precision[node] = workings.digits(node, numbers)
            self.workings[node] = workings.edges(node, numbers)
        if wrt is not None:
            carry_forward(nodes, wrt)
        self.steps = list(self._reverse() if wrt is None else self._forward(wrt))

    def _reverse(self) -> Iterator[Step]:
        """Back along the tape, which keeps the steps of each scope together."""
        for node in self.operations:
            yield node, COMPUTE
        yield self.nodes[-1], SEED
        for node in reversed(self.operations):
            for position, operand in enumerate(node.operands):
                if type(operand) is Node and operand.value is not None:
                    yield node, position

    def _forward(self, wrt: Node) -> Iterator[Step]:
        """Each tangent right after its value, from the operands that were computed from `wrt`."""
        yield wrt, SEED
        reached = {wrt}
        for node in self.operations:
            yield node, COMPUTE
            for position, operand, _ in node.edges():
                if operand in reached:
                    reached.add(node)
                    yield node, position
