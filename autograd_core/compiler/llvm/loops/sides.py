"""Find the sides of choices that cost so much that a branch around them pays.

A graph computes both sides and picks one. A branch saves a side whenever no lane takes it, and
costs about `_WRONG_GUESS` instructions each time that the processor guesses it wrong.
"""

from collections.abc import Sequence
from typing import NamedTuple

from autograd_core import ops
from autograd_core.compiler.graph import READ, Loop
from autograd_core.op import Op

_WRONG_GUESS = 80
_COSTS: dict[object, int] = {ops.divide: 8, ops.sqrt: 12, ops.floor: 1}  # In simple instructions.
_CALL = 80


class Side(NamedTuple):
    """Some `where` nodes of one condition, and the nodes that serve only their operand `place`."""

    condition: int
    choices: list[int]
    place: int
    nodes: list[int]


class Sides:
    """Those of one loop's body."""

    def __init__(self, loop: Loop) -> None:
        self._body = body = loop.body
        self._uses = [0] * len(body)
        for operands in *body.operands, loop.nexts:
            for operand in operands:
                self._uses[operand] += 1

    def grouped(self, nodes: Sequence[int], registers: int) -> list[int | Side]:
        """The nodes in an order to write them in, with each dear side as one item.

        An op takes an instruction for each of so many `registers`.
        """
        free, found = set(nodes), dict[int, Side]()
        for choices in self._choices(nodes):
            if free.issuperset(choices):
                side = max([self._side(choices, place, free) for place in (1, 2)], key=self._cost)
                if side.nodes and self._cost(side) * registers >= _WRONG_GUESS:
                    found[choices[-1]] = side
                    free.difference_update(choices, side.nodes)
        return [found.get(node, node) for node in nodes if node in free or node in found]

    def _choices(self, nodes: Sequence[int]) -> list[list[int]]:
        """The `where` nodes, in groups that can wait for their last one. The latest comes first."""
        body, groups = self._body, list[list[int]]()
        growing: dict[int, list[int]] = {}  # By condition.
        for node in nodes:
            for operand in body.operands[node]:
                if body.kinds[operand] is ops.where:
                    condition = body.operands[operand][0]
                    if operand in growing.get(condition, ()):
                        del growing[condition]
            if body.kinds[node] is ops.where:
                group = growing.setdefault(body.operands[node][0], [])
                if not group:
                    groups.append(group)
                group.append(node)
        return sorted(groups, key=lambda group: -group[-1])

    def _side(self, choices: list[int], place: int, free: set[int]) -> Side:
        body, own = self._body, []
        uses: dict[int, int] = {}
        wanted = [body.operands[choice][place] for choice in choices]
        for node in wanted:
            uses[node] = uses.get(node, 0) + 1
            pure = isinstance(body.kinds[node], Op) or body.kinds[node] is READ
            if pure and node in free and uses[node] == self._uses[node]:
                own.append(node)
                wanted += body.operands[node]
        return Side(body.operands[choices[0]][0], choices, place, sorted(own))

    def _cost(self, side: Side) -> int:
        return len(side.choices) + sum(cost(self._body.kinds[node]) for node in side.nodes)


def cost(kind: object) -> int:
    """Roughly how many simple instructions a node is worth."""
    calls = isinstance(kind, Op) and (kind.libm or kind.scipy or not kind.builtin)
    return _COSTS.get(kind, _CALL if calls else 1)
