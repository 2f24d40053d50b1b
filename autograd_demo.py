"""`autograd-demo`: one gradient, a loop at native speed, and a network that reads digits.

It stands outside both packages because the compiler captures a user's loops, and not a library's.
"""

import inspect
import textwrap
import time
import timeit
from collections.abc import Iterable
from typing import Any

import numpy as np

import autograd_core as ac
import nn
from autograd_core import Value


def one_gradient() -> None:
    """Differentiate the squared error of y = w*x."""
    w = Value(3.0, label="w")
    error = sum(((w * x - 2 * x) ** 2 for x in range(5)), Value(0.0))
    error.backward()
    print("y = w*x against the targets 2x, for x = 0..4")
    print(f"  at w = {w.data:g}: error {error.data:g}, gradient {w.grad:g}")


def huber(x: Any, data: Iterable[float]) -> Any:
    total = 0.0
    for y in data:
        miss = abs(y - x)
        if miss < 1:
            total += miss * miss / 2
        else:
            total += miss - 0.5
    return total


def native_loop() -> None:
    """Compile `huber` as it stands, and descend it to the centre of data with wild outliers."""
    data = 3 + np.random.default_rng(0).standard_cauchy(100_000)
    print(f"\nA plain loop with an if, over {len(data):,} points scattered wildly around 3\n")
    print(textwrap.indent(inspect.getsource(huber), "    "))

    start = time.perf_counter()
    program = ac.compile(huber, 0.0, data)
    program.value_and_grad(0.0, data)
    print(f"  first call in {time.perf_counter() - start:.2f} s, compiling included")

    floats = data.tolist()
    plain = min(timeit.repeat(lambda: huber(0.0, floats), number=1, repeat=3))
    ours = min(timeit.repeat(lambda: program.value_and_grad(0.0, data), number=1, repeat=3))
    how = "natively" if program.native else "eagerly"
    print(f"  value and gradient in {ours * 1e3:.2f} ms, {how}")
    print(f"  the value alone, by Python on floats, in {plain * 1e3:.2f} ms")

    x = 0.0
    for _ in range(10):
        x -= 2 * program.grad(x, data) / len(data)
    print(f"  ten steps of descent find the centre at {x:.2f}; the mean is {data.mean():.2f}")


def digits() -> None:
    """Train 64-32-10 on three quarters of scikit-learn's digits, and test it on the rest."""
    try:
        from sklearn.datasets import load_digits
        from sklearn.model_selection import train_test_split
    except ImportError as error:
        raise SystemExit(
            f"The digits come with scikit-learn, which did not load ({error}). "
            "Install it with: pip install scikit-learn"
        ) from None
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X / 16, y, test_size=0.25, random_state=0, stratify=y)
    model = nn.MLP(64, [32, 10], seed=0)
    weights = model.parameters()
    print(f"\nHandwritten digits: a 64-32-10 network of {len(weights):,} scalar weights")

    optimizer = nn.Adam(weights, lr=5e-3)
    start = time.perf_counter()
    history = nn.fit(
        model, X, y, loss=nn.cross_entropy, optimizer=optimizer, epochs=60, batch_size=32, seed=0
    )
    seconds = time.perf_counter() - start
    accuracy = np.mean(model.predict(X_test).argmax(axis=1) == y_test)
    print(
        f"  {optimizer.steps:,} steps on {len(X):,} images in {seconds:.2f} s, compiling included"
    )
    print(f"  loss from {history.loss[0]:.3f} to {history.loss[-1]:.3f}")
    print(f"  accuracy on {len(X_test)} held-out images: {accuracy:.1%}")


def main() -> None:
    """Run the three parts."""
    one_gradient()
    native_loop()
    digits()


if __name__ == "__main__":
    main()
