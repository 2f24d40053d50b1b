"""A program gives the eager answer or an error, never a stale one."""

import math
import statistics

import numpy as np
import pytest

import autograd_core as ac
from autograd_core.compiler.capture import recorder


def test_both_sides_of_a_branch_are_in_one_path():
    program = ac.compile(lambda x: x * x if x > 0 else -x, -1.0)
    assert program.value_and_grad(3.0) == (9, 6)
    assert program.grad([-2.0, 3.0, -1.0]).tolist() == [-1, 6, -1]
    assert "1 path, native" in repr(program)


def test_rows_take_their_own_number_of_newton_steps():
    def root(a):
        x = a
        while abs(x * x - a) > 1e-12 * a:
            x = (x + a / x) / 2
        return x

    a = np.geomspace(1e-3, 1e6, 500)
    value, slope = ac.compile(root, 2.0).value_and_grad(a)
    np.testing.assert_allclose(value, np.sqrt(a), rtol=1e-11)
    np.testing.assert_allclose(slope, 0.5 / np.sqrt(a), rtol=1e-9)


def test_indexing_with_a_value_is_guarded():
    program = ac.compile(lambda x: [1, 10, 100][x[0]] * x[1] + int(x[1].floor()), [0, 1.5])
    assert program([[2, 3.5], [1, -2.5], [0, 1.5]]).tolist() == [353, -28, 2.5]


def test_an_exponent_is_not_frozen():
    value, gradient = ac.compile(lambda v: v[0] ** v[1], [2, 0]).value_and_grad([2, 3])
    assert [value, *gradient] == pytest.approx([8, 12, 5.545177444479562], rel=1e-12)


def test_captured_values_are_live():
    w = ac.Value(0.0)
    program = ac.compile(lambda x: w * x + x**w, 2.0)
    assert program(2.0) == 1
    w.data = 3.0
    assert program.value_and_grad(2.0) == (14, 15)


def test_a_captured_inner_node_hands_its_delta_on():
    w = ac.Value(3.0)
    square = w * w
    assert ac.compile(lambda x: square * x + w, 1.0).backward([1.0, 3.0]) == 21
    assert (square.grad, w.grad) == (2, 13)


def test_a_dead_inner_node_sends_nothing():
    w = ac.Value(0.0)
    root = w.sqrt()
    ac.compile(lambda x: ac.where(x > 0, root, w), 1.0).backward([-1.0, -2.0])
    assert w.grad == 1


def test_wrong_size_names_both_sizes():
    with pytest.raises(ValueError, match=r"5 inputs.*given 3"):
        ac.compile(ac.sum, np.ones(5))([1.0, 2.0, 3.0])


def test_data_replays_with_no_gradient_and_a_float_s_errors():
    program = ac.compile(lambda x: x * x.data + 1 / x.data, 1.0)
    assert program.native and program.value_and_grad(4.0) == (16.25, 4)
    with pytest.raises(ZeroDivisionError):
        program(0.0)


def test_data_that_leaves_as_a_float_is_refused_with_the_line_and_the_remedy():
    def shifted(z):
        peak = statistics.median_high([v.data for v in z])
        return ac.sum([(v - peak).exp() for v in z]).log() + peak

    with pytest.raises(ac.ReplayError, match=r"line \d+: `peak = stat.*detach"):
        ac.compile(shifted, [1.0, 2.0])
    with pytest.warns(ac.EagerWarning):
        program = ac.compile(shifted, [1.0, 2.0], strict=False)
    assert not program.native and "eager" in repr(program)
    assert program.grad([[1000.0, 1000.0]]).tolist() == [[0.5, 0.5]]


def test_detach_and_no_grad_replay():
    def f(x):
        with ac.no_grad():
            square = x * x
        return x * square + x * x.detach()

    with ac.no_grad():
        assert ac.compile(f, 1.0).value_and_grad(3.0) == (36, 12)


def test_a_gradient_inside_the_function_replays_its_cuts():
    program = ac.compile(ac.grad(lambda x: ac.where(x > 0, x.sqrt(), x * x)), 4.0)
    assert np.array(program.value_and_grad([4.0, -3.0])).tolist() == [[0.25, -6], [-1 / 32, 2]]


def test_products_are_not_fused():
    x = np.random.default_rng(0).uniform(0.1, 9, 100)
    program = ac.compile(lambda v: (v[0] * v[0] - v[1] * v[1]).sqrt(), [2.0, 1.0])
    assert not program(np.c_[x, x]).any()
    assert program([x[0], x[0]]) == 0


def test_edges_are_cut_lane_by_lane():
    program = ac.compile(lambda x: ac.where(x > 0, x.sqrt(), 0), 1.0)
    assert program.grad([-1.0, 4.0, 0.0, math.nan]).tolist() == [0, 0.25, 0, 0]


def test_take_checks_its_range_in_every_row():
    program = ac.compile(lambda x: ac.take(x[1:], x[0]), [0, 1, 2])
    with pytest.raises(IndexError, match=r"index 2 (.|\n)*in row 1"):
        program([[1, 5, 6], [2, 5, 6]])


def test_paths_must_return_the_same_shape():
    with pytest.raises(ValueError, match=r"a number on one path, an array of shape \(2,\)"):
        ac.compile(lambda x: x if x > 0 else [x, x], 1.0)(-1.0)


def test_an_endless_loop_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(recorder, "MAX_OPS", 1000)

    def endless(x):
        while x > 0:
            try:  # Which keeps the loop from being captured.
                x = x + 1
            finally:
                pass

    with pytest.raises(RuntimeError, match="limit of 1,000 operations"):
        ac.compile(endless, 1.0, strict=False)


def test_detect_anomaly_sees_inside_a_program():
    program = ac.compile(lambda x: x.log(), 1.0)
    assert program(1.0) == 0
    with ac.detect_anomaly(), pytest.raises(FloatingPointError, match="log"):
        program(-1.0)


def test_a_long_recording_says_so_before_it_ends(monkeypatch):
    def doubling(x):
        for _ in iter(range(100)):
            x = 2 * x
        return x

    monkeypatch.setattr(recorder, "MANY_OPS", 50)
    with pytest.warns(RuntimeWarning, match=r"will take a while.*x = 2 \* x"):
        assert ac.compile(doubling, 1.0).grad(1.0) == 2.0**100
