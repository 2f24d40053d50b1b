"""Data as further arguments, parameters of any structure, and extras."""

import statistics

import numpy as np
import pandas as pd
import pytest
from agreement import agrees, assert_close, captured, eagerly, natively
from scipy.optimize import minimize

import autograd_core as ac

X = [0.5, -1.0]
DATA = np.arange(24.0) % 7 - 2


def misfit(v, data):
    return sum((v[0] * i + v[1] - d) ** 2 for i, d in enumerate(data)) / len(data) + v[0] * data[-1]


def follows(program, f, *args):
    want = eagerly(f, [X], *args)[0]
    with natively():
        assert_close(np.append(*program.value_and_grad(X, *args)), want)
        assert_close(np.column_stack(program.value_and_grad([X, X], *args)), [want, want])


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        np.ndarray.tolist,
        lambda a: tuple(a.astype(int).tolist()),
        lambda a: a.astype(np.int8),
        lambda a: a.astype(np.float32),
        lambda a: a.astype(">f8"),
        lambda a: a > 0,
        lambda a: np.repeat(a, 2)[::2],
    ],
    ids=["array", "list", "tuple", "int8", "float32", "big-endian", "bool", "strided"],
)
def test_new_contents_and_lengths_need_no_new_recording(form):
    program = ac.compile(misfit, X, form(DATA), cache=True)
    for data in DATA, DATA[::-1], DATA[:1], np.tile(DATA, 5):
        follows(program, misfit, form(data))


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, lambda a: a.astype(int)])
def test_data_that_is_changed_in_place(form):
    data = form(DATA)
    program = ac.compile(misfit, X, data, cache=True)
    follows(program, misfit, data)
    data[3] = 50.0
    follows(program, misfit, data)


def test_what_is_computed_from_data_alone_is_computed_again():
    def f(v, data, scale):
        centred = (data - data.mean())[data > 0]
        return sum(v[0] * c * c for c in centred) * scale + v[1] * np.median(data)

    data = DATA.copy()
    program = ac.compile(f, X, data, 2.0)
    follows(program, f, data, 2.0)
    data[:9] = 4
    follows(program, f, data, -3.0)


def test_tables_tuples_and_counts():
    def f(v, data, steps):
        table, weights = data
        total = 0.0
        for k in range(steps):
            for (a, b), w in zip(table, weights, strict=True):
                total = 0.9 * total + w * (v[0] * a - v[1] * b) ** 2 + k
        return total

    table = DATA.reshape(12, 2)
    program = ac.compile(f, X, (table, DATA[:12]), 2)
    follows(program, f, (np.asfortranarray(table[:5]), DATA[:5]), 7)
    with pytest.raises(ValueError, match="shorter"):
        program(X, (table, DATA[:5]), 2)


def test_pandas():
    def f(v, frame):
        return sum((v[0] * t + v[1] - y) ** 2 for t, y in zip(frame["t"], frame.y, strict=True))

    frame = pd.DataFrame({"t": np.arange(24), "y": DATA}, index=DATA)
    program = ac.compile(f, X, frame)
    follows(program, f, frame[3:11])
    frame["y"] *= 2
    follows(program, f, frame)


def test_an_argument_that_is_no_data_is_part_of_the_recording():
    def f(v, how):
        return v[0] * v[1] if how == "product" else v[0] + v[1]

    program = captured(f, [X], "product")
    assert [program([2, 3], how) for how in ("sum", "product", None)] == [5, 6, 5]


def test_data_of_another_kind_or_none_at_all():
    def f(v, data):
        return sum(v[0] * (d // 2) for d in data) + v[1]

    program = agrees(f, [X], DATA)
    for data in DATA[:0], [1, 2.5], [2**60 + 3], range(5):
        assert_close(np.append(*program.value_and_grad(X, data)), eagerly(f, [X], data)[0])


def test_parameters_as_dicts_and_matrices():
    def f(p):
        return ((p["w"] @ p["w"][0] + p["more"][0]) ** 2).sum() * p["more"][1]

    x = {"w": DATA[:6].reshape(3, 2), "more": (np.array([1.0, 2.0, 3.0]), 0.5)}
    program, want = ac.compile(f, x), ac.grad(f)(x)
    with natively():
        got = program.grad(dict(reversed(x.items())))
    assert type(got["more"]) is tuple and got["more"][1] == pytest.approx(want["more"][1])
    assert_close(got["w"], want["w"])
    assert_close(program.hessian(x)["w"]["more"][0], ac.hessian(f)(x)["w"]["more"][0])
    with pytest.raises(ValueError, match="'w'"):
        program.grad(x | {"w": np.ones((2, 3))})


def test_extras():
    def f(v):
        y, steps = v[0], 0
        while y < 10:
            y, steps = y * 2, steps + 1
        return y * v[1], {"steps": steps, "ends": [v[0], y], "name": "doubling"}

    program = ac.compile(f, [9.0, 1.0], has_aux=True)
    with natively():
        (value, extras), gradient = program.value_and_grad(X)
        _, each = program.grad([X, [3.0, 1.0]])
    assert (value, gradient.tolist()) == (-16, [-32, 16])
    assert extras == {"steps": 5, "ends": [0.5, 16], "name": "doubling"}
    assert type(extras["steps"]) is int and [x["steps"] for x in each] == [5, 2]


def test_scipys_trust_region_method():
    def f(v, data):
        return sum((v[0] * i + v[1] - d) ** 2 for i, d in enumerate(data))

    p = ac.compile(f, X, DATA)
    with natively():
        found = minimize(
            p.value_and_grad, X, args=(DATA,), jac=True, hessp=p.hvp, method="trust-ncg"
        )
    np.testing.assert_allclose(found.x, np.polyfit(np.arange(24), DATA, 1), rtol=1e-5)


def test_an_argument_that_only_equalled_the_recorded_one_may_change():
    def f(x, data):
        return x * statistics.fmean(data)  # Which makes the data part of the recording.

    twin = np.array([1.0, 3.0])
    program = ac.compile(f, 1.0, twin.copy())
    assert [program(1.0, twin), program(1.0, twin)] == [2, 2]
    twin[0] = 5
    assert program(1.0, twin) == 4


def test_a_direction_is_no_input_of_a_path_that_it_finds():
    def f(x):
        if x[0] > 0:
            try:  # Which keeps the branch from being captured.
                return ac.sum(x * x)
            finally:
                pass
        return ac.sum(x * x * x) * len(x)

    rows = -np.ones((50_000, 2))
    program = ac.compile(f, [1.0, 2.0])
    assert np.all(program.jvp(rows, np.ones(2)) == 12)
    program = ac.compile(f, [1.0, 2.0])
    assert np.all(program.hvp(rows, np.ones(2)) == -12)
