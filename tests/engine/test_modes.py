"""`no_grad`, `scope` and `detect_anomaly` under asyncio and in generators."""

import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

import autograd_core as ac
from autograd_core import Value


def switches():
    """Which of the three are on, as far as a new node can tell."""
    y = Value(1.0) * 2
    try:
        Value(1.0) / 0
    except FloatingPointError:
        detecting = True
    else:
        detecting = False
    on = {"no_grad": not y.operands, "scope": y.scope is not None, "detect_anomaly": detecting}
    return {name for name in on if on[name]}


BLOCKS = {
    "no_grad": ac.no_grad,
    "scope": lambda: ac.scope("s"),
    "detect_anomaly": ac.detect_anomaly,
}
every_block = pytest.mark.parametrize("name", BLOCKS)


def holding(name):
    def generator():
        with BLOCKS[name]():
            yield

    held = generator()
    next(held)
    return held


@every_block
def test_a_switch_belongs_to_the_task_that_opened_it(name):
    async def holder():
        with BLOCKS[name]():
            await asyncio.sleep(0)
            return switches()

    async def bystander():
        return switches()

    async def both():
        return await asyncio.gather(holder(), bystander())

    assert asyncio.run(both()) == [{name}, set()]


@every_block
def test_a_task_started_in_a_block_shares_it_until_the_block_ends(name):
    async def child():
        during = switches()
        await asyncio.sleep(0)
        with ac.scope("child"):
            return during, switches()

    async def parent():
        with BLOCKS[name]():
            task = asyncio.create_task(child())
            await asyncio.sleep(0)
        return await task

    assert asyncio.run(parent()) == ({name}, {"scope"})


def test_blocks_may_end_in_any_order():
    for names in itertools.product(BLOCKS, repeat=3):
        for order in itertools.permutations(range(3)):
            held = dict(enumerate(map(holding, names)))
            for i in order:
                held.pop(i).close()
                assert switches() == {names[j] for j in held}, (names, order)


@every_block
def test_another_thread_may_end_a_block(name):
    with ac.scope("outer"):
        held = holding(name)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(held.close).result()
        assert (switches(), Value(1.0).scope.name) == ({"scope"}, "outer")


def test_backward_refuses_a_result_that_has_no_graph():
    x = Value(3.0)
    held = holding("no_grad")
    results = [x * x, ac.sum([x, x]), x.exp()]
    held.close()
    for y in [*results, x.detach()]:
        with pytest.raises(RuntimeError, match="under no_grad, or detached"):
            y.backward()


def test_a_result_of_no_grad_can_be_the_leaf_of_a_new_graph():
    with ac.no_grad():
        w = Value(4.0) - 1
    y = w * w
    with ac.no_grad():
        y.backward()
    assert w.grad == 6
