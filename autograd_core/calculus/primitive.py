"""`primitive`: a user's own op."""

import inspect
import sys
from annotationlib import Format
from collections.abc import Sequence

from autograd_core.op import Op, Rule


def primitive(
    name: str,
    value: Rule,
    partials: Rule | Sequence[Rule | None],
    *,
    cuts: Sequence[Rule | None] = (),
) -> Op:
    """Make an op from its value and one partial derivative for each operand.

    `value` takes the operands. Each partial takes the operands and then the result, and None
    stands for an operand without gradient. Each of `cuts` takes the same, and says when that
    operand's edge is cut.

        cube = ac.primitive("cube", lambda x: x * x * x, lambda x, y: 3 * x * x)

    Written in this library's ops, the rules also serve higher orders, the compiler and pictures.
    Rules that call functions of floats, such as `math.lgamma`, work at first order only, and
    compiled code calls them back in Python.
    """
    rules = [partials] if callable(partials) else list(partials)
    if not isinstance(name, str) or not name:
        raise TypeError(f"an op's name must be a str that is not empty, got {name!r:.60}")
    if not rules or (cuts and len(cuts) != len(rules)):
        raise ValueError(
            f"{name} needs one partial, and one cut if any, for each operand; "
            f"got {len(rules)} and {len(cuts)}"
        )
    _check_arity(value, len(rules), f"the value of {name}", "its operands")
    for rule in [*rules, *cuts]:
        if rule is not None:
            _check_arity(rule, len(rules) + 1, f"each rule of {name}", "the operands and result")
    return Op(
        name,
        f"The user's op {name}.",
        value,
        *rules,
        cuts=cuts,
        parameters=" ".join(f"x{i}" for i in range(len(rules))),
        module=sys._getframe(1).f_globals.get("__name__", "__main__"),
    )


def _check_arity(rule: Rule, count: int, subject: str, meaning: str) -> None:
    try:
        inspect.signature(rule, annotation_format=Format.STRING).bind(*range(count))
    except TypeError:
        raise TypeError(f"{subject} must be a function of {count} arguments: {meaning}") from None
    except ValueError:
        pass  # Some built-in functions have no signature to check.
