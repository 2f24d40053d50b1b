"""Write formulas as a book would, with brackets only where they are needed.

A `Template` has slots for an operation's operands, so that all the operations of a kind share it,
and it can be filled with names or with numbers, here or in the explorer's page.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from autograd_core import ops
from autograd_core.op import Op
from autograd_core.pictures import style
from autograd_core.pictures.formula import Formula

TEST, SUM, PRODUCT, SIGN, POWER, ATOM = range(6)  # How tightly each binds.

_MOST_TERMS = 4  # Of a sum or a list of arguments, past which the middle is left out.
_INFIX = {
    ops.add: ("+", SUM),
    ops.subtract: ("−", SUM),
    ops.multiply: ("×", PRODUCT),
    ops.divide: ("/", PRODUCT),
}
_TESTS = {
    ops.less: "<",
    ops.less_equal: "≤",
    ops.greater: ">",
    ops.greater_equal: "≥",
    ops.equal: "==",
    ops.not_equal: "≠",
    ops.logical_and: "and",
    ops.logical_or: "or",
}
_WORDS = {
    ops.add: "add",
    ops.subtract: "subtract",
    ops.multiply: "multiply",
    ops.divide: "divide",
    ops.power: "power",
}
_SUPERSCRIPT = str.maketrans("0123456789−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")


class Phrase(NamedTuple):
    """A name, number or expression, and how tightly it binds."""

    text: str
    binding: int


class Slot(NamedTuple):
    """The place of an operand, or of the result, in a formula."""

    operand: int
    binding: int = TEST  # What binds less tightly goes in brackets.
    role: str = "first"  # Or "later", where a minus sign needs brackets too, or "exponent".

    def hold(self, phrase: Phrase) -> str:
        """The phrase as it reads in this place."""
        text, binding = phrase
        if self.role == "exponent" and re.fullmatch("−?[0-9]+", text):
            return text.translate(_SUPERSCRIPT)
        if binding < self.binding or (self.role != "first" and text.startswith("−")):
            text = f"({text})"
        return "^" + text if self.role == "exponent" else text


class Template(NamedTuple):
    """A formula's text, with slots."""

    parts: tuple[str | Slot, ...]
    binding: int

    def fill(self, spell: Callable[[int], Phrase]) -> Phrase:
        """The formula, with each slot's operand written by `spell`."""
        words = [x if isinstance(x, str) else x.hold(spell(x.operand)) for x in self.parts]
        return Phrase("".join(words), self.binding)


@lru_cache(maxsize=4096)
def label(text: str) -> Phrase:
    """A user's label. One such as "a+b" or "-x" needs brackets as much as the expression would."""
    return Phrase(text, TEST if re.search(r"[-+*/^<>= ]", text) else ATOM)


def numeral(text: str) -> Phrase:
    """A written number. The square of 1e−5 needs brackets, like that of −1."""
    return Phrase(text, SIGN if text.startswith("−") or "e" in text else ATOM)


def differential(phrase: Phrase) -> str:
    """Such as "∂w" or "∂(w × x)"."""
    return "∂" + Slot(0, ATOM).hold(phrase)


def op_name(op: Op) -> str:
    """What to call an op where its operands are not shown."""
    return _WORDS.get(op) or style.printable(op.name)


@lru_cache(maxsize=256)
def definition(op: Op, arity: int) -> Template:
    """An operation as the user wrote it."""
    return template(Formula(0.0, op=op, operands=[Formula(0.0, i) for i in range(arity)]), 0)


def template(formula: Formula, digits: int) -> Template:
    """The text of a formula, with its constants to so many digits."""
    return Template(tuple(_Writer(digits).parts(formula, Slot(0))), _binding(formula))


def terms(op: Op, arity: int) -> list[Sequence[int]]:
    """For a sum too long to write out, the positions of each term's factors. Else nothing."""
    found: list[Sequence[int]] = []
    if op is ops.total:
        found = [[i] for i in range(arity)]
    elif op is ops.dot:
        found = [[i, arity // 2 + i] for i in range(arity // 2)]
    return found if len(found) > _MOST_TERMS else []


def _binding(formula: Formula) -> int:
    op = formula.op
    if op in _INFIX:
        return _INFIX[op][1]
    if op in (ops.total, ops.dot):
        return SUM
    if op is not None and (op in _TESTS or _is_operator(op)):
        return TEST
    return POWER if op is ops.power else SIGN if op is ops.negative else ATOM


def _is_operator(op: Op) -> bool:
    """Whether it is named by a sign, such as %, that goes between its operands."""
    return op.arity == 2 and op is not ops.power and not any(map(str.isalnum, op.name))


class _Writer(NamedTuple):
    digits: int

    def parts(self, formula: Formula, place: Slot) -> list[str | Slot]:
        """The formula as it reads in that place."""
        if formula.slot is not None:
            return [place._replace(operand=formula.slot)]
        if formula.op is None:
            return [place.hold(numeral(style.constant(formula.number, self.digits)))]
        raised: list[str | Slot] = ["^"] if place.role == "exponent" else []
        signed = place.role != "first" and formula.op is ops.negative
        if signed or _binding(formula) < place.binding:
            return [*raised, "(", *self._bare(formula.op, formula.operands, "first"), ")"]
        return [
            *raised,
            *self._bare(formula.op, formula.operands, "later" if raised else place.role),
        ]

    def _bare(self, op: Op, operands: Sequence[Formula], role: str) -> list[str | Slot]:
        def part(i: int, binding: int, role: str = "first") -> list[str | Slot]:
            return self.parts(operands[i], Slot(0, binding, role))

        if op in _INFIX:
            sign, binding = _INFIX[op]
            return [*part(0, binding, role), f" {sign} ", *part(1, binding + 1, "later")]
        if op in _TESTS:
            return [*part(0, SUM), f" {_TESTS[op]} ", *part(1, SUM)]
        if _is_operator(op):
            return [*part(0, SIGN), f" {op_name(op)} ", *part(1, SIGN, "later")]
        if op is ops.power:
            return [*part(0, ATOM), *part(1, ATOM, "exponent")]
        if op is ops.negative:
            return ["−", *part(0, PRODUCT, "later")]
        if op is ops.absolute:
            return ["|", *part(0, TEST), "|"]
        if op is ops.dot:
            half = len(operands) // 2
            pairs = zip(operands[:half], operands[half:], strict=True)
            products = [Formula(0.0, op=ops.multiply, operands=pair) for pair in pairs]
            return self._bare(ops.total, products, role)
        if op is ops.total:
            return _joined(
                " + ", (part(i, SUM, "later" if i else role) for i in range(len(operands)))
            )
        return [
            f"{op_name(op)}(",
            *_joined(", ", (part(i, TEST) for i in range(len(operands)))),
            ")",
        ]


def _joined(separator: str, items: Iterable[list[str | Slot]]) -> list[str | Slot]:
    shown = list(items)
    if len(shown) > _MOST_TERMS:
        shown[2:-1] = [["…"]]
    return [part for item in shown for part in (separator, *item)][1:]
