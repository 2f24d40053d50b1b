import base64
import importlib.util
import io
import random
import re
import shutil
import sys

import graphviz
import pytest
from IPython.core.formatters import DisplayFormatter
from PIL import Image
from sketches import LABELS, all_words, boxes, groups, neuron, random_graph, worked_example

import autograd_core as ac
import nn
from autograd_core import Value
from autograd_core.pictures import LayoutError, layout


@pytest.fixture(params=["dot", "pygraphviz"])
def route(request, monkeypatch, tmp_path):
    if request.param == "pygraphviz":
        monkeypatch.setenv("PATH", str(tmp_path))
    elif not shutil.which("dot"):
        pytest.skip("dot is not installed")


@pytest.fixture
def no_graphviz(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert importlib.util.find_spec("pygraphviz") is None


def test_every_format_saves(route, tmp_path):
    picture = ac.draw(neuron())
    starts = {"svg": b"<svg", "PNG": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph"}
    for suffix, start in starts.items():
        picture.save(tmp_path / f"y.{suffix}")
        assert (tmp_path / f"y.{suffix}").read_bytes().startswith(start)
    with Image.open(tmp_path / "y.PNG") as image:  # Opaque paper reads on a dark theme.
        assert image.convert("RGBA").getpixel((3, 3)) == (255, 255, 255, 255)


def test_labels_are_shown_as_typed(route):
    total = Value(0.0, "")
    for label in LABELS[:8], LABELS[8:]:
        total = total + ac.sum([Value(1.0, text) for text in label])
    assert {*LABELS, "v0"} <= set(boxes(ac.draw(total)))


def test_names_of_scopes_and_ops_are_shown_as_typed(route):
    op = ac.primitive(r"<\N>", lambda x: x, lambda x, y: 1.0)
    with ac.scope(r"</b>\G"):
        y = op(Value(1.0, "a\nb\0")) * 2
    assert {r"</b>\G", r"a\nb\x00", r"= <\N>(a\nb\x00)"} <= set(all_words(ac.draw(y)))
    assert r"</b>\G" in boxes(ac.draw(y, depth=0))


@pytest.mark.once
def test_tangled_flat_graphs_lay_out(route):
    for seed in range(6):
        root = random_graph(random.Random(seed), 80)
        assert len(groups(ac.draw(root, fold=False), "node")) >= len(ac.Tape(root))


def test_the_network_diagram_lays_out(route):
    assert "0.55" in all_words(nn.draw(worked_example()[0]))


def test_an_error_in_graphviz_is_reported_and_spares_the_file(route, tmp_path):
    path = tmp_path / "kept.svg"
    path.write_text("before")
    picture = ac.draw(neuron())
    picture.digraph.node("broken", "<<b></i>>")
    with pytest.raises(LayoutError, match="mismatched tag"):
        picture.save(path)
    assert path.read_text() == "before"


def test_layout_has_a_time_limit(route, monkeypatch):
    monkeypatch.setattr(layout, "TIME_LIMIT", 0.05)
    tangle = graphviz.Digraph()
    tangle.edges((str(i), str(j)) for i in range(80) for j in range(i))
    with pytest.raises(LayoutError, match="did not finish"):
        ac.Picture(tangle, "", "").svg()


def test_without_graphviz_a_notebook_gets_a_table_and_dot_still_saves(no_graphviz, tmp_path):
    y = Value(1.0, "<b>").exp()
    for shown in ac.draw(y), nn.draw(nn.Neuron(2)):
        assert shown._repr_png_() is None
        assert re.fullmatch(r"<pre>[^<]+</pre><p><em>.*pygraphviz.*", shown._repr_html_())
    assert "&lt;b&gt;" in ac.draw(y)._repr_html_()
    ac.draw(y).save(tmp_path / "y.dot")
    assert (tmp_path / "y.dot").read_text("utf-8") == ac.draw(y).digraph.source
    with pytest.raises(LayoutError, match="pip install"):
        ac.draw(y).save(tmp_path / "y.svg")


def test_a_notebook_gets_an_image_that_follows_the_digraph():
    picture = ac.draw(neuron())
    assert isinstance(picture.digraph, graphviz.Digraph)
    picture.svg()
    picture.digraph.node("remark")
    data = re.fullmatch(r'<img src="data:image/svg\+xml;base64,(.*?)".*', picture._repr_html_())[1]
    assert b">remark<" in base64.b64decode(data)


def test_a_notebook_gets_a_png_too_for_export():
    for shown in ac.draw(neuron()), ac.explain(neuron()), nn.draw(nn.Neuron(2)):
        bundle, _ = DisplayFormatter().format(shown)
        assert "text/html" in bundle
        with Image.open(io.BytesIO(bundle["image/png"])) as image:
            assert 100 < image.width <= 1650


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"\.svg, \.png, \.pdf, \.dot; got .*y\.gif"):
        ac.draw(neuron()).save(tmp_path / "y.gif")
    with pytest.raises(ValueError, match=r"\.html or \.txt"):
        ac.explain(neuron()).save(tmp_path / "y.png")
