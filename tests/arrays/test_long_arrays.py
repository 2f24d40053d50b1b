"""Whole-array expressions over long data compile to loops, and give the eager answer."""

import re
from itertools import pairwise

import numpy as np
import pytest
from scipy.special import gammaln, log_ndtr

import autograd_core as ac

X0 = np.array([1.3, 0.4, 0.2])


def data(n, seed=0):
    rng = np.random.default_rng(seed)
    return np.linspace(0.1, 4, n), rng.normal(1, 0.3, n), rng.integers(0, 3, n)


def nodes(program):
    return int(re.search(r"([\d,]+) nodes", repr(program))[1].replace(",", ""))


def decay(x, t, y, k):
    return np.sum((x[0] * np.exp(-x[1] * t) + x[2] - y) ** 2)


def probit(x, t, y, k):
    design = np.column_stack([np.ones(len(t)), t, y])
    return -log_ndtr((2 * (k > 0) - 1) * design.dot(x)).mean()


def negative_binomial(x, t, y, k):
    mean, r = np.exp(x[1] * t + x[2]), x[0]
    return -sum(gammaln(k + r) - gammaln(r) + r * np.log(r / (r + mean)) + k * np.log(mean))


def survival(x, t, y, k):
    hazard = x[0] * x[1] * t ** (x[0] - 1)
    return np.sum(x[1] * t ** x[0]) - np.log(hazard[k == 1]).sum()


def mixture(x, t, y, k):
    logs = -0.5 * (y[:, None] - x) ** 2 + np.log(x / x.sum())
    return -np.logaddexp.reduce(logs, axis=1).sum() + ac.logsumexp(logs[:, -1])


def peaks(x, t, y, k):
    model = alias = x[2] * t
    for centre in x[:2]:
        model += 1 / (1 + (t - centre) ** 2)
    return np.linalg.norm(alias - y) + np.trapezoid(model, t)


def groups(x, t, y, k):
    gaps = y - x[k] - x[k - 3] ** 2
    return gaps @ gaps + np.std(gaps, ddof=1) + gaps.max() + np.average(gaps, weights=t)


def huber(x, t, y, k):
    r = abs(np.polyval(x, t) - y)
    inside = (r < 2) + (r < 1)
    r = np.select([r < 0.5, t > 3], [2 * r, r + y], r)
    return np.where(inside, r**2, np.sqrt(r + 2)).sum() + np.clip(r, None, 3).mean() + inside.sum()


def autoregression(x, t, y, k):
    gaps, total = y - x[0], 0.0
    for gap in gaps[1:] - x[1] * gaps[:-1]:
        total = 0.5 * total + gap**2
    return total + np.sum(np.diff(gaps * t) ** 2) + gaps[-1] / gaps.size


def smoother(x, t, y, k):
    weights = np.exp(-x[0] * np.subtract.outer(t, t) ** 2)
    return np.mean((weights @ y / weights.sum(axis=1) - x[1] * y) ** 2)


def cumulative(x, t, y, k):
    hazard = np.cumsum(np.exp(x[0] * y) * 0.01)
    lines = (x[:2, None] * y).cumsum(axis=1) + np.cumsum(t[:, None] * x, 1).T[1:]
    return np.sum(np.exp(-hazard) * t) + np.mean(lines**2) + np.cumprod(1 + x[2] * t / 70)[-1]


def reshaped(x, t, y, k):
    weeks = (x[0] * t - y).reshape(-1, 7).mean(axis=1)
    table = (x[1] * t).reshape(-1, 1) * x
    flat = np.reshape(table, (3, len(t)))[1] + table.flatten()[::3]
    return np.sum(weeks**2) + flat @ y + table.T.ravel()[100]


def robust(x, t, y, k):
    gaps = (x[0] * np.exp(-x[1] * t) - y) ** 2
    return np.sort(gaps)[:50].mean() + np.median(gaps) + np.percentile(gaps * x[2], 90)


def reweighted(x, t, y, k):
    gaps = x[0] * t - y
    with ac.no_grad():
        weights = 1 / (1 + gaps**2)
        scale, later = np.mean(weights), gaps[1:]
    return np.sum(weights * gaps**2) * scale + later.sum()


def wrapped(x, t, y, k):
    gaps = x[0] * t - y
    whole = np.concatenate([[x[1]], gaps[3:], t[:5], x[2] * y])
    return np.sum(np.diff(whole) ** 2) + np.sum(np.maximum.accumulate(gaps * y) - gaps)


def switched_off(x, t, y, k):
    rate = x[0] if x[1] > 0 else 0.0
    return np.sum((rate * t - y) ** 2)


def gappy(x, t, y, k):
    gaps = (x[:, None] * t - np.where(k == 1, np.nan, y)) ** 2
    return np.nansum(gaps[0]) + np.nanmean(gaps, axis=1) @ x


MODELS = [decay, probit, negative_binomial, survival, mixture, peaks, groups, huber]
MODELS += [
    autoregression,
    smoother,
    cumulative,
    reshaped,
    robust,
    reweighted,
    wrapped,
    gappy,
    switched_off,
]


@pytest.mark.once
@pytest.mark.parametrize(
    ("f", "closure"), [*[(f, False) for f in MODELS], *[(f, True) for f in MODELS[:4]]]
)
def test_a_model_is_one_path_whose_size_does_not_grow_with_the_data(f, closure):
    def compiled(arrays):
        return ac.compile(lambda x: f(x, *arrays), X0) if closure else ac.compile(f, X0, *arrays)

    arrays = data(70)
    program = compiled(arrays)
    assert "1 path, native" in repr(program)
    assert nodes(program) < 500
    value, gradient = program.value_and_grad(1.1 * X0, *(() if closure else arrays))
    expected = ac.value_and_grad(f)(1.1 * X0, *arrays)
    np.testing.assert_allclose([value, *gradient], [expected[0], *expected[1]], rtol=1e-10)


def test_new_data_of_any_length_and_changed_closures_are_read_afresh():
    arrays = data(100)
    given, closed = ac.compile(decay, X0, *arrays), ac.compile(lambda x: decay(x, *arrays), X0)
    arrays[1][:] = 2.0
    assert closed(X0) == pytest.approx(decay(X0, *arrays))
    t, y, k = data(77, seed=1)
    for other in (t, y, k), (t, y[:1], k), (t[:0], y[:0], k):
        assert given(X0, *other) == pytest.approx(decay(X0, *other))
    with pytest.raises(ValueError, match="broadcast"):
        given(X0, t, y[:50], k)
    np.testing.assert_allclose(given.hessian(X0, t, y, k), ac.hessian(decay)(X0, t, y, k))


def test_a_sort_and_a_reshape_follow_the_data():
    program = ac.compile(robust, X0, *data(60))
    np.testing.assert_allclose(program.hessian(X0, *data(60)), ac.hessian(robust)(X0, *data(60)))
    assert program(X0, *data(61)) == pytest.approx(robust(X0, *data(61)))
    program = ac.compile(reshaped, X0, *data(70))
    assert program(X0, *data(77)) == pytest.approx(reshaped(X0, *data(77)))
    with pytest.raises(ValueError, match="reshape"):
        program(X0, *data(78))


def test_a_place_out_of_range_raises():
    t, y, k = data(100)
    program = ac.compile(groups, X0, t, y, k)
    with pytest.raises(IndexError):
        program(X0, t, y, k + 1)


def rolls(x, t, y, k):
    return np.roll(x[0] * y, 2)[5] + np.sum(x[1] * t)


def writes_through_a_view(x, t, y, k):
    whole = x[0] * t
    part = whole[1:]
    part *= x[1]
    return whole.sum()


def changes_its_operand(x, t, y, k):
    scale, copy = x * 1, t * 1
    product = copy[:, None] * scale
    scale[0], copy[0] = 0.0, 9.0
    return product.sum()


def writes_to_its_last_operand(x, t, y, k):
    a = x[0] * t
    np.exp(a, a)
    return a.sum()


def is_told_not_to_copy(x, t, y, k):
    a = x[2] + np.where(k == 1, np.inf, y)
    np.nan_to_num(a, False, 0.0, 7.0)
    return np.sum(a * t)


def is_clipped_at_a_bound(x, t, y, k):
    return np.sum(np.clip(x[2] + 0 * y, 0.0, 0.2))


def is_bare_on_one_side(x, t, y, k):
    a = np.array([x[0] - 1.3, x[1] - 0.4])
    return np.max(2 * (a * x[0] if x[1] < 0 else a))


def is_bare_on_the_first_trip(x, t, y, k):
    a, total = np.array([x[0] - 1.3, x[1] - 0.4]), 0.0
    for step in t:
        a, total = (a + step * ac.array([1, 2])) * x[2], total + a.max()
    return total


def adds_bare_masks(x, t, y, k):
    return x[2] * np.sum(np.array(x[0] * y > 1) + np.asarray(x[1] * t > 1))


def starts_from_nothing(x, t, y, k):
    return np.logaddexp.accumulate(x[1] + np.append(-np.inf, y))[0]


def steps(x, t, y, k):
    u = x[0] * t
    for _ in range(40):
        u = u - 0.01 * x[1] * u
    return u.sum()


def chooses(x, t, y, k):
    return np.sum(x[0] * t if x[1] > 0.42 else x[2] * y)


def masks_by_values(x, t, y, k):
    return np.sum((x[0] * t)[x[1] * t > 1])


@pytest.mark.once
@pytest.mark.parametrize(
    "f",
    [
        *(rolls, writes_through_a_view, changes_its_operand, steps, chooses, masks_by_values),
        *(writes_to_its_last_operand, is_told_not_to_copy, adds_bare_masks, starts_from_nothing),
        *(is_clipped_at_a_bound, is_bare_on_one_side, is_bare_on_the_first_trip),
    ],
)
def test_what_is_no_formula_still_gives_the_eager_answer(f):
    arrays = data(40)
    program = ac.compile(f, X0, *arrays)
    for x in X0, 1.1 * X0:
        np.testing.assert_allclose(program.grad(x, *arrays), ac.grad(f)(x, *arrays), rtol=1e-10)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, rows: x * rows[0].min(),
        lambda x, rows: x * np.maximum(rows[0], 0.5).sum(),
        lambda x, rows: x * np.max([rows[0, 0], rows[0, 1], rows[0, 2]]),
        lambda x, rows: x * np.max(rows[0, 0] * np.array([1, np.nan, 2])),
        lambda x, rows: x * np.nan_to_num(rows[0]).sum(),
        lambda x, rows: x * np.sort(rows[0])[0],
        lambda x, rows: x * np.max(np.array([1, np.nan, 1]) if x > 0 else np.zeros(3)),
    ],
)
def test_plain_numbers_that_are_not_known_while_recording_keep_numpys_nan(f):
    rows = np.array([[0.6, np.nan, 0.1]])
    np.testing.assert_equal(ac.compile(f, 1.0, rows)(2.0, rows), f(2.0, rows))


def network(weights, X):
    for W in weights:
        X = np.tanh(X @ W)
    return np.mean(X**2)


@pytest.mark.once
@pytest.mark.parametrize("closure", [False, True])
@pytest.mark.parametrize("widths", [(5, 6, 2), (45, 45, 3)])
def test_a_product_with_fewer_rows_than_weights_is_not_written_out(widths, closure):
    rng = np.random.default_rng(0)
    weights, X = (
        [rng.normal(size=x) / 3 for x in pairwise(widths)],
        rng.normal(size=(50, widths[0])),
    )
    f, args = (lambda weights: network(weights, X), ()) if closure else (network, (X,))
    program = ac.compile(f, weights, *args)
    assert nodes(program) < 10 * sum(W.size for W in weights)
    for rows in X, X[:45]:
        args = () if closure else (rows,)
        found = *program.grad(weights, *args), *program.hvp(weights, weights, *args)
        expected = *ac.grad(f)(weights, *args), *ac.hvp(f)(weights, weights, *args)
        for a, b in zip(found, expected, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-14)


def test_a_quadratic_form_in_data_is_not_written_out():
    x, A = np.linspace(-1, 1, 50), np.random.default_rng(0).normal(size=(50, 50))
    program = ac.compile(lambda x, A: x @ A @ x, x, A)
    assert nodes(program) < 500
    np.testing.assert_allclose(program.grad(x, A), (A + A.T) @ x)


def test_the_columns_of_a_row_share_what_they_have_in_common():
    def softmax_loss(W, X):
        e = np.exp(X @ W)
        return np.sum(np.log(e / e.sum(axis=1, keepdims=True)))

    rng = np.random.default_rng(0)
    W, X = rng.normal(size=(3, 20)), rng.normal(size=(150, 3))
    program = ac.compile(softmax_loss, W, X)
    assert nodes(program) < 300
    np.testing.assert_allclose(program.grad(W, X), ac.grad(softmax_loss)(W, X), atol=1e-10)
