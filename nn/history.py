"""`History`: what `fit` returns."""

from dataclasses import dataclass, field
from typing import Any

from nn.pictures.plots import axes, panels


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
    metrics: dict[str, list[float]] = field(default_factory=dict)
    """For each epoch, each metric at its end. On the validation rows its name starts "val_"."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"metrics": {}} | state)  # Older pickles have none.

    def plot(self, ax: Any = None, *, log: bool | None = None) -> Any:
        """Plot the loss of each epoch on `ax` or a new figure, and return the axes.

        By default the scale is logarithmic where the loss is positive and spans a factor of 100.
        Each metric has a panel below it.
        """
        if not self.loss:
            raise ValueError("this history has no finished epoch to plot")
        names = [name for name in self.metrics if not name.startswith("val_")]
        ax, *below = panels(axes(ax, (6, 3.6 + 1.8 * len(names))), 1 + len(names))
        self._draw(ax, "loss", self.loss, self.val_loss)
        for panel, name in zip(below, names, strict=True):
            self._draw(panel, name, self.metrics[name], self.metrics.get(f"val_{name}", []))
        (below or [ax])[-1].set_xlabel("epoch")
        losses = [*self.loss, *self.val_loss]
        if log is None:
            log = 0 < 100 * min(losses) <= max(losses)
        ax.set_yscale("log" if log else "linear")
        if len(ax.lines) > 1:
            ax.legend(frameon=False)
        return ax

    def _draw(self, ax: Any, name: str, training: list[float], validation: list[float]) -> None:
        for label, curve in ("training", training), ("validation", validation):
            if curve:
                marker = "." if len(curve) <= 30 else ""
                ax.plot(range(1, len(curve) + 1), curve, marker=marker, label=label)
        if self.best_epoch is not None:
            ax.axvline(self.best_epoch + 1, color="grey", linestyle=":", label="best epoch")
        ax.set_ylabel(name, parse_math=False)
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25)

    def latest(self) -> dict[str, float]:
        """The last point of each curve that has any."""
        curves = {"loss": self.loss, "val_loss": self.val_loss, **self.metrics}
        return {name: curve[-1] for name, curve in curves.items() if curve}

    def __repr__(self) -> str:
        losses = "".join(f", {name}={loss:.4g}" for name, loss in self.latest().items())
        return f"History(epochs={len(self.loss)}{losses}, stopped={self.stopped!r})"
