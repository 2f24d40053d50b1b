"""`explain`: the steps as a page to click through, and as a table for terminals."""

from __future__ import annotations

import html
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from autograd_core import files
from autograd_core.pictures import folding, style
from autograd_core.pictures.drawing import Drawing, check_options
from autograd_core.pictures.layout import LayoutError
from autograd_core.pictures.picture import Picture, image, substitute
from autograd_core.pictures.steps import Step, steps, tell_apart
from autograd_core.pictures.trace import Node, trace
from autograd_core.tape import Tape, outdated
from autograd_core.value import Value

_CELL_WIDTH, _PANEL_HEIGHT = 1200, 205  # Pixels.


def explain(
    root: Value,
    *,
    inputs: Iterable[Value] | None = None,
    direction: str = "LR",
    digits: int = 4,
) -> Explanation:
    """Step through the forward pass behind `root`, then the backward pass one edge at a time.

    No `.grad` changes. The options are those of `draw`.
    """
    check_options(root, direction, digits)
    advice = "Explain a smaller model or one sample, or use draw, which folds"
    tape = Tape(root)
    folding.check_flat(len(tape), advice)
    nodes = trace(tape, inputs)
    for node in nodes:
        if node.operands and outdated(node.value):
            raise ValueError(
                f".data has changed since {node.name} was computed (by an optimiser's step?), so "
                "the numbers would not add up. Run the forward pass again, and explain that"
            )
    tell_apart(nodes)
    return Explanation(nodes, folding.unfolded(nodes, None, advice), direction, digits)


class Explanation:
    """Both passes, step by step: a page in a notebook or an .html file, and a table when printed.

    `picture` is the graph as it stands after the last step.
    """

    def __init__(self, nodes: list[Node], view: folding.View, direction: str, digits: int) -> None:
        self._digits = digits
        self._steps = steps(nodes, digits)
        # The page rewrites each gradient in place, so its box must hold the longest.
        room: dict[Node, int] = defaultdict(lambda: len("pending"), {nodes[-1]: len("pending")})
        for step in self._steps:
            if step.operand is not None:
                written = style.number(step.grad, digits) + (
                    " + ?" if step.operand.uses > 1 else ""
                )
                room[step.operand] = max(room[step.operand], len(written))
        drawing = Drawing(nodes, view, digits, room=room)
        self._ids = {node: drawing.ids[box] for node, box in view.home.items()}
        self.picture = Picture(drawing.digraph(direction), drawing.description(), repr(self))

    def html(self) -> str:
        """One self-contained page, which needs no kernel and no network."""
        folder = resources.files(__package__)
        page, css, script = (
            (folder / f"stepper.{suffix}").read_text("utf-8") for suffix in ("html", "css", "js")
        )
        data = json.dumps([self._plain(step) for step in self._steps], separators=(",", ":"))
        return Template(page).substitute(
            title=html.escape(self.picture.description),
            css=css,
            # Graphviz's titles would show as tooltips, and name only its own ids.
            svg=re.sub(r"<title>.*?</title>|<!--.*?-->", "", self.picture.svg()),
            steps=data.replace("<", "\\u003c"),
            script=script,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page (.html) or the table (.txt)."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".html", ".txt"):
            raise ValueError(
                f"an explanation saves as .html or .txt; got {os.fspath(path)!r}. "
                "For an image, use its .picture.save"
            )
        files.replace(path, (self.html() if suffix == ".html" else f"{self!r}\n").encode())

    def __repr__(self) -> str:
        rows = [("step", "pass", "what happens", "grad so far")]
        for i, step in enumerate(self._steps, 1):
            total = ""
            if step.phase != "forward":
                total = f"{(step.operand or step.node).name}: {self._number(step.grad)}"
            *lines, last = [str(line) for line in step.lines] or [f"{step.title}. {step.remark}"]
            for j, line in enumerate([*lines, last]):
                lead = ("", "") if j else (str(i), step.phase)
                rows.append((*lead, line, total if j == len(lines) else ""))
        widths = [min(80, max(map(len, column))) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _repr_html_(self) -> str:
        try:
            page = html.escape(self.html())
        except LayoutError as error:
            return substitute(repr(self), error)
        width, height = map(float, re.findall(r'"([\d.]+)pt"', self.picture.svg())[:2])
        stage = min(height * min(_CELL_WIDTH / width, 1.5), 560)
        # An untrusted notebook drops the frame, and the picture underneath shows instead.
        still = image(self.picture, "max-width: 100%; max-height: 100%")
        return (
            f'<div style="position: relative; height: {round(stage) + _PANEL_HEIGHT}px">{still}'
            f'<iframe sandbox="allow-scripts" title="Backpropagation" srcdoc="{page}" '
            'style="position: absolute; top: 0; left: 0; width: 100%; height: 100%; border: 0">'
            "</iframe></div>"
        )

    def _number(self, x: float) -> str:
        return style.number(x, self._digits)

    def _plain(self, step: Step) -> dict[str, Any]:
        """A step as the page's script reads it."""
        node = self._ids[step.node]
        plain: dict[str, Any] = {
            "phase": step.phase,
            "title": step.title,
            "lines": step.lines,
            "remark": step.remark,
            "node": node,
            "name": step.node.name,
            "grad": self._number(step.grad),
            "exact": repr(step.grad),
        }
        if step.phase == "forward":
            plain["sources"] = [self._ids[source] for source in step.node.sources]
        if step.operand is not None:
            plain["operand"] = self._ids[step.operand]
            plain["operandName"] = step.operand.name
            plain["edge"] = f"{node}-{step.position}"
            plain["sent"] = None if step.sent is None else self._number(step.sent)
        return plain
