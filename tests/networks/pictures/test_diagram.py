import pytest
from pictures.sketches import all_words, groups, outline, words, worked_example

import nn
from autograd_core import Value
from autograd_core.pictures import style


def circles(picture):
    nodes = {node[0].text: words(node) for node in groups(picture, "node")}
    return {name: lines for name, lines in nodes.items() if name.startswith("n")}


def test_the_worked_example_has_its_published_activations_and_error_terms():
    model, loss = worked_example()
    shown = circles(nn.draw(model, loss, digits=6))
    assert (shown["n0_0"], shown["n0_1"]) == (["x = 0.05"], ["x = 0.1"])
    assert shown["n1_0"] == ["b = 0.35", "a = 0.59327", "δ = 0.00877135"]
    assert shown["n2_0"] == ["b = 0.6", "a = 0.751365", "δ = 0.138499"]
    assert shown["n2_1"] == ["b = 0.6", "a = 0.772928", "δ = −0.0380982"]
    assert {weight.grad for weight in model.parameters()} == {0}


def test_each_line_is_its_own_weight():
    model = nn.MLP(4, [5, 3], seed=0)
    assert len(groups(nn.draw(model), "edge")) == 4 * 5 + 5 * 3
    lines = {edge[0].text: outline(edge)["stroke"] for edge in groups(nn.draw(model), "edge")}
    for j, neuron in enumerate(model.layers[1].neurons):
        for i, weight in enumerate(neuron.w):
            colour = style.POSITIVE if weight.data > 0 else style.NEGATIVE
            assert lines[f"n1_{i}->n2_{j}"] == colour


@pytest.mark.parametrize("summation", ["sum", "max"])
@pytest.mark.parametrize("x", [[3.0], [3.0, Value(4.0), 5.0]])
def test_a_lone_neuron_shows_its_inputs(summation, x):
    neuron = nn.Neuron(len(x), "linear", summation=summation, seed=0)
    shown = circles(nn.draw(neuron, neuron(x) * 7))
    assert [shown[f"n0_{i}"] for i in range(len(x))] == [[f"x = {item:g}"] for item in x]
    assert shown["n1_0"][-1] == "δ = 7"


def test_a_neuron_that_the_loss_ignores_shows_only_its_bias():
    layer = nn.Layer(2, 2, "tanh", seed=0)
    shown = circles(nn.draw(layer, layer([1.0, 2.0])[1]))
    assert (len(shown["n1_0"]), len(shown["n1_1"])) == (1, 3)


def test_wide_layers_say_what_is_left_out():
    shown = all_words(nn.draw(nn.MLP(784, [128, 3], output="softmax", seed=0)))
    assert {"784 inputs", "778 more", "122 more", "linear, then softmax"} <= set(shown)


def test_a_list_of_layers_must_fit_together():
    assert nn.draw([nn.Layer(2, 3), nn.Neuron(3)]).description == "A 2-3-1 network."
    with pytest.raises(ValueError, match="takes 4 inputs, but gets 3"):
        nn.draw([nn.Layer(2, 3), nn.Neuron(4)])
    with pytest.raises(TypeError, match=r"ac\.draw"):
        nn.draw(nn.Module())


def test_the_loss_must_be_of_one_sample_and_of_these_weights():
    model, loss = worked_example()
    with pytest.raises(ValueError, match="2 times"):
        nn.draw(model, loss + model([1.0, 1.0])[0])
    with pytest.raises(ValueError, match="0 times"):
        nn.draw(model, worked_example()[1])
    neuron = nn.Neuron(1)
    with pytest.raises(ValueError, match="not its forward"):
        nn.draw(neuron, neuron.forward([1.0]))
    model.layers[0].neurons[1].w[1].data += 1
    with pytest.raises(RuntimeError, match="changed after the forward pass"):
        nn.draw(model, loss)
