"""Write the weights files and pickles in released/, and what that release computed from them.

They were made by release 0.1.0, whose files are of version 1. Running this with a later release
would defeat their purpose. The tests import the models and the training from here.
"""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import autograd_core as ac
import nn
from nn.estimators import MLPClassifier, MLPRegressor

FOLDER = Path(__file__).with_name("released")
X = np.sin(np.arange(12.0 * 9)).reshape(12, 9)
Y = np.cos(np.arange(12.0))
FRAME = pd.DataFrame(X, columns=list("abcdefghi"))


def cube(s):
    return s**3


class Own(nn.Module):
    """Weights in each kind of container, some tied, beside an array and an activation."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.matrix = np.vectorize(ac.Value)(rng.normal(size=(2, 9)))
        self.named = {"gain": ac.Value(rng.normal()), "pair": (ac.Value(rng.normal()), 1.0)}
        self.tied = [self.named["gain"], self.matrix[0, 0]]
        self.head = self.again = nn.Neuron(2, cube, seed=rng)
        self.offsets = np.array([0.5, -0.5])

    def forward(self, x):
        hidden = np.tanh(self.matrix @ x + self.offsets)
        return self.head(hidden) * self.tied[0] + self.named["pair"][0]


def image(x):
    return np.reshape(x, (3, 3))


def groups(model):
    first, second = (layer.parameters() for layer in model.layers)
    return [{"params": second, "lr": 0.05, "weight_decay": 0.2}, {"params": first}]


def stack(seed, *layers):
    return nn.Sequential(*layers, nn.Neuron(4, "linear", seed=seed))


# For each run: its model from a seed, and its optimiser from the model.
RUNS = {
    "neuron": (
        lambda seed: nn.Neuron(9, "tanh", summation="mean", scale=2, limits=(-1, 1), seed=seed),
        lambda model: nn.SGD(model.parameters(), 0.1, momentum=0.5, nesterov=True),
    ),
    "layer": (
        lambda seed: nn.Layer(9, 1, "silu", summation="max", seed=seed),
        lambda model: nn.RMSprop(model.parameters(), momentum=0.5, centered=True),
    ),
    "mlp": (
        lambda seed: nn.MLP(9, [3, 1], "elu", seed=seed),
        lambda model: nn.AdamW(groups(model), 0.01, schedule=nn.Warmup(2, nn.CosineDecay(20))),
    ),
    "competition": (
        lambda seed: stack(
            seed, nn.Layer(9, 3, "softmax", seed=seed), nn.Layer(3, 4, "winner_take_all", seed=seed)
        ),
        lambda model: nn.Adam(model.parameters(), 0.01, amsgrad=True, max_norm=0.5),
    ),
    "recurrent": (
        lambda seed: stack(seed, image, nn.Recurrent(3, 4, seed=seed)),
        lambda model: nn.SGD(model.parameters(), 0.1, schedule=nn.StepDecay(4, 0.5)),
    ),
    "convolution": (
        lambda seed: stack(seed, image, nn.Conv2d(1, 1, 3, "gelu", stride=2, padding=1, seed=seed)),
        lambda model: nn.Adam(model.parameters()[3:], 0.01, weight_decay=0.1),
    ),
    "own": (Own, lambda model: nn.Adam(model.parameters(), 0.01)),
}
ESTIMATORS = {
    "binary": (MLPClassifier, np.where(Y > 0, "up", "down")),
    "classes": (MLPClassifier, np.arange(12) % 3),
    "regressor": (MLPRegressor, Y),
}


def train(model, optimizer):
    options = {"epochs": 2, "batch_size": 5, "seed": 1, "validation": (X, Y)}
    return nn.fit(model, X, Y, loss=nn.mse, optimizer=optimizer, **options)


def carry_on(model, optimizer):
    """The outputs now, and after some more training."""
    before = model.predict(X).tolist()
    train(model, optimizer)
    return [before, model.predict(X).tolist()]


def answers(estimator):
    return getattr(estimator, "predict_proba", estimator.predict)(FRAME).tolist()


def record():
    expected = {}
    for name, (make_model, make_optimizer) in RUNS.items():
        optimizer = make_optimizer(model := make_model(0))
        history = train(model, optimizer)
        nn.save(model, FOLDER / f"{name}.safetensors", optimizer=optimizer)
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps((model, optimizer, history)))
        expected[name] = {"history": vars(history), "outputs": carry_on(model, optimizer)}
    warnings.simplefilter("ignore")
    for name, (kind, y) in ESTIMATORS.items():
        estimator = kind(3, max_iter=4, warm_start=True, random_state=0).fit(FRAME, y)
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(estimator))
        expected[name] = {"outputs": [answers(estimator), answers(estimator.fit(FRAME, y))]}
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    import record_release  # So that the pickles name this module, and not __main__.

    record_release.record()
