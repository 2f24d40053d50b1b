"""The look that all pictures share: colours, numbers, strokes, and text in Graphviz's markup."""

import html
import math
import re
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

# Blue and vermilion are from Okabe and Ito's palette, which colour-blind readers can tell apart.
POSITIVE = "#0072b2"
NEGATIVE = "#d55e00"
NAN = "#b0187c"
GRAD = "#5b3fa8"
INK = "#1f2933"
MUTED = "#616e7c"
FAINT = "#aab4be"

FONTS = "Arial,Helvetica,sans-serif"

KINDS = {
    "weight": {"fillcolor": "#fff3cd", "color": "#c79a1e", "style": "filled,rounded"},
    "input": {"fillcolor": "#dcf3ea", "color": "#2f9672", "style": "filled"},
    "constant": {"fillcolor": "#eef0f3", "color": "#eef0f3", "style": "filled,rounded"},
    "operation": {"fillcolor": "#ffffff", "color": "#7b8794", "style": "filled,rounded"},
}
"""The node attributes for each kind of box."""

_LONGEST_LABEL = 200
_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SIGNS = str.maketrans(
    {"−": "-", "×": "*", "∂": "d", "≤": "<=", "≥": ">=", "≠": "!=", "∞": "inf", "…": "..."}
)


def number(x: float, digits: int = 4) -> str:
    """A number to so many significant digits, with a true minus sign."""
    if math.isnan(x):
        return "NaN"
    text = re.sub(r"e\+?(-?)0*", r"e\1", f"{x + 0.0:.{digits}g}")
    return text.replace("-", "−").replace("inf", "∞")


def constant(x: float, digits: int = 4) -> str:
    """A number as it was typed, if that is short: 1.0001 is not to be taken for 1."""
    short = max(digits, 7)
    return number(x, short if float(f"{x:.{short}g}") == x else digits)


def count(n: int, noun: str) -> str:
    """Such as "1 weight" or "1,200 weights"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


@lru_cache(maxsize=1024)
def printable(label: str) -> str:
    """A label on one line, with what no font can show spelt as in Python source."""
    if len(label) > _LONGEST_LABEL:
        label = label[:_LONGEST_LABEL] + "…"
    return re.sub(
        r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", lambda m: ascii(m[0])[1:-1], label
    )


def encodable(words: str, encoding: str = "utf-8") -> str:
    """The words, with what the encoding lacks spelt as in Python source."""
    return words.encode(encoding, "backslashreplace").decode(encoding)


def for_console(words: str) -> str:
    """The words as `print` can write them: in ASCII's signs, if the console lacks any of ours."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if encodable("".join(map(chr, _SIGNS)), encoding) != "".join(map(chr, _SIGNS)):
        words = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda m: "^" + m[0].translate(_DIGITS), words)
        words = words.translate(_SIGNS)
    return encodable(words, encoding)


def text(words: str, colour: str = INK, size: float = 12, *, bold: bool = False) -> str:
    """Markup that shows the words as typed, for use inside an HTML-like label."""
    # Graphviz reads backslashes as escapes even here, drops a lone "]", and rejects an empty tag.
    markup = html.escape(words or " ").replace("\\", "\\\\").replace("]", "&#93;")
    if bold:
        markup = f"<b>{markup}</b>"
    return f'<font color="{colour}" point-size="{size}">{markup}</font>'


def table(rows: Iterable[str]) -> str:
    """An HTML-like label without borders, from rows of `<td>` cells."""
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{body}</table>>'


def stroke(x: float, unit: float = 1.0) -> dict[str, str]:
    """Edge attributes that show a number's sign as colour, and its size against `unit` as width."""
    colour = POSITIVE if x > 0 else NEGATIVE if x < 0 else MUTED if x == 0 else NAN
    width = 2.0 if math.isnan(x) else 4.5 - 4.0 / (1 + abs(x) / unit / 2.5)
    return {"color": colour, "fontcolor": colour, "penwidth": f"{width:.2f}"}


def canvas(**graph: str) -> Any:
    """An empty `graphviz.Digraph`. It brings its own paper, and so reads on any theme."""
    import graphviz  # type: ignore[import-untyped]

    font = {"fontname": FONTS, "fontcolor": INK, "fontsize": "12"}
    return graphviz.Digraph(
        graph_attr={**font, "bgcolor": "white", "pad": "0.2", "rankdir": "LR", **graph},
        node_attr={**font, "shape": "box", "margin": "0.07,0.04", "width": "0", "height": "0"},
        edge_attr={**font, "fontsize": "11", "color": FAINT, "arrowsize": "0.55"},
    )


def caption(lines: Iterable[str]) -> str:
    """A graph's label, from lines of markup."""
    return table(['<td height="8"></td>', *(f"<td>{line}</td>" for line in lines)])
