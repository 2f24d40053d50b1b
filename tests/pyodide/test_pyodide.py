"""What a class does in a browser. `scripts/test-pyodide` runs these, with Viz.js loaded."""

import base64
import json
import re
import sys
import zlib
from pathlib import Path
from unittest import mock

import pytest

import autograd_core as ac
import nn
from autograd_core.pictures import layout

pytestmark = pytest.mark.skipif(sys.platform != "emscripten", reason="runs in Pyodide")

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


@pytest.fixture
def no_plots(monkeypatch):
    """A mock takes the calls to matplotlib, which only Pyodide's own distribution has."""

    def subplots(rows=1, columns=1, **options):
        return mock.Mock(), [mock.Mock()] * columns if columns > 1 else mock.Mock()

    matplotlib = mock.Mock(**{"pyplot.subplots": subplots})
    monkeypatch.setitem(sys.modules, "matplotlib", matplotlib)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", matplotlib.pyplot)


def contents(page):
    """The words in the pictures of an output, and the data of its explorer."""
    images = re.findall(r"svg\+xml;base64,([^\"]+)", page)
    svgs = [base64.b64decode(image).decode() for image in images]
    for packed in re.findall(r"eA[\w+/=]{200,}", page.partition("srcdoc")[2]):
        data = json.loads(zlib.decompress(base64.b64decode(packed)))
        svgs.append(data["svg"])
        yield data["steps"]
    for svg in svgs:
        yield sorted(re.findall(r"<text[^>]*>([^<]*)</text>", svg))


@pytest.mark.parametrize("number", [1, 2])
def test_a_notebook_prints_and_draws_what_it_does_elsewhere(number, no_plots, capsys):
    from pyodide.code import eval_code

    (path,) = NOTEBOOKS.glob(f"{number}-*.ipynb")
    names, compared = {}, []
    for cell in json.loads(path.read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            result = eval_code("".join(cell["source"]), names)
            printed = [line for output in cell["outputs"] for line in output.get("text", [])]
            assert capsys.readouterr() == ("".join(printed), "")
            for output in cell["outputs"]:
                if page := "".join(output.get("data", {}).get("text/html", [])):
                    compared += contents(page)
                    assert list(contents(result._repr_html_())) == list(contents(page))
    assert len(compared) >= 5


def test_a_deep_chain_is_differentiated_and_freed():
    y = x = ac.Value(1.0)
    for _ in range(20_000):
        y = y + x
    y.backward()
    del y
    assert x.grad == 20_001


def test_fit_runs_eagerly():
    neuron = nn.Neuron(1, "linear", seed=0)
    optimizer = nn.SGD(neuron.parameters(), lr=0.2)
    with pytest.warns(ac.EagerWarning, match="llvmlite"):
        nn.fit(neuron, [0, 1], [1, 3], loss=nn.mse, optimizer=optimizer, epochs=300, progress=False)
    assert ac.get_data(neuron.parameters()) == pytest.approx([2, 1])


def test_text_is_measured_in_the_font_that_shows_it():
    svg = ac.draw(ac.Value(1.0, "s" * 100)).svg()  # At 12 points: 667 in Arial, 467 in Times.
    assert float(re.search(r'width="(\d+)pt"', svg)[1]) > 667
    assert set(re.findall('font-family="(.*?)"', svg)) == {ac.pictures.style.FONTS}


def test_what_cannot_be_drawn_says_why(tmp_path, monkeypatch):
    picture = ac.draw(ac.Value(1.0) * 2)
    assert picture._repr_png_() is None
    with pytest.raises(ac.pictures.LayoutError, match=r"as \.svg"):
        picture.save(tmp_path / "picture.png")
    picture.digraph.body.append("a -> -> b")
    with pytest.raises(ac.pictures.LayoutError, match="syntax error"):
        picture.svg()
    monkeypatch.setattr(layout, "_viz", None)
    assert "load_graphviz" in picture._repr_html_()
