"""micrograd's side."""

import sys
from typing import Any

import graphviz  # type: ignore[import-untyped]
import micrograd.nn  # type: ignore[import-untyped]
from micrograd.engine import Value  # type: ignore[import-untyped]

from benchmarks.networks import Network

__all__ = ["Value", "draw", "mlp"]

sys.setrecursionlimit(100_000)  # Its backward pass recurses on the graph.


def mlp(network: Network) -> Any:
    """The same ReLU network."""
    model = micrograd.nn.MLP(network.x_shape[0], [len(biases) for _, biases in network.weights])
    numbers = [weight.data for weight in network.model.parameters()]
    for weight, number in zip(model.parameters(), numbers, strict=True):
        weight.data = number
    return model


def draw(root: Any) -> bytes:
    """An SVG in the manner of micrograd's notebook: a box for each value, an oval for each op."""
    graph = graphviz.Digraph(graph_attr={"rankdir": "LR"})
    nodes, numbers = [root], {root: 0}
    for i, node in enumerate(nodes):
        graph.node(f"v{i}", f"{{ data {node.data:.4f} | grad {node.grad:.4f} }}", shape="record")
        if node._op:
            graph.node(f"op{i}", node._op)
            graph.edge(f"op{i}", f"v{i}")
        for operand in node._prev:
            if operand not in numbers:
                numbers[operand] = len(nodes)
                nodes.append(operand)
            graph.edge(f"v{numbers[operand]}", f"op{i}")
    return bytes(graph.pipe("svg"))
