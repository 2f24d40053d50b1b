"""The checker refuses each kind of faulty graph, and the printer shows a sound one."""

import math
from dataclasses import replace
from textwrap import dedent

import pytest

import autograd_core as ac
from autograd_core import ops
from autograd_core.compiler import printer
from autograd_core.compiler.checker import check
from autograd_core.compiler.graph import Graph, Kind, LoopBuilder, View


def squaring():
    """An input, two constants, a loop, and its result."""
    graph = Graph()
    x = graph.add(Kind.INPUT, (), 0)
    builder = LoopBuilder(graph, graph.constant(5.0), graph.constant(1.0), 5)
    y = builder.variable(x)
    builder.update(y, builder.body.apply(ops.multiply, (y, y)))
    builder.finish()
    check(graph, [builder.result(y)], lowered=True)
    return graph


@pytest.mark.parametrize(
    ("node", "fault"),
    [
        ((ops.add, (0, 5)), "5 is no number that precedes it"),
        ((ops.add, (0, -1)), "-1 is no number"),
        ((ops.add, (0, 3)), "3 is no number"),
        ((ops.add, (0,)), "1 operands, not 2"),
        ((ops.sigmoid, (0,)), "no machine op"),
        ((Kind.CONSTANT, (), "1"), "its detail is '1'"),
        ((Kind.INPUT, ()), "its detail is None"),
        ((Kind.ELEMENT, (3,), 3), "no result 3"),
        ((Kind.ELEMENT, (0,), 0), "no result 0"),
        ((Kind.PRODUCT, (0, 0), View(0, 4, 3, 1, 8)), "2 operands, not 3"),
        ((Kind.PRODUCT, (0, 0), View(0, 4, 2, 2, 8)), "neither stride"),
    ],
)
def test_a_faulty_node_is_named(node, fault):
    graph = squaring()
    graph.add(*node)
    with pytest.raises(AssertionError, match=f"node 5 .*{fault}"):
        check(graph, lowered=True)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"nexts": (0, 1)}, "do not line up"),
        ({"nexts": (3, 1, 3)}, "sets TRIP"),
        ({"nexts": (0, 1, 4)}, "the result 4"),
        ({"variables": (0, 2, 1)}, "not its variables"),
        ({"widths": (1, 1, 2)}, "3 operands, not 4"),
    ],
)
def test_a_faulty_loop_is_named(change, fault):
    graph = squaring()
    graph.details[3] = replace(graph.details[3], **change)
    with pytest.raises(AssertionError, match=f"node 3 .*{fault}"):
        check(graph)


def test_the_body_of_a_loop_is_checked():
    graph = squaring()
    graph.details[3].body.add(ops.sigmoid, (2,))
    check(graph)
    with pytest.raises(AssertionError, match=r"node 3 \(loop\): node 4 \(sigmoid\)"):
        check(graph, lowered=True)


def test_loops_are_printed_nested():
    graph = Graph()
    x, one = graph.add(Kind.INPUT, (), 0), graph.constant(1.0)
    outer = LoopBuilder(graph, graph.constant(math.inf), one, math.inf)
    body, y = outer.body, outer.variable(x)
    inner = LoopBuilder(body, body.constant(3.0), body.constant(1.0), 3)
    z = inner.variable(y)
    inner.update(inner.going, inner.body.constant(1.0))
    inner.update(z, inner.body.apply(ops.sin, (z,)))
    inner.finish()
    outer.update(y, inner.result(z))
    outer.update(outer.going, body.apply(ops.greater, (y, body.constant(0.5))))
    outer.finish()
    assert printer.text(graph, [outer.result(y)]) == dedent("""\
        v0 = input[0]
        v1 = loop while v2 < inf and v3:
          v3 starts as 1, ends as v1[1]
          v4 starts as v0, ends as v1[2]
          v5 = loop while v6 < 3:
            v7 starts as v4, ends as v5[2]
            v8 = sin v7
            next v7 = v8
          v9 = v4 > 0.5
          next v3 = v9
          next v4 = v5[2]
        return v1[2]""")


def test_each_stage_is_printed():
    weights = [ac.Value(i) for i in range(16)]
    shown = printer.stages(lambda x: ac.dot(weights, x).sigmoid(), [1.0] * 16)
    before, after = shown.split("lower:")
    assert [x for x in before.splitlines() if x[0] != " "] == ["record:", "products:", "derive:"]
    assert "product[1x16 at 0]" in after and "product[16x1 at 0]" in after
    assert "sigmoid" in before and "sigmoid" not in after
