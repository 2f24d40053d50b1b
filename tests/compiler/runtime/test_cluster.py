"""Gradients over shards equal the eager one, for any function on any kind of worker."""

import importlib
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import autograd_core as ac

ROWS = np.random.default_rng(0).normal(size=(41, 2))
ROWS = ROWS[np.argsort(ROWS[:, 0])]  # So that the shards take different branches.

SOURCE = """
import numpy as np
import autograd_core as ac

left, right, gains = ac.Value(0.0), ac.Value(0.0), np.ones(1)

class Model:
    bias = ac.Value(0.0)

    def __call__(self, x):
        return (left * x if x < 0 else right * x * x) + self.bias

def loss(row):
    return gains[0] * (Model()(row[0]) - row[1]) ** 2
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A module that workers could import, and so would find with other numbers in it."""
    folder = tmp_path_factory.mktemp("modules")
    (folder / "sharded_model.py").write_text(SOURCE)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield importlib.import_module("sharded_model")
    del sys.modules["sharded_model"]


def eagerly(f, weights):
    ac.set_grad(weights, 0)
    loss = ac.mean([f(list(map(ac.Value, row))) for row in ROWS])
    loss.backward()
    want = [loss.data, *ac.get_grad(weights)]
    ac.set_grad(weights, 7)
    return want


def check(executor, model, shards):
    weights = [model.right, ac.Value(9.0), model.Model.bias, model.left]
    for step in 1, 2:
        ac.set_data(weights, step * np.array([0.5, 1, -1, 2]))
        model.gains[0] = 1 + step
        want = eagerly(model.loss, weights)
        for f in model.loss, lambda row: model.loss(row):
            got = ac.cluster_gradient(executor, f, shards, weights)
            np.testing.assert_allclose(np.append(*got), want, rtol=1e-12)
    assert ac.get_grad(weights).tolist() == [7] * 4
    assert model.Model.bias is weights[2]


SHARDS = [ROWS[:3], ROWS[3:3], ROWS[3:30].tolist(), ROWS[30:]]


def test_on_threads(model):
    with ThreadPoolExecutor(3) as executor:
        check(executor, model, SHARDS)


@pytest.mark.once
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
def test_on_processes(model, method):
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as executor:
        check(executor, model, SHARDS)


@pytest.mark.once
@pytest.mark.parametrize("processes", [False, True])
def test_on_dask_with_scattered_shards(model, processes):
    from dask.distributed import Client, LocalCluster

    options = {"n_workers": 1, "threads_per_worker": 3, "dashboard_address": None}
    with (
        LocalCluster(
            host="127.0.0.1", protocol="tcp://", processes=processes, **options
        ) as cluster,
        Client(cluster) as client,
    ):
        check(client, model, client.scatter(np.array_split(ROWS, 5)))


def test_batch_gradient_follows_inner_nodes_and_touches_no_grad():
    w = ac.Value(3.0)
    square = w * w

    def f(row):
        return square * row[0] + (w * row[1]) ** 2

    want = eagerly(f, [w])
    got = ac.batch_gradient(ac.compile(f, ROWS[0]), ROWS, [w])
    np.testing.assert_allclose(np.append(*got), want, rtol=1e-12)
    assert w.grad == 7


def test_what_would_give_a_wrong_sum_is_refused(model):
    rng, w = np.random.default_rng(0), ac.Value(1.0)

    def importing(row):
        from sharded_model import left

        return left * row[0]

    with ThreadPoolExecutor(1) as executor:
        for f, shards, error, message in [
            (importing, SHARDS, ValueError, "imports sharded_model"),
            (lambda row: w * rng.normal(), SHARDS, ac.ReplayError, "random"),
            (lambda row: w * row[0], [], ValueError, "at least one row"),
            (lambda row: w * row, ROWS[:, 0], ValueError, "array_split"),
            (lambda row: [w, w], SHARDS, TypeError, "one number"),
            (ac.compile(lambda x: w * x, 1.0), SHARDS, TypeError, "plain function"),
        ]:
            with pytest.raises(error, match=message):
                ac.cluster_gradient(executor, f, shards, [w])
