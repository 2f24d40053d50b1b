"""Elementary functions on whole vectors, where a call of the C library per lane would dominate.

Each reduces its argument to a short interval and sums a series there. They are good to a few units
in the last place, and treat zeros, infinities and NaN as the C library does.
"""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from autograd_core import ops, special
from autograd_core.calculus.symbol import Symbol
from autograd_core.compiler.llvm.ir import Function
from autograd_core.compiler.llvm.lanes import Lanes
from autograd_core.op import Op

# Adding it rounds to a whole number, which lands in the low bits with an exponent's bias.
_ROUNDER = 1.5 * 2**52 + 1023
_LN2 = Fraction("0.6931471805599453094172321214581765680755")
_HALF_PI = Fraction("1.5707963267948966192313216916397514420985846996875529")
_LARGEST_ANGLE = 1e6  # Beyond it, a multiple of a 33-bit piece of pi/2 is not exact.
_EXP_TAIL = tuple(1 / math.factorial(n) for n in range(2, 18))
_LOG_TAIL = tuple(2 / n for n in range(3, 31, 2))
_LARGEST_ERFC = 27.5  # Beyond it, erfc underflows.


class VectorLanes(Lanes):
    """`Lanes` that use the functions below. A single lane keeps to the C library, as eager does."""

    def __init__(self, function: Function, width: int, inline: bool = True) -> None:
        super().__init__(function, width)
        self.inline = inline  # Otherwise each function is written once in the module, and called.

    def library(self, op: Op, operands: Sequence[str]) -> str:
        if self.width == 1 or not op.builtin:
            return super().library(op, operands)
        if self.inline and op in FUNCTIONS and op not in (ops.sin, ops.cos):
            return self._expand(op, operands)
        return self.called(op.libm or op.name, lambda lanes, xs: lanes._expand(op, xs), operands)

    def called(
        self, name: str, write: Callable[[VectorLanes, list[str]], str], operands: Sequence[str]
    ) -> str:
        """Call a function that `write` writes once for the module."""
        name, module = f"{name}_{self.width}", self.f.module
        if name not in module.functions:
            names = [f"%x{i}" for i in range(len(operands))]
            callee = module.function(name, ", ".join(f"{self.real} {x}" for x in names), self.real)
            callee.do(f"ret {self.real} {write(VectorLanes(callee, self.width), names)}")
        return self.f.call(name, *[f"{self.real} {x}" for x in operands], returns=self.real)

    def _expand(self, op: Op, operands: Sequence[str]) -> str:
        if op not in FUNCTIONS:
            return Lanes.library(self, op, operands)
        return str(FUNCTIONS[op](_Real(self, operands[0])).register)


class _Real(Symbol):
    """A register in the role of a number."""

    def __init__(self, lanes: Lanes, register: str) -> None:
        self.lanes, self.register = lanes, register

    def _registers(self, operands: Sequence[Any]) -> list[str]:
        return [x.register if isinstance(x, _Real) else self.lanes.constant(x) for x in operands]

    def _apply(self, op: Op, operands: Sequence[Any]) -> Any:
        return _Real(self.lanes, self.lanes.apply(op, *self._registers(operands)))

    def intrinsic(self, name: str, *others: Any) -> Any:
        return _Real(self.lanes, self.lanes.intrinsic(name, *self._registers([self, *others])))

    def with_bits(self, *steps: tuple[str, int]) -> Any:
        """The float whose bits are this one's after some integer instructions."""
        lanes, let = self.lanes, self.lanes.f.let
        bits = let(f"bitcast {lanes.real} {self.register} to {lanes.bits}")
        for instruction, operand in steps:
            bits = let(f"{instruction} {lanes.bits} {bits}, splat (i64 {operand})")
        return _Real(lanes, let(f"bitcast {lanes.bits} {bits} to {lanes.real}"))


def _bits(number: float) -> int:
    return int(np.float64(number).view(np.int64))


def _series(x: Any, coefficients: Sequence[float]) -> Any:
    """The polynomial with these coefficients, lowest first, by Estrin's scheme for low latency."""
    terms: list[Any] = list(coefficients)
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        terms = [x.intrinsic("fmuladd", b, a) for a, b in pairs] + terms[len(terms) // 2 * 2 :]
        x = x * x
    return terms[0]


@functools.cache
def _shortened(series: tuple[float, ...], count: int, low: float, high: float) -> list[float]:
    """`count` coefficients that do nearly as well as a longer series from `low` to `high`."""
    ripple = Chebyshev.basis(count, [low, high])
    return list((Polynomial(series) % ripple.convert(kind=Polynomial)).coef)


def _mostly(x: Any, usual: Any, quick: Callable[[Any], Any], full: Callable[[Any], Any]) -> Any:
    """`quick(x)` if every lane is `usual`, else `full(x)`. On usual lanes, they agree exactly."""
    lanes = x.lanes

    def write(callee: VectorLanes, operands: list[str]) -> str:
        return str(full(_Real(callee, *operands)).register)

    (result,) = lanes.f.either(
        lanes.any(lanes.negated(usual.register)),
        lambda: [(lanes.real, lanes.called(full.__name__, write, [x.register]))],
        lambda: [(lanes.real, quick(x).register)],
        rarely=True,
    )
    return _Real(lanes, result)


def _pieces(number: Fraction, count: int) -> list[float]:
    """Floats that sum to the number. All but the last have 33 bits, so multiples are exact."""
    if count == 1:
        return [float(number)]
    unit = Fraction(2) ** (math.frexp(number)[1] - 33)
    head = number // unit * unit
    return [float(head), *_pieces(number - head, count - 1)]


def _reduce(x: Any, period: Fraction, pieces: int) -> tuple[Any, Any]:
    """x as k periods and a remainder. Returns k + _ROUNDER, and the remainder."""
    shifted = x.intrinsic("fmuladd", float(1 / period), _ROUNDER)
    k = shifted - _ROUNDER
    for piece in _pieces(period, pieces):
        x = k.intrinsic("fmuladd", -piece, x)
    return shifted, x


def _clamp(x: Any, low: float, high: float) -> Any:
    x = ops.where(x < low, low, x)
    return ops.where(x > high, high, x)


def _exponential(x: Any) -> tuple[Any, Any]:
    """exp(x) as 2**k * (1 + p). Returns k + _ROUNDER, and p."""
    shifted, r = _reduce(x, _LN2, 2)
    tail = _series(r, _shortened(_EXP_TAIL, 10, -0.347, 0.347))
    return shifted, tail.intrinsic("fmuladd", r * r, r)


def _two_to(shifted: Any) -> Any:
    return shifted.with_bits(("shl", 52))


def _exp(x: Any) -> Any:
    return _mostly(x, abs(x) < 650, _moderate_exp, _any_exp)


def _moderate_exp(x: Any) -> Any:
    shifted, p = _exponential(x)
    scale = _two_to(shifted)
    return p.intrinsic("fmuladd", scale, scale)


def _any_exp(x: Any) -> Any:
    shifted, p = _exponential(_clamp(x, -746.0, 710.0))
    # In two factors, as 2**k itself may be out of range when the result is not.
    half = (shifted - _ROUNDER).intrinsic("fmuladd", 0.5, _ROUNDER)
    scale = _two_to(half)
    return p.intrinsic("fmuladd", scale, scale) * _two_to(shifted - (half - _ROUNDER))


def _expm1(x: Any) -> Any:
    shifted, p = _exponential(_clamp(x, -40.0, 710.0))
    half = _two_to(shifted - 1)
    return ops.where(abs(x) < 1e-17, x, 2 * p.intrinsic("fmuladd", half, half - 0.5))


def _tanh(x: Any) -> Any:
    size = abs(x)
    shifted, p = _exponential(-2 * ops.where(size > 20, 20.0, size))
    scale = _two_to(shifted)
    t = p.intrinsic("fmuladd", scale, scale - 1)
    return (t / (t + 2)).intrinsic("copysign", x)


def _log(x: Any) -> Any:
    return _mostly(x, (x >= sys.float_info.min) & (x < math.inf), _normal_log, _any_log)


def _any_log(x: Any) -> Any:
    tiny = x < sys.float_info.min
    result = _normal_log(ops.where(tiny, x * 2.0**54, x), ops.where(tiny, 54.0, 0.0))
    special = ops.where(x == 0, -math.inf, ops.where(x < 0, math.nan, x))
    return ops.where((x > 0) & (x < math.inf), result, special)


def _normal_log(x: Any, doublings: Any = 0.0) -> Any:
    """The logarithm of what x was before it was doubled so many times."""
    # Split x into 2**k * m, with m between sqrt(1/2) and sqrt(2).
    low = _bits(math.sqrt(0.5))
    moved = x.with_bits(("add", _bits(1.0) - low))
    m = moved.with_bits(("and", 2**52 - 1), ("add", low))
    k = moved.with_bits(("lshr", 52), ("or", _bits(2.0**52)))
    k = k - (2.0**52 + 1023 + doublings)
    # log(m) = 2 artanh(s), arranged so that the exact f = m - 1 leads.
    f = m - 1
    s = f / (m + 1)
    tail = s * s * _series(s * s, _shortened(_LOG_TAIL, 7, 0, 0.0295))
    high, rest = _pieces(_LN2, 2)
    return k.intrinsic("fmuladd", high, f - s.intrinsic("fmuladd", f - tail, k * -rest))


def _log1p(x: Any) -> Any:
    u = 1 + x
    lost = ops.where((u > 0) & (u < math.inf), (x - (u - 1)) / u, 0.0)
    return ops.where(u == 1, x, _log(u) + lost)


def _sinusoid(op: Op, x: Any) -> Any:
    lanes = x.lanes
    with lanes.f.when(lanes.any((abs(x) > _LARGEST_ANGLE).register)):
        # Lanes that are in range must not depend on their neighbours, so they are computed too.
        slow: Any = _Real(lanes, Lanes.library(lanes, op, [x.register]))
        mixed = ops.where(abs(x) > _LARGEST_ANGLE, slow, _reduced_sinusoid(op, x))
        lanes.f.leave(f"{lanes.real} {mixed.register}")
    return _reduced_sinusoid(op, x)


def _reduced_sinusoid(op: Op, x: Any) -> Any:
    shifted, r = _reduce(x, _HALF_PI, 3)
    quarter = shifted + (2 if op is ops.cos else 1)  # The bias is one short of whole turns.
    odd = _series(r * r, [(-1) ** (n // 2) / math.factorial(n) for n in range(3, 19, 2)])
    even = _series(r * r, [(-1) ** (n // 2) / math.factorial(n) for n in range(2, 18, 2)])
    sine = (r * r * r).intrinsic("fmuladd", odd, r).intrinsic("copysign", r)
    cosine = (r * r).intrinsic("fmuladd", even, 1.0)
    is_odd = quarter.with_bits(("and", 1), ("shl", 62))
    sign = quarter.with_bits(("and", 2), ("shl", 62), ("or", _bits(1.0)))
    result = ops.where(is_odd, cosine, sine) * sign
    return ops.where(x == 0, 1.0 if op is ops.cos else x, result)


@functools.cache
def _erfc_series() -> list[float]:
    """(1 + 2x) exp(x*x) erfc(x), which is smooth, as a polynomial in (x - 4) / (x + 4)."""
    top = (26 - 4) / (26 + 4)  # Further out, erfc is too small to sample.
    nodes = (np.polynomial.chebyshev.chebpts2(200) + 1) * (top + 1) / 2 - 1
    # In single precision the samples' squares are exact.
    xs = np.float32(4 * (1 + nodes) / (1 - nodes)).astype(float)
    scaled = [(1 + 2 * x) * math.exp(x * x) * math.erfc(x) for x in xs]
    fit = Chebyshev.fit((xs - 4) / (xs + 4), scaled, 21)
    return list(fit.convert(kind=Polynomial).coef)


def _erfc(x: Any) -> Any:
    size = ops.where(abs(x) > _LARGEST_ERFC, _LARGEST_ERFC, abs(x))
    scaled = _series((size - 4) / (size + 4), _erfc_series()) / (1 + 2 * size)
    # exp would magnify the rounding of x*x, so that is split into an exact part and a rest.
    head = size.with_bits(("and", -(2**27)))
    rest = _series((head - size) * (head + size), [1, 1, 1 / 2, 1 / 6])
    tail = ops.where(x == 0, 1.0, scaled * rest * _any_exp(-head * head))
    return ops.where(x < 0, 2 - tail, tail)


FUNCTIONS: dict[Op, Callable[[Any], Any]] = {
    ops.exp: _exp,
    ops.expm1: _expm1,
    ops.tanh: _tanh,
    ops.log: _log,
    ops.log1p: _log1p,
    ops.sin: functools.partial(_sinusoid, ops.sin),
    ops.cos: functools.partial(_sinusoid, ops.cos),
    ops.erfc: _erfc,
    special.rint: lambda x: x.intrinsic("rint"),
}
