"""Models as a student writes them: one native path, and the steps of a plain eager loop."""

import copy
import math
import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import autograd_core as ac
import nn
from nn.shuffling import orders

pytestmark = pytest.mark.once

RNG = np.random.default_rng(0)
LENGTHS = [3, 1, 7, 2, 5, 7, 4, 6, 1, 3]
SIGNALS = [RNG.normal(size=(n, 2)) for n in LENGTHS]
LONG = [RNG.normal(size=n) for n in (20, 3, 35, 18, 1, 27, 9, 30, 2, 22)]
WORDS = [RNG.integers(12, size=n + 1).tolist() for n in LENGTHS]
POINTS, IMAGES = RNG.normal(size=(10, 4)), RNG.normal(size=(10, 4, 4))
LABELS = RNG.integers(3, size=10)


class Own(nn.Module):
    def __init__(self, compute, **parts):
        self.compute = compute
        vars(self).update(parts)

    def forward(self, x):
        return self.compute(self, x)


def own_loop(m, x):
    h = [0.0] * 6
    for step in x:
        h = m.cell([*np.ravel(step), *h])
    return m.head(h)


def by_index(m, x):
    h = [0.0] * 6
    for t in range(len(x)):
        h = m.cell([x[t][0], x[t, 1] * x[-1][0], *h])
    return m.head([v / x.shape[0] for v in h])


def smoothing(m, x):
    level = x[0]
    for reading in x[1:]:
        level = level + ac.sigmoid(m.rate) * (reading - level)
    return [level, m.rate * max(x), sum(x) / len(x)]


def backwards(m, x):
    h = [0.0] * 6
    for step in reversed(x):
        h = m.cell([*step, *h])
    return m.head(h)


def next_letters(m, word):
    h, losses = [0.0] * 6, []
    for letter, following in pairwise(word):
        h = m.cell([*m.table[letter], *h])
        losses.append(nn.cross_entropy(m.head(h), following % 3))
    return sum(losses) / len(losses)


def attention(m, word):
    keys, total = [], 0.0
    for letter in word[:-1]:
        query = m.table[letter]
        keys.append(query)
        total += sum(ac.dot(query, key) for key in keys) * (int(letter) + 1)
    return total**2 / 1000


def shifted_softmax(m, x):
    z = m.head(m.cell([*x, *x]))
    peak = max(v.data for v in z)
    powers = [(v - peak).exp() for v in z]
    return [(p / sum(powers)).log() + math.tanh(peak) for p in powers]


def own(compute, n_in=2):
    return Own(
        compute,
        cell=nn.Layer(n_in + 6, 6, "tanh", seed=0),
        head=nn.Layer(6, 3, "linear", seed=1),
        table=[[ac.Value(x) for x in row] for row in RNG.normal(size=(12, 2))],
        drop=nn.Dropout(),
        rate=ac.Value(0.3),
    )


def pooled(pool):
    return nn.Sequential(nn.Conv2d(1, 2, 3, padding=1, seed=0), pool, nn.Layer(8, 3, seed=1))


def builtin_max(maps):
    corners = [(i, j) for i in (0, 2) for j in (0, 2)]
    return [
        max(m[i, j], m[i, j + 1], m[i + 1, j], m[i + 1, j + 1]) for m in maps for i, j in corners
    ]


def as_loss(output, _):
    return output


def tagging(outputs, tags):
    return sum(nn.cross_entropy(z, tag) for z, tag in zip(outputs, tags, strict=True))


def dropping():
    return nn.Sequential(nn.Layer(4, 8, seed=0), nn.Dropout(0.3), nn.Layer(8, 3, "linear", seed=1))


def rnn(*first, **options):
    return nn.Sequential(*first, nn.Recurrent(2, 3, seed=0, **options))


TAGS = [[letter % 3 for letter in word] for word in WORDS]
CASES = {
    "dropout": (dropping(), POINTS, LABELS, nn.cross_entropy),
    "recurrent": (rnn(), SIGNALS, LABELS, nn.cross_entropy),
    "embedded": (rnn(nn.Embedding(12, 2, seed=0)), WORDS, LABELS, nn.cross_entropy),
    "tagging": (rnn(nn.Embedding(12, 2, seed=0), every_step=True), WORDS, TAGS, tagging),
    "own loop": (own(own_loop), SIGNALS, LABELS, nn.cross_entropy),
    "long loop": (own(own_loop, 1), LONG, LABELS, nn.cross_entropy),
    "by index": (own(by_index), SIGNALS, LABELS, nn.cross_entropy),
    "smoothing": (own(smoothing), LONG, LABELS, nn.cross_entropy),
    "backwards": (own(backwards), SIGNALS, LABELS, nn.cross_entropy),
    "next letters": (own(next_letters), WORDS, LABELS, as_loss),
    "attention": (own(attention), WORDS, LABELS, as_loss),
    "shifted softmax": (own(shifted_softmax), POINTS, LABELS, nn.cross_entropy),
    **{
        name: (
            own(lambda m, x, f=f: m.head(m.cell([*f(x), *[0.0] * 6]))),
            SIGNALS,
            LABELS,
            nn.cross_entropy,
        )
        for name, f in {
            "mean of steps": lambda x: np.tanh(2 * x).mean(axis=0) + x.max(axis=0),
            "sum of steps": lambda x: sum(x) / len(x) + np.sum(x * x[-1], axis=0),
        }.items()
    },
    "built-in max": (pooled(builtin_max), IMAGES, LABELS, nn.cross_entropy),
    "max of axes": (
        pooled(lambda maps: maps.reshape(2, 2, 2, 2, 2).max(axis=(2, 4))),
        IMAGES,
        LABELS,
        nn.cross_entropy,
    ),
    "MaxPool2d": (pooled(nn.MaxPool2d(2)), IMAGES, LABELS, nn.cross_entropy),
}


def as_given(sample):
    return np.frompyfunc(ac.Datum, 1, 1)(np.asarray(sample, float))


def eager_fit(model, X, y, loss):
    optimizer = nn.SGD(model.parameters(), lr=0.1)
    for batch in orders(np.random.default_rng(0), 2, len(X)).reshape(-1, 5):
        optimizer.zero_grad()
        ac.mean([loss(model(as_given(X[i])), as_given(y[i])) for i in batch]).backward()
        optimizer.step()


def fit(model, X, y, loss, optimizer=None, epochs=2, **options):
    optimizer = optimizer or nn.SGD(model.parameters(), lr=0.1)
    options |= {"epochs": epochs, "batch_size": 5, "seed": 0}
    return nn.fit(model, X, y, loss=loss, optimizer=optimizer, **options)


@pytest.fixture
def only_native(monkeypatch):
    def refuse(*_):
        raise AssertionError("a step left the native loop")

    monkeypatch.setattr(ac.Descent, "_careful_step", refuse)


def assert_eager_steps(model, *task):
    found = []
    for train in fit, eager_fit:
        ac.random.seed(1)
        train(twin := copy.deepcopy(model), *task)
        found.append(ac.get_data(twin.parameters()))
    np.testing.assert_allclose(*found, rtol=1e-9, atol=1e-12)
    assert not np.allclose(found[0], ac.get_data(model.parameters()))


@pytest.mark.filterwarnings("ignore:.*weight")
@pytest.mark.parametrize("name", CASES)
def test_the_native_loop_makes_the_eager_steps(name, only_native):
    assert_eager_steps(*CASES[name])


@pytest.mark.filterwarnings("ignore:.*weight")
@pytest.mark.parametrize(
    "model",
    [
        own(lambda m, x: m.head(m.cell([*np.median(x, axis=0), *[0.0] * 6]))),
        own(lambda m, x: own_loop(m, [m.drop(step) for step in x])),
        rnn(nn.Dropout()),
        rnn(activation=lambda z: ac.random.normal(z.tanh(), 0.1)),
    ],
    ids=["whole array", "noise in a loop", "dropout", "noisy cell"],
)
def test_what_leaves_the_native_loop_is_right_too(model):
    assert_eager_steps(model, SIGNALS, LABELS, nn.cross_entropy)


@pytest.mark.parametrize("every_step", [False, True])
@pytest.mark.parametrize("X", [SIGNALS, pd.Series(SIGNALS * 11)], ids=["few", "many"])
def test_predict_takes_rows_of_different_lengths(X, every_step):
    model = rnn(every_step=every_step)
    outputs = model.predict(X)
    assert type(outputs) is (list if every_step else np.ndarray)
    for x, output in zip(X, outputs, strict=True):
        np.testing.assert_allclose(output, ac.get_data(np.ravel(model(x))).reshape(output.shape))


def test_validation_and_metrics_may_have_other_lengths():
    model, X = rnn(), np.ones((4, 9, 2))
    metrics = {"first": lambda outputs, y: outputs[0, 0]}
    history = fit(
        model, SIGNALS, LABELS, nn.cross_entropy, validation=(X, LABELS[:4]), metrics=metrics
    )
    assert history.metrics["first"][-1] == pytest.approx(model(SIGNALS[0])[0].data)
    assert history.metrics["val_first"][-1] == pytest.approx(model(X[0])[0].data)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1.0, 2.0], []], "row 1 of X must be a sequence of at least one step"),
        ([np.ones((2, 2)), np.ones((3, 1))], r"row 1 has \(3, 1\)"),
        ([[1.0, 2.0], [1.0, 2.0, math.nan]], "NaN in row 1, column 2"),
        ([[1.0, 2.0], ["a"]], "row 1 of X must hold plain"),
    ],
)
def test_a_bad_sequence_is_named(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rnn().predict(X)


def test_backward_takes_rows_of_any_lengths():
    model = own(own_loop)
    weights = model.parameters()

    def f(x):
        return model(x)[0] ** 2

    program = ac.compile(f, SIGNALS[0])
    for rows in SIGNALS, SIGNALS[1:2], [np.ones((12, 2))]:
        model.zero_grad()
        loss, native = program.backward(rows), ac.get_grad(weights)
        model.zero_grad()
        (mean := ac.mean(list(map(f, rows)))).backward()
        np.testing.assert_allclose([loss, *native], [mean.data, *ac.get_grad(weights)], atol=1e-12)


def test_dropout_keeps_the_mean_and_rests_in_evaluation():
    ac.random.seed(0)
    dropout = nn.Dropout(0.25)
    outputs = ac.get_data(dropout(np.ones((40, 50))).ravel())
    assert set(outputs) == {0, 4 / 3} and outputs.mean() == pytest.approx(1, abs=0.05)
    assert dropout.predict([[1.0, 2.0]]).tolist() == [[1, 2]]
    assert nn.Dropout(1)(ac.Value(3)).data == 0
    with pytest.raises(ValueError, match="probability"):
        nn.Dropout(1.5)


def test_a_noisy_run_resumes_as_if_unbroken(tmp_path):
    def noisy():
        model = nn.Sequential(
            lambda x: [v + ac.random.normal(0, 0.1) for v in np.ravel(x)], dropping()
        )
        return model, nn.Adam(model.parameters())

    def train(model, optimizer, epochs):
        fit(model, POINTS, LABELS, nn.cross_entropy, optimizer, epochs, validation=(POINTS, LABELS))

    whole, first, second = noisy(), noisy(), noisy()
    ac.random.seed(2)
    train(*whole, 3)
    ac.random.seed(2)
    train(*first, 1)
    nn.save(first[0], tmp_path / "run", optimizer=first[1])
    ac.random.seed(99)
    nn.load(second[0], tmp_path / "run", optimizer=second[1])
    train(*second, 2)
    assert whole[1].state.tolist() == second[1].state.tolist()


def test_a_look_up_is_the_same_work_in_a_table_of_any_size():
    work = []
    for n in 1000, 10_000:
        table = nn.Embedding(n, 3, seed=0)
        program = ac.compile(lambda x, table=table: ac.dot(*table(x)), [1.0, 2.0])
        program.backward(np.array([[n - 1, 7]]))
        assert ac.get_grad(table.weight[7]).tolist() == ac.get_data(table.weight[-1]).tolist()
        work.append(int(re.search(r"(\d+) nodes", repr(program))[1]))
    assert work[0] == work[1] < 200
