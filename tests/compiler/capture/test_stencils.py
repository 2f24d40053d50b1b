"""Loops within loops, and buffers that change places."""

import math

import numpy as np
import pytest
from agreement import agrees, captured, fates

import autograd_core as ac
from autograd_core.compiler.capture.symbolic import control

pytestmark = pytest.mark.once

ROWS = [[1.1, 0.2], [0.7, 0.3]]


def diffuse(u, new, rate):
    for i in range(1, len(u) - 1):
        new[i] = u[i] + rate * (u[i - 1] - 2 * u[i] + u[i + 1])


def rod(x, steps):
    u, new = [x[0] * math.sin(i) for i in range(70)], [0.0] * 70
    for _ in range(steps):
        diffuse(u, new, x[1])
        u, new = new, u
    return u[5] + 2 * new[6]


def rod_of_floats(x, steps):
    u, new = [float(i % 3) for i in range(70)], [0.0] * 70
    for _ in range(steps):
        diffuse(u, new, x[1])
        spare = u
        u = new
        new = spare
    return x[0] * u[5]


def rod_by_comprehension(x, steps):
    u = [x[0] * math.sin(i) for i in range(20)]
    for _ in range(steps):
        u = [0.0] + [u[i] + x[1] * (u[i - 1] - u[i + 1]) for i in range(1, 19)] + [0.0]
    return u[5]


def wave(x, steps):
    old, u, new = ac.array([0.0] * 6), ac.array([0, x[0], 0, 0, 0, 0]), ac.array([0.0] * 6)
    for _ in range(steps):
        new[1:-1] = 2 * u[1:-1] - old[1:-1] + x[1] * (u[2:] - 2 * u[1:-1] + u[:-2])
        old, u, new = u, new, old
    return u[2] + old[3]


class Plate:
    def __init__(self, heat):
        self.grid = [[0.0] * 5 for _ in range(5)]
        self.spare = [row[:] for row in self.grid]
        self.grid[2][2] = heat

    def step(self, rate):
        grid = self.grid
        for i in range(1, 4):
            for j in range(1, 4):
                self.spare[i][j] = rate * (grid[i - 1][j] + grid[i + 1][j] + grid[i][j - 1] + 1)
        self.grid, self.spare = self.spare, grid


def plate(x, steps):
    state = Plate(x[0])
    for _ in range(steps):
        state.step(x[1])
    return state.grid[2][2] * x[0]


def until_settled(x, _):
    u, new, change = [x[0], *[0.0] * 19], [x[0], *[0.0] * 19], 1.0
    while change > 1e-2:
        diffuse(u, new, x[1])
        change = max(abs(a - b) for a, b in zip(u, new, strict=True))
        u, new = new, u
    return u[2]


@pytest.mark.parametrize(
    "f", [rod, rod_of_floats, rod_by_comprehension, wave, plate, until_settled]
)
def test_a_stencils_loop_over_time_is_captured(f):
    program = captured(f, ROWS, 21)
    assert program.grad(ROWS[0], 20) == pytest.approx(ac.grad(f)(ROWS[0], 20))
    assert "a loop" in fates(program)


def swapped(x, meddle):
    first = u = [x[0], x[1]]
    new = kept = [0.0, 1.0]
    for _ in range(21):
        new[0] = 0.5 * u[0] + u[1] * x[1]
        u, new = new, u
        if meddle == "reads":
            u[1] = first[0]
        elif meddle == "writes":
            first[1] = 0.5
        elif meddle == "compares":
            u[1] = 0.5 if u is first else 0.25
        elif meddle == "keeps":
            kept = u
    if meddle == "writes later":
        first[0] = 3.0
    u[1] = 2 * u[1]
    return u[0] * new[0] + (sum(kept) if meddle in ("keeps", "reads later") else u[1])


@pytest.mark.parametrize(
    "meddle", ["reads", "writes", "compares", "keeps", "reads later", "writes later"]
)
def test_another_name_for_a_swapped_buffer_sees_what_python_would(meddle):
    agrees(swapped, ROWS, meddle)


def short_loops(x):
    total = 0.0
    for a in range(6):
        for b in range(6):
            for c in range(6):
                total += sum(ac.sin(x[0] * a + x[1] * b * c + d) for d in range(6))
    return total


def pairs(x):
    places = [x[0] * i + x[1] for i in range(15)] + [x[1] * i for i in range(15)]
    by_item = sum(ac.exp(-((a - b) ** 2)) for a in places for b in places)
    return by_item + sum((places[i] * places[j]).sin() ** 2 for i in range(30) for j in range(30))


@pytest.mark.parametrize("f", [short_loops, pairs])
def test_nested_loops_are_written_out_only_so_far(f, monkeypatch):
    monkeypatch.setattr(control, "_MOST_WRITTEN_OUT", 3000)
    assert captured(f, ROWS)._paths.root.recording.ops < 5000


def test_nested_loops_over_weights_stay_products(monkeypatch):
    monkeypatch.setattr(control, "_MOST_WRITTEN_OUT", 1000)
    weights = [[ac.Value(w) for w in row] for row in np.random.default_rng(0).normal(size=(8, 8))]

    def f(x):
        for _ in range(16):
            x = [sum(w * v for w, v in zip(row, x, strict=True)).tanh() for row in weights]
        return x[0]

    assert set(fates(ac.compile(f, np.ones(8)))) == {"written out"}
