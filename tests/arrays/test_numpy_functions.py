"""NumPy's and SciPy's functions on an `Array`, held to what they give on floats."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.special as sp
from numpy.testing import assert_allclose

import autograd_core as ac
from autograd_core import Value

nan, inf = math.nan, math.inf
T = np.linspace(-2, 2, 6)
W = np.arange(12.0).reshape(2, 6) / 7


def assigned(x):
    x = x.copy()
    x[x < 0] = 0.25
    x[1:3] *= x[0]
    np.add.at(x, [0, 0, 5], x[3:])
    return x


def sorted_in_place(x):
    x = x.reshape(2, 3).copy()
    x.sort(axis=0)
    return x


def spd(x):
    m = x.reshape(2, 3)
    return m.T @ m + np.eye(3)


def square(x):
    return np.concatenate([x, [0.0, 1.0], x[:1] ** 2]).reshape(3, 3)


# Each takes six numbers, and must compile to a single path.
ONE_PATH = """
    np.sqrt(np.maximum(x, 0) + 1)
    np.minimum(x, T) + np.fmax(x, x[::-1]) + np.fmin(0.1, x)
    np.clip(x, 0, 1) + x.clip(max=0.3) + np.clip(T, x[0], None) + np.clip(x[0], -1, 1)
    np.where(x > 0, x, T) + np.where(T > 0, x, 1) + np.where(x[0] > 0, x[1], 2)
    np.where((x > 0) & (T < 1) | ~(x > -1) ^ (x < T), 1.0, x)
    np.select([x < 0, x < 1], [-x, x * x], 3)
    (x > 0) * x + (x > 0).astype(float) + ((x > 0) + (T > 0)) + np.mean(x > 0)
    [np.max(x), x.min(), np.ptp(x), np.argmax(x), x.argmin(), np.max(x, initial=1)]
    [np.any(x > 1), np.all(x > -1), x[:1].any(), np.count_nonzero(x > 0), np.sum(x, where=x > 0)]
    x.reshape(1, 2, 3).max(axis=(0, 2), keepdims=True) + x.reshape(2, 3).argmax(axis=0)
    x.reshape(2, 3).sum(axis=0) + x.reshape(3, 2).mean(1) + x.reshape(3, 2).std(-1, ddof=1)
    [x.prod(), np.var(x), np.average(x, weights=x * x), x[:0].sum(), np.sum(x[0])]
    x.real + np.imag(x)
    np.average(x.reshape(2, 3), 0, [1, 3])
    np.sort(x) + np.argsort(x, stable=True) + np.sort(np.concatenate([x[:4], [0.0, 0.5]]))
    sorted_in_place(x)
    [np.median(x), np.median(x[:5]), np.percentile(x, 90), *np.median(x.reshape(2, 3), axis=0)]
    np.quantile(x.reshape(2, 3), [0, 0.3, 1], axis=1, keepdims=True)
    np.interp(x, [-1, 0, 1], [0, 10, 40]) + np.interp(T, [-1, 0.5, 1], x[:3], left=x[4], right=9)
    np.interp(T, np.cumsum(x * x) - 2, T**2) + np.interp(x[0], [0.0], [5.0])
    np.searchsorted(T, x) + np.searchsorted(T, x, "right")
    [*np.cumsum(x), *x.cumprod(), *np.diff(x, 2), *np.maximum.accumulate(x)]
    [np.trapezoid(x, T), np.trapezoid(T, x), *np.add.reduceat(x, [0, 4]), np.logaddexp.reduce(x)]
    [*np.isnan(x), *np.isfinite(x), *np.isinf(x), *np.isclose(x, x[0]), np.allclose(x, x)]
    [*np.nan_to_num(x, posinf=7, neginf=-7), np.nansum(x), np.nanmean(x)]
    [np.nanmax(x), np.nanmin(x)]
    np.divide(1, x, out=np.zeros_like(x), where=x > 0)
    np.concatenate([x, [0.0]]) / np.concatenate([x * x + 1, [2.0]])
    np.exp(np.append(x, 1.0)) + np.hypot(1, np.append(x, 1.0)) + np.arctan2(2, x[0])
    x % 0.7 + 7 % x + x // 0.3 + np.fmod(x, 0.4) + np.divmod(x, 0.6)[1]
    np.round(x, 1) + x.round() + np.ceil(x) + np.trunc(x) + np.sign(x) + np.heaviside(x, 0.5)
    np.exp2(x) + np.cbrt(x) + np.sinc(x) + np.radians(x) + np.rad2deg(x) + np.reciprocal(x)
    np.arctanh(x / 9) + np.arccosh(2 + np.square(x)) + np.logaddexp(x, T) + 2**x + abs(x) ** x
    sp.gammaln(x) + sp.gamma(x) + sp.digamma(x * x) + sp.betaln(x * x, 2) + sp.xlogy(T, x * x)
    sp.ndtr(x) + sp.log_ndtr(x) + sp.erfcx(x) + sp.log_expit(x) + sp.xlog1py(T, x * x)
    sp.ndtri(sp.expit(x)) + sp.erfinv(x / 9) + sp.logit(sp.erfc(x) / 2)
    [*(W @ x), *(x @ W.T), x @ x, x.dot(T), *np.dot(x, 2), np.dot(x > 0, x), np.vdot(x, T)]
    x.reshape(2, 1, 3) @ x.reshape(3, 2) + np.einsum("ij,kj", x.reshape(2, 3), W[:, :3])
    x.reshape(2, 1, 3) @ x[:3] + x[:3] @ x.reshape(2, 3, 1)
    np.outer(x[:2], x[:3]) + np.cross(x[:3], x[3:]) + np.subtract.outer(x[:2], T[:3])
    [*np.convolve(x, [1, 2]), *np.polyval(x, T), np.trace(square(x)), *np.kron(x[:2], x[4:])]
    np.tril(square(x)) + np.diag(x[:3]) + np.stack([x[0], x[1], x[2]]) + np.vander(x[:3])
    np.roll(x, 1) + np.flip(x) + np.pad(x[:4], 1) + np.tile(x[:2], 3) + np.linspace(x[0], 3, 6)
    assigned(x)
    np.gradient(x) + np.gradient(x, x[0]) + np.gradient(x, T**3) + np.gradient(T, T + x / 9)
    np.stack([*np.gradient(x.reshape(2, 3), 2.0, [0, 1, 3]), np.gradient(x.reshape(2, 3), axis=1)])
    np.piecewise(x, [x < 1, x < 0], [np.sin, 2, np.square]) + np.piecewise(x, T > 0, [np.exp])
    1 / np.append(x, 2.0) + np.append(x, -2.0) ** -1 - (T / x).max() / x[0]
    [np.nanvar(x), *np.nanstd(x.reshape(2, 3), 1, ddof=1), np.cov(x), np.linalg.vector_norm(x)]
    np.cov(x.reshape(3, 2), rowvar=False, bias=True) + np.corrcoef(x, T) + np.vecdot(W, x)
    [*np.linalg.matrix_power(square(x), 3).flat]
    [np.linalg.norm(x, p) for p in (None, 1, 2, 3, inf, -inf)]
    np.linalg.norm(x.reshape(2, 3), axis=1) + np.linalg.norm(square(x), "fro")
    [np.linalg.det(square(x)), *np.linalg.slogdet(square(x)), *np.linalg.det(x.reshape(6, 1, 1))]
"""
# These test their matrix once, so as to raise.
CHECKED = """
    np.linalg.solve(square(x), x[:3])
    np.linalg.solve(square(np.cos(3 * T + 1)), x.reshape(3, 2))
    np.linalg.solve(np.stack([square(x), spd(x)]), T[:3])
    np.linalg.inv(square(x))
    np.linalg.cholesky(spd(x)) + 2 * np.linalg.cholesky(spd(x), upper=True)
"""
# What these give has a shape or a source that depends on the numbers.
GUARDED = """
    x[x > 0].sum() + W[0][T > x[0]].sum() + T[np.argmax(x)] + x[np.argsort(x)][0]
    x.reshape(2, 3)[np.unravel_index(np.argmax(x), (2, 3))] + np.polymul(x, T)
    T[np.argsort(x)] * x + T[np.searchsorted(T, x) - 1]
    x[np.where(x > 0)].sum() + x[(x > 0).astype(bool)].prod() + np.sum(T[np.flatnonzero(x > 0)])
    np.take_along_axis(x.reshape(2, 3), x.reshape(2, 3).argmax(1, keepdims=True), 1)
"""


def sources(*tables):
    return pytest.mark.parametrize(
        "source", [line.strip() for table in tables for line in table.strip().splitlines()]
    )


def flat(source):
    f = eval(f"lambda x: {source}")

    def results(x):
        if x.dtype != object:
            with np.errstate(all="ignore"):
                return np.asarray(f(x), float).ravel()
        return ac.array(f(ac.array(x))).ravel()

    return results


def numbers(items):
    return [x.data if isinstance(x, Value) else x for x in items]


POINTS = np.random.default_rng(1).normal(size=(6, 6))
TIES = np.array([[0.5, -1, 0.5, 0.5, 0, -1], [0, 0, 1, -1, 1, 0]])
ODD = np.array([[0.3, nan, -1, 2, nan, 0.1], [nan, 1, 2, 3, 4, 0.5], [0.2, inf, -1, 2, 3, -inf]])


@sources(ONE_PATH, CHECKED, GUARDED)
def test_values_are_numpys_and_slopes_are_its_differences(source):
    f, step = flat(source), 1e-6
    for x in POINTS[:2]:
        assert_allclose(numbers(f(ac.array(map_values(x)))), f(x), rtol=1e-12, atol=1e-14)
        differences = [(f(x + h) - f(x - h)) / (2 * step) for h in step * np.eye(6)]
        assert_allclose(ac.jacobian(f)(x), np.transpose(differences), rtol=1e-5, atol=1e-6)


def map_values(x):
    return [Value(number) for number in x]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@sources(ONE_PATH)
def test_nan_and_ties_mean_what_they_do_in_numpy(source):
    f = flat(source)
    for x in [] if "linalg.det" in source else [*ODD[:2], *TIES]:
        assert_allclose(numbers(f(ac.array(map_values(x)))), f(x), rtol=1e-12, atol=1e-14)


@pytest.mark.once
@sources(ONE_PATH, CHECKED, GUARDED)
def test_compiled_it_gives_the_eager_answers(source):
    results = flat(source)

    def f(x):
        terms = results(x)
        return ac.dot(terms, np.cos(np.arange(len(terms))))

    program = ac.compile(f, POINTS[0])
    for x in [*POINTS, *TIES, *ODD] if source in ONE_PATH else POINTS:
        for got, want in zip(program.value_and_grad(x), ac.value_and_grad(f)(x), strict=True):
            assert_allclose(got, want, rtol=1e-11, atol=1e-12)
    assert source in GUARDED or " 1 path" in repr(program)


@pytest.mark.parametrize("n", [1, 2, 3, 7, 8, 9, 21])
def test_a_compiled_sort_is_stable_at_any_length(n):
    rows = np.random.default_rng(n).choice([-inf, -1, 0, 1, 2, 3, inf, nan], (200, n))
    program = ac.compile(lambda x: np.argsort(ac.array(x)), np.zeros(n))
    assert (program(rows) == np.argsort(rows, kind="stable")).all()


@pytest.mark.parametrize(
    ("f", "x", "value", "slopes"),
    [
        (lambda x: np.nan_to_num(x)[0], [nan], 0, [0]),
        (lambda x: np.sqrt(np.maximum(x, 0) + 1)[0], [-1], 1, [0]),
        (lambda x: np.linalg.norm(x) ** 2, [0, 0], 0, [0, 0]),
        (lambda x: np.interp(x[0], [0, 1, 2], [0, 10, 40]), [1.5], 25, [30]),
        (lambda x: np.interp(1.5, [0, 1, 2], x), [0, 10, 40], 25, [0, 0.5, 0.5]),
        (lambda x: np.linalg.solve(ac.array([[x[0], 1], [1, 2]]), [1, 0])[0], [1], 2, [-4]),
        (lambda x: np.linalg.det(x.reshape(2, 2)), [1, 2, 2, 4], 0, [4, -2, -2, 1]),
        (lambda x: np.linalg.det(x.reshape(2, 2)), [0, 1, 0, 2], 0, [nan] * 4),
        (
            lambda x: np.linalg.solve(x.reshape(2, 2), [1, 2])[0],
            [1e-20, 1, 1, 1],
            1,
            [1, 1, -1, -1],
        ),
    ],
)
def test_known_answers(f, x, value, slopes):
    def g(x):
        return f(ac.array(x))

    for got in ac.value_and_grad(g)(x), ac.compile(g, x).value_and_grad(x):
        assert_allclose(np.hstack(got), [value, *slopes], rtol=1e-14)


def test_the_hessian_of_a_log_determinant():
    a = POINTS[:3, :3]
    inverse = np.linalg.inv(a)
    hessian = ac.hessian(lambda x: np.linalg.slogdet(ac.array(x).reshape(3, 3))[1])(a.ravel())
    assert_allclose(hessian, -np.einsum("jk,li->ijkl", inverse, inverse).reshape(9, 9), rtol=1e-12)


@pytest.mark.parametrize(
    "f", [np.linalg.inv, np.linalg.cholesky, lambda a: ac.linalg.solve(a, T[:2])]
)
def test_a_bad_matrix_raises_eagerly_and_compiled(f):
    def g(x):
        return f(ac.array(x).reshape(2, 2)).sum()

    for run in ac.grad(g), ac.compile(g, [2, 1, 1, 2]):
        with pytest.raises(np.linalg.LinAlgError):
            run([1, 2, 2, 4])
    with pytest.raises(np.linalg.LinAlgError, match="square"):
        f(ac.array(map_values(T)).reshape(2, 3))


def test_a_large_matrix_is_solved_eagerly_and_refused_within_a_compiled_transform():
    a, b = np.random.default_rng(0).normal(size=(60, 60)), np.ones(60)

    def f(shift):
        return np.linalg.solve(a + shift * np.eye(60), b).sum()

    inverse = np.linalg.inv(a + np.eye(60))
    assert_allclose(ac.grad(f)(1.0), -b @ inverse @ inverse @ b, rtol=1e-9)
    with pytest.raises(ac.ReplayError, match=r"side 60.*outside ac.grad"):
        ac.compile(ac.grad(f), 1.0)


def test_linear_algebra_on_plain_numbers_is_numpys():
    assert ac.linalg.inv([[2, 0], [0, 4]]).dtype == np.float64
    assert ac.linalg.solve([[2, 0], [0, 4]], [1, 1]).tolist() == [0.5, 0.25]


def test_what_is_handed_out_is_an_array():
    v = Value(2.0)
    plain = np.array([v, v])
    for result in T * v, v - T, v**T, plain + v, ac.exp([v]), np.stack([v, v]), ac.array(T)[1:]:
        assert type(result) is ac.Array
    assert type(ac.array([v]).astype(bool)) is type(np.zeros_like(T * v, float)) is np.ndarray


def test_floats_among_values_keep_to_ieee_arithmetic():
    x = ac.array([Value(1.0), 0, -1])
    assert_allclose(numbers(1 / x), [1, inf, -1])
    assert_allclose(numbers(x**-1), [1, inf, -1])
    assert_allclose(numbers(x**0.5), [1, 0, nan])


def test_a_mask_behaves_as_numpys():
    x = ac.array(map_values(T)).reshape(2, 3)
    mask, want = x > 0.5, T.reshape(2, 3) > 0.5
    for m in mask, want:
        m[0, 0] = True
        m &= T.reshape(2, 3) < 1.5
    for f in (
        *(lambda m: m.T, lambda m: m[1], lambda m: m.any(axis=0), lambda m: ~m.ravel()),
        *(lambda m: m.nonzero(), np.argwhere, lambda m: m.tolist(), lambda m: m.sum(axis=1)),
        *(lambda m: pickle.loads(pickle.dumps(m)), lambda m: np.packbits(m), np.diff),
    ):
        assert np.asarray(f(mask)).tolist() == np.asarray(f(want)).tolist()
    assert repr(mask[0]) == "Selector([ True, False, False])"
    assert pd.Series(T)[pd.Series(T) > Value(1.0)].tolist() == T[4:].tolist()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (np.fft.fft, r"numpy\.fft\.fft is not supported.*ac\.primitive"),
        (lambda x: np.linalg.eigvalsh(np.outer(x, x)), r"numpy\.linalg\.eigvalsh"),
        (lambda x: sp.jv(1, x[0]), "ufunc jv"),
        (lambda x: np.quantile(x, 0.5, method="lower"), "'lower'"),
        (lambda x: np.zeros(6).__iadd__(x), r"float64 cannot hold Values.*ac\.array"),
        (lambda x: x * np.ma.masked_less(T, 0), "masked array"),
        (lambda x: ac.array([x[0], "a"]), "found 'a'"),
        (lambda x: np.argsort(x) & 1, "plain ints"),
        (lambda x: x * 1j, "complex numbers"),
        (lambda x: x + np.array(["a"]), "real numbers"),
    ],
)
def test_what_is_not_supported_is_named(attempt, message):
    with pytest.raises(TypeError, match=message):
        attempt(ac.array(map_values(T)))
