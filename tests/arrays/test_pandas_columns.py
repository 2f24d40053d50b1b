"""A model written on pandas columns means what it does on floats, eagerly and compiled."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import autograd_core as ac
from autograd_core.arrays import columns

X0 = np.array([1.3, 0.4, 0.2])


def table(n=60):
    rng = np.random.default_rng(0)
    data = {"t": np.linspace(0.1, 4, n), "y": rng.normal(1, 0.3, n), "k": rng.integers(0, 3, n)}
    return pd.DataFrame(data, index=rng.permutation(n))


def decay(x, d):
    return np.mean((d.y - x[0] * np.exp(-x[1] * d["t"]) - x[2]) ** 2)


def groups(x, d):
    gaps = (d.y / x[0] - d.t ** x[1])[d.k > 0]
    return abs(gaps).max() + np.var(gaps - d.t[d.k > 0]) + np.sum((d[["t", "y", "k"]] @ x) ** 2)


def spread(x, d):
    return (d.y - d.t * x[1]).std()


def by_label(x, d):
    return (x[0] * d.t)[3]


def aligned(x, d):
    return ((d.y.sort_index() - x[0] * d.t) ** 2).sum()


def with_gaps(x, d):
    return ((d.y.shift() - x[0] * d.y) ** 2).mean()


def in_place(x, d):
    scaled, total = d.t.copy(), 0 * d.t
    scaled *= x[0]
    total += x[1] * d.y
    total += x[2]
    return np.multiply(total, x[0]).loc[3] + (scaled * x[1]).mean()


def on_floats(f, d):
    slopes = [(f(X0 + h, d) - f(X0 - h, d)) / 2e-6 for h in 1e-6 * np.eye(3)]
    return [f(X0, d), *slopes]


@pytest.mark.parametrize("f", [decay, groups, spread, by_label, aligned, with_gaps, in_place])
def test_columns_keep_their_meaning(f):
    d = table()
    for way in ac.value_and_grad(f), ac.compile(f, X0, d).value_and_grad:
        assert_allclose(np.append(*way(X0, d)), on_floats(f, d), rtol=1e-6)


@pytest.mark.parametrize("f", [decay, groups])
def test_long_columns_are_a_loop(f):
    d = table(200)
    given, closed = ac.compile(f, X0, d), ac.compile(lambda x: f(x, d), X0)
    assert max(program._paths.root.recording.ops for program in (given, closed)) < 300
    assert given(X0, table()) == pytest.approx(f(X0, table()))
    d.loc[5, "y"] = np.nan if f is decay else 9.0
    assert [given(X0, d), closed(X0)] == pytest.approx([f(X0, d)] * 2)


def test_columns_that_no_longer_share_an_index_are_aligned():
    def f(x, t, y):
        return ((y - x[0] * t) ** 2).sum()

    d = table()
    program, t = ac.compile(f, X0, d.t, d.y), d.t.sort_index()
    assert program(X0, t, d.y) == pytest.approx(f(X0, t, d.y))


def test_a_reduction_that_pandas_cannot_do_names_the_way_round():
    with pytest.raises(TypeError, match=r"ac\.array\(series\)"):
        ac.grad(lambda x: (table() @ x).mean())(X0)


def test_a_long_product_looks_for_a_column_among_its_operands_only_once(monkeypatch):
    looks, look = [], columns.on_column
    monkeypatch.setattr(columns, "on_column", lambda *args: looks.append(1) or look(*args))
    y = np.arange(50.0)
    assert_allclose(ac.compile(lambda x, y: x @ y, y, y).grad(y, y), y)
    assert len(looks) == 2  # It is recorded twice.
