"""A packed value is like any other, and bulk access gives what a visit to each value would."""

import copy
import gc
import operator
import pickle
import weakref

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import autograd_core as ac
from autograd_core import Value
from autograd_core.arrays.bulk import indices_in
from autograd_core.arrays.runs import Runs
from autograd_core.compiler.runtime.placement import Placement
from autograd_core.op import TABLE
from autograd_core.tape import outdated


def packed(numbers):
    values = [Value(float(x)) for x in numbers]
    ac.pack(values)
    return values


def pool():
    """Two blocks, and values that are in none."""
    return [*packed(range(150)), Value(-1), ac.Datum(-2), *packed(range(200, 220)), Value(-3)]


spans = st.tuples(st.integers(0, 172), st.integers(1, 170), st.sampled_from([1, 1, 1, 2, -1]))
selections = st.lists(spans.map(lambda s: slice(s[0], s[0] + s[1] * s[2], s[2])), max_size=4)


@given(selections)
def test_bulk_access_equals_a_visit_to_each_value(slices):
    everything, twins = pool(), [Value(x.data) for x in pool()]
    values, same = ([x for part in slices for x in items[part]] for items in (everything, twins))
    assert ac.get_data(values).tolist() == [x.data for x in same]
    numbers = np.arange(len(values)) + 0.5
    ac.set_data(values, numbers)
    ac.set_grad(values, -numbers)
    # Stretches that go up, down and by leaps, and whose ends are not those of the runs.
    each = np.arange(len(values))
    places = np.concatenate([each[:5], each[5:30][::-1], each[30::2], each[31::2]])
    placement = Placement(values, places)
    placement.add_grad(numbers, None, 1.0)
    placement.add_grad(numbers, numbers / 2, 2.0)
    buffer = np.empty(len(values))
    placement.place(buffer)
    assert buffer[places].tolist() == [x.data for x in values]
    for twin, number in zip(same, numbers, strict=True):
        twin.data, twin.grad = number, -number
    for twin, number in zip(same, numbers[places], strict=True):
        twin.grad += 4 * number
    assert list(map(repr, everything)) == list(map(repr, twins))
    assert ac.get_grad(values).tolist() == [x.grad for x in same]
    ac.set_grad(values, 7.0)
    assert [x.grad for x in values] == [7] * len(values)


@given(selections)
@example([slice(0, 20), slice(19, 40)])
@example([slice(0, 20), slice(20, 40), slice(39, 40)])
def test_repeats_are_found_across_runs_and_lists(slices):
    everything = pool()
    lists = [everything[part] for part in slices]
    items = [x for part in lists for x in part]
    distinct = len(set(map(id, items))) == len(items)
    assert ac.are_distinct_leaves(*lists) == ac.are_distinct_leaves(items) == distinct


@pytest.mark.parametrize("stranger", [1.0, None, Value(1) + 1])
def test_only_leaves_count_as_leaves(stranger):
    assert not ac.are_distinct_leaves((*packed(range(20)), stranger))
    with pytest.raises(TypeError, match="not iterable"):
        ac.are_distinct_leaves(stranger)


BINARY = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow, operator.mod]
BINARY += [operator.floordiv, operator.lt, operator.ge, operator.eq, operator.and_]
USES = [lambda x, f=f: f(x, x) for f in BINARY]
USES += [lambda x, f=f: f(x, 1.5) for f in BINARY]
USES += [lambda x, f=f: f(1.5, x) for f in BINARY]
USES += [op for op in TABLE.values() if op.arity == 1]
USES += [operator.neg, bool, operator.index, repr, "{:.2f}".format, ac.Datum, copy.copy]
USES += [Value.item, Value.relu, Value.detach, lambda x: pickle.loads(pickle.dumps(x))]
USES += [lambda x, f=f: f([x, x, 2.0]) for f in (ac.sum, ac.logsumexp, ac.argmax)]
USES += [lambda x: ac.dot([x, x], [x, 3.0])]


@pytest.mark.parametrize("number", [0.0, 2.0])
def test_every_use_sees_the_number_in_the_block(number):
    def outcome(use, x):
        x.grad = 0.25
        result = use(x)
        if isinstance(result, Value) and result.operands:
            result.backward()
        return repr(result), repr(x)

    values = packed([5] * 10)
    ac.set_data(values, number)
    for use in USES:
        assert outcome(use, values[3]) == outcome(use, Value(number))


def test_packing_keeps_the_numbers_and_what_is_out_of_date():
    values = [Value(i) for i in range(10)]
    results = [x * 2 for x in values]
    values[0].data, values[1].grad = 5, 3
    ac.pack(values)
    assert (values[0].data, values[1].grad) == (5, 3)
    values[2].data, values[3].data = 7, 3
    ac.set_data(values, [5, 1, 7, 3, 9, 5, 6, 7, 8, 9])
    assert [i for i, y in enumerate(results) if outdated(y)] == [0, 2, 4]


def test_a_value_at_the_address_of_a_freed_one_is_not_taken_for_it():
    values = packed(range(20))
    gone = weakref.ref(values[10])
    values[10] = None
    assert gone() is None
    values[10] = Value(-1)  # As a rule it gets the memory that has just been freed.
    assert ac.get_data(values)[9:12].tolist() == [9, -1, 11]


def test_a_value_outlives_the_rest_of_its_block_and_can_be_set_up_again():
    last = packed(range(1000))[-1]
    packed(range(-1000, 0))
    assert last.data == 999
    last.__init__(3)
    assert last.data == 3


@pytest.mark.skipif(not ac.COMPILED, reason="only the compiled build packs")
def test_a_list_in_the_order_of_its_blocks_needs_no_visits():
    assert Runs([*packed(range(100)), *packed(range(10))]).spans()[1::5].tolist() == [100, 10]
    assert Runs(packed(range(100))[::-1]).spans() is None


def test_packing_gives_the_cycle_collector_nothing_more_to_search():
    values = [Value(1.0) for _ in range(1000)]
    before = len(gc.get_objects())
    ac.pack(values)
    assert len(gc.get_objects()) - before < 100


def test_identical_goes_by_identity():
    a, b = Value(1), Value(1)
    assert ac.identical([a, b], (a, b)) and ac.identical([], [])
    assert not (ac.identical([a, b], [a, a]) or ac.identical([a], [a, b]))


@given(selections, selections)
def test_values_are_found_at_their_last_place_in_another_list(these, those):
    everything = pool()
    values, among = ([x for part in slices for x in everything[part]] for slices in (these, those))
    want = [max((i for i, y in enumerate(among) if y is x), default=-1) for x in values[:30]]
    assert indices_in(values[:30], among).tolist() == want
