"""The steps as plain text, for terminals."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

from autograd_core.pictures import notation, style
from autograd_core.pictures.explorer.walk import COMPUTE, SEED, Walk
from autograd_core.pictures.notation import Phrase, Slot, differential
from autograd_core.pictures.trace import Node

_WIDEST = 80  # Characters, past which a cell no longer widens its column.

Row = tuple[str, str, str, str, str]


def table(walk: Walk, spelling: Callable[[str], str], most: int | None = None) -> str:
    """The first `most` steps, or all of them, with each cell passed through `spelling`."""
    writer = _Writer(walk)
    rows = [("step", "pass", "where", "what happens", f"{writer.word} so far")]
    rows += [row for step in islice(writer.steps(), most) for row in step]
    spell = cache(spelling)
    cells = [[spell(x) for i, x in enumerate(row) if i != 2 or walk.scopes] for row in rows]
    widths = [min(_WIDEST, max(map(len, column))) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells]
    if most is not None and len(walk.steps) > most:
        lines.append(f"... {len(walk.steps) - most:,} more steps, which print() shows")
    return "\n".join(lines)


class _Writer:
    def __init__(self, walk: Walk) -> None:
        self.walk = walk
        self.word = "grad" if walk.wrt is None else "tangent"
        self.sums: dict[Node, float] = defaultdict(float)
        self.waiting = Counter(self._ends(*step)[1] for step in walk.steps if step[1] >= 0)

    def steps(self) -> Iterator[list[Row]]:
        """The rows of each step."""
        for i, (node, position) in enumerate(self.walk.steps, 1):
            if position == COMPUTE:
                lines, total = [self._definition(node)], ""
            elif position == SEED:
                itself = differential(node.phrase())
                lines = [f"{self.word}({node.name}) = {itself}/{itself} = 1"]
                total = f"{node.name}: 1"
            else:
                lines, total = self._edge(node, position)
            phase = "backward" if self.walk.wrt is None and position != COMPUTE else "forward"
            leads = [(str(i), phase, self._place(node)), ("", "", "")]
            yield [
                (*leads[j], line, total if j == len(lines) - 1 else "")
                for j, line in enumerate(lines)
            ]

    def _place(self, node: Node) -> str:
        names, origin = self.walk.scopes, self.walk.origins.get(node)
        inside = " / ".join(names[scope] for scope in self.walk.paths[node.scope])
        return inside if inside or origin is None else f"after {names[origin]}"

    def _ends(self, node: Node, position: int) -> tuple[Node, Node]:
        """The sender and the receiver of an edge."""
        operand = node.operands[position]
        assert isinstance(operand, Node)
        return (node, operand) if self.walk.wrt is None else (operand, node)

    def _definition(self, node: Node) -> str:
        written = node.definition()
        names = node.in_names(written, self.walk.digits)
        numbers = node.in_numbers(written, self.walk.precision[node])
        subject = Phrase(node.name, notation.ATOM) if node.binding is None else node.phrase()
        return _equation(subject, names, numbers, self._numeral(node.data))

    def _edge(self, node: Node, position: int) -> tuple[list[str], str]:
        sender, receiver = self._ends(node, position)
        slope, subject = node.value.slopes[position], f"{self.word}({receiver.name})"
        operand = receiver if sender is node else sender
        derivative = f"{differential(node.phrase())}/{differential(operand.phrase())}"
        upstream = f"{self.word}({sender.name})"
        if self.walk.quiz:
            return [f"{subject} += {derivative} × {upstream}"], f"{receiver.name}: ____"
        forms, digits = self.walk.workings[node][position]
        stages = [node.in_names(form, self.walk.digits) for form in forms]
        stages += [node.in_numbers(form, digits) for form in forms[-1:]]
        lead = f"From {sender.name} to {receiver.name}: "
        if slope is None:
            op = notation.op_name(node.value.rule)
            reason = ", that is ".join(dict.fromkeys(stage.text for stage in stages))
            lines = [f"{lead}this edge is cut, as {reason or f'{op} gives it no slope'}"]
        elif not sender.live:
            lines = [f"{lead}every path through {sender.name} is cut, so it sends nothing"]
        else:
            self.sums[receiver] += slope * sender.grad
            local, sent = self._numeral(slope), self._numeral(slope * sender.grad)
            later = Slot(0, notation.SIGN, "later").hold(self._numeral(sender.grad))
            product = f"{derivative} × {upstream} = {local.text} × {later} = {sent.text}"
            cause = f", as {node.name} is NaN" * (math.isnan(node.data) and not forms)
            lines = [
                f"{derivative} = {_equation(*stages, local)}{cause}",
                f"{subject} += {product}",
            ]
        self.waiting[receiver] -= 1
        # The finished sum is the engine's own, which may have added the terms in another order.
        total = self.sums[receiver] if self.waiting[receiver] else receiver.grad
        return lines, f"{receiver.name}: {self._numeral(total).text}"

    def _numeral(self, x: float) -> Phrase:
        return notation.numeral(style.number(x, self.walk.digits))


def _equation(*stages: Phrase) -> str:
    """Equal things in a row, each once. A test goes in brackets, between the equals signs."""
    return " = ".join(dict.fromkeys(map(Slot(0, notation.SUM).hold, stages)))
