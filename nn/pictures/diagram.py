"""`draw`: the classic diagram of a network, with circles for neurons and lines for weights."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any

import autograd_core as ac
from autograd_core import Value
from nn.layers import Layer, Neuron, Sequential
from nn.module import Module
from nn.support import checks

style = ac.pictures.style

_TALLEST = 8  # Neurons in a column, past which its middle is left out.
_LABELLED = 12  # Connections between two columns, past which their weights are not written.
_COLUMN, _ROW, _DIAMETER = 260, 100, 74  # Points.

Place = tuple[int, int]  # A column, where 0 is the inputs, and an index within it.


def draw(
    model: Module | Sequence[Module], loss: Value | None = None, *, digits: int = 3
) -> ac.Picture:
    """Draw a neuron, a layer, an `MLP`, or a list of layers that feed each other.

    Given `loss`, the loss of one sample, each neuron also shows its activation `a` and its error
    term `δ`, the derivative of the loss with respect to its weighted sum. No `.grad` changes.
    """
    diagram = _Diagram(_layers(model), loss, checks.count("digits", digits))
    sizes = "-".join(map(str, diagram.sizes))
    return ac.Picture(diagram.digraph(), f"A {sizes} network.", diagram.table())


def _layers(model: Any) -> list[Layer | Neuron]:
    if isinstance(model, (Layer, Neuron)):
        return [model]
    parts = model.layers if isinstance(model, Sequential) else model
    if not isinstance(parts, (list, tuple)) or not parts:
        raise TypeError(
            f"nn.draw shows neurons and layers that feed each other, but found {model!r:.60}. "
            "Pass a list of the model's layers, or draw any model's loss with ac.draw"
        )
    return [layer for part in parts for layer in _layers(part)]


def _signals(neurons: dict[Place, Neuron], loss: Value) -> dict[Place, dict[str, float]]:
    """What one sample did at each place. A neuron is found in the graph by its weights."""
    if not isinstance(loss, Value):
        raise TypeError(f"loss must be the Value of one sample's loss, got {loss!r:.60}")
    uses = defaultdict(list)
    outputs: dict[ac.Scope, Value] = {}  # The last value that each scope made.
    for value in ac.Tape(loss):
        for operand in value.operands:
            if isinstance(operand, Value):
                uses[operand].append(value)
        scope = value.scope
        while scope is not None:
            outputs[scope], scope = value, scope.parent
    runs = max(len(uses[neuron.b]) for neuron in neurons.values())
    if runs != 1:
        raise ValueError(
            f"loss must come from one call of this model, but uses a neuron {runs} times. "
            "Pass the loss of one sample, without any penalty on the weights"
        )
    ran = {place: neuron for place, neuron in neurons.items() if uses[neuron.b]}
    if len({uses[neuron.b][0].scope for neuron in ran.values()} - {None}) < len(ran):
        raise ValueError("the neurons ran outside their scopes. Call a module, not its forward")
    # The bias is added to the weighted sum, so the two have one gradient. Asking for a weight's as
    # well makes `gradients` refuse a loss from before the weights changed.
    errors = ac.gradients(loss, [x for neuron in ran.values() for x in (neuron.b, neuron.w[0])])
    signals = {}
    for (place, neuron), error in zip(ran.items(), errors[::2], strict=True):
        signals[place] = {"a": outputs[uses[neuron.b][0].scope].data, "δ": error.data}
    if (first := next(iter(ran)))[0] == 1:
        for i, weight in enumerate(ran[first].w):
            if uses[weight]:  # A dot holds the weights and then the inputs, and a product one each.
                operands = uses[weight][0].operands
                x = operands[len(operands) // 2 + i if len(operands) > 2 else 1]
                signals[0, i] = {"x": x.data if isinstance(x, Value) else x}
    return signals


class _Diagram:
    """Everything has a fixed position, so Graphviz only paints."""

    def __init__(self, layers: list[Layer | Neuron], loss: Value | None, digits: int) -> None:
        self.layers, self.digits = layers, digits
        columns = [layer.neurons if isinstance(layer, Layer) else [layer] for layer in layers]
        for i, (before, after) in enumerate(pairwise(columns), 1):
            if len(after[0].w) != len(before):
                raise ValueError(
                    f"layer {i} takes {len(after[0].w)} inputs, but gets {len(before)}"
                )
        self.sizes = [len(columns[0][0].w), *map(len, columns)]
        self.neurons = {
            (c, i): neuron for c, column in enumerate(columns, 1) for i, neuron in enumerate(column)
        }
        self.signals = {} if loss is None else _signals(self.neurons, loss)
        self.rows = [_shown_rows(size) for size in self.sizes]

    def digraph(self) -> Any:
        graph = style.canvas(layout="neato", inputscale="72", outputorder="edgesfirst")
        top = max(y for rows in self.rows for y in rows.values()) + _DIAMETER
        for column, rows in enumerate(self.rows):
            _write(graph, f"title{column}", self._title(column), column, top)
            for i in rows:
                self._add_circle(graph, (column, i))
            if hidden := self.sizes[column] - len(rows):
                gap = [style.text("⋮", size=20), style.text(f"{hidden:,} more", style.MUTED)]
                _write(graph, f"gap{column}", gap, column, 0)
            if column:
                self._add_connections(graph, column)
        legend = [
            style.text("lines: weights,  ", style.MUTED, 11)
            + style.text("positive  ", style.POSITIVE, 11)
            + style.text("negative", style.NEGATIVE, 11)
        ]
        if self.signals:
            meaning = (
                "a = activation,  δ = ∂loss / ∂(weighted sum),  ∂loss / ∂weight = δ × its input"
            )
            legend.append(style.text(meaning, style.MUTED, 11))
        graph.graph_attr["label"] = style.caption(legend)
        return graph

    def table(self) -> str:
        lines = []
        for column, i in self.neurons:
            if i in self.rows[column]:
                weights = [self._number(w.data) for w in self.neurons[column, i].w[:_TALLEST]]
                more = ["…"] * (self.sizes[column - 1] > _TALLEST)
                facts = [f"w = {', '.join(weights + more)}", *self._facts((column, i)).values()]
                lines.append(f"layer {column - 1}, neuron {i}:  {';  '.join(facts)}")
        return "\n".join(lines)

    def _number(self, x: float) -> str:
        return style.number(x, self.digits)

    def _facts(self, place: Place) -> dict[str, str]:
        numbers = {"b": self.neurons[place].b.data} if place[0] else {}
        numbers |= self.signals.get(place, {})
        return {name: f"{name} = {self._number(x)}" for name, x in numbers.items()}

    def _title(self, column: int) -> list[str]:
        if not column:
            return [style.text(style.count(self.sizes[0], "input"), size=14, bold=True)]
        settings = self.neurons[column, 0].settings()
        detail = settings.pop("activation")
        detail += "".join(f", {key} {choice}" for key, choice in settings.items())
        if competition := self.layers[column - 1].settings().get("competition"):
            detail += f", then {competition}"
        return [
            style.text(style.count(self.sizes[column], "neuron"), size=14, bold=True),
            style.text(style.printable(detail), style.MUTED),
        ]

    def _add_circle(self, graph: Any, place: Place) -> None:
        column, i = place
        colours = {"b": style.MUTED, "δ": style.GRAD}
        lines = [
            style.text(fact, colours.get(name, style.INK), 10 if name == "b" else 11)
            for name, fact in self._facts(place).items()
        ]
        look = style.KINDS["operation" if column else "input"]
        graph.node(
            f"n{column}_{i}",
            style.table(f"<td>{line}</td>" for line in lines or [style.text(f"x[{i}]")]),
            pos=_position(column, self.rows[column][i]),
            shape="circle",
            fixedsize="shape",
            width=f"{_DIAMETER / 72 * (1.16 if self.signals and column else 0.9):.2f}",
            penwidth="1.5",
            **{**look, "style": "filled"},
        )

    def _add_connections(self, graph: Any, column: int) -> None:
        tails, heads = self.rows[column - 1], self.rows[column]
        weights = {(i, j): self.neurons[column, j].w[i].data for i, j in product(tails, heads)}
        labelled = len(weights) <= _LABELLED
        for (i, j), weight in weights.items():
            look = style.stroke(weight, unit=0.4)
            colour = look["color"] + ("" if labelled else "a0")  # Crowded lines are translucent.
            graph.edge(
                f"n{column - 1}_{i}",
                f"n{column}_{j}",
                color=colour,
                penwidth=look["penwidth"],
                arrowhead="normal" if labelled else "none",
            )
            if labelled:  # Where the lines are evenly spaced.
                along = 1 / (1 + min(len(tails), len(heads)))
                if len(tails) < len(heads):
                    along = 1 - along
                y = tails[i] + along * (heads[j] - tails[i])
                label = [style.text(self._number(weight), look["fontcolor"], 11)]
                _write(graph, f"w{column}_{i}_{j}", label, column - 1 + along, y)


def _shown_rows(size: int) -> dict[int, float]:
    """The height of each neuron of a column that is drawn. A tall column keeps its two ends."""
    end = (_TALLEST - 1) // 2
    slots = range(size) if size <= _TALLEST else [*range(end), None, *range(size - end, size)]
    return {i: _ROW * ((len(slots) - 1) / 2 - k) for k, i in enumerate(slots) if i is not None}


def _position(column: float, y: float) -> str:
    return f"{column * _COLUMN:.1f},{y:.1f}!"


def _write(graph: Any, name: str, lines: list[str], column: float, y: float) -> None:
    label = style.table(f"<td>{line}</td>" for line in lines)
    position = _position(column, y)
    graph.node(name, label, pos=position, style="filled,rounded", color="white", margin="0.02,0")
