"""Gradients as homework: a blank worksheet, and the marking of each `.grad` that was filled in."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import NamedTuple

from autograd_core.pictures import style
from autograd_core.pictures.drawing import Drawing
from autograd_core.pictures.folding import Box
from autograd_core.pictures.trace import Node, trace
from autograd_core.tape import Tape
from autograd_core.value import Value

_RTOL = 1e-3  # Lets through a gradient that was worked out to four digits.
_ROUNDING = 1e-12  # Of the terms' size: what adding them in another order may change.
_BLANK = "_" * 8


def check_grads(root: Value, *, rtol: float = _RTOL) -> bool:
    """Check that every `.grad` behind `root` is within `rtol` of what one `backward()` gives.

    Returns True, or raises an `AssertionError` that names the first wrong one in backward order,
    and the likely slip. No `.grad` changes.
    """
    if not isinstance(root, Value):
        raise TypeError(f"check_grads needs one Value, such as a loss; got {root!r:.60}")
    if not isinstance(rtol, Real) or not 0 <= rtol < 1:
        raise ValueError(f"rtol must be at least 0 and below 1, got {rtol!r:.60}")
    wrong = _wrong_answers(trace(Tape(root), None), rtol)
    if wrong:
        others = f" In all, {len(wrong):,} gradients are wrong." * (len(wrong) > 1)
        raise AssertionError(style.for_console(wrong[0].complaint() + others))
    return True


class Worksheet(Drawing):
    """The values, with a blank for each gradient and local derivative."""

    def _first_nan(self) -> tuple[Node, str] | None:
        found = super()._first_nan()
        return found if found and math.isnan(found[0].data) else None

    def _grads(self, nodes: list[Node]) -> str:
        return _BLANK

    def _slope(self, slope: float | None, live: bool) -> dict[str, str]:
        return {
            "label": "(" + "\N{EM SPACE}" * 3 + ")",
            "color": style.MUTED,
            "fontcolor": style.MUTED,
        }

    def _edge_legend(self) -> list[str]:
        return [style.text("edges: local derivative", style.MUTED, 10)]

    def _table(self, tape: Tape) -> str:
        return re.sub("nan$", _BLANK, tape.table([math.nan] * len(tape)), flags=re.MULTILINE)


class Marked(Drawing):
    """What each `.grad` holds, with the wrong ones marked."""

    @cached_property
    def _wrong(self) -> dict[Node, None]:
        return dict.fromkeys(answer.node for answer in _wrong_answers(self.nodes, _RTOL))

    def _alarms(self, box: Box) -> list[str]:
        wrong = sum(node in self._wrong for node in box.nodes)
        mark = "wrong grad" if len(box.nodes) == 1 else style.count(wrong, "wrong grad")
        return super()._alarms(box) + [mark] * bool(wrong)

    def _grads(self, nodes: list[Node]) -> str:
        return self._span([node.value.grad for node in nodes])

    def _warnings(self) -> Iterable[str]:
        yield from super()._warnings()
        if self._wrong:
            yield (
                f"Gradients are as stored in .grad, with {len(self._wrong):,} wrong. "
                f"Going backward, the first is that of {next(iter(self._wrong)).name}."
            )
        else:
            yield "Gradients are as stored in .grad, and all are right."

    def _table(self, tape: Tape) -> str:
        return "\n".join([repr(tape), *self._warnings()])


class _Term(NamedTuple):
    """One edge's part in a gradient."""

    consumer: Node
    slope: float | None

    @property
    def sent(self) -> float:
        silent = self.slope is None or not self.consumer.live
        return 0.0 if silent else (self.slope or 0.0) * self.consumer.grad


@dataclass
class _Answer:
    """One value's `.grad`, beside the terms that it should be the sum of."""

    node: Node
    terms: list[_Term]
    rtol: float

    @cached_property
    def _slack(self) -> float:
        return _ROUNDING * sum(abs(term.sent) for term in self.terms if math.isfinite(term.sent))

    def equals(self, number: float) -> bool:
        """Whether the stored gradient is that number, near enough."""
        stored = self.node.value.grad
        close = math.isclose(stored, number, rel_tol=self.rtol, abs_tol=self._slack)
        return close or (math.isnan(stored) and math.isnan(number))

    def complaint(self) -> str:
        node = self.node
        name = node.name
        if node.operands and not node.value.label:
            name += f" = {node.in_names(node.definition(), 4).text}"
        stored, true = (style.number(x, 6) for x in (node.value.grad, node.grad))
        slips = " Or: ".join(list(dict.fromkeys(self._slips()))[:2]) or self._advice()
        return f"the .grad of {name} is {stored}, but should be {true}. {slips}"

    def _slips(self) -> Iterator[str]:
        """Each mistake that would give the stored number."""
        stored, true = self.node.value.grad, self.node.grad
        if not self.terms:
            yield "The backward pass starts by setting the root's gradient to 1."
            return
        if stored == 0:
            yield "It has not been filled in."
            return
        live = [term for term in self.terms if term.sent != 0]
        if self.equals(-true):
            yield "The sign is wrong."
        for term in live if len(live) > 1 else ():
            name = term.consumer.name
            if self.equals(true - term.sent):
                yield f"A path was forgotten: {name} sends {style.number(term.sent)} too."
            elif len(live) > 2 and self.equals(term.sent):
                yield f"Paths were forgotten: this is only the term from {name}. Use += and not =."
            elif self.equals(true - 2 * term.sent):
                yield f"The sign of the term from {name} is wrong."
        passes = round(stored / true) if true and 1.5 < stored / true < 100 else 0
        if passes and self.equals(passes * true):
            yield f"It was not cleared, and holds the sum of {passes} backward passes."
        if self.equals(sum(term.slope or 0.0 for term in self.terms)):
            yield "The local derivative was not multiplied by the consumer's gradient."
        if self.equals(sum(term.consumer.grad for term in self.terms if term.slope is not None)):
            yield "The consumer's gradient was not multiplied by the local derivative."
        for term in self.terms:
            if term.slope is None and self.equals(true + term.consumer.grad):
                yield f"The edge to {term.consumer.name} is cut, so nothing comes back along it."

    def _advice(self) -> str:
        names = list(dict.fromkeys(term.consumer.name for term in self.terms))
        consumers = ", ".join(names[:3] + ["…"] * (len(names) > 3))
        advice = f"Check the local derivative of {consumers} with respect to {self.node.name}"
        stale = ", and that the gradient of an earlier pass was cleared"
        return advice + ("" if self.node.operands else stale) + "."


def _wrong_answers(nodes: list[Node], rtol: float) -> list[_Answer]:
    """In backward order, so that the first is wrong although all its consumers are right."""
    terms = defaultdict(list)
    for node in reversed(nodes):
        for _, operand, slope in node.edges():
            terms[operand].append(_Term(node, slope))
    answers = [_Answer(x, terms[x], rtol) for x in reversed(nodes) if x.value is not None]
    return [answer for answer in answers if not answer.equals(answer.node.grad)]
