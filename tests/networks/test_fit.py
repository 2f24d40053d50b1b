"""`fit` against a hand-written eager loop; its hooks; and what it refuses."""

import _thread
import copy
import statistics
import threading
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import autograd_core as ac
import nn
from autograd_core import Value

pytestmark = pytest.mark.filterwarnings("error::autograd_core.EagerWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(23, 4))
CLASSES = RNG.integers(3, size=23)
REALS = RNG.normal(size=(23, 3))


def weights(model):
    return ac.get_data(model.parameters())


def by_hand(model, X, y, loss, optimizer, epochs, batch_size, seed):
    rng, losses = np.random.default_rng(seed), []
    for _ in range(epochs):
        order, total = rng.permutation(len(X)), 0.0
        for start in range(0, len(X), batch_size):
            batch = order[start : start + batch_size]
            optimizer.zero_grad()
            mean = ac.mean([loss(model(X[i]), y[i]) for i in batch])
            mean.backward()
            optimizer.step()
            total += mean.data * len(batch)
        losses.append(total / len(X))
    return losses


class Piecewise(nn.Module):
    """A user's own model, with a plain `sum` and a branch that the rows take both ways."""

    def __init__(self):
        self.w = {side: [Value(0.1 * i) for i in range(4)] for side in ("left", "right")}

    def forward(self, x):
        w = self.w["left" if x[0] < 0 else "right"]
        return sum(wi * xi for wi, xi in zip(w, x, strict=True)).tanh()


def stack(*layers):
    return nn.Sequential(*layers, nn.Layer(3, 3, "linear", seed=1))


@pytest.mark.parametrize(
    ("model", "X", "y", "loss", "batch_size"),
    [
        (nn.MLP(4, [5, 3], seed=0), X, CLASSES, nn.cross_entropy, 1),
        (nn.MLP(4, [5, 3], seed=0), X, CLASSES, nn.cross_entropy, 5),
        (nn.MLP(4, [5, 3], seed=0), X, np.eye(3)[CLASSES], nn.cross_entropy, None),
        (nn.MLP(4, [5, 3], "gelu", "softmax", seed=0), X, CLASSES, nn.cross_entropy, 8),
        (nn.MLP(4, [5, 3], "tanh", seed=0), X, REALS, nn.mse, 100),
        (nn.MLP(4, [5, 1], "sigmoid", seed=0), X, REALS[:, :1], nn.half_sse, 8),
        (nn.MLP(4, [5, 1], seed=0), X, np.sign(REALS[:, 0]), nn.hinge, 8),
        (nn.Layer(4, 1, "sigmoid", seed=0), X, CLASSES == 1, nn.binary_cross_entropy, 8),
        (nn.MLP(1, [5, 1], "sine", seed=0), X[:, 0], X[:, 1], lambda y, t: abs(y - t), 8),
        (stack(nn.Layer(4, 3, "winner_take_all", summation="max", seed=0)), X, REALS, nn.mse, 8),
        (stack(nn.Recurrent(2, 3, seed=0)), X.reshape(-1, 2, 2), REALS, nn.mse, 8),
        (stack(nn.Conv2d(1, 3, 2, seed=0)), X.reshape(-1, 2, 2), REALS, nn.mse, 8),
        (stack(nn.Conv2d(1, 3, 1, seed=0), nn.MaxPool2d(2)), X.reshape(-1, 2, 2), REALS, nn.mse, 8),
        (stack(nn.Embedding(3, 3, seed=0)), CLASSES, REALS, nn.mse, 8),
        (nn.MLP(4, [5, 3], seed=0), X, softmax(REALS, axis=1), nn.cross_entropy, 8),
        (Piecewise(), X, REALS[:, 0], nn.mse, 8),
    ],
)
def test_fit_equals_an_eager_loop(model, X, y, loss, batch_size):
    model, twin = copy.deepcopy(model), copy.deepcopy(model)
    options = {"lr": 0.02, "weight_decay": 0.01, "schedule": nn.StepDecay(3, 0.9), "max_norm": 1.0}
    optimizer = nn.Adam(twin.parameters(), **options)
    losses = by_hand(twin, X, y, loss, optimizer, 4, batch_size or len(X), seed=7)
    optimizer = nn.Adam(model.parameters(), **options)
    history = nn.fit(
        model, X, y, loss=loss, optimizer=optimizer, epochs=4, batch_size=batch_size, seed=7
    )
    assert_allclose(weights(model), weights(twin), rtol=0, atol=1e-9)
    assert_allclose(history.loss, losses, rtol=1e-9)
    assert history.stopped == "epochs"


class Run:
    """A small classifier with its optimiser, to `fit` with any arguments changed."""

    def __init__(self, lr=0.05):
        self.model = nn.MLP(4, [5, 3], seed=0)
        self.optimizer = nn.Adam(self.model.parameters(), lr, schedule=nn.CosineDecay(900, 0.1))

    def fit(self, X=X, y=CLASSES, **changes):
        usual = {"loss": nn.cross_entropy, "optimizer": self.optimizer, "batch_size": 5, "seed": 3}
        self.history = nn.fit(self.model, X, y, **(usual | {"epochs": 6} | changes))
        return weights(self.model)


def test_the_same_seed_gives_the_same_bits_however_epochs_are_split():
    whole = Run().fit()
    assert_array_equal(Run().fit(), whole)
    assert_array_equal(Run().fit(callback=lambda history: None), whole)
    for second_seed in 3, None:
        run = Run()
        run.fit(epochs=2)
        assert_array_equal(run.fit(epochs=4, seed=second_seed), whole)
    assert_array_equal(Run().fit(seed=np.random.default_rng(3)), whole)
    assert not np.array_equal(Run().fit(seed=4), whole)


def test_without_shuffling_the_rows_come_in_order():
    run = Run()
    for start in range(0, 23, 5):
        expected = run.fit(X[start : start + 5], CLASSES[start : start + 5], epochs=1)
    assert_allclose(Run().fit(shuffle=False, epochs=1), expected, atol=1e-12)


def test_weights_outside_the_optimiser_are_held():
    run = Run()
    before = weights(run.model)
    after = run.fit(optimizer=nn.SGD(run.model.layers[1].parameters(), 0.1))
    assert_array_equal(np.flatnonzero(after != before), np.arange(25, 43))


def test_data_in_any_form_trains_alike():
    whole = np.round(X * 2)
    clean = Run().fit(whole)
    mixed = pd.DataFrame(whole).astype({0: "Int64", 1: "float32", 2: object})
    forms = [
        (whole.tolist(), CLASSES.tolist()),
        (np.asfortranarray(whole, np.int8), CLASSES.astype(">u2")[:, None]),
        (mixed, pd.Series(CLASSES, index=range(23, 0, -1), dtype="category")),
        (pd.DataFrame(whole).astype({0: "Int64", 1: "float32", 2: "int8"}), CLASSES),
        ([[Decimal(x) for x in row] for row in whole], pd.DataFrame(CLASSES)),
    ]
    for inputs, labels in forms:
        assert_array_equal(Run().fit(inputs, labels), clean)


def changed(array, index, item):
    array = np.array(array, float if isinstance(item, float) else object)
    array[index] = item
    return array


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": changed(X, (7, 2), np.nan)}, "X has NaN in row 7, column 2"),
        ({"X": pd.DataFrame(changed(X, (7, 2), np.inf), columns=[*"abcd"])}, r"inf.* 2 \('c'\)"),
        ({"X": np.ma.masked_equal(X, X[7, 2])}, "NaN in row 7, column 2"),
        ({"X": changed(X, (7, 2), None)}, "None in row 7, column 2"),
        ({"X": changed(X, (7, 2), pd.NA)}, "<NA> in row 7, column 2"),
        ({"X": pd.DataFrame(changed(X, (7, 2), np.nan)).convert_dtypes()}, "<NA> in row 7, col"),
        ({"X": changed(X, (7, 2), "1.5").tolist()}, "'1.5' in row 7, column 2"),
        ({"X": X * 1j}, "plain numbers"),
        ({"X": [[1, 2, 3, 4], [1]]}, "X has 2 rows"),
        ({"X": [[1, 2, 3, 4], 1]}, "same shape"),
        ({"X": scipy.sparse.csr_array(X)}, "toarray"),
        ({"X": X[:0]}, "X is empty"),
        ({"X": X[:, :3]}, "takes 4 inputs, but got 3"),
        ({"X": X[:20]}, "X has 20 rows but y has 23"),
        ({"y": changed(CLASSES, 9, np.nan)}, "y has NaN in row 9"),
        ({"y": ["cat"] * 23}, "'cat' in row 0.*LabelEncoder"),
        ({"y": changed(CLASSES, 0, 3.0)}, "(?s)label 3 .*row 0"),
        ({"y": changed(CLASSES, 22, 3.0), "shuffle": False}, "(?s)label 3 .*row 22"),
        ({"y": changed(CLASSES, 11, 0.5)}, "(?s)label 0.5 .*row 11"),
        ({"y": changed(np.ones((23, 3)), 17, 0.0), "loss": nn.hinge}, "(?s)got 0.*row 17"),
        ({"loss": nn.mse}, r"3 output\(s\), but the target has 1"),
        ({"loss": "mse"}, "loss must be a function"),
        ({"loss": lambda output, target: output}, "one number per sample, got 3"),
        ({"optimizer": nn.Adam}, "optimizer must be one such as"),
        ({"optimizer": Run().optimizer}, "holds none of the weights"),
        ({"epochs": 2.5}, "epochs must be a whole number"),
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"stop_below": "low"}, "stop_below must be a number"),
        ({"patience": 0}, "patience must be at least 1"),
        ({"validation": X}, "must be a pair"),
        ({"validation": (X[:, :3], CLASSES)}, r"\(4,\) in training, but \(3,\)"),
        ({"validation": (X, changed(CLASSES, 5, 7.0))}, "(?s)label 7.*row 5.*validation"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(changes, message):
    run = Run()
    with pytest.raises((TypeError, ValueError), match=message):
        run.fit(**changes)
    assert_array_equal(run.fit(), Run().fit())


def test_a_captured_inner_node_is_refused():
    w = Value(1.0)
    doubled = 2 * w
    with pytest.raises(ValueError, match="would not follow the weights"):
        nn.fit(lambda x: doubled * x, [1.0], [1.0], loss=nn.mse, optimizer=nn.SGD([w]))


def test_what_cannot_be_replayed_trains_eagerly_with_one_warning():
    def peeking_loss(z, label):
        peak = statistics.median_high([v.data for v in z])
        return ac.sum([(v - peak).exp() for v in z]).log() - (ac.take(z, label) - peak)

    eager, native = Run(), Run()
    with pytest.warns(ac.EagerWarning) as caught:
        result = eager.fit(loss=peeking_loss, validation=(X, CLASSES))
    assert len(caught) == 1
    assert_allclose(result, native.fit(validation=(X, CLASSES)), atol=1e-9)
    assert_allclose(eager.history.val_loss, native.history.val_loss, rtol=1e-9)


def test_divergence_is_blamed_and_leaves_finite_weights():
    run = Run()
    optimizer = nn.SGD(run.model.parameters(), lr=1e3)
    with pytest.raises(ac.DivergenceError, match="diverged"):
        run.fit(y=REALS, loss=nn.mse, optimizer=optimizer, epochs=1000)
    assert np.isfinite(weights(run.model)).all()
    assert optimizer.steps > 0


def test_ctrl_c_keeps_the_weights_of_the_last_step():
    w, started = Value(0.0), threading.Event()

    def schedule(step):
        if step > 10:
            started.set()
        return 1.0

    def interrupt():
        if started.wait(60):
            _thread.interrupt_main()

    optimizer = nn.SGD([w], lr=1.0, schedule=schedule)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        nn.fit(lambda x: w, [0], [0], loss=lambda y, t: -y, optimizer=optimizer, epochs=10**12)
    assert w.data == optimizer.steps > 0


def test_stop_below():
    full, run = Run(), Run()
    full.fit(epochs=30)
    first = next(i for i, loss in enumerate(full.history.loss) if loss < 0.8)
    assert_array_equal(run.fit(epochs=30, stop_below=0.8), Run().fit(epochs=first + 1))
    assert (run.history.loss, run.history.stopped) == (full.history.loss[: first + 1], "stop_below")


def test_early_stopping_returns_to_the_best_epoch():
    # Each step closes half of the gap from w to 1: 0.5, 0.75, 0.875... and 0.7 is nearest 0.75.
    w = Value(0.0)
    history = nn.fit(
        lambda x: w * x,
        [1.0],
        [1.0],
        loss=nn.half_sse,
        optimizer=nn.SGD([w], lr=0.5),
        validation=([1.0, 1.0], [0.7, 0.7]),
        patience=3,
    )
    assert_allclose(history.val_loss, (0.3 - 0.5 ** np.arange(1, 6)) ** 2 / 2)
    assert (w.data, history.best_epoch, history.stopped) == (0.75, 1, "patience")


def test_without_validation_patience_watches_the_training_loss():
    w = Value(0.0)  # The losses are 1/2, 1/8, 1/32, 1/128...
    options = {"loss": nn.half_sse, "optimizer": nn.SGD([w], lr=0.5), "patience": 2}
    history = nn.fit(lambda x: w * x, [1.0], [1.0], **options, min_delta=0.05)
    assert (len(history.loss), history.best_epoch, w.data) == (5, 4, 1 - 1 / 32)


def test_a_callback_sees_and_changes_the_run():
    w, seen = Value(0.0), []
    optimizer = nn.SGD([w], lr=1.0)

    def callback(history):
        seen.append(w.data)
        w.data += 100
        optimizer.lr *= 2
        return len(history.loss) == 3

    options = {"loss": lambda y, t: -y, "optimizer": optimizer, "callback": callback}
    assert nn.fit(lambda x: w, [0], [0], **options).stopped == "callback"
    assert (seen, w.data) == ([1, 103, 207], 307)


def test_progress(capsys):
    Run().fit(progress=False)
    assert capsys.readouterr().err == ""
    run = Run()
    run.fit(progress=True, validation=(X, CLASSES))
    shown = capsys.readouterr().err
    assert "6/6" in shown
    assert f"val_loss={run.history.val_loss[-1]:.3g}" in shown


def test_patience_stops_at_the_same_epoch_whether_or_not_epochs_are_bunched():
    bunched, single = Run(), Run()
    options = {"epochs": 500, "patience": 7, "min_delta": 0.01}
    assert_array_equal(bunched.fit(**options), single.fit(**options, callback=lambda _: None))
    assert bunched.history == single.history
    assert bunched.history.stopped == "patience"


@pytest.mark.parametrize("start", [0.0, np.zeros(1)])
def test_early_stopping_returns_to_the_best_epochs_running_mean(start):
    class Centred(nn.Module):
        def __init__(self):
            self.weight, self.mean = ac.Value(0.0), start

        def forward(self, x):
            if self.training:
                self.mean = 0.9 * self.mean + 0.1 * x[0].data
            return self.weight * x[0] + np.sum(self.mean)

    model = Centred()
    options = {"loss": nn.mse, "epochs": 9, "validation": ([[1.0]], [0.0]), "patience": 3}
    with pytest.warns(ac.EagerWarning):
        history = nn.fit(model, [[1.0]], [5.0], optimizer=nn.SGD([model.weight], 0.01), **options)
    assert history.best_epoch == 0
    assert model.predict([[1.0]]).item() ** 2 == pytest.approx(history.val_loss[0])
