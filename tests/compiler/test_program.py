"""What goes into a `Program` and comes out, and how it lives among threads and processes."""

import copy
import cProfile
import gc
import itertools
import math
import multiprocessing
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import autograd_core as ac
from autograd_core.compiler.llvm import jit, stages, walker
from autograd_core.compiler.passes import derive

X0 = np.array([1.1, 0.4, 0.1, 0.4, 10.0, 5.0])
ROWS = X0 * np.random.default_rng(0).uniform(0.8, 1.2, (21, 6))


def trajectory(v, steps=40):
    a, b, c, d, x, y = v
    path = []
    for _ in range(steps):
        x, y = x + 0.01 * (a * x - b * x * y), y + 0.01 * (c * x * y - d * y)
        path.append(x * y)
    return path


def exposure(v):
    return ac.sum(trajectory(v))


def test_every_query_matches_eager(target):
    program = ac.compile(exposure, X0)
    for name in "grad", "hessian":
        want = [getattr(ac, name)(exposure)(row) for row in ROWS]
        np.testing.assert_allclose(getattr(program, name)(ROWS), want, rtol=1e-11)
        np.testing.assert_allclose(getattr(program, name)(ROWS[3]), want[3], rtol=1e-11)
    # The terms are the eager ones to the last bit. Only their sum may take them in another order.
    assert ac.compile(trajectory, X0)(X0).tolist() == trajectory(X0.tolist())
    assert program(X0) == pytest.approx(exposure(X0.tolist()), rel=1e-15, abs=0)


@pytest.mark.parametrize("unrolled", [0, 10**6], ids=["in lanes", "unrolled"])
@pytest.mark.parametrize("outputs", [11, 40], ids=["wide", "tall"])
def test_jacobians_by_every_route(outputs, unrolled, monkeypatch):
    monkeypatch.setattr(derive, "_UNROLLED", (unrolled, 0))

    def f(v):
        return [y if v[0] > 1.1 else -y for y in trajectory(v)[-outputs:]]

    program, want = ac.compile(f, X0), [ac.jacobian(f)(row) for row in ROWS]
    np.testing.assert_allclose(program.jacobian(ROWS), want, rtol=1e-10)
    np.testing.assert_allclose(program.jacobian(ROWS[5]), want[5], rtol=1e-10)
    kernel = program._paths.root.kernel(derive.jacobian_task, wide=True)
    assert bool(kernel.passes) == (not unrolled)


def test_a_tall_jacobian_keeps_nan_to_its_own_row():
    program = ac.compile(lambda x: [x, x.log(), x * x, ac.where(x > 0, x.sqrt(), 0)], 1.0)
    np.testing.assert_array_equal(program.jacobian(-2.0), [1, math.nan, -4, 0])


def test_long_code_without_repeats(monkeypatch, target, assembly):
    monkeypatch.setattr(stages, "_OPTIMISED_STEPS", 100)
    monkeypatch.setattr(walker, "SHORTEST_TANGLE", math.inf)  # This is about its machine code.

    def f(v):
        rng, nodes = np.random.default_rng(1), trajectory(v, 100)[-3:]
        for op, i in zip(
            rng.choice([ac.hypot, ac.maximum, ac.arctan2], 200), range(200), strict=True
        ):
            nodes.append(op(nodes[-1].tanh(), nodes[rng.integers(i + 1)]))
        return ac.sum(nodes)

    program = ac.compile(f, X0)
    np.testing.assert_allclose(program.grad(ROWS), list(map(ac.grad(f), ROWS)), rtol=1e-9)
    np.testing.assert_allclose(program.grad(X0), ac.grad(f)(X0), rtol=1e-9)
    assert len(assembly) == 4  # Each kernel has a second module, which is not optimised.


@pytest.mark.parametrize("count", [9, 16, 53])
def test_one_row_runs_independent_trips_in_lanes(count, target):
    points = np.random.default_rng(0).normal(size=count).tolist()

    def f(v):
        misses = [(point - v[0]) * v[1].exp() for point in points]
        running = list(itertools.accumulate(miss.tanh() for miss in misses))
        return sum(miss * miss + miss.softplus() for miss in misses) + ac.logsumexp(running)

    program, x = ac.compile(f, [0.0, 0.0]), [0.3, -0.2]
    np.testing.assert_allclose(program.grad(x), ac.grad(f)(x), rtol=1e-12)
    np.testing.assert_allclose(program.hessian(x), ac.hessian(f)(x), rtol=1e-11)


@pytest.mark.parametrize(
    ("f", "x0", "y", "x"),
    [
        (lambda x: x * x, 1.0, (), ()),
        (lambda x: [x, 2, x * x], 1.0, (3,), ()),
        (lambda x: x[0] * x[1], [1.0, 2.0], (), (2,)),
        (lambda x: 7, [1.0], (), (1,)),
        (lambda x: x[:1] * 2, [1.0, 2.0], (1,), (2,)),
    ],
)
def test_shapes(f, x0, y, x):
    program = ac.compile(f, x0)
    for lead in (), (0,), (1,), (4,):
        point = np.ones(lead + x)
        assert np.shape(program(point)) == lead + y
        assert np.shape(program.jacobian(point)) == lead + y + x
        if not y:
            assert tuple(map(np.shape, program.value_and_grad(point))) == (lead, lead + x)
            assert np.shape(program.hessian(point)) == lead + x + x
    assert type(program(x0)) is (np.ndarray if y else float)


@pytest.mark.parametrize("query", ["__call__", "value_and_grad"])
@pytest.mark.parametrize("x", [X0, X0.tolist()], ids=["array", "list"])
def test_one_row_takes_few_python_calls(query, x):
    method = getattr(ac.compile(ac.sum, X0, cache=True), query)
    method(x), method(x)
    with cProfile.Profile() as profile:  # `builtins=False` would still count the methods in C.
        method(x)
    in_python = [entry for entry in profile.getstats() if not isinstance(entry.code, str)]
    assert sum(entry.callcount for entry in in_python) < 15


def test_results_are_not_overwritten_by_later_calls():
    program = ac.compile(lambda x: x[0] * x[1], [1.0, 2.0])
    first = [program.grad(np.array([2.0, 3.0])) for _ in range(3)]
    program.grad(np.array([5.0, 7.0]))
    assert np.array(first).tolist() == [[3, 2]] * 3


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda a: a.astype(np.int8),
        lambda a: a.astype(">f8"),
        lambda a: a.astype(np.float32),
        lambda a: a.astype(object),
        lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
        lambda a: pd.DataFrame(a) if a.ndim == 2 else pd.Series(a, index=[2, 1, 0]),
    ],
)
def test_input_in_any_form(form):
    table = np.arange(12.0).reshape(4, 3)
    program = ac.compile(lambda x: x[0] + 10 * x[1] + 100 * x[2], form(table[0]))
    for _ in range(2):
        assert program(form(table[1])) == 543
        assert program(form(table)).tolist() == [210, 543, 876, 1209]


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (["1", "2"], TypeError, "'1'"),
        ([1.0, None], TypeError, "None"),
        ([1j, 2], TypeError, "1j"),
        ([ac.Value(1), ac.Value(2)], TypeError, "Value"),
        ([[1, 2], [3]], ValueError, "differ in length"),
        (np.ones((2, 2, 2)), ValueError, r"\(2, 2, 2\)"),
        (np.ones(1), ValueError, "2 inputs"),
        (3.0, ValueError, "given a number"),
        (np.ma.array([1.0, 2.0], mask=[0, 1]), ValueError, "masked"),
    ],
)
def test_bad_input_is_named(x, error, message):
    program = ac.compile(ac.sum, [1.0, 2.0])
    assert program([1.0, 2.0]) == 3
    with pytest.raises(error, match=message):
        program(x)


@pytest.mark.parametrize("query", ["grad", "hessian", "backward"])
def test_several_outputs_have_no_gradient(query):
    with pytest.raises(TypeError, match=r"shape \(2,\)"):
        getattr(ac.compile(lambda x: [x, x], 1.0), query)(1.0)


def test_large_batches_do_not_depend_on_thread_timing(threads):
    w = ac.Value(0.3)
    program = ac.compile(lambda v: exposure(v) * w.sin(), X0)
    table = np.tile(ROWS, (500, 1))
    threads(1)
    alone = program.grad(table)
    threads(3)
    assert (program.grad(table) == alone).all()
    sums = set()
    for _ in range(5):
        w.grad = 0
        sums.add((program.backward(table), w.grad))
    ((loss, slope),) = sums
    assert slope == pytest.approx(loss / math.tan(0.3), rel=1e-12)


def test_calls_from_several_threads():
    def f(v):
        return exposure(v) if v[0] > 1.1 else v[1] * v[2]

    program = ac.compile(f, X0)
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(program.grad, [*ROWS] * 40))
    np.testing.assert_allclose(got, [*map(ac.grad(f), ROWS)] * 40, rtol=1e-11)


@pytest.mark.skipif(sys.platform != "linux", reason="fork is unsafe or missing elsewhere")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_survives_fork(threads):
    threads(2)
    program, table = ac.compile(exposure, X0), np.tile(ROWS, (500, 1))
    want, value = program.grad(table), ac.compile(exposure, X0)(X0)

    def child():
        assert (program.grad(table) == want).all() and program(X0) == value

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_native_code_goes_with_its_program():
    gc.disable()
    try:
        program = ac.compile(lambda x: x * 1.2345, 1.0)
        program(2.0), program(2.0)
        (kernel,) = program._paths.root.kernels.made.values()
        code = weakref.ref(kernel.code)
        del program, kernel
        assert code() is None
    finally:
        gc.enable()


def test_a_cached_program_is_not_compiled_again(monkeypatch):
    ac.compile(lambda x: x * 2.3456, 1.0, cache=True)(1.0)
    monkeypatch.setattr(jit, "Code", None)
    assert ac.compile(lambda x: x * 2.3456, 5.0, cache=True)(2.0) == 2 * 2.3456


class Line:
    def __init__(self):
        self.weights = [ac.Value(0.5), ac.Value(-1.0)]

    def __call__(self, row):
        return (self.weights[0] * row[0] + self.weights[1] - row[1]) ** 2


def test_a_pickle_keeps_its_link_to_the_weights():
    line = Line()
    program, twin = pickle.loads(pickle.dumps((ac.compile(line, [1, 2]), line)))
    twin.weights[1].data = 1.0
    assert program.backward([[2, 0]]) == 4
    assert (twin.weights[0].grad, line.weights[0].grad) == (8, 0)


def test_a_pickle_keeps_the_further_arguments():
    program = pickle.loads(pickle.dumps(ac.compile(trajectory, X0, 3)))
    assert program.native and program(X0, 3).tolist() == trajectory(X0.tolist(), 3)


def test_a_pickle_of_version_0_1_opens():
    # It holds (ac.compile(partial(ac.dot, weights), [1.0, 1.0]), weights), with weights 2 and 3.
    program, weights = pickle.loads(Path(__file__).with_name("program_0_1.pickle").read_bytes())
    weights[0].data = 5.0
    assert program.native and program.grad([1.0, 2.0]).tolist() == [5, 3]
    assert program.backward([[1.0, 2.0]]) == 11 and weights[1].grad == 2


def test_an_object_can_hold_its_own_program():
    line = Line()
    line.program = ac.compile(line, [1, 2])
    for twin in copy.deepcopy(line), pickle.loads(pickle.dumps(line)):
        twin.weights[1].data = 1.0
        assert twin.program([2, 0]) == 4


def test_a_thread_can_go_on_after_the_main_one_has_ended():
    script = """
import threading, numpy as np, autograd_core as ac
ac.set_threads(2)
def work():
    threading.main_thread().join()
    print(ac.compile(lambda x: x * x, 1.0)(np.ones(10**6)).sum())
threading.Thread(target=work).start()
"""
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert done.stdout == "1000000.0\n", done.stderr
