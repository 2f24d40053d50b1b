"""The rest of the op table: what NumPy and SciPy code asks for, and a first reading can skip."""

import functools
import importlib
import math
import numbers
from typing import Any

import numpy as np

from autograd_core import ops
from autograd_core.op import Op, Rule
from autograd_core.ops import cos, exp, floor, from_libm, log, nan_if_nan, sigmoid, sin, sqrt, where

_ROOT_TAU = math.sqrt(math.tau)


@functools.cache
def scipy_ufunc(name: str) -> Any:
    """One of SciPy's special functions. Importing them is slow, so it waits for the first use."""
    # SciPy's public zeta is a Python function, which native code could not call safely.
    module = "scipy.special._ufuncs" if name == "_zeta" else "scipy.special"
    return getattr(importlib.import_module(module), name)


def _from_scipy(name: str, doc: str, *partials: Rule | None, called: str = "", **more: Any) -> Op:
    def value(*operands: Any) -> Any:
        return scipy_ufunc(value.__name__)(*operands)

    value.__name__ = called or name
    return Op(name, doc, value, *partials, ufunc=value, scipy=value.__name__, **more)


def _wraps(rest: Any, b: Any) -> Any:
    """Whether a remainder of C's has the wrong sign for Python's."""
    return (rest != 0) & ((rest < 0) != (b < 0))


def _remainder(a: Any, b: Any) -> Any:
    rest = fmod(a, b)
    return where(rest == 0, where(b < 0, -0.0, 0.0), where(_wraps(rest, b), rest + b, rest))


def _floor_divide(a: Any, b: Any) -> Any:
    # floor(a / b) would be one too large where the quotient rounds up to a whole number.
    rest = fmod(a, b)
    whole = rint((a - rest) / b) - _wraps(rest, b)
    return where(b == 0, a / b, where(whole == 0, 0 * (a / b), whole))


def _half_turns(f: Op, x: Any) -> Any:
    """The sine or cosine of pi x. Whole turns come off first, as that is exact."""
    whole = rint(x)
    return where(fmod(whole, 2) == 0, 1.0, -1.0) * f(math.pi * (x - whole))


def _sinc_slope(x: Any, y: Any) -> Any:
    series: Any = 0.0  # Near 0, where the closed form and its derivatives cancel.
    for n in range(19, 1, -2):
        series = series * x * x + (-1) ** (n // 2) * (n - 1) * math.pi ** (n - 1) / math.factorial(
            n
        )
    return where(abs(x) < 0.25, series * x, (_half_turns(cos, x) - y) / x)


def _trigamma(x: Any, y: Any) -> Any:
    # By reflection below 0, where zeta would take |x| steps.
    tail = zeta(2.0, where(x < 0, 1 - x, x))
    return where(x < 0, (math.pi / _half_turns(sin, x)) ** 2 - tail, tail)


def _erfcx_slope(x: Any, y: Any) -> Any:
    fraction: Any = 0.0  # Laplace's, for large x, where the closed form cancels.
    for n in range(26, 0, -1):
        fraction = n / 2 / (x + fraction)
    return where(x > 3, -2 * y * fraction, 2 * x * y - 2 / math.sqrt(math.pi))


def _log_ndtr_slope(x: Any, y: Any) -> Any:
    tail = math.sqrt(2 / math.pi) / erfcx(-math.sqrt(0.5) * x)  # There x*x/2 and y would cancel.
    return where(x < -1, tail, exp(-0.5 * x * x - y) / _ROOT_TAU)


# fmt: off

# Rounding and remainders
ceil = Op("ceil", "The smallest whole number not below x.", lambda x: -floor(-x), None)
rint = Op("round", "The nearest whole number; in a tie, the even one.",
          lambda x: math.copysign(np.rint(x), x), None, ufunc=np.rint, libm="rint")
trunc = Op("trunc", "x without its fraction.", lambda x: where(x < 0, ceil(x), floor(x)), None)
sign = Op("sign", "-1, 0 or 1.", lambda x: ops.step(x) - ops.step(-x), None)
fmod: Op = from_libm("fmod", "The remainder of a / b, with the sign of a.", "fmod",
                     lambda a, b, y: 1.0, lambda a, b, y: rint((y - a) / b), validity=nan_if_nan)
floor_divide = Op("floor_divide", "a // b.", _floor_divide, None, None)
remainder = Op("remainder", "a % b, which has the sign of b.", _remainder,
               lambda a, b, y: 1.0, lambda a, b, y: -floor_divide(a, b), validity=nan_if_nan)

# Elementary functions
exp2 = from_libm("exp2", "2 to the power x.", "exp2", lambda x, y: math.log(2) * y)
cbrt = from_libm("cbrt", "The cube root.", "cbrt", lambda x, y: (1 / 3) / y / y)
arccosh = from_libm("arccosh", "The inverse hyperbolic cosine.", "acosh",
                    lambda x, y: 1 / sqrt(x - 1) / sqrt(x + 1))
arctanh = from_libm("arctanh", "The inverse hyperbolic tangent.", "atanh",
                    lambda x, y: 1 / ops.one_minus_square(x), validity=nan_if_nan)
sinc = Op("sinc", "sin(pi x) / (pi x), and 1 at 0.",
          lambda x: where(abs(x) < 1e-20, 1.0, _half_turns(sin, x) / math.pi / x), _sinc_slope)
deg2rad = Op("deg2rad", "x degrees in radians.", lambda x: x * (math.pi / 180),
             lambda x, y: math.pi / 180)
rad2deg = Op("rad2deg", "x radians in degrees.", lambda x: x * (180 / math.pi),
             lambda x, y: 180 / math.pi)
logaddexp = Op("logaddexp", "log(exp(a) + exp(b)), without overflow.", ops.logsumexp.value,
               lambda a, b, y: where(y == -math.inf, 0.0, sigmoid(a - b)),
               lambda a, b, y: where(y == -math.inf, 0.0, sigmoid(b - a)))
xlogy = Op("xlogy", "a log(b), and 0 where a is 0.",
           lambda a, b: where((a == 0) & (b == b), 0.0, a * log(b)), lambda a, b, y: log(b),
           lambda a, b, y: a / where((a == 0) & (b == 0), 1.0, b + 0.0), validity=nan_if_nan)
logit = _from_scipy("logit", "log(x / (1 - x)), the inverse of the sigmoid.",
                    lambda x, y: 1 / ((x + 0.0) * (1 - x)), validity=nan_if_nan)

# The gamma function and its kin
gamma = _from_scipy("gamma", "The gamma function.", lambda x, y: y * digamma(x))
gammaln = _from_scipy("gammaln", "log |gamma(x)|.", lambda x, y: digamma(x))
digamma: Op = _from_scipy("digamma", "The slope of gammaln.", _trigamma, called="psi",
                          validity=nan_if_nan)
zeta: Op = _from_scipy("zeta", "The sum of (b + k) ** -a over k = 0, 1, ..., for a constant a.",
                       None, lambda a, b, y: -a * zeta(a + 1, b), called="_zeta")
betaln = _from_scipy("betaln", "log |gamma(a) gamma(b) / gamma(a + b)|.",
                     lambda a, b, y: digamma(a) - digamma(a + b),
                     lambda a, b, y: digamma(b) - digamma(a + b), validity=nan_if_nan)

# The normal distribution
ndtr = Op("ndtr", "The standard normal distribution function.", ops.normal_cdf,
          lambda x, y: exp(-0.5 * x * x) / _ROOT_TAU)
log_ndtr = _from_scipy("log_ndtr", "log(ndtr(x)), accurate in the tails.", _log_ndtr_slope)
ndtri = _from_scipy("ndtri", "The inverse of ndtr.", lambda x, y: _ROOT_TAU * exp(0.5 * y * y))
erfinv = _from_scipy("erfinv", "The inverse of erf.",
                     lambda x, y: math.sqrt(math.pi) / 2 * exp(y * y))
erfcx: Op = _from_scipy("erfcx", "exp(x*x) erfc(x), without overflow for large x.", _erfcx_slope)

expit, radians, degrees = sigmoid, deg2rad, rad2deg

__all__ = ["arccosh", "arctanh", "betaln", "cbrt", "ceil", "deg2rad", "degrees", "digamma", "erfcx",
           "erfinv", "exp2", "expit", "gamma", "gammaln", "log_ndtr", "logaddexp", "logit", "ndtr",
           "ndtri", "polygamma", "rad2deg", "radians", "round", "sign", "sinc", "xlogy"]

# fmt: on


def polygamma(n: int, x: Any) -> Any:
    """The n-th derivative of `digamma`."""
    if not isinstance(n, numbers.Integral) or not 0 <= n <= 170:
        raise ValueError(f"polygamma's order must be an int from 0 to 170, got {n!r:.60}")
    n = int(n)
    return ops.multiply((-1.0) ** (n + 1) * math.factorial(n), zeta(n + 1, x)) if n else digamma(x)


def round(x: Any, decimals: int = 0) -> Any:
    """x to so many decimal places, as NumPy rounds it. No gradient passes."""
    if not isinstance(decimals, numbers.Integral) or abs(decimals) > 308:
        raise ValueError(f"round's decimals must be an int from -308 to 308, got {decimals!r:.60}")
    if decimals == 0:
        return rint(x)
    up, down = (ops.multiply, ops.divide) if decimals > 0 else (ops.divide, ops.multiply)
    scale = 10.0 ** abs(int(decimals))
    scaled = up(x, scale)
    return where(ops.absolute(scaled) == math.inf, ops.detach(x), down(rint(scaled), scale))
