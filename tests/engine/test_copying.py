"""Copies, pickles and subclasses."""

import copy
import gc
import io
import pickle
import weakref
from pathlib import Path

import pytest

import autograd_core as ac
from autograd_core import Value


def through_pickle(thing):
    return pickle.loads(pickle.dumps(thing))


either_way = pytest.mark.parametrize("clone", [copy.deepcopy, through_pickle])


class Parameter(Value):
    def __init__(self, data, frozen):
        super().__init__(data, "p")
        self.frozen = frozen


class Slotted(Value):
    __slots__ = ("unit",)


@either_way
def test_a_clone_has_its_own_graph(clone):
    a = Value(3.0, "a")
    a2, y2 = clone((a, a * a))
    y2.backward()
    assert (a2.grad, a.grad, a2.label, y2.op) == (6, 0, "a", "*")


@either_way
def test_any_depth_in_any_order(clone):
    chain = [Value(3.0)]
    for _ in range(5000):
        chain.append(chain[-1] + 1)
    for order in 1, -1:
        cloned = clone(chain[::order])[::order]
        cloned[-1].backward()
        assert (cloned[0].grad, chain[0].grad, len(ac.Tape(cloned[-1]))) == (1, 0, 5001)


def test_picklers_that_are_kept_open_do_not_confuse_each_other():
    chain = [Value(3.0)]
    for _ in range(6000):
        chain.append(chain[-1] + 1)
    first, second = pickle.Pickler(io.BytesIO()), pickle.Pickler(io.BytesIO())
    first.dump(chain[2000])
    second.dump(chain[3000])
    first.dump(chain[4000])
    assert len(ac.Tape(through_pickle(chain[3999]))) == 4000
    second.dump(chain[6000])


@either_way
def test_a_clone_keeps_slopes_cuts_scopes_and_grads(clone):
    x = Value(-1.0)
    with ac.scope("outer"), ac.scope("inner"):
        y = ac.where(x > 0, x.sqrt(), x * x) + x.relu() + ac.dot([x, 2.0], [x, x])
    y.backward()
    x.data = 5
    x2, y2 = clone((x, y))
    assert repr(ac.Tape(y2)) == repr(ac.Tape(y))
    assert (y2.scope.parent.name, y2.scope) == ("outer", y2.operands[0].scope)
    y2.backward()
    assert x2.grad == -4
    with pytest.raises(RuntimeError, match="changed"):
        ac.gradients(y2, [x2])


@either_way
def test_cloning_inside_no_grad_keeps_the_graph(clone):
    y = Value(3.0) ** 2
    with ac.no_grad():
        assert clone(y).slopes == (6, None)


def test_a_shallow_copy_shares_its_operands():
    x = Value(3.0)
    y = x * x
    twin = copy.copy(y)
    twin.backward()
    assert (twin is y, x.grad, y.grad) == (False, 6, 0)


def test_a_saved_pickle_opens_on_either_build():
    # x = Value(3.0, "x"), then in scope "model": tanh(x - 3) + dot([x, 2], [x, x]) + maximum(x, 5)
    x, y = pickle.loads((Path(__file__).parent / "graph.pickle").read_bytes())
    y.backward()
    assert (y.data, x.grad, x.label, y.scope.name) == (20, 9, "x", "model")
    assert ac.gradients(ac.gradients(y, [x])[0], [x])[0].data == 2


def test_a_pickle_of_version_0_1_opens_whole():
    saved = pickle.loads((Path(__file__).parent / "version_0_1.pickle").read_bytes())
    x = saved["x"]
    assert len(saved["terms"]) == 56
    for i, term in enumerate(saved["terms"]):  # Each op of that version, with x as every operand.
        again = term.rule(*term.operands)
        assert (term.data, term.slopes) == (again.data, again.slopes)
        assert (term.scope.name, term.scope.parent.name) == (f"term {i}", "outer")
        assert all(operand is x for operand in term.operands)
    assert (saved["frozen"].op, saved["frozen"].operands, saved["frozen"].data) == ("*", (), 2)
    assert (saved["w"].data, saved["w"].grad, saved["tape"][-1] is saved["stale"]) == (5, 4, True)
    with pytest.raises(RuntimeError, match="changed"):
        ac.gradients(saved["stale"], [saved["w"]])
    assert saved["own"](x, 3).slopes == (3, None)
    assert saved["functions"] == [ac.tanh, ac.softmax, ac.sum, ac.mean, ac.exp]


def test_a_subclass_computes_like_a_value():
    p = Parameter(3.0, frozen=False)
    y = 2 * p * p + ac.dot([p], [p]) + ac.maximum(p, 0) + p.relu()
    y.backward()
    assert (type(y), y.data, p.grad) == (Value, 33, 20)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, through_pickle])
def test_a_subclass_is_cloned_with_its_attributes(clone):
    length = Slotted(2.0)
    length.unit = "m"
    p, length = clone(Parameter(3.0, frozen=True)), clone(length)
    assert (type(p), p.data, p.frozen, type(length), length.unit) == (Parameter, 3, 1, Slotted, "m")


@either_way
def test_a_cycle_through_a_subclass_is_cloned(clone):
    p = Parameter(3.0, frozen=False)
    p.loss = p * p
    p2 = clone(p)
    p2.loss.backward()
    assert (p2.grad, p.grad) == (6, 0)


@pytest.mark.parametrize(
    "f", [lambda p: 1 - p * 2, lambda p: ac.sum([1.0, p]).exp(), lambda p: ac.maximum(0, p)]
)
def test_a_cycle_through_a_subclass_is_collected(f):
    p = Parameter(3.0, frozen=False)
    p.loss = f(p)
    gone = weakref.ref(p)
    del p
    gc.collect()
    assert gone() is None


def test_a_cycle_through_a_users_op_is_collected():
    def make():
        results = []
        results.append(ac.primitive("f", lambda x: x, lambda x, y: len(results))(Value(1.0)) + 1)
        return weakref.ref(results[0])

    gone = make()
    gc.collect()
    assert gone() is None
