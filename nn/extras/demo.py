"""`autograd-demo`: one gradient by hand, then a network that reads handwritten digits."""

import time

import numpy as np

import nn
from autograd_core import Value


def one_gradient() -> None:
    """Differentiate the squared error of y = w*x."""
    w = Value(3.0, label="w")
    error = sum(((w * x - 2 * x) ** 2 for x in range(5)), Value(0.0))
    error.backward()
    print("y = w*x against the targets 2x, for x = 0..4")
    print(f"  at w = {w.data:g}: error {error.data:g}, gradient {w.grad:g}")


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
    """Run both parts."""
    one_gradient()
    digits()


if __name__ == "__main__":
    main()
