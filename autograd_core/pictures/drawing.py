"""Turn a view of the graph into Graphviz's boxes and edges."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from autograd_core.pictures import folding, notation, style
from autograd_core.pictures.folding import Box, View
from autograd_core.pictures.picture import Picture
from autograd_core.pictures.style import GRAD, INK, MUTED, NAN, count, text
from autograd_core.pictures.trace import Node, first_nan
from autograd_core.tape import Tape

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


class Drawing:
    """Writes one view. In the SVG, box `n3` has the edges `n3-0`, `n3-1`... from its operands.

    Given `wrt`, the nodes hold the tangents of forward mode from there.
    """

    def __init__(
        self,
        nodes: list[Node],
        view: View,
        digits: int,
        focus: Node | None = None,
        wrt: Node | None = None,
    ) -> None:
        self.nodes, self.home, self.digits, self.focus = nodes, view.home, digits, focus
        self.wrt, self.word = wrt, "grad" if wrt is None else "tangent"
        self.ids = {box: f"n{i}" for i, box in enumerate(dict.fromkeys(self.home.values()))}
        self.nan = self._first_nan()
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
        self.stale = {self.home[node] for node in nodes if node.outdated}
        self.notes = [*view.notes, *self._warnings()]

    def picture(self, tape: Tape, direction: str | None) -> Picture:
        """The finished picture. `tape` is the one that the nodes were traced from."""
        return Picture(self.digraph(direction), self.description(), self._table(tape))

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

    def _table(self, tape: Tape) -> str:
        return tape.table([node.grad for node in self.nodes if node.value is not None])

    def _first_nan(self) -> tuple[Node, str] | None:
        return first_nan(self.nodes, forward_mode=self.wrt is not None)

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
        for alarm in self._alarms(box):
            look.update(color=NAN, fillcolor="#fdeaf5", penwidth="2.5")
            lines.append(text(alarm, NAN, 11, bold=True))
        rows = [f'<td colspan="2">{line}</td>' for line in lines]
        shown = list(self.outputs[box])
        rows.append(_row("value", self._span([node.data for node in shown]), INK))
        if values := [node for node in shown if node.value is not None]:
            rows.append(_row(self.word, self._grads(values), GRAD))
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
                made_by = [notation.op_name(node.value.rule)] if node.kind == "constant" else []
                return [node.name, *made_by]
            written = node.in_names(node.definition(), self.digits).text
            too_long = len(written) > _LONGEST_HEADING
            if node.binding is not None and (too_long or written == node.name):
                return [node.name]  # The explorer has named it after its expression or its op.
            return [node.name, "= " + (notation.op_name(node.value.rule) if too_long else written)]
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

    def _alarms(self, box: Box) -> list[str]:
        return [self.nan[1]] if self.nan is not None and self.home[self.nan[0]] is box else []

    def _grads(self, nodes: list[Node]) -> str:
        return self._span([node.grad for node in nodes])

    def _span(self, numbers: Sequence[float]) -> str:
        """A number, or the range of many."""
        real = [x for x in numbers if not math.isnan(x)]
        ends = [min(real), max(real)] if real else []
        digits = self.digits if len(numbers) == 1 else min(self.digits, 2)
        spans = [" … ".join(dict.fromkeys(style.number(x, digits) for x in ends))] if real else []
        return ", ".join(spans + ["NaN"] * (len(real) < len(numbers)))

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
                sender = node if self.wrt is None else operand
                look = {} if operand.value is None else self._slope(slopes[i], sender.live)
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
        top, bottom = (
            (notation.differential(self.nodes[-1].phrase()), "∂value")
            if self.wrt is None
            else ("∂value", notation.differential(self.wrt.phrase()))
        )
        legend += [text(f"{self.word} = {top} / {bottom}", GRAD, 10), *self._edge_legend()]
        return style.caption([gap.join(legend), *(text(note, MUTED, 10) for note in self.notes)])

    def _edge_legend(self) -> list[str]:
        return [
            text("edges: local derivative,", MUTED, 10),
            text("positive", style.POSITIVE, 10),
            text("negative", style.NEGATIVE, 10),
        ]


def _row(word: str, written: str, colour: str) -> str:
    label = text(f"{word} ", MUTED if colour == INK else colour, 9)
    return f'<td align="right">{label}</td><td align="left">{text(written, colour)}</td>'
