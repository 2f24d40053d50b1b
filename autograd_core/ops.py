# cython: annotation_typing=False
"""The op table: every operation's value and partial derivatives, and all the calculus there is.

A partial takes the operands and then the result `y`. Rules are written in these same ops, so on
floats they give the eager gradient, on `Value`s a gradient that is itself a graph, and on symbols
native code or a formula. They therefore choose with `where`, never with `if`. The ops that
only specialists need are in special.py.
"""

import math
import operator
import sys
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from autograd_core.op import Op, Rule, WideOp


def nan_if_nan(*operands_and_result: Any) -> Any:
    y = operands_and_result[-1]
    return where(y == y, 1.0, math.nan)


def from_libm(name: str, doc: str, c_name: str, *partials: Rule | None, **options: Any) -> Op:
    """An op whose value comes from the C library, by way of `math` or NumPy."""
    value = getattr(math, c_name)
    ufunc = getattr(np, name, None) or np.vectorize(value, otypes=[float])
    return Op(name, doc, value, *partials, ufunc=ufunc, libm=c_name, **options)


def _test(name: str, value: Rule, ufunc: Rule) -> Op:
    return Op(name, f"1 if a {name} b, else 0.", value, None, None, ufunc=ufunc)


def _power_in_base(a: Any, b: Any, y: Any) -> Any:
    # x**0 has slope 0 even where 1/x overflows. Elsewhere the plain formula must stay, for its
    # derivative in b is not 0.
    return b * power(a, where(abs(a) >= sys.float_info.min, b - 1, where(b == 0, 0.0, b - 1)))


def _power_validity(a: Any, b: Any, y: Any) -> Any:
    # For a < 0 and a fractional b there is no slope, even if b - 1 rounds to a whole number.
    return where(floor(b) == b, 1.0, nan_if_nan(y))


def one_minus_square(x: Any) -> Any:
    # The factors keep the digits of 1 - x*x near 1, but their derivatives would cancel near 0.
    return where(abs(x) < 0.5, 1 - x * x, (1 - x) * (1 + x))


def _sigmoid(x: Any) -> Any:
    small = exp(-abs(x))
    return where(x < 0, small, 1.0) * (1 / (1 + small))


def _sech(x: Any) -> Any:
    small = exp(-abs(x))
    return 2 * small / (1 + small * small)


def normal_cdf(x: Any) -> Any:
    return 0.5 * erfc(-math.sqrt(0.5) * x)


def _add_up(terms: Sequence[Any]) -> Any:
    # The built-in sum compensates from Python 3.12 on, which would round differently.
    return reduce(operator.add, terms, 0.0)


def _dot(*xs: Any) -> Any:
    half = len(xs) // 2
    return _add_up([a * b for a, b in zip(xs[:half], xs[half:], strict=True)])


def _take(index: Any, *options: Any) -> Any:
    chosen = options[0]
    for i in range(1, len(options)):
        chosen = where(index == i, options[i], chosen)
    return chosen


def _argmax(*xs: Any) -> Any:
    peak, index = reduce(maximum, xs), 0.0
    for i in reversed(range(len(xs))):
        index = where((xs[i] == peak) | (xs[i] != xs[i]), i, index)
    return index


def _logsumexp(*xs: Any) -> Any:
    # The largest term is 1. Keeping it out of the sum lets log1p see the others however small.
    peak = detach(reduce(maximum, xs))
    smaller = _add_up([where(x < peak, exp(x - peak), 0.0) for x in xs])
    ties = _add_up([x == peak for x in xs]) - 1
    return peak + log1p(smaller + ties)


def _logsumexp_partials(xs: Sequence[Any], y: Any) -> list[Any]:
    # exp(x - y) would inherit the rounding of y, which swamps it for large x.
    peak = detach(reduce(maximum, xs))
    empty = peak == -math.inf  # Then every term has slope 0, as one of -inf always has.
    peak = where(empty, 0.0, peak)
    weights = [exp(x - peak) for x in xs]
    scale = 1 / where(empty, 1.0, _add_up(weights))
    return [weight * scale for weight in weights]


# fmt: off

# Arithmetic
add = Op("+", "a + b.", operator.add, lambda a, b, y: 1.0, lambda a, b, y: 1.0, ufunc=np.add)
subtract = Op("-", "a - b.", operator.sub, lambda a, b, y: 1.0, lambda a, b, y: -1.0,
              ufunc=np.subtract)
multiply = Op("*", "a * b.", operator.mul, lambda a, b, y: b, lambda a, b, y: a, ufunc=np.multiply)
divide = Op("/", "a / b.", operator.truediv, lambda a, b, y: 1 / b, lambda a, b, y: -y / b,
            ufunc=np.divide)
power = Op("**", "a ** b.", math.pow,
           _power_in_base, lambda a, b, y: y * log(where((a == 0) & (b > 0), 1.0, a)),
           validity=_power_validity, ufunc=np.power, libm="pow")
negative = Op("neg", "-x.", operator.neg, lambda x, y: -1.0, ufunc=np.negative)
positive = Op("pos", "x itself, as a node of its own.", lambda x: x, lambda x, y: 1.0)
absolute = Op("abs", "|x|, with slope 0 at 0.", abs, lambda x, y: step(x) - step(-x), ufunc=np.abs)

# Exponentials and logarithms. Adding 0.0 turns -0.0 into 0.0, so that the slope there is +inf.
exp = from_libm("exp", "e to the power x.", "exp", lambda x, y: y)
expm1 = from_libm("expm1", "exp(x) - 1, accurate near 0.", "expm1", lambda x, y: exp(x))
log: Op = from_libm("log", "The natural logarithm.", "log", lambda x, y: 1 / (x + 0.0),
                    validity=nan_if_nan)
log1p = from_libm("log1p", "log(1 + x), accurate near 0.", "log1p", lambda x, y: 1 / (1 + x),
                  validity=nan_if_nan)
log2 = from_libm("log2", "The logarithm to base 2.", "log2",
                 lambda x, y: math.log2(math.e) / (x + 0.0), validity=nan_if_nan)
log10 = from_libm("log10", "The logarithm to base 10.", "log10",
                  lambda x, y: math.log10(math.e) / (x + 0.0), validity=nan_if_nan)
sqrt = from_libm("sqrt", "The square root.", "sqrt", lambda x, y: 0.5 / (y + 0.0))

# Trigonometry
sin = from_libm("sin", "The sine of x radians.", "sin", lambda x, y: cos(x))
cos: Op = from_libm("cos", "The cosine of x radians.", "cos", lambda x, y: -sin(x))
tan = from_libm("tan", "The tangent of x radians.", "tan", lambda x, y: 1 + y * y)
arcsin = from_libm("arcsin", "The inverse sine.", "asin",
                   lambda x, y: 1 / sqrt(one_minus_square(x)))
arccos = from_libm("arccos", "The inverse cosine.", "acos",
                   lambda x, y: -1 / sqrt(one_minus_square(x)))
arctan = from_libm("arctan", "The inverse tangent.", "atan", lambda x, y: 1 / (1 + x * x))
arctan2 = from_libm("arctan2", "The angle of the point (b, a), from -pi to pi.", "atan2",
                    lambda a, b, y: b / hypot(a, b) / hypot(a, b),
                    lambda a, b, y: -a / hypot(a, b) / hypot(a, b))
hypot: Op = from_libm("hypot", "sqrt(a*a + b*b), without overflow.", "hypot",
                      lambda a, b, y: a / y, lambda a, b, y: b / y)

# Hyperbolic and error functions. Slopes come from x: 1 - y*y would vanish in the tails of tanh.
sinh = from_libm("sinh", "The hyperbolic sine.", "sinh", lambda x, y: cosh(x))
cosh: Op = from_libm("cosh", "The hyperbolic cosine.", "cosh", lambda x, y: sinh(x))
tanh = from_libm("tanh", "The hyperbolic tangent.", "tanh", lambda x, y: sech(x) ** 2)
sech: Op = Op("sech", "1 / cosh(x).", _sech, lambda x, y: -y * tanh(x))
arcsinh = from_libm("arcsinh", "The inverse hyperbolic sine.", "asinh",
                    lambda x, y: 1 / hypot(x, 1.0))
erf = from_libm("erf", "The error function.", "erf",
                lambda x, y: 2 / math.sqrt(math.pi) * gaussian(x))
erfc = from_libm("erfc", "1 - erf(x), accurate for large x.", "erfc",
                 lambda x, y: -2 / math.sqrt(math.pi) * gaussian(x))

# Activations
sigmoid: Op = Op("sigmoid", "1 / (1 + exp(-x)).", _sigmoid, lambda x, y: y * sigmoid(-x))
relu = Op("relu", "x where it is positive, else 0.", lambda x: where(x <= 0, 0.0, x),
          lambda x, y: 1.0, cuts=[lambda x, y: y == 0], validity=nan_if_nan)
leaky_relu = Op("leaky_relu", "x where it is positive, else 0.01 x.",
                lambda x: where(x > 0, x, 0.01 * x),
                lambda x, y: where(x > 0, 1.0, 0.01), validity=nan_if_nan)
softplus = Op("softplus", "log(1 + exp(x)).", lambda x: relu(x) + log1p(exp(-abs(x))),
              lambda x, y: sigmoid(x))
gelu = Op("gelu", "x times the standard normal distribution function of x.",
          lambda x: where(x == -math.inf, 0.0, x * normal_cdf(x)),
          lambda x, y: normal_cdf(x) + x * exp(-0.5 * x * x) * (1 / math.sqrt(math.tau)))
gaussian: Op = Op("gaussian", "exp(-x*x).", lambda x: exp(-x * x), lambda x, y: -2 * (x * y))

# Choices: the edges that lost are cut.
where: Op = Op("where", "a if the condition is not 0, else b.", lambda c, a, b: a if c else b,
               None, lambda c, a, b, y: 1.0, lambda c, a, b, y: 1.0,
               cuts=[None, lambda c, a, b, y: c == 0, lambda c, a, b, y: c != 0],
               ufunc=np.where, parameters="condition a b")
maximum = Op("maximum", "The larger of a and b. A tie shares the gradient equally.",
             lambda a, b: where((a >= b) | (a != a), a, b),
             lambda a, b, y: where(a == b, 0.5, 1.0), lambda a, b, y: where(a == b, 0.5, 1.0),
             cuts=[lambda a, b, y: a < b, lambda a, b, y: b < a], validity=nan_if_nan)
minimum = Op("minimum", "The smaller of a and b. A tie shares the gradient equally.",
             lambda a, b: where((a <= b) | (a != a), a, b),
             lambda a, b, y: where(a == b, 0.5, 1.0), lambda a, b, y: where(a == b, 0.5, 1.0),
             cuts=[lambda a, b, y: a > b, lambda a, b, y: b > a], validity=nan_if_nan)
clip = Op("clip", "x limited to the range from low to high, with slope 0 at either end.",
          lambda x, low, high: minimum(maximum(x, low), high),
          lambda x, low, high, y: 1.0, lambda x, low, high, y: 1.0, lambda x, low, high, y: 1.0,
          cuts=[lambda x, low, high, y: (y == low) | (y == high),
                lambda x, low, high, y: (y > low) | (y == high),
                lambda x, low, high, y: y < high],
          validity=nan_if_nan, parameters="x low high")

# No gradient passes these.
detach = Op("detach", "The same number, cut off from the gradient.", lambda x: x, None)
step: Op = Op("step", "1 where x is positive, else 0.",
              lambda x: where(x > 0, 1.0, where(x <= 0, 0.0, x)), None)
floor = Op("floor", "The largest whole number not above x.",
           lambda x: math.copysign(math.floor(x), x), None, ufunc=np.floor, libm="floor")
less = _test("<", operator.lt, np.less)
less_equal = _test("<=", operator.le, np.less_equal)
greater = _test(">", operator.gt, np.greater)
greater_equal = _test(">=", operator.ge, np.greater_equal)
equal = _test("==", operator.eq, np.equal)
not_equal = _test("!=", operator.ne, np.not_equal)
logical_and = _test("and", lambda a, b: a != 0 and b != 0, np.logical_and)
logical_or = _test("or", lambda a, b: a != 0 or b != 0, np.logical_or)

# Over sequences; `functions` gives these their public form.
total = WideOp("sum", "The sum of the operands.", lambda *xs: _add_up(xs),
               lambda xs, y: [1.0] * len(xs))
dot = WideOp("dot", "The first half of the operands times the second, summed.", _dot,
             lambda xs, y: [*xs[len(xs) // 2 :], *xs[: len(xs) // 2]])
take = WideOp("take", "Of the operands after the first, the one that the first counts to.", _take,
              lambda xs, y: [None] + [1.0] * (len(xs) - 1),
              cuts=lambda xs, y: [False] + [xs[0] != i for i in range(len(xs) - 1)])
argmax = WideOp("argmax", "The position of the first largest operand, or the first NaN.", _argmax,
                lambda xs, y: [None] * len(xs))
logsumexp = WideOp("logsumexp", "The logarithm of the sum of exponentials.", _logsumexp,
                   _logsumexp_partials)
softmax = Op("softmax", "One output of a softmax, from its logit a and the logsumexp b of all.",
             lambda a, b: exp(a - b), lambda a, b, y: y, lambda a, b, y: -y)

# What `autograd_core` itself offers. The rest are reached by operators, or through `functions`.
__all__ = ["arccos", "arcsin", "arcsinh", "arctan", "arctan2", "clip", "cos", "cosh", "erf", "erfc",
           "exp", "expm1", "floor", "gaussian", "gelu", "hypot", "leaky_relu", "log", "log1p",
           "log2", "log10", "maximum", "minimum", "relu", "sech", "sigmoid", "sin", "sinh",
           "softplus", "sqrt", "step", "tan", "tanh", "where"]

# fmt: on
