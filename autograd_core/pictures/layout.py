"""Run Graphviz: the system's `dot`, or else the copy that pygraphviz bundles."""

import importlib.util
import shutil
import subprocess
import sys

TIME_LIMIT = 30.0  # Seconds.

# In this process, Ctrl-C could not stop pygraphviz, and its errors would go unseen.
_PYGRAPHVIZ = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))
"""


class LayoutError(RuntimeError):
    """Graphviz is missing, failed, or ran out of time."""


def render(source: str, format: str) -> bytes:
    """Lay out DOT source, and return the image in one of Graphviz's formats."""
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
