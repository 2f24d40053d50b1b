"""Plots with matplotlib: decision regions, and the axes that every plot starts from."""

from typing import Any

import numpy as np

from nn.module import Module
from nn.support import checks, columns
from nn.support.data import Array, require_in_step, table

# Okabe and Ito's palette. Markers tell classes apart too, and after it runs out.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#f0e442")
_MARKERS = "o^sDvP*"


def plot_decision_boundary(
    model: Module,
    X: Any,
    y: Any = None,
    ax: Any = None,
    *,
    threshold: float | None = None,
    resolution: int = 200,
) -> Any:
    """Plot the rows of `X` by class `y`, over the class that a two-input model gives each point.

    With several outputs the largest wins. One output is compared with `threshold`. By default that
    is 0.5 where the outputs lie around 0 to 1 and no label is negative, and otherwise 0.
    Returns the axes.
    """
    require_in_step(X, y)
    known = columns.known_to(model)
    points = columns.table_by_name(X, "X", known)
    if points.shape[1:] != (2,):
        raise ValueError(f"X must have two columns, but has shape {points.shape}")
    if checks.count("resolution", resolution, least=2) > 2000:
        raise ValueError(f"resolution must be at most 2000, got {resolution}")
    margin = np.where(np.ptp(points, axis=0) > 0, 0.12 * np.ptp(points, axis=0), 1.0)
    across, up = np.linspace(points.min(0) - margin, points.max(0) + margin, resolution).T
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    outputs = model.predict(np.vstack([points, grid])).reshape(len(points) + len(grid), -1)
    if np.isnan(outputs[: len(points)]).any():
        raise ValueError("the model gives NaN for some rows of X, so it has no boundary to plot")
    labels = None if y is None else _labels(y, len(points))

    if outputs.shape[1] == 1:
        if threshold is None:
            threshold = _threshold(outputs[: len(points)], labels)
        outputs = np.hstack([np.full_like(outputs, threshold), outputs])
    elif threshold is not None:
        raise ValueError(f"threshold is for one output, but the model has {outputs.shape[1]}")
    classes = _classes(labels, outputs.shape[1])

    ax = axes(ax, (5.8, 4.2))
    scores = outputs[len(points) :].T.reshape(-1, resolution, resolution)
    winners = scores.argmax(axis=0)
    for k in np.unique(winners):
        # The lead over the next class passes smoothly through 0, so the outline has no stairs.
        lead = scores[k] - np.delete(scores, k, axis=0).max(axis=0)
        ax.contourf(across, up, lead, [-1e-300, np.inf], colors=[_colour(k)], alpha=0.16)
        if (winners != k).any():
            ax.contour(across, up, lead, [0], colors="#52606d", linewidths=1, linestyles="solid")
    size = np.clip(4000 / len(points), 12, 110)
    dots = {"s": size, "edgecolors": "white", "linewidths": 0.5, "zorder": 3}
    if labels is None:
        ax.scatter(*points.T, color="grey", **dots)
    for label, k in classes.items():
        marker = _MARKERS[k % len(_MARKERS)]
        ax.scatter(*points[labels == label].T, color=_colour(k), marker=marker, **dots)
    if classes:
        names = [f"{label:g}" if isinstance(label, float) else str(label) for label in classes]
        # Inside the axes, the legend's markers would pass for rows of X.
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        legend = ax.legend(ax.collections[-len(names) :], names, title="class", **beside)
        for entry in legend.get_texts():
            entry.set_parse_math(False)
    first, second = columns.updated(known, X, None).get("X", ("x[0]", "x[1]"))
    ax.set_xlabel(first, parse_math=False)
    ax.set_ylabel(second, parse_math=False)
    if threshold is not None:
        ax.set_title(f"boundary: output = {threshold:g}", loc="right", fontsize="small")
    return ax


def axes(ax: Any, size: tuple[float, float]) -> Any:
    """`ax`, or if that is None the axes of a new figure."""
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        error.add_note("Plots need it: pip install matplotlib")
        raise

    ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.set_prop_cycle(color=_COLOURS)
    return ax


def panels(ax: Any, count: int) -> list[Any]:
    """`ax` and as many more axes below it as make `count`, in the room that it had."""
    if count == 1:
        return [ax]
    room = ax.get_subplotspec() or ax.figure.add_gridspec(1, 1)[0]
    top, *cells = room.subgridspec(count, 1, height_ratios=[2] + [1] * (count - 1))
    ax.set_subplotspec(top)
    below = [ax.figure.add_subplot(cell, sharex=ax) for cell in cells]
    for panel in ax, *below:
        panel.set_prop_cycle(color=_COLOURS)
    return [ax, *below]


def _colour(k: int) -> str:
    return _COLOURS[k % len(_COLOURS)]


def _labels(y: Any, rows: int) -> Any:
    """One label for each row, from labels or from rows with one score for each class."""
    labels = np.asarray(y)
    if labels.ndim not in (1, 2) or len(labels) != rows:
        raise ValueError(f"X has {rows} rows, but y has shape {labels.shape}")
    if labels.dtype.kind in "biuf":
        labels = table(y, "y")
    return labels.argmax(axis=1) if labels.size > rows else labels.ravel()


def _threshold(outputs: Array, labels: Any) -> float:
    bipolar = labels is not None and labels.dtype.kind == "f" and labels.min() < 0
    return 0.5 if np.all(abs(outputs - 0.5) < 1) and not bipolar else 0.0


def _classes(labels: Any, count: int) -> dict[Any, int]:
    """For each label, the number of the region that stands for it."""
    found = [] if labels is None else np.unique(labels).tolist()
    if all(label in range(count) for label in found):
        return {label: int(label) for label in found}
    if len(found) != count and not (count == 2 and found == [-1]):
        raise ValueError(f"the model tells {count} classes apart, but y has {len(found)} labels")
    return {label: k for k, label in enumerate(found)}
