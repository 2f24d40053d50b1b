"""Run Graphviz: the system's `dot`, the copy that pygraphviz bundles, or in a browser Viz.js."""

import base64
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from autograd_core.pictures.style import FONTS

TIME_LIMIT = 30.0  # Seconds.

# In this process, Ctrl-C could not stop pygraphviz, and its errors would go unseen.
_PYGRAPHVIZ = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))
"""

_viz: Any = None


class LayoutError(RuntimeError):
    """Graphviz is missing, failed, or ran out of time."""


async def load_graphviz(path: str | os.PathLike[str]) -> None:
    """In Pyodide, have pictures drawn by Viz.js. `path` is `dist/viz.js` of npm's `@viz-js/viz`.

    Anywhere else it does nothing, so that one notebook serves both.
    """
    global _viz
    if sys.platform == "emscripten":
        from pyodide.code import run_js

        url = "data:text/javascript;base64," + base64.b64encode(Path(path).read_bytes()).decode()
        _viz = await run_js("async url => (await import(url)).instance()")(url)


def render(source: str, format: str) -> bytes:
    """Lay out DOT source, and return the image in one of Graphviz's formats."""
    return (_in_a_browser if sys.platform == "emscripten" else _in_a_process)(source, format)


def _in_a_browser(source: str, format: str) -> bytes:
    if _viz is None:
        raise LayoutError('Pictures need Viz.js here: await ac.pictures.load_graphviz("viz.js")')
    if format != "svg":
        raise LayoutError(f"In a browser, a picture saves as .svg or .dot, but not as .{format}")
    # It cannot measure text. It has a table of Arial's widths, but takes a list of fonts for Times.
    done = _viz.render(source.replace(f'"{FONTS}"', "Arial"), format=format)
    errors = [error.message for error in done.errors if getattr(error, "level", "") != "warning"]
    if errors or done.status != "success":
        raise LayoutError(f"Graphviz failed: {' '.join(errors)}")
    return str(done.output).replace('font-family="Arial"', f'font-family="{FONTS}"').encode()


def _in_a_process(source: str, format: str) -> bytes:
    try:
        done = subprocess.run(
            _command(format), input=source.encode(), capture_output=True, timeout=TIME_LIMIT
        )
    except subprocess.TimeoutExpired:
        raise LayoutError(
            f"Graphviz did not finish in {TIME_LIMIT:g} s. Draw less, or save the picture as .dot"
        ) from None
    # After some errors pygraphviz exits normally, with part of a picture.
    if done.returncode or not done.stdout or b"Error:" in done.stderr:
        raise LayoutError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def _command(format: str) -> list[str]:
    if dot := shutil.which("dot"):
        return [dot, f"-T{format}"]
    if importlib.util.find_spec("pygraphviz"):
        return [sys.executable, "-P", "-c", _PYGRAPHVIZ, format]
    raise LayoutError('Pictures need Graphviz: pip install "pygraphviz>=2"')
