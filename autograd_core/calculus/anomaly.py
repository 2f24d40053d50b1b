"""`detect_anomaly`: stop at the first NaN or infinity, and say where it came from."""

import math
import weakref
from contextlib import AbstractContextManager

from autograd_core import modes
from autograd_core.blame import Line, user_line
from autograd_core.value import Value, peek


class _Detector:
    """Hears of every node made and every delta found in its thread."""

    def __init__(self) -> None:
        # The reference drops a node's entry when the node goes.
        self._lines: dict[int, tuple[Line, weakref.ref[Value]]] = {}

    def created(self, node: Value) -> None:
        lines, serial = self._lines, node.serial
        lines[serial] = user_line(), weakref.ref(node, lambda _: lines.pop(serial))
        if not math.isfinite(peek(node)):
            raise FloatingPointError(f"the forward pass gave {peek(node)} in {self._name(node)}")

    def reached(self, node: Value, delta: float) -> None:
        if not math.isfinite(delta):
            raise FloatingPointError(f"the deltas sent to {self._name(node)} sum to {delta}")
        for i, slope in enumerate(node.slopes):
            if slope is not None and not math.isfinite(slope * delta):
                raise FloatingPointError(
                    f"the backward pass sent {slope * delta} (slope {slope:g} times delta "
                    f"{delta:g}) to operand {i} of {self._name(node)}"
                )

    def _name(self, node: Value) -> str:
        if not node.operands:
            return repr(node)
        operands = ", ".join(f"{peek(operand):g}" for operand in node.operands[:12])
        more = ", ..." if len(node.operands) > 12 else ""
        known = self._lines.get(node.serial)
        place = f"at {known[0]}" if known else "which was computed outside detect_anomaly"
        return f"{node.op}({operands}{more}), {place}"


def detect_anomaly() -> AbstractContextManager[None]:
    """Raise `FloatingPointError` at the block's first NaN or infinity, forward or backward.

    The error names the op, its operands and the line that made it. Compiled programs run eagerly
    inside the block, so that they are checked too.
    """
    return modes.switched(detector=_Detector())
