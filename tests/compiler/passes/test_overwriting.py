"""A loop overwrites a product's results only if nothing needs them afterwards."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ac
from autograd_core.compiler.graph import ELEMENT
from autograd_core.compiler.llvm import rows
from autograd_core.compiler.passes.overwriting import InPlaceSchedule

pytestmark = pytest.mark.once

FIRST, SECOND = (
    [list(map(ac.Value, line)) for line in matrix]
    for matrix in np.random.default_rng(0).normal(size=(2, 12, 12))
)


def layer(matrix, x):
    return [ac.dot(line, x) for line in matrix]


def bent(sums):
    return [z * z + z for z in sums]


@pytest.mark.parametrize(
    ("finish", "overwritten"),
    [
        (lambda z: layer(SECOND, bent(z)), True),
        (lambda z: [*layer(SECOND, bent(z)), z[5]], False),
        (lambda z: [ac.dot(layer(SECOND, bent(z)), z)], False),
        (lambda z: layer(SECOND, layer(SECOND, bent(z))) + layer(SECOND, z), False),
        (lambda z: layer(SECOND, [(z[i] * z[i - 3] + 1) * 3 for i in range(12)]), False),
    ],
    ids=["spent", "a result", "read later", "a product's operand", "read by another trip"],
)
def test_sums_are_overwritten_only_once_spent(finish, overwritten, monkeypatch):
    made = []
    monkeypatch.setattr(
        rows, "InPlaceSchedule", lambda task: made.append(InPlaceSchedule(task)) or made[-1]
    )
    points = np.random.default_rng(1).normal(size=(43, 12))
    program = ac.compile(lambda x: finish(layer(FIRST, x)), points[0])
    want = [ac.get_data(finish(layer(FIRST, x))) for x in points]
    assert_allclose(program(points), want, rtol=1e-10)
    (schedule,) = made
    place = schedule.slots[schedule.graph.nodes(ELEMENT)[1]]
    assert (list(schedule.slots.values()).count(place) > 1) == overwritten
