import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sketches import (
    all_words,
    batch_loss,
    boxes,
    groups,
    named,
    random_graph,
    recurrent,
    words,
    worked_example,
)

import autograd_core as ac
from autograd_core import Value


def titles(picture):
    return [words(node)[0] for node in groups(picture, "node")]


def chain(length, x=1.0):
    y = Value(x, "x")
    for _ in range(length):
        y = y * 1.0001
    return y


@pytest.mark.parametrize("add", [sum, ac.sum])
def test_a_batch_folds_to_its_layers(add):
    picture = ac.draw(batch_loss(100, add))
    shown = titles(picture)
    assert len(shown) <= 12
    assert shown.count("neuron ×1,600") == 2
    assert {"200 inputs", "48 weights", "272 weights", "17 weights"} <= set(shown)
    frames = [words(frame) for frame in groups(picture, "cluster")]
    assert ["sample ×100 / layer 1"] in frames
    assert "Folded scopes: neuron ×3,300. Open them with depth=3." in all_words(picture)


def test_depth_opens_and_closes_levels():
    assert titles(ac.draw(batch_loss(100), depth=3)).count("relu ×1,600") == 2
    loss = worked_example()[1]
    assert "sample" in titles(ac.draw(loss, depth=0))
    assert {"layer 0", "layer 1"} <= set(titles(ac.draw(loss, depth=1)))
    assert titles(ac.draw(loss, depth=2)).count("neuron 1") == 2


def test_a_folded_scope_shows_the_value_that_leaves_it():
    loss = worked_example()[1]
    nodes = groups(ac.draw(loss, depth=2, digits=9), "node")
    assert ["neuron 0", "3 ops", "value", "0.75136507", "grad", "0.74136507"] in map(words, nodes)


def test_a_long_chain_keeps_its_ends():
    picture = ac.draw(chain(100_000))
    shown = boxes(picture)
    assert {"x", "v1", "multiply ×99,994", "v100000"} <= set(shown)
    assert shown["x"][-1] == "2.202e4"  # 1.0001 ** 100,000
    assert "long run" in picture.description


def test_a_recurrent_net_folds_to_its_steps():
    assert {"w", "step 0", "step ×44", "step 49"} <= set(titles(ac.draw(recurrent(50))))
    assert "Folded" not in ac.draw(recurrent(3)).description


def test_a_nan_inside_a_fold_can_be_found():
    y = chain(100, x=-1.0).log()
    for _ in range(100):
        y = y * 2
    assert "focus='v101'" in ac.draw(y).description
    assert boxes(ac.draw(y, focus="v101"))["v101"][:2] == ["= log(v100)", "first NaN"]


def test_focus_keeps_the_gradient_of_the_root():
    loss = batch_loss(20)
    weight = next(value for value in ac.Tape(loss) if value.label == "w[2,0,3]")
    picture = ac.draw(loss, focus=weight)
    loss.backward()
    assert boxes(picture)[weight.label][-1] == f"{weight.grad:.4g}".replace("-", "−")
    assert len(titles(picture)) < 20
    assert picture.digraph.source == ac.draw(loss, focus="w[2,0,3]").digraph.source


def test_a_flat_picture_is_refused_past_its_limit():
    assert "v60" in boxes(ac.draw(chain(60), fold=False))
    with pytest.raises(ValueError, match="1,001 boxes, and the limit is 500"):
        ac.draw(chain(1000), fold=False)
    w = y = Value(1.0)
    for _ in range(100):
        y = y * w  # Few boxes, but w's edges run alongside them all.
    with pytest.raises(ValueError, match="cross 5,149 columns in all"):
        ac.draw(y, fold=False)


def many_names():
    terms = []
    for i in range(500):
        with ac.scope(f"{i}th"):
            terms.append(Value(1.0).exp().exp())
    return ac.sum(terms)


def deep_scopes():
    y, scopes = Value(1.0), [ac.scope("level") for _ in range(3000)]
    for scope in scopes:
        scope.__enter__()
        y = y * 1.0001
    for scope in reversed(scopes):
        scope.__exit__(None, None, None)
    return y


@pytest.mark.parametrize(
    "make",
    [
        many_names,
        deep_scopes,
        lambda: ac.sum([Value(1.0)] * 5000),
        lambda: ac.sum([Value(1.0), *range(5000)]),
        lambda: ac.dot([Value(1.0) for _ in range(5000)], range(5000)),
        lambda: named(Value(1.0), "long " * 10_000) * 2,
    ],
)
def test_awkward_shapes_stay_small(make):
    picture = ac.draw(make())
    assert len(groups(picture, "node")) <= 30
    assert len(groups(picture, "edge")) <= 30


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(), st.sampled_from([5, 30, 200, 1000]), st.sampled_from([None, 0, 1]))
def test_folding_loses_no_operation(seed, size, depth):
    root = random_graph(random.Random(seed), size)
    nodes = [node for node in groups(ac.draw(root, depth=depth), "node") if "value" in words(node)]
    counted = 0
    for title, second, *_ in map(words, nodes):
        if stated := re.search(r"([\d,]+) ops?\b", f"{title} {second}") or re.search(
            r"×(.+)", title
        ):
            counted += int(stated[1].replace(",", ""))
        else:
            counted += second.startswith("=")
    assert counted == sum(bool(value.operands) for value in ac.Tape(root))
    assert len(nodes) <= 40
