import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure

import autograd_core as ac
import nn

X = np.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])


class Function(nn.Module):
    def __init__(self, f):
        self.forward = f


def plot(f, *data, **options):
    ax = Figure().subplots()
    return nn.plot_decision_boundary(Function(f), *data, ax=ax, resolution=30, **options)


def contours(ax, filled):
    return [c for c in ax.collections if isinstance(c, ContourSet) and c.filled == filled]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_history_plots_each_curve_by_epoch():
    plt.switch_backend("agg")
    ax = nn.History(loss=[3.0, 2.0, 1.0], val_loss=[4.0, 2.5, 3.0], best_epoch=1).plot()
    training, validation, best = ax.lines
    assert training.get_xydata().tolist() == [[1, 3], [2, 2], [3, 1]]
    assert list(validation.get_ydata()) == [4.0, 2.5, 3.0]
    assert best.get_xdata()[0] == 2
    assert legend(ax) == ["training", "validation", "best epoch"]
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("loss", "scale"), [([1.0, 0.5], "linear"), ([1.0, 1e-3], "log"), ([1.0, 0.0], "linear")]
)
def test_a_loss_that_falls_far_is_plotted_in_logs(loss, scale):
    assert nn.History(loss=loss).plot(Figure().subplots()).get_yscale() == scale


def test_an_empty_history_is_refused():
    with pytest.raises(ValueError, match="no finished epoch"):
        nn.History().plot()


@pytest.mark.parametrize(
    ("f", "y", "options"),
    [
        (lambda x: 5 * (x[0] - 0.25), [0, 0, 1, 1], {}),
        (lambda x: ac.sigmoid(x[0] - 0.25), [0, 0, 1, 1], {}),
        (lambda x: 0.1 * (x[0] - 0.25), [-1, -1, 1, 1], {}),
        (lambda x: x[0], None, {"threshold": 0.25}),
        (lambda x: [0.25, x[0]], np.eye(2)[[0, 0, 1, 1]], {}),
    ],
)
def test_the_boundary_is_where_the_class_changes(f, y, options):
    for line in (lines := contours(plot(f, X, y, **options), filled=False)):
        assert line.get_paths()[0].vertices[:, 0] == pytest.approx(0.25, abs=1e-3)
    assert lines


def test_each_class_has_the_colour_of_its_region():
    points = np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, -1.0]])
    ax = plot(lambda x: [x[0], x[1], -x[0] - x[1]], points, [0, 1, 2])
    for region, dots in zip(contours(ax, filled=True), ax.collections[-3:], strict=True):
        assert region.get_paths()[0].contains_point(dots.get_offsets()[0])
        assert list(region.get_facecolor()[0][:3]) == list(dots.get_facecolor()[0][:3])


def test_the_legend_lies_beside_the_regions():
    ax = plot(lambda x: 3 * x[0], X, [0, 0, 1, 1])
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().x0 >= ax.get_window_extent().x1


def test_a_dataframe_and_string_labels_are_shown_as_typed():
    frame = pd.DataFrame(X, columns=["$ per kg, in $", "age"])
    ax = plot(lambda x: 3 * x[0], frame, pd.Series(["$\\no$", "$\\no$", "_yes", "_yes"]))
    ax.figure.draw_without_rendering()
    assert (ax.get_xlabel(), legend(ax)) == ("$ per kg, in $", ["$\\no$", "_yes"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((np.ones((4, 3)),), "two columns"),
        ((X, [0, 1]), "4 rows"),
        ((X, [0, 1, 2, 3]), "2 classes apart, but y has 4"),
        ((X, [0, 1, np.nan, 1]), "NaN in row 2"),
    ],
)
def test_bad_data_is_named(data, message):
    with pytest.raises(ValueError, match=message):
        plot(lambda x: x[0], *data)


def test_a_model_that_gives_nan_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        plot(lambda x: x[0] * np.nan, X)
