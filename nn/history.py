"""`History`: what `fit` returns."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(repr=False)
class History:
    """The course of one call of `fit`."""

    loss: list[float] = field(default_factory=list)
    """For each epoch, the mean loss of the rows, each measured just before its batch's step."""
    val_loss: list[float] = field(default_factory=list)
    """For each epoch, the mean loss of the validation rows at its end. Empty without any."""
    stopped: str = ""
    """The argument of `fit` that ended it: "epochs", "stop_below", "patience" or "callback"."""
    best_epoch: int | None = None
    """With `patience`, the index of the epoch at which the watched loss was lowest."""

    def plot(self, *args: Any, **kwargs: Any) -> Any:
        """Draw the loss curves with matplotlib."""
        from nn.plots import plot_history

        return plot_history(self, *args, **kwargs)

    def latest(self) -> dict[str, float]:
        """The last point of each curve that has any."""
        curves = {"loss": self.loss, "val_loss": self.val_loss}
        return {name: curve[-1] for name, curve in curves.items() if curve}

    def __repr__(self) -> str:
        losses = "".join(f", {name}={loss:.4g}" for name, loss in self.latest().items())
        return f"History(epochs={len(self.loss)}{losses}, stopped={self.stopped!r})"
