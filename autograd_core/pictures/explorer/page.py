"""Put a walk, its overview and the script into one file that needs nothing else."""

import base64
import html
import json
import posixpath
import re
import string
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib import resources
from itertools import count
from typing import Any

import numpy as np

from autograd_core.pictures import folding, notation, style
from autograd_core.pictures.drawing import Drawing
from autograd_core.pictures.explorer.layers import layers
from autograd_core.pictures.explorer.walk import Walk
from autograd_core.pictures.layout import LayoutError
from autograd_core.pictures.picture import Picture
from autograd_core.pictures.trace import Node

_IMPORT = re.compile(r'^import (?:\{[^}]*\} from )?"(.+?)";\n', re.MULTILINE)
_UNREAD = re.compile(r"^ *(//.*)?\n|^ +", re.MULTILINE)  # Comments, blank lines and indentation.


class Overview(Drawing):
    """The folded picture, whose gradients the script rewrites at each step."""

    def headings(self) -> Iterator[tuple[folding.Box, str]]:
        """Each box, and what it is called where it is not drawn."""
        for box in self.ids:
            frame = folding.frame_title(box.frames) if len(box.nodes) > 1 else ""
            yield box, " in ".join(filter(None, [self._headings(box)[0], frame]))

    def _grads(self, nodes: list[Node]) -> str:
        """Filler that makes room for the longest of them."""
        number = self.digits + 5 if len(nodes) == 1 else 14
        summed = any((len(x.sources) if self.wrt else x.uses) > 1 for x in nodes)
        return "0" * (number + 2 * summed)

    def _headings(self, box: folding.Box) -> list[str]:
        title, *details = super()._headings(box)
        return (
            [title] if len(box.nodes) == 1 else [title, *details]
        )  # The close-up has the formula.

    def _alarms(self, box: folding.Box) -> list[str]:
        return []  # The script marks the first NaN once it is reached.

    def _caption(self) -> str:
        return ""


def page(walk: Walk, overview: Overview, direction: str | None) -> str:
    """The whole page. Without Graphviz, the overview's boxes are listed and not drawn."""
    try:
        picture = {"svg": Picture(overview.digraph(direction), "", "").svg()}
    except LayoutError as error:
        picture = {"whyUndrawn": str(error)}
    data = json.dumps(_data(walk, overview) | picture, separators=(",", ":"))
    script = "".join(_modules("script/main.js", set()))
    return string.Template(_read("page.html")).substitute(
        title=html.escape(overview.description()),
        css=_read("page.css"),
        data=base64.b64encode(zlib.compress(data.encode(), 1)).decode(),
        script=_UNREAD.sub("", script),
    )


def _read(path: str) -> str:
    return resources.files(__package__).joinpath(path).read_text("utf-8")


def _modules(path: str, seen: set[str]) -> Iterator[str]:
    """A module after those that it imports, all in one scope: a lone file cannot import."""
    if path not in seen:
        seen.add(path)
        source = _read(path)
        for imported in _IMPORT.findall(source):
            yield from _modules(posixpath.normpath(f"{path}/../{imported}"), seen)
        yield re.sub("^export ", "", _IMPORT.sub("", source), flags=re.MULTILINE)


def _data(walk: Walk, overview: Overview) -> dict[str, Any]:
    """What script/model/graph.js reads: tables by column, in which values go by their place."""
    values = [node for node in walk.nodes if node.value is not None]
    place: dict[Any, int] = {node: i for i, node in enumerate(values)}
    scopes: dict[Any, int] = {scope: i for i, scope in enumerate(walk.scopes)}
    ops, workings = _numbering(), _numbering()

    def places(nodes: Iterable[Node]) -> list[int]:
        return [place[node] for node in nodes if node in place]

    operands, slopes, cut = [], [], []
    for node in walk.operations:
        for x, slope in zip(node.operands, node.value.slopes, strict=True):
            operands.append(at := place.get(x, -1))
            # A constant has no place, and goes in the slope's stead.
            slopes.append(slope or 0.0 if at >= 0 else x if isinstance(x, float) else x.data)
            cut.append(int(slope is None))
    return {
        "digits": walk.digits,
        "quiz": walk.quiz,
        "wrt": None if walk.wrt is None else place[walk.wrt],
        "nan": None if overview.nan is None else place.get(overview.nan[0]),
        "values": {
            "name": [node.name for node in values],
            "binding": [node.phrase().binding for node in values],
            "kind": [node.kind for node in values],
            "data": _packed([node.data for node in values]),
            "derivative": _packed([node.grad for node in values]),
            "live": [int(node.live) for node in values],
            "scope": [scopes[p[-1]] if (p := walk.paths[x.scope]) else -1 for x in values],
            "origin": [scopes.get(walk.origins.get(node), -1) for node in values],
            "op": [ops[x.value.rule, len(x.operands)] if x.operands else -1 for x in values],
            "digits": [walk.precision.get(node, 0) for node in values],
        },
        "edges": {
            "operand": operands,
            "slope": _packed(slopes),
            "cut": cut,
            "working": [workings[x] for node in walk.operations for x in walk.workings[node]],
        },
        "steps": {
            "value": [place[node] for node, _ in walk.steps],
            "position": [position for _, position in walk.steps],
        },
        "ops": [
            {
                "name": notation.op_name(op),
                "arity": arity,
                "definition": notation.definition(op, arity),
                "terms": notation.terms(op, arity),
            }
            for op, arity in ops
        ],
        "workings": list(workings),
        "scopes": {
            "name": list(walk.scopes.values()),
            "kind": [folding.stem(style.printable(scope.name)) for scope in walk.scopes],
            "parent": [scopes.get(scope.parent, -1) for scope in walk.scopes],
        },
        "boxes": [
            {
                "id": overview.ids[box],
                "name": heading,
                "members": places(box.nodes),
                "outputs": places(overview.outputs[box]),
            }
            for box, heading in overview.headings()
        ],
        "layers": [
            {"name": name, "outputs": places(outputs), "weights": places(weights)}
            for name, outputs, weights in layers(walk.nodes, walk.paths)
        ],
    }


def _numbering() -> dict[Any, int]:
    """A dict that numbers its keys as they come."""
    return defaultdict(count().__next__)


def _packed(numbers: list[float]) -> str:
    """Floats as their bytes, which are exact and short. JSON has no NaN or infinity."""
    return base64.b64encode(np.array(numbers, "<f8").tobytes()).decode()
