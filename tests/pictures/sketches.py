"""Graphs to draw, and a reader for the SVG that comes out."""

import xml.etree.ElementTree as ET

import numpy as np

import autograd_core as ac
import nn
from autograd_core import Value

SVG = "{http://www.w3.org/2000/svg}"
LABELS = ["w_{1}", "x<0", "p(y|x)", r"\nabla", r"\N", "<b>", "</script>", "∂L/∂ŷ", "ends\\"]
LABELS += ["&amp;", "]", "\"'", "$steps", "<!--", "a:b"]


def neuron():
    x, w, b = Value(2.0, "x"), Value(-0.25, "w"), Value(1.0, "b")
    return named((w * x + b).tanh(), "y")


def named(value, label):
    value.label = label
    return value


def worked_example():
    """Matt Mazur's 2-2-2 network and its loss."""
    model = nn.MLP(2, [2, 2], "sigmoid", "sigmoid")
    weights = [0.15, 0.2, 0.35, 0.25, 0.3, 0.35, 0.4, 0.45, 0.6, 0.5, 0.55, 0.6]
    ac.set_data(model.parameters(), weights)
    return model, nn.half_sse(model([0.05, 0.1]), [0.01, 0.99])


def batch_loss(samples, add=sum):
    model = nn.MLP(2, [16, 16, 1], seed=0)
    rows = np.random.default_rng(0).normal(size=(samples, 2))
    return add([(model(x) - x[0]) ** 2 for x in rows]) / samples


def recurrent(steps):
    w, h = Value(0.8, "w"), Value(0.1, "h")
    for t in range(steps):
        with ac.scope(f"step {t}"):
            h = named((w * h + 0.5).tanh(), "h")
    return h


def random_graph(rng, size):
    """Shared values, cut edges, constants and nested scopes."""
    values = [Value(rng.uniform(-2, 2)) for _ in range(3)]

    def pick():
        return rng.choice(values[-6:] if rng.random() < 0.8 else values)

    makers = [
        lambda: pick() + pick(),
        lambda: pick() * pick(),
        lambda: 1 - pick() * Value(0.5),
        lambda: pick().tanh(),
        lambda: pick().relu(),
        lambda: ac.clip(pick(), -1, 1),
        lambda: ac.dot([pick(), pick()], [1.0, 2.0]),
        lambda: ac.where(pick() > 0, pick().sqrt(), 3.0),
    ]

    def block(length, depth):
        while length > 0:
            inner = rng.randint(1, 8) if depth < 3 and rng.random() < 0.2 else 0
            if inner:
                with ac.scope(rng.choice(["a", "b 1", "b 2"])):
                    block(inner, depth + 1)
            else:
                values.append(rng.choice(makers)())
            length -= inner or 1

    block(size, 0)
    return ac.sum(values[-6:])


def groups(picture, kind):
    """The SVG groups of one class: "node", "edge" or "cluster"."""
    return [g for g in ET.fromstring(picture.svg()).iter(SVG + "g") if g.get("class") == kind]


def words(element):
    return [text.text.strip() for text in element.iter(SVG + "text") if text.text.strip()]


def all_words(picture):
    return words(ET.fromstring(picture.svg()))


def boxes(picture):
    """The words of each box, by its first line."""
    return {words(node)[0]: words(node)[1:] for node in groups(picture, "node")}


def outline(element):
    """The attributes of a box's border or an edge's line."""
    return next(part.attrib for part in element if part.tag in (SVG + "path", SVG + "polygon"))
