"""Exact values and derivatives of every op, from mpmath, at points all over its domain.

A new op needs no entry here. Its reference is mpmath's function of the same C name, or else its own
`value` run in high precision; derivatives are finite differences of that, never the op's partials.
"""

import functools
import itertools
import math
import random
import sys
from typing import NamedTuple

import mpmath
import scipy.special
from mpmath import mp, mpf

from autograd_core.calculus.symbol import Symbol
from autograd_core.op import TABLE

OPS = list(TABLE.values())
TOLERANCE = 1e-13
SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, -2.5, 1e-320, 1e308, -1e308, math.inf, -math.inf, math.nan]


def _erfc(x):
    return mp.erfc(min(max(x, -1000), 1000))  # Beyond that, mpmath overflows.


def _dot(*xs):
    return mp.fdot(xs[: len(xs) // 2], xs[len(xs) // 2 :])


def _within(low, high, f):
    """f, with no claim beyond the sizes that mpmath can take in this precision."""
    return lambda *xs: f(*xs) if all(low <= x <= high for x in xs) else None


def _invert(f, slope, start, target):
    for _ in range(8):  # Newton's method doubles the digits of SciPy's answer each time.
        start -= (f(start) - target) / slope(start)
    return start


def _ndtri(x):
    if not 0 < x < 1:
        return None if x in (0, 1) else mp.nan
    return _invert(mp.ncdf, mp.npdf, mpf(scipy.special.ndtri(float(x))), x)


def _erfinv(x):
    if abs(x) >= 1:
        return None if abs(x) == 1 else mp.nan
    start = mpf(scipy.special.erfinv(float(x)))
    return _invert(mp.erf, lambda y: 2 * mp.exp(-y * y) / mp.sqrt(mp.pi), start, x)


def _gammaln(x):
    return mp.re(mp.loggamma(x))


def _trunc(x):
    return mp.sign(x) * mp.floor(abs(x))


_DEFINITIONS = {
    "ceil": mp.ceil,
    "round": mp.nint,
    "trunc": _trunc,
    "sign": lambda x: x / abs(x),
    "fmod": lambda a, b: a - b * _trunc(a / b),
    "remainder": lambda a, b: a - b * mp.floor(a / b),
    "floor_divide": lambda a, b: mp.floor(a / b),
    "exp2": _within(-1e4, 1e4, lambda x: 2**x),
    "cbrt": lambda x: x / mp.cbrt(x * x),
    "sinc": mp.sincpi,
    "deg2rad": mp.radians,
    "rad2deg": mp.degrees,
    "logaddexp": lambda a, b: max(a, b) + mp.log1p(mp.exp(-min(abs(a - b), 1e4))),
    "xlogy": lambda a, b: a * mp.log(b),
    "logit": lambda x: mp.log(x / (1 - x)),
    "gamma": _within(-1e3, 1e3, mp.gamma),
    "gammaln": _gammaln,
    "digamma": mp.digamma,
    "zeta": lambda a, b: (-1) ** int(a) * mp.psi(int(a) - 1, b) / mp.factorial(int(a) - 1),
    "betaln": lambda a, b: _gammaln(a) + _gammaln(b) - _gammaln(a + b),
    "ndtr": lambda x: _erfc(-x / mp.sqrt(2)) / 2,
    "log_ndtr": _within(
        -1e9, 1e9, lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))
    ),
    "ndtri": _ndtri,
    "erfinv": _erfinv,
    "erfcx": _within(-1e3, 1e9, lambda x: mp.exp(x * x) * mp.erfc(x)),
    "**": mp.power,
    "abs": abs,
    "log2": lambda x: mp.log(x, 2),
    "erfc": _erfc,
    "sech": mp.sech,
    "sigmoid": lambda x: 1 / (1 + mp.exp(-x)),
    "relu": lambda x: max(x, 0),
    "leaky_relu": lambda x: max(x, x / 100),
    "softplus": lambda x: x if x > 1e4 else mp.log1p(mp.exp(x)),
    "gelu": lambda x: x * _erfc(-x / mp.sqrt(2)) / 2,
    "gaussian": lambda x: mp.exp(-(x**2)),
    "step": lambda x: x > 0,
    "maximum": max,
    "minimum": min,
    "clip": lambda x, low, high: min(max(x, low), high),
    "sum": lambda *xs: mp.fsum(xs),
    "dot": _dot,
    "take": lambda index, *options: options[int(index)] if index in range(len(options)) else None,
    "argmax": lambda *xs: xs.index(max(xs)),
    "logsumexp": lambda *xs: max(xs) + mp.log(mp.fsum(mp.exp(x - max(xs)) for x in xs)),
}


class _Exact(Symbol):
    """Runs an op that is written in other ops in high precision."""

    def __init__(self, number):
        self.number = number

    def _apply(self, op, operands):
        return _Exact(exact(op, [getattr(x, "number", x) for x in operands]))


def exact(op, point):
    """The op's value in mpmath's working precision: NaN if it is not real, None if undefined."""
    point = [mpf(x) for x in point]
    try:
        if op.name in _DEFINITIONS or op.libm:
            result = (_DEFINITIONS.get(op.name) or getattr(mpmath, op.libm))(*point)
        elif op.ufunc is not None:
            result = op.value(*point)  # One of Python's own operators.
        else:
            result = op.value(*map(_Exact, point)).number
    except ZeroDivisionError, ValueError:  # A pole.
        return None
    return None if result is None else mp.nan if isinstance(result, mp.mpc) else mpf(result)


def points(op):
    """Operands for the op, from 1e-300 to 1e300 and of either sign, in its domain and outside."""
    rng = random.Random(op.name)
    if op.name == "zeta":
        return list(itertools.product([2.0, 3.0, 6.0], [-2.3, 1e-9, 0.1, 1.0, 2.5, 41.3, 1e9]))
    if op.name == "betaln":  # Its slopes are differences, which cancel where a dwarfs b.
        return list(itertools.product([-0.7, 0.1, 1.5, 3.0, 41.3], repeat=2))
    if op.name in ("fmod", "remainder", "floor_divide"):
        return list(itertools.product([-41.3, -0.7, 1e-9, 5.5, 1e9], [-3.0, 0.11, 2.0, 1e20]))
    if op.arity == 1:
        sizes = [1e-300, 1e-150, 1e-20, 1e-8, 1e-3, 0.5, 1 - 1e-12, 1, 1 + 1e-12, math.pi / 2, 3]
        sizes += [8, 20, 26, 37, 40, 350, 700, 709.7, 1000, 1e8, 1e20, 1e150, 1e160, 1e300]
        sizes += [10 ** rng.uniform(-2, 1.5) for _ in range(8)]
        sizes += [0.2, 0.45, 0.8] if op.scipy else []  # Some are defined only from 0 to 1.
        return [(0.0,)] + [(sign * float(size),) for size in sizes for sign in (1, -1)]
    if op.arity == 2:
        numbers = [-1e200, -3.0, -0.7, -1e-9, 1e-200, 1e-9, 0.1, 1.0, 2.0, 41.3, 1e9, 1e200]
        return list(itertools.product(numbers, repeat=2))
    count = op.arity if op.arity > 0 else 4
    found = []
    for scale in (1e-8, 1.0, 30.0, 500.0, 1e17):
        for first in (0.0, 1.0, 2.0, None, None):
            rest = [scale * rng.uniform(-1, 1) for _ in range(count)]
            found.append(tuple(rest) if first is None else (first, *rest[1:]))
    return found


class Case(NamedTuple):
    """What an op should give at a point. None stands for no claim: a kink, or no normal float."""

    point: tuple
    value: float | None
    gradient: list
    hessian: list
    tolerance: float = TOLERANCE  # Up to ten times more where the op is ill conditioned.


@functools.cache
def cases(op):
    """One `Case` for each of the op's `points` at which it is defined."""
    return [case for point in points(op) if (case := _case(op, point))]


def close(got, want, tolerance=TOLERANCE, floor=0.0):
    """Whether a result meets a claim of a `Case`, to a relative `tolerance` or within `floor`."""
    if want is None or math.isnan(want):
        return want is None or math.isnan(got)
    return abs(got - want) <= max(tolerance * abs(want), floor)


def same(got, want):
    """Whether two results agree, in NaN and infinity too."""
    return (math.isnan(got) and math.isnan(want)) or math.isclose(got, want, rel_tol=TOLERANCE)


def _case(op, point):
    n = len(point)
    sizes = [abs(x) for x in point if x]
    steps = [mpf(min(abs(x), 1) or 1) * mpf("1e-30") for x in point]
    # Enough digits to see a slope of 1e-308 on a value of 1, across the smallest step twice.
    digits = 420 + 2 * round(max([abs(math.log10(size)) for size in sizes], default=0))
    if op.scipy:  # mpmath takes minutes over these in so many, so tiny slopes go unclaimed.
        digits -= 290

    @functools.cache
    def at(*moves):
        moved = [mpf(x) for x in point]
        for i, sign in moves:
            moved[i] += sign * steps[i]
        return exact(op, moved)

    def slope(i):
        if (op.name, i) == ("zeta", 0):  # Its order, which is a constant.
            return None
        up, down = at((i, 1)), at((i, -1))
        if up is None or down is None or mp.isnan(up + down):
            return None
        smooth = abs(up + down - 2 * at()) <= abs(up - down) * mpf("1e-10")
        return (up - down) / (2 * steps[i]) if smooth else None

    def curvature(i, j):
        if gradient[i] is None or gradient[j] is None:
            return None
        if i == j:
            found = (at((i, 1)) - 2 * at() + at((i, -1))) / steps[i] ** 2
        else:
            corners = [a * b * at((i, a), (j, b)) for a in (1, -1) for b in (1, -1)]
            found = mp.fsum(corners) / (4 * steps[i] * steps[j])
        noise = (
            max(abs(at()), abs(point[i] * gradient[i]))
            * mpf(10) ** (20 - digits)
            / (steps[i] * steps[j])
        )
        return found if abs(found) > noise else 0 if noise < sys.float_info.min else None

    with mp.workdps(digits):
        if at() is None:
            return None
        if mp.isnan(at()):
            return Case(point, math.nan, [math.nan] * n, [[None] * n] * n)
        if _rounded(at()) is None:
            return Case(point, None, [None] * n, [[None] * n] * n)
        if op.name == "detach":
            return Case(point, point[0], [0.0], [[0.0]])
        gradient = [slope(i) for i in range(n)]
        hessian = [[_rounded(curvature(*sorted((i, j)))) for j in range(n)] for i in range(n)]
        change = sum(abs(x * (slope or 0)) for x, slope in zip(point, gradient, strict=True))
        rounding = float(2 * sys.float_info.epsilon * change / abs(at())) if at() else 0.0
        tolerance = min(max(rounding, TOLERANCE), 10 * TOLERANCE)
        if op.scipy:  # SciPy's own accuracy, which beside a pole is only that of the operand.
            bend = point[-1] * (hessian[-1][-1] or 0) / float(gradient[-1] or math.inf)
            tolerance = max(rounding, 2 * sys.float_info.epsilon * abs(bend), 10 * TOLERANCE)
        return Case(point, _rounded(at()), list(map(_rounded, gradient)), hessian, tolerance)


def _rounded(number):
    if number is None or (number and not sys.float_info.min <= abs(number) <= sys.float_info.max):
        return None
    return float(number)
