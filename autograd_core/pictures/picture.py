"""`Picture`: a graph that shows itself in notebooks and saves itself to files."""

import base64
import html
import io
import os
from pathlib import Path
from typing import Any

from autograd_core import files
from autograd_core.pictures import style
from autograd_core.pictures.layout import LayoutError, render

_SUFFIXES = (".svg", ".png", ".pdf", ".dot")
_SAVED_PNG = {"dpi": "192"}
_NOTEBOOK_PNG = {"dpi": "110", "size": "15,15"}  # At most so many inches.


class Picture:
    """A drawing. `digraph` is its `graphviz.Digraph`, and changes to that are shown and saved.

    `description` says in a sentence or two what is drawn. `table` is the same content as plain
    text, which a notebook shows where Graphviz is missing.
    """

    def __init__(self, digraph: Any, description: str, table: str) -> None:
        self.digraph = digraph
        self.description = description
        self.table = style.encodable(table)
        self._rendered = ("", "")

    def svg(self) -> str:
        """The picture as an `<svg>` element."""
        source = self.digraph.source
        if self._rendered[0] != source:
            document = render(source, "svg").decode()
            self._rendered = source, document[document.index("<svg") :]
        return self._rendered[1]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture in the format that the suffix names: .svg, .png, .pdf or .dot."""
        suffix = Path(path).suffix.lower()
        if suffix not in _SUFFIXES:
            raise ValueError(f"a picture saves as {', '.join(_SUFFIXES)}; got {os.fspath(path)!r}")
        if suffix == ".dot":
            content = self.digraph.source.encode()
        elif suffix == ".svg":
            content = self.svg().encode()
        else:
            content = self._render(suffix[1:], _SAVED_PNG if suffix == ".png" else {})
        files.replace(path, content)

    def _render(self, format: str, defaults: dict[str, str]) -> bytes:
        digraph = self.digraph.copy()
        digraph.graph_attr = defaults | digraph.graph_attr
        return render(digraph.source, format)

    def __repr__(self) -> str:
        return style.for_console(f"<Picture: {self.description}>")

    def _repr_html_(self) -> str:
        try:
            return image(self, "max-width: 100%")
        except LayoutError as error:
            return f"<pre>{html.escape(self.table)}</pre><p><em>{html.escape(str(error))}</em></p>"

    def _repr_png_(self) -> bytes | None:
        """For export to PDF, which drops HTML, and needs Inkscape for SVG."""
        try:
            rendered = self._render("png", _NOTEBOOK_PNG)
        except LayoutError:
            return None
        from PIL import Image

        full = Image.open(io.BytesIO(rendered))
        small = io.BytesIO()  # The notebook stores it, and a palette takes a fraction of the room.
        full.convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(small, "png")
        return small.getvalue()


def image(picture: Picture, css: str) -> str:
    """The picture as an `<img>`, which an untrusted notebook shows too, unlike inline SVG."""
    data = base64.b64encode(picture.svg().encode()).decode()
    alt = html.escape(picture.description)
    return f'<img src="data:image/svg+xml;base64,{data}" alt="{alt}" style="{css}">'
