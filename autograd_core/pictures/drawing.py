"""`draw`: turn a view of the graph into Graphviz's boxes and edges."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from autograd_core.pictures import folding, formula, style
from autograd_core.pictures.folding import Box, View
from autograd_core.pictures.picture import Picture
from autograd_core.pictures.style import GRAD, INK, MUTED, NAN, count, text
from autograd_core.pictures.trace import Node, first_nan, trace
from autograd_core.tape import Tape, outdated
from autograd_core.value import Value

_LONGEST_HEADING = 22  # Characters, past which a box names its op without the operands.
_PARALLEL = 4  # Edges between two boxes, or constants into one, past which they are drawn as one.
_WIDEST = 12  # Boxes from left to right, past which a picture reads better from top to bottom.
_FRAME = {
    "labeljust": "r",
    "labelloc": "t",
    "margin": "7",
    "style": "filled,rounded",
    "color": "#d9dee4",
    "fillcolor": "#f5f7f9",
}


def draw(
    root: Value,
    *,
    inputs: Iterable[Value] | None = None,
    depth: int | None = None,
    focus: Value | str | None = None,
    fold: bool = True,
    direction: str | None = None,
    digits: int = 4,
) -> Picture:
    """Draw the graph behind `root`, with each value, gradient and local derivative.

    The gradients are those of `root`, whether or not `backward` has run, and no `.grad` changes.
    Large graphs fold. `depth` sets how many levels of `scope` are open, `focus` (a value or its
    name) shows one value's surroundings, and `fold=False` stacks and skips nothing.

    Leaves are drawn as weights, except for `inputs`: by default, those labelled x, y, t, input or
    target, with or without an index. `direction` is "LR" or "TB".
    """
    check_options(root, direction, digits)
    if depth is not None:
        _check_whole("depth", depth, 0, math.inf)
    if focus is not None and (depth is not None or not fold):
        raise ValueError("focus chooses its own folds, so it cannot go with depth or fold=False")
    tape = Tape(root)
    if not fold and depth is None:
        folding.check_flat(len(tape), "Leave fold=True, or give depth or focus")
    nodes = trace(tape, inputs)
    centre = None if focus is None else _find(nodes, focus)
    if centre is not None:
        view = folding.focused(nodes, centre)
    elif fold:
        view = folding.folded(nodes, depth)
    else:
        view = folding.unfolded(nodes, depth, "Leave fold=True, or give a smaller depth")
    drawing = Drawing(nodes, view, digits, centre)
    table = tape.table([node.grad for node in nodes if node.value is not None])
    return Picture(drawing.digraph(direction), drawing.description(), table)


def check_options(root: object, direction: str | None, digits: int) -> None:
    """Refuse bad arguments that `draw` and `explain` share."""
    if not isinstance(root, Value):
        raise TypeError(
            f"a picture needs one Value, such as a loss; got {type(root).__name__}: {root!r:.60}"
        )
    if direction not in (None, "LR", "TB"):
        raise ValueError(f'direction must be "LR" or "TB", got {direction!r}')
    _check_whole("digits", digits, 1, 17)


def _check_whole(name: str, number: Any, least: float, most: float) -> None:
    if not isinstance(number, Integral):
        raise TypeError(f"{name} must be a whole number, got {number!r:.60}")
    if not least <= int(number) <= most:
        raise ValueError(f"{name} must be from {least} to {style.number(most)}, got {number}")


def _find(nodes: list[Node], focus: Value | str) -> Node:
    """The node of that value, or the latest of that name."""
    for node in reversed(nodes):
        if node.name == style.printable(focus) if isinstance(focus, str) else node.value is focus:
            return node
    raise ValueError(f"focus must be a value that the root depends on, or its name; got {focus!r}")


class Drawing:
    """Writes one view. In the SVG, box `n3` has the edges `n3-0`, `n3-1`... from its operands.

    `room` is the number of characters to leave for a node's gradient, where it will be rewritten.
    """

    def __init__(
        self,
        nodes: list[Node],
        view: View,
        digits: int,
        focus: Node | None = None,
        room: Mapping[Node, int] | None = None,
    ) -> None:
        self.nodes, self.home, self.digits, self.focus = nodes, view.home, digits, focus
        self.room = room or {}
        self.ids = {box: f"n{i}" for i, box in enumerate(dict.fromkeys(self.home.values()))}
        self.nan = first_nan(nodes)
        # For each box, the boxes that feed it, and the values that leave it.
        self.feeders: dict[Box, dict[Box, int]] = {box: Counter() for box in self.ids}
        self.outputs: dict[Box, dict[Node, None]] = {box: {} for box in self.ids}
        self.outputs[self.home[nodes[-1]]][nodes[-1]] = None
        for node, box in self.home.items():
            for source in node.sources:
                if (behind := self.home[source]) is not box:
                    self.feeders[box][behind] += 1
                    self.outputs[behind][source] = None
        self.users = Counter(feeder for feeders in self.feeders.values() for feeder in feeders)
        self.stale = {self.home[node] for node in nodes if node.operands and outdated(node.value)}
        self.notes = [*view.notes, *self._warnings()]

    def description(self) -> str:
        """The picture in words."""
        values = count(sum(node.value is not None for node in self.nodes), "value")
        return " ".join([f"The graph of {self.nodes[-1].name}, with {values}.", *self.notes])

    def digraph(self, direction: str | None) -> Any:
        """The `graphviz.Digraph`."""
        graph = style.canvas(rankdir=direction or self._direction(), nodesep="0.16", newrank="true")
        # Edges into folded boxes have no labels to hold the columns apart.
        graph.graph_attr["ranksep"] = "0.22" if len(self.ids) == len(self.nodes) else "0.32"
        graph.graph_attr["label"] = self._caption()
        self._add_boxes(graph)
        for box in self.ids:
            self._add_edges(graph, box)
        return graph

    def _direction(self) -> str:
        column: dict[Box, int] = {}
        for box in sorted(self.ids, key=lambda box: getattr(box.nodes[-1].value, "serial", 0)):
            column[box] = 1 + max((column.get(x, 1) for x in self.feeders[box]), default=0)
        return "LR" if max(column.values()) <= _WIDEST else "TB"

    # Boxes

    def _add_boxes(self, graph: Any) -> None:
        """Each open scope is a frame. Frames do not nest, as edges would have to go round them."""
        frames = {box: box.frames for box in self.ids}
        # A leaf joins the frame of its only user, if that has a column for it.
        for box, feeders in self.feeders.items():
            if any(feeder.parts and feeder.frames == box.frames for feeder in feeders):
                own = [x for x in feeders if not x.parts and self.users[x] == 1]
                frames.update(dict.fromkeys(own, box.frames))
        members = defaultdict(list)
        for box, around in frames.items():
            members[around].append(box)
        for box in members.pop((), []):
            self._add_box(graph, box)
        # One scope around all the others tells nothing apart.
        lone = len({scope for around in members for scope in around[0]}) == 1
        for around, boxes in members.items():
            title = folding.frame_title(around[lone:] or around)
            with graph.subgraph(name=f"cluster_{self.ids[boxes[0]]}") as cluster:
                cluster.attr(label=style.table([f"<td>{text(title, MUTED, 11)}</td>"]), **_FRAME)
                for box in boxes:
                    self._add_box(cluster, box)

    def _add_box(self, graph: Any, box: Box) -> None:
        look = dict(style.KINDS["operation" if box.parts else box.nodes[0].kind])
        if len(box.nodes) > 1:
            look.update(shape="box3d", style="filled", margin="0.11,0.08")
        heading, *details = self._headings(box)
        lines = [text(heading, bold=True), *(text(line, size=11) for line in details)]
        if box in self.stale:
            lines.append(text("older data", style.NEGATIVE, 10))
        if self.focus is not None and self.home[self.focus] is box:
            look.update(color=INK, penwidth="2.5")
        if self.nan is not None and self.home[self.nan[0]] is box:
            look.update(color=NAN, fillcolor="#fdeaf5", penwidth="2.5")
            lines.append(text(self.nan[1], NAN, 11, bold=True))
        rows = [f'<td colspan="2">{line}</td>' for line in lines]
        shown = list(self.outputs[box])
        rows.append(self._row("value", [node.data for node in shown], INK))
        if grads := [node.grad for node in shown if node.value is not None]:
            rows.append(self._row("grad", grads, GRAD, self.room.get(box.nodes[0], 0)))
        name = self.ids[box]
        graph.node(name, style.table(rows), id=name, **look)
        if constants := self._constants(box):
            # An unseen cluster keeps them beside their operation.
            with graph.subgraph(name=f"cluster_{name}c") as pair:
                pair.attr(style="invis", label="", margin="0")
                pair.node(name)
                label = style.table([f"<td>{text(constants, MUTED, 11)}</td>"])
                pair.node(f"{name}c", label, id=f"{name}c", **style.KINDS["constant"])

    def _headings(self, box: Box) -> list[str]:
        """A box's title, and lines in smaller type."""
        node = box.nodes[-1]
        if len(box.nodes) == 1:
            if not node.operands:
                made_by = [formula.op_name(node.value.rule)] if node.kind == "constant" else []
                return [node.name, *made_by]
            written = formula.definition(node).in_names(self.digits)
            if len(written) > _LONGEST_HEADING:
                written = formula.op_name(node.value.rule)
            return [node.name, "= " + written]
        if not box.parts:
            kinds = Counter(node.kind for node in box.nodes)
            return [", ".join(count(n, kind) for kind, n in kinds.items())]
        operations = sum(bool(node.operands) for node in box.nodes)
        parts = folding.tally(box.parts)
        size = [count(operations, "op")] * (len(parts) > 1 or operations > box.parts.total())
        lines = [*parts, *size] if len(parts) == 1 else [*size, *parts]
        (first, *others) = self.outputs[box]
        if not others and first.value.label:
            lines.append(f"out: {first.name}")
        return lines

    def _row(self, word: str, numbers: Sequence[float], colour: str, room: int = 0) -> str:
        """A word and its number, or the range of many."""
        real = [x for x in numbers if not math.isnan(x)]
        ends = [min(real), max(real)] if real else []
        digits = self.digits if len(numbers) == 1 else min(self.digits, 2)
        spans = [" … ".join(dict.fromkeys(style.number(x, digits) for x in ends))] if real else []
        written = ", ".join(spans + ["NaN"] * (len(real) < len(numbers)))
        label = text(f"{word} ", MUTED if colour == INK else colour, 9)
        return (
            f'<td align="right">{label}</td>'
            f'<td align="left" width="{round(6.6 * room)}">{text(written, colour)}</td>'
        )

    def _constants(self, box: Box) -> str:
        """The plain numbers of a lone operation. Graphviz can route only one box beside it."""
        operands = box.nodes[0].operands if len(box.nodes) == 1 else ()
        numbers = [x for x in operands if isinstance(x, float)]
        if len(numbers) > _PARALLEL:
            return count(len(numbers), "constant")
        return ", ".join(style.constant(x, self.digits) for x in numbers)

    # Edges

    def _add_edges(self, graph: Any, box: Box) -> None:
        """An edge that is one local derivative carries it. Any other is grey."""
        name, node = self.ids[box], box.nodes[0]
        single = {
            feeder
            for feeder, edges in self.feeders[box].items()
            if len(box.nodes) == len(self.outputs[feeder]) == 1 and edges <= _PARALLEL
        }
        for feeder, edges in self.feeders[box].items():
            if feeder not in single:
                graph.edge(
                    self.ids[feeder],
                    name,
                    penwidth="2.2" if edges > 1 else "1",
                    weight=self._pull(feeder),
                )
        slopes = node.value.slopes if single else ()
        for i, operand in enumerate(node.operands):
            if isinstance(operand, Node) and self.home[operand] in single:
                look = {} if operand.value is None else self._slope(slopes[i], node.live)
                tail = self.home[operand]
                graph.edge(self.ids[tail], name, id=f"{name}-{i}", weight=self._pull(tail), **look)
        if self._constants(box):
            graph.edge(f"{name}c", name, id=f"{name}-c", minlen="0")

    def _pull(self, tail: Box) -> str:
        """The weight of an edge in the layout, which keeps chains of operations straight."""
        return "1" if not tail.parts else "8" if self.users[tail] == 1 else "2"

    def _slope(self, slope: float | None, live: bool) -> dict[str, str]:
        if slope is None:
            return {"label": " cut ", "style": "dashed", "color": MUTED, "fontcolor": MUTED}
        look = {"label": f" {style.number(slope, self.digits)} ", **style.stroke(slope)}
        return look if live else {**look, "color": style.FAINT, "fontcolor": MUTED}

    # The caption

    def _warnings(self) -> Iterable[str]:
        if self.nan is not None and len(self.home[self.nan[0]].nodes) > 1:
            yield f"See the {self.nan[1]} with focus={self.nan[0].name!r}."
        if self.stale:
            yield (
                "Older data: an operand's .data has changed since this ran. "
                "Slopes and gradients are from before the change."
            )

    def _caption(self) -> str:
        kinds = {node.kind for node in self.nodes}
        if any(map(self._constants, self.ids)):
            kinds.add("constant")
        gap = text("\N{EM SPACE}", size=10)
        legend = [
            text("■ ", look["color"] if kind != "constant" else "#cbd2d9", 10)
            + text(kind, MUTED, 10)
            for kind, look in style.KINDS.items()
            if kind in kinds - {"operation"}
        ]
        legend += [
            text(f"grad = ∂{self.nodes[-1].name} / ∂value", GRAD, 10),
            text("edges: local derivative,", MUTED, 10),
            text("positive", style.POSITIVE, 10),
            text("negative", style.NEGATIVE, 10),
        ]
        return style.caption([gap.join(legend), *(text(note, MUTED, 10) for note in self.notes)])
