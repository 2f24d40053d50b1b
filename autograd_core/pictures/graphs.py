"""`draw`: the graph behind a value, as a picture."""

import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any

from autograd_core.pictures import folding, style
from autograd_core.pictures.drawing import Drawing
from autograd_core.pictures.homework import Marked, Worksheet
from autograd_core.pictures.picture import Picture
from autograd_core.pictures.trace import find, trace
from autograd_core.support import collector
from autograd_core.tape import Tape
from autograd_core.value import Value

_DRAWINGS = {"true": Drawing, "stored": Marked, "blank": Worksheet}


@collector.paused()
def draw(
    root: Value,
    *,
    grads: str = "true",
    inputs: Iterable[Value] | None = None,
    depth: int | None = None,
    focus: Value | str | None = None,
    fold: bool = True,
    direction: str | None = None,
    digits: int = 4,
) -> Picture:
    """Draw the graph behind `root`, with each value, gradient and local derivative.

    The gradients are those of `root`, whether or not `backward` has run, and no `.grad` changes.
    `grads="stored"` shows what each `.grad` holds and marks the wrong ones, and `grads="blank"`
    makes a worksheet.

    Large graphs fold. `depth` sets how many levels of `scope` are open, `focus` (a value or its
    name) shows one value's surroundings, and `fold=False` stacks and skips nothing.

    Leaves are drawn as weights, except for `inputs`: by default, those labelled x, y, t, input or
    target, with or without an index. `direction` is "LR" or "TB".
    """
    check_options(root, direction, digits)
    if not isinstance(grads, str) or grads not in _DRAWINGS:
        raise ValueError(f'grads must be "true", "stored" or "blank", got {grads!r:.60}')
    if depth is not None:
        _check_whole("depth", depth, 0, math.inf)
    if focus is not None and (depth is not None or not fold):
        raise ValueError("focus chooses its own folds, so it cannot go with depth or fold=False")
    tape = Tape(root)
    if not fold and depth is None:
        folding.check_flat(len(tape), "Leave fold=True, or give depth or focus")
    nodes = trace(tape, inputs)
    centre = None if focus is None else find(nodes, focus, "focus")
    if centre is not None:
        view = folding.focused(nodes, centre)
    elif fold:
        view = folding.folded(nodes, depth)
    else:
        view = folding.unfolded(nodes, depth, "Leave fold=True, or give a smaller depth")
    return _DRAWINGS[grads](nodes, view, digits, centre).picture(tape, direction)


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
