"""Matrix products and the native descent loop, against hand-written eager loops."""

import _thread
import itertools
import math
import threading

import numpy as np
import pytest

import autograd_core as ac
from autograd_core.compiler import costs
from autograd_core.compiler.graph import PRODUCT
from autograd_core.compiler.llvm import jit

pytestmark = pytest.mark.once


class Net:
    """Layers written with plain `sum`, so that nothing can be recognising `nn`."""

    def __init__(self, *sizes, activation=ac.relu):
        rng = np.random.default_rng(0)
        self.activation = activation
        self.layers = [
            [list(map(ac.Value, row)) for row in rng.normal(size=(m, n + 1)) / math.sqrt(n)]
            for n, m in itertools.pairwise(sizes)
        ]
        self.weights = [w for layer in self.layers for row in layer for w in row]

    def layer(self, i, x):
        return [
            self.activation(sum((w * v for w, v in zip(row[1:], x, strict=True)), row[0]))
            for row in self.layers[i]
        ]

    def __call__(self, row):
        x = row[:-1]
        for i in range(len(self.layers)):
            x = self.layer(i, x)
        return ac.sum([(v - row[-1]) ** 2 for v in x])


class Recurrent(Net):
    def __call__(self, row):
        state = [0.0] * len(self.layers[0])
        for x in row:
            state = self.layer(0, [*state, x])
        return ac.dot(state, state) + 0.1 * ac.dot(self.weights[:5], self.weights[:5])


class Sliding(Net):
    def __call__(self, row):
        return ac.logsumexp([v for i in range(len(row) - 2) for v in self.layer(0, row[i : i + 3])])


class Tied(Net):
    def __call__(self, row):
        code = self.layer(0, row)
        back = [ac.dot(column, code) for column in zip(*self.layers[0], strict=True)]
        return ac.dot(back[1:], row)


class Attending(Net):
    """Each place looks back at the earlier ones, in heads of one number."""

    def __call__(self, row):
        keys, total = [], 0
        for i in range(len(row) - 2):
            keys.append(self.layer(0, row[i : i + 3]))
            mixed = [sum((q * key[j]).exp() for key in keys) for j, q in enumerate(keys[-1])]
            total += ac.logsumexp(self.layer(1, mixed))
        return total


MODELS = {
    "attending": (lambda: Attending(3, 6, 5, activation=ac.tanh), 7),
    "odd widths": (lambda: Net(7, 33, 9, 2), 8),
    "one output": (lambda: Net(20, 1, activation=ac.sigmoid), 21),
    "wide layer": (lambda: Net(3, 70, 17, activation=ac.tanh), 4),
    "recurrent": (lambda: Recurrent(6, 5, activation=ac.tanh), 7),
    "sliding": (lambda: Sliding(3, 4), 9),
    "tied": (lambda: Tied(6, 4), 6),
}


def table(rows, columns):
    return np.random.default_rng(1).normal(size=(rows, columns))


def momentum(weight, grad, state, settings, rate, step):
    velocity = 0.9 * state[0] + grad + 0.01 * weight
    return weight - rate * math.prod(settings) * velocity / ac.sqrt(step), (velocity,)


def by_hand(f, rows, weights, orders, batch_size, rate, **options):
    state, step = np.zeros((1, len(weights))), 0
    for order in orders:
        for start in range(0, len(rows), batch_size):
            ac.set_grad(weights, 0)
            batch = rows[order[start : start + batch_size]]
            ac.mean([f(list(map(ac.Value, row))) for row in batch]).backward()
            step += 1
            ac.update(weights, momentum, state, rate=rate, step=step, **options)
    return state


def natively(f, rows, weights, orders, batch_size, rate, **options):
    state = np.zeros((1, len(weights)))
    with ac.Descent(f, rows, weights, momentum, state, batch_size=batch_size, **options) as descent:
        descent.run(orders, rate)
    return state


def assert_same_training(f, rows, weights, batch_size, everything=None, **options):
    everything = everything or weights
    orders = [np.random.default_rng(epoch).permutation(len(rows)) for epoch in range(2)]
    start, results = ac.get_data(everything), []
    for train in by_hand, natively:
        ac.set_data(everything, start)
        state = train(f, rows, weights, orders, batch_size, 0.01, **options)
        results.append([*ac.get_data(everything), *state.ravel()])
    assert not np.allclose(ac.get_data(everything), start)
    np.testing.assert_allclose(*results, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("batch_size", [1, 43])
@pytest.mark.parametrize("name", MODELS)
def test_descent_matches_an_eager_loop(name, batch_size, target):
    make, columns = MODELS[name]
    net = make()
    assert_same_training(net, table(batch_size + 3, columns), net.weights, batch_size)


@pytest.mark.parametrize(("name", "count"), [("odd widths", 3), ("recurrent", 7), ("sliding", 7)])
def test_products_are_found_in_plain_sums(name, count):
    make, columns = MODELS[name]
    program = ac.compile(make(), np.ones(columns))
    assert program._paths.root.kernels.model.graph.kinds.count(PRODUCT) == count


def test_one_row_passes_over_a_matrix_once_for_all_its_uses(assembly):
    net = Sliding(3, 5)
    natively(net, table(1, 11), net.weights, [[0]], 1, 0.01)
    assert [assembly[-1].count(f"call void @{x}_") for x in ("product", "outer")] == [1, 1]


def test_derivatives_in_the_inputs_pass_through_products(target):
    net, rows = Net(5, 9, 4, activation=ac.gelu), table(3, 6)
    program = ac.compile(net, rows[0])
    with ac.no_grad():
        want = [ac.hessian(net)(row) for row in rows]
    np.testing.assert_allclose(program.hessian(rows), want, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(program.hessian(rows[0]), want[0], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("rows", "product"), [(12, True), (50, False)])
def test_a_matrix_of_constants(rows, product):
    design, beta = table(rows, 9), table(4, 9)
    program = ac.compile(lambda b: ac.sum(ac.softplus(design @ b)), beta[0])
    assert (PRODUCT in program._paths.root.kernels.model.graph.kinds) == product  # Or a loop.
    want = 1 / (1 + np.exp(-beta @ design.T)) @ design
    np.testing.assert_allclose(program.grad(beta), want, rtol=1e-12)
    np.testing.assert_allclose(program.grad(beta[1]), want[1], rtol=1e-12)


def test_a_dead_unit_does_not_meet_an_infinite_input():
    net = Net(3, 2)
    ac.set_data(net.weights, -1.0)
    rows = np.array([[math.inf, 1, 1, 0], [-1, -1, -1, 0]])
    program = ac.compile(net, rows[0])
    assert program.backward(rows) == 4
    assert ac.get_grad(net.weights).tolist() == [2, -2, -2, -2] * 2
    assert program.grad(rows[0]).tolist() == [0, 0, 0, 0]


def share_all_work(monkeypatch):
    """Use every thread, however small the job."""
    monkeypatch.setattr(costs, "SHARE_WORK", 1)
    monkeypatch.setattr(costs, "THREAD_WORK", 0)


@pytest.mark.parametrize("count", [2, 3])
def test_shares_clipping_settings_and_fixed_weights(count, threads, monkeypatch):
    share_all_work(monkeypatch)
    threads(count)
    net, unread = Net(5, 9, 3), ac.Value(2.0)
    weights = [*net.weights[1::2], unread]
    options = {"max_norm": 0.3, "settings": [np.linspace(1, 2, len(weights))]}
    assert_same_training(net, table(83, 6), weights, 40, [*net.weights, unread], **options)
    assert unread.data < 2


def test_threads_give_the_same_bits_every_time(threads, monkeypatch):
    share_all_work(monkeypatch)
    threads(4)
    nets = [Net(5, 9, 3) for _ in range(4)]
    for net in nets:
        if net is nets[-1]:  # One thread does all four shares.
            monkeypatch.setattr(costs, "THREAD_WORK", 10**18)
        natively(net, table(200, 6), net.weights, [np.arange(200)] * 50, 32, 0.01)
    assert len({ac.get_data(net.weights).tobytes() for net in nets}) == 1


def test_rows_on_different_paths():
    net, other = Net(3, 4), ac.Value(0.5)

    def f(row):
        return net(row) if row[0] < 1 else other * row[1] ** 2

    assert_same_training(f, table(40, 4), [*net.weights, other], 4)


def test_what_cannot_be_replayed_trains_eagerly():
    net = Net(3, 4)
    with pytest.warns(ac.EagerWarning, match=".data") as caught:
        assert_same_training(lambda r: net(r) * abs(r[0].item()), table(9, 4), net.weights, 4)
    assert len(caught) == 1


def plain(weight, grad, state, settings, rate, step):
    return weight - rate * grad, ()


def descent_of(f, rows, w):
    return ac.Descent(f, rows, [w], plain, np.empty((0, 1)), batch_size=1)


def test_divergence_keeps_the_last_finite_weights():
    w = ac.Value(1.0)
    with (
        pytest.raises(ac.DivergenceError, match="step 513"),
        descent_of(lambda r: w * w, [[0]], w) as d,
    ):
        d.run(np.zeros((2000, 1), int), 1.5)  # Each step doubles w, and (2**512)**2 overflows.
    assert (w.data, d.steps, len(d.losses)) == (2.0**512, 512, 512)


def test_another_error_changes_nothing():
    w = ac.Value(1.0)
    descent = descent_of(lambda r: ac.take([w, w], r[0]), [[0], [1], [2]], w)
    with pytest.raises(IndexError, match="in row 2"), descent:
        descent.run([[0, 1, 2]], 0.1)
    assert (w.data, descent.steps) == (1, 0)


def test_ctrl_c_leaves_a_whole_number_of_steps():
    w = ac.Value(0.0)
    descent, orders = descent_of(lambda r: -w, [[0]], w), np.zeros((100_000, 1), int)
    descent.run(orders, 1.0)
    with pytest.raises(KeyboardInterrupt), descent:
        threading.Timer(0.05, _thread.interrupt_main).start()
        for _ in range(200):
            descent.run(orders, 1.0)
    assert w.data == descent.steps >= len(orders)


def test_a_captured_inner_node_is_refused():
    w = ac.Value(1.0)
    square = w * w
    with pytest.raises(ValueError, match="computed outside"):
        descent_of(lambda r: square * r[0], [[1]], w)


@pytest.mark.parametrize("orders", [[[2, 0]], [[-1, 0]], [[0]], [[0.0, 1.0]]])
def test_orders_are_checked_before_native_code_sees_them(orders):
    w = ac.Value(1.0)
    with pytest.raises((ValueError, IndexError), match="orders must"):
        descent_of(lambda r: w * r[0], [[1], [2]], w).run(orders, 0.1)


@pytest.mark.parametrize(
    ("processor", "signs"),
    [
        (("aarch64-unknown-linux-gnu", "generic", "+neon"), ("fmla", ".2d")),
        (("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx512f"), ("vfmadd", "zmm")),
    ],
)
def test_compiles_for_other_processors(processor, signs, monkeypatch, threads):
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    listings = []

    class Listing:
        def __init__(self, assembly, target):
            module = llvm.parse_assembly(assembly)
            module.verify()
            listings.append(jit.target_machine(target).emit_assembly(module))

        def function(self, name):
            return None

        address = function

    monkeypatch.setattr(jit, "host", lambda: jit.Target(*processor))
    monkeypatch.setattr(jit, "Code", Listing)
    share_all_work(monkeypatch)
    threads(2)
    net = Net(5, 9, 3, activation=lambda z: z.gelu().tanh().sin().softplus())
    for size in 1, 32:
        ac.Descent(net, table(32, 6), net.weights, plain, np.empty((0, 84)), batch_size=size)
    assert len(listings) == 2 and all(sign in text for sign in signs for text in listings)


@pytest.mark.parametrize("step", [1, -1])
def test_constants_and_weights_can_meet_the_same_vector(step):
    net, design, x = Net(32, 3, activation=ac.tanh), table(3, 33), table(1, 32)[0]
    parts = [lambda x: ac.sum(net.layer(0, x)), lambda x: ac.sum(np.sin(design @ [*x, 1.0]))][
        ::step
    ]
    assert_same_training(lambda x: parts[0](x) * parts[1](x), table(5, 32), net.weights, 2)
    assert ac.compile(lambda x: parts[0](x) * parts[1](x), x)(x) == pytest.approx(
        (parts[0](x) * parts[1](x)).data, rel=1e-12
    )


def test_a_long_recurrence_is_split_among_functions():
    net = Recurrent(6, 5, activation=ac.tanh)
    assert_same_training(net, table(40, 30), net.weights, 37)


def test_only_the_rows_near_a_masked_nan_run_eagerly():
    net, rows, calls = Net(4, 6, 1), table(1000, 5), []

    def f(row):
        calls.append(None)
        return ac.where(row[0] == row[0], net(row), 0)

    program = ac.compile(f, rows[0])
    program.backward(rows[1:])
    want = ac.get_grad(net.weights) * 0.999
    ac.set_grad(net.weights, 0)
    rows[0, 0] = math.nan
    program.backward(rows)
    np.testing.assert_allclose(ac.get_grad(net.weights), want, rtol=1e-10)
    assert len(calls) < 20


def test_an_eager_descent_refuses_an_inner_node_too():
    w = ac.Value(1.0)
    square = w * w
    with pytest.warns(ac.EagerWarning), pytest.raises(ValueError, match="computed outside"):
        descent_of(lambda r: square * r[0] * np.random.default_rng().random(), [[1]], w)


def test_rebound_variables_are_noticed_between_runs():
    w, goal, gain = ac.Value(0.0), 1.0, 1.0

    def rule(weight, grad, state, settings, rate, step):
        return weight - gain * rate * grad, ()

    descent = ac.Descent(
        lambda r: (w - goal) ** 2, [[0]], [w], rule, np.empty((0, 1)), batch_size=1
    )
    with descent:
        descent.run([[0]], 0.5)
        goal = 5.0
        descent.run([[0]], 0.25)
        gain = 0.5
        descent.run([[0]], 0.5)
    assert w.data == 4  # By way of 1 and 3.
