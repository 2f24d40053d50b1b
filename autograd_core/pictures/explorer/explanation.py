"""`explain`, and the `Explanation` that shows itself in notebooks, terminals and files."""

import html
import os
from collections.abc import Iterable
from pathlib import Path

from autograd_core import files
from autograd_core.pictures import folding, style
from autograd_core.pictures.drawing import Drawing
from autograd_core.pictures.explorer.page import Overview, page
from autograd_core.pictures.explorer.table import table
from autograd_core.pictures.explorer.walk import Walk
from autograd_core.pictures.graphs import check_options
from autograd_core.pictures.homework import Worksheet
from autograd_core.pictures.layout import LayoutError
from autograd_core.pictures.picture import image
from autograd_core.pictures.trace import find, trace
from autograd_core.support import collector
from autograd_core.tape import Tape
from autograd_core.value import Value

_MOST_VALUES, _MOST_EDGES = 200_000, 1_000_000
_STEPS_IN_REPR = 100  # A notebook stores the repr beside the page.
_FRAME = """\
<style>@media print {{ iframe.autograd-explorer {{ display: none }} }} \
[data-jp-theme-light="false"] iframe.autograd-explorer {{ color-scheme: dark }}</style>\
<div style="position: relative; height: 680px">{still}\
<iframe class="autograd-explorer" sandbox="allow-scripts" title="{title}" srcdoc='{page}' \
style="position: absolute; top: 0; left: 0; width: 100%; height: 100%; border: 0"></iframe></div>"""


@collector.paused()
def explain(
    root: Value,
    *,
    wrt: Value | str | None = None,
    quiz: bool = False,
    inputs: Iterable[Value] | None = None,
    direction: str = "LR",
    digits: int = 4,
) -> Explanation:
    """Step through the forward pass behind `root`, then the backward pass one edge at a time.

    Given `wrt`, a leaf or its name, step through forward mode from there instead. A `quiz` asks
    for each derivative before it shows it. No `.grad` changes. The other options are `draw`'s.
    """
    check_options(root, direction, digits)
    _check_size(root)
    tape = Tape(root)
    nodes = trace(tape, inputs)
    for node in nodes:
        if node.outdated:
            raise ValueError(
                f".data has changed since {node.name} was computed (by an optimiser's step?), so "
                "the numbers would not add up. Run the forward pass again, and explain that"
            )
    start = None if wrt is None else find(nodes, wrt, "wrt")
    if start is not None and start.operands:
        raise ValueError(f"wrt must be a leaf, but {start.name} is computed from other values")
    return Explanation(tape, Walk(nodes, start, int(digits), bool(quiz)), direction)


def _check_size(root: Value) -> None:
    """Refuse too large a graph, without walking further into it than the limit."""
    found, seen, edges = [root], {id(root)}, 0
    for value in found:
        operands = value.operands
        edges += len(operands)
        if len(found) > _MOST_VALUES or edges > _MOST_EDGES:
            raise ValueError(
                f"this graph is past the limit of {_MOST_VALUES:,} values or {_MOST_EDGES:,} "
                "edges. Explain fewer samples, or use draw, which has no limit"
            )
        for operand in operands:
            if type(operand) is not float and id(operand) not in seen:
                seen.add(id(operand))
                found.append(operand)


class Explanation:
    """Both passes, step by step: a page in a notebook or an .html file, and a table when printed.

    `picture` is the graph as it stands after the last step. For a quiz it is a blank worksheet.
    """

    def __init__(self, tape: Tape, walk: Walk, direction: str) -> None:
        self._walk, self._direction = walk, direction
        # The notes tell of `draw`'s options, which mean nothing here.
        view = folding.folded(walk.nodes, None)._replace(notes=[])
        self._overview = Overview(walk.nodes, view, walk.digits, wrt=walk.wrt)
        still = (Worksheet if walk.quiz else Drawing)(walk.nodes, view, walk.digits, wrt=walk.wrt)
        self.picture = still.picture(tape, direction)

    @collector.paused()
    def html(self) -> str:
        """One self-contained page, which needs no kernel and no network."""
        return page(self._walk, self._overview, self._direction)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page (.html) or the table (.txt)."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".html", ".txt"):
            raise ValueError(
                f"an explanation saves as .html or .txt; got {os.fspath(path)!r}. "
                "For an image, use its .picture.save"
            )
        content = self.html() if suffix == ".html" else table(self._walk, str) + "\n"
        files.replace(path, content.encode())

    def __str__(self) -> str:
        return table(self._walk, style.for_console)

    def __repr__(self) -> str:
        return table(self._walk, style.for_console, _STEPS_IN_REPR)

    def _repr_html_(self) -> str:
        # An untrusted notebook drops the frame, as does a printer, and what is underneath shows.
        try:
            still = image(self.picture, "max-width: 100%; max-height: 100%")
        except LayoutError:
            steps = html.escape(table(self._walk, str, _STEPS_IN_REPR))
            still = f'<pre style="height: 100%; margin: 0; overflow: auto">{steps}</pre>'
        title = html.escape(f"Gradient explorer. {self.picture.description}")
        quoted = html.escape(self.html(), quote=False).replace("'", "&#39;")
        return _FRAME.format(still=still, title=title, page=quoted)

    def _repr_png_(self) -> bytes | None:
        return self.picture._repr_png_()
