"""What the passes make of code without loops: they must find each saving that they are for."""

import math
import operator
from itertools import accumulate

import numpy as np
import pytest
from agreement import captured

import autograd_core as ac
from autograd_core import ops
from autograd_core.compiler.passes.derive import jacobian_task, value_task
from autograd_core.compiler.printer import stages


def lowered(f, x0=1.0):
    lines = stages(f, x0, task=value_task).partition("lower:")[2].splitlines()
    return [line.partition(" = ")[2] for line in lines if " = " in line and "input" not in line]


@pytest.mark.parametrize(
    ("f", "steps"),
    [
        (lambda x: x.sin() * x.sin(), ["sin v0", "v1 * v1"]),
        (lambda x: [x.cos(), x.sin()][1], ["sin v0"]),
        (lambda x: 1 * x * 1, []),
        (lambda x: x * ac.Value(4).sqrt(), ["v0 * 2"]),
        (lambda x: abs(-x), ["abs v0"]),
        (lambda x: x**3, ["v0 * v0", "v1 * v0"]),
        (lambda x: ac.where(x > 1, x, x), []),
        (lambda x: ac.where(x == 0, 2, 3), ["where v0 3 2"]),
        (lambda x: (x > 1) & 0, []),
    ],
)
def test_rewrites(f, steps):
    # A rewrite can leave an operand that nothing needs, which the schedule then drops.
    assert [x for x in lowered(f) if not any(op in x for op in (">", "==", "neg"))] == steps
    edges = [0.0, -0.0, 2.0, -2.0, math.inf, math.nan]
    want = [f(ac.Value(x)).data for x in edges]
    assert list(map(repr, ac.compile(f, 1.0)(edges).tolist())) == list(map(repr, want))


WEIGHTS = [[ac.Value(math.sin(4 * i + j)) for j in range(4)] for i in range(5)]
CONSTANTS = np.random.default_rng(0).normal(size=(16, 4)).tolist()


@pytest.mark.parametrize("matrix", [WEIGHTS, CONSTANTS], ids=["weights", "constants"])
@pytest.mark.parametrize(
    "weigh",
    [
        ac.dot,
        lambda w, x: sum(a * b for a, b in zip(w, x, strict=True)),
        lambda w, x: x[0] * w[0] + x[1] * w[1] + x[0].sin() + x[2] * w[2] + x[3] * w[3],
    ],
    ids=["dot", "sum", "chain"],
)
def test_weighted_sums_become_one_product(weigh, matrix):
    def f(x):
        return ac.logsumexp([weigh(row, x) for row in matrix])

    products = [step for step in lowered(f, [1.0] * 4) if step.startswith("product")]
    assert len(products) == 1 and f"[{len(matrix)}x4" in products[0]
    captured(f, np.eye(4)[:2])


@pytest.mark.parametrize("length", [5, 4])
def test_a_sum_of_zipped_products_is_recorded_as_one_node_if_the_lengths_agree(length):
    weights = [ac.Value(i - 1.5) for i in range(length)]

    def f(x):
        return sum(w * xi for w, xi in zip(weights, x, strict=False))

    program = captured(f, np.eye(5)[:2] + 1)
    assert (ops.dot in program._paths.root.recording.graph.kinds) == (length == 5)


def test_repeats_are_rolled_into_loops(assembly):
    for size in 40, 400:
        ac.compile(lambda x: ((x * x + 1) / (x + 2)).sum(), np.ones(size))(np.ones((2, size)))
    few, many = (text.count("fdiv") for text in assembly)
    assert many == few < 10


def test_a_long_sum_keeps_none_of_its_terms():
    steps = lowered(lambda x: ac.sum(list(map(ac.sin, x))), np.ones(40))
    assert ["sin" in step for step in steps] == [True, False] * 40


def test_one_row_does_rolled_repeats_side_by_side(assembly):
    ac.compile(lambda x: (1 / (x + 2)).sum(), np.ones(41))(np.ones(41))
    assert "fdiv <" in assembly[0]


def test_a_tall_jacobian_takes_one_pass_for_each_input():
    def f(v):
        return list(accumulate([v[0], *[v[1]] * 60], operator.mul))

    text = stages(f, [1.0, 2.0], task=jacobian_task).partition("lower:")[2]
    assert text.count("*") < 10 * 60  # A pass for each output would take 60 * 60.


@pytest.mark.parametrize("kept", [0, 5, 12])
def test_trips_that_change_their_order_keep_the_one_result_that_is_read_later(kept):
    def f(x):
        pairs = [(square := v * v, (square + 2) * v - 1) for v in list(x)[::-1]]
        return [pairs[kept][0], *[y for _, y in pairs]]

    x = np.arange(1.0, 14)
    assert ac.compile(f, x)(x).tolist() == f(x)
