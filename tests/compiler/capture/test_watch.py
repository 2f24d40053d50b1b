"""After any change to what a function reads, its program gives the eager answer."""

import array
import collections
import contextvars
import dataclasses
import functools
import gc
import operator
import os
import sys
import threading
import types
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.interpolate
import scipy.sparse

import autograd_core as ac
import nn
from autograd_core.compiler.capture.watch import Watch

K = 2
THIS = sys.modules[__name__]


def scaled(x):
    return K * x * x


class Scaler:
    def __call__(self, x):
        return self.inner(x)

    def inner(self, x):
        return scaled(x)


WAYS_TO_READ_K = {
    "directly": scaled,
    "through a function": lambda x: scaled(x),
    "in a comprehension": lambda x: sum([K * v * v for v in [x]]),
    "through a method": Scaler(),
    "through an object that it makes": lambda x: Scaler().inner(x),
    "through a partial": functools.partial(lambda g, x: g(x), scaled),
    "through a default": lambda x, g=scaled: g(x),
    "through a module": lambda x: THIS.K * x * x,
    "through grad": ac.grad(lambda x: scaled(x) * x / 3),
    "at the end of a long list": lambda x, fs=[*range(20_000), scaled]: fs[-1](x),
    "in an op": ac.primitive("scaled", scaled, lambda x, y: 2 * K * x),
}


@pytest.mark.parametrize("way", WAYS_TO_READ_K)
def test_a_rebound_global_is_noticed(way, monkeypatch):
    program = ac.compile(WAYS_TO_READ_K[way], 1.0)
    assert program.value_and_grad(3.0) == pytest.approx((18, 12))
    monkeypatch.setattr(THIS, "K", 5)
    assert program.value_and_grad(3.0) == pytest.approx((45, 30))


def test_a_global_that_is_looked_up_by_string_is_noticed():
    namespace = {"k1": 2}
    program = ac.compile(eval("lambda x: x * globals()[f'k{1}']", namespace), 1.0)
    namespace["k1"] = 5
    assert program(1.0) == 5


def test_a_rebound_closure_variable_is_noticed():
    k = 2
    program = ac.compile(lambda x: k * x * x, 1.0)
    assert program(3.0) == 18
    k = 5
    assert program([3.0]).tolist() == [45]


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)


@dataclasses.dataclass(slots=True)
class Slotted:
    k: float = 2.0


@dataclasses.dataclass
class Record:
    k: float = 2.0


class Computed:
    _hidden = 2.0

    @property
    def k(self):
        return self._hidden


class Forwarding:
    def __init__(self):
        self.entries = {"k": 2.0}

    def __getattr__(self, name):
        try:
            return self.entries[name]
        except KeyError:
            raise AttributeError(name) from None


def with_class_attribute():
    return type("Child", (type("Base", (), {"k": 2.0}),), {})()


def local():
    box = threading.local()
    box.k = 2.0
    return box


def variable():
    box = contextvars.ContextVar("k")
    box.set(2.0)
    return box


def function_with_attribute():
    def box():
        return 2.0

    box.k = 2.0
    return box


def matched(box):
    match box:
        case Record(k):
            return k


def put(key):
    return lambda box: operator.setitem(box, key, 5.0)


def attribute(box):
    return box.k


def set_attribute(box):
    box.k = 5.0


def frame():
    return pd.DataFrame({"a": [1.0, 2.0], "n": [1, 2], "text": ["p", "q"]})


def masked():
    return np.ma.array([2.0, 3.0], mask=[False, True])


def spline():
    return scipy.interpolate.CubicSpline([0, 1], [2.0, 2.0])


TARGET = Plain(k=2.0)

# What holds the number, how the function reads 2 from it, and how that is changed to 5.
CHANGES = {
    "array": (lambda: np.array([1.0, 1.0]), np.sum, lambda a: a.fill(2.5)),
    "integer array": (lambda: np.array([2], np.int8), np.sum, put(0)),
    "array without axes": (lambda: np.array(2.0), float, put(())),
    "strided view": (lambda: np.full(6, 2.0)[::-2], lambda a: a[0], lambda a: put(5)(a.base)),
    "Fortran array": (lambda: np.full((2, 3), 2.0, order="F"), lambda a: a[1, 0], put((1, 0))),
    "array with NaN": (lambda: np.array([np.nan, 2]), np.nansum, put(1)),
    "array's length": (lambda: np.zeros(2), len, lambda a: a.resize(5, refcheck=False)),
    "array's shape": (lambda: np.zeros((2, 5)), len, lambda a: a.resize(5, 2, refcheck=False)),
    "record array": (lambda: np.array([(2.0,)], [("k", "f8")]), lambda a: a["k"][0], put("k")),
    "record": (lambda: np.array([(2.0,)], [("k", "f8")])[0], lambda a: a["k"], put("k")),
    "dates": (lambda: np.array([2], "M8[D]"), lambda a: a.view(int)[0], lambda a: a.fill(5)),
    "mask": (masked, np.sum, lambda a: a.mask.fill(False)),
    "object array": (lambda: np.array([2.0], object), np.sum, put(0)),
    "array of lists": (
        lambda: np.array([[2.0], []], object),
        lambda a: a[0][0],
        lambda a: put(0)(a[0]),
    ),
    "array.array": (lambda: array.array("d", [2]), sum, lambda a: a.append(3)),
    "bytearray": (lambda: bytearray([2]), sum, lambda a: a.append(3)),
    "Series": (lambda: pd.Series([2.0]), lambda s: s.sum(), put(0)),
    "Series' index": (
        lambda: pd.Series([2.0, 5.0]),
        lambda s: s[0],
        lambda s: setattr(s, "index", [1, 0]),
    ),
    "DataFrame's cell": (frame, lambda d: d.a[1], lambda d: put((1, "a"))(d.loc)),
    "DataFrame's column": (frame, lambda d: d["n"].iloc[1], put("n")),
    "sparse matrix": (lambda: scipy.sparse.csr_array([[2.0]]), lambda m: m.sum(), put((0, 0))),
    "SciPy object": (spline, lambda s: float(s(0)), lambda s: s.c.fill(5)),
    "list": (lambda: [2.0], sum, put(0)),
    "list's length": (lambda: [2.0], sum, lambda a: a.append(3)),
    "long list": (lambda: [0.0] * 50_000 + [2.0], sum, put(-1)),
    "list in a tuple": (lambda: ([2.0],), lambda t: t[0][0], lambda t: put(0)(t[0])),
    "dict": (lambda: {"k": 2.0}, lambda d: d["k"], put("k")),
    "dict's new key": (dict, lambda d: d.get("k", 2), put("k")),
    "dict's view": (
        lambda: (d := {1: 2.0}, d.values()),
        lambda t: sum(t[1]),
        lambda t: put(1)(t[0]),
    ),
    "order": (
        lambda: collections.OrderedDict({2: 0, 5: 0}),
        lambda d: next(iter(d)),
        lambda d: d.move_to_end(2),
    ),
    "ChainMap": (lambda: collections.ChainMap({}, {"k": 2}), lambda d: d["k"], put("k")),
    "set": (lambda: {2}, sum, lambda s: s.add(3)),
    "deque": (lambda: collections.deque([2, 5]), lambda d: d[0], lambda d: d.rotate()),
    "attribute": (lambda: Plain(k=2.0), attribute, set_attribute),
    "new attribute": (Plain, lambda box: getattr(box, "k", 2), set_attribute),
    "replaced __dict__": (
        lambda: Plain(k=2),
        attribute,
        lambda b: setattr(b, "__dict__", {"k": 5}),
    ),
    "namespace": (lambda: types.SimpleNamespace(k=2.0), attribute, set_attribute),
    "slot": (Slotted, attribute, set_attribute),
    "class attribute": (with_class_attribute, attribute, lambda b: set_attribute(type(b).__base__)),
    "shadowed by a subclass": (with_class_attribute, attribute, lambda b: set_attribute(type(b))),
    "shadowed by the instance": (with_class_attribute, attribute, set_attribute),
    "new class": (
        with_class_attribute,
        attribute,
        lambda b: setattr(b, "__class__", type("C", (), {"k": 5})),
    ),
    "property": (Computed, attribute, lambda b: setattr(b, "_hidden", 5)),
    "__getattr__": (Forwarding, attribute, lambda b: put("k")(b.entries)),
    "getattr": (lambda: Plain(k1=2), lambda b: getattr(b, f"k{1}"), lambda b: setattr(b, "k1", 5)),
    "vars": (lambda: Plain(k=2), lambda b: sum(vars(b).values()), set_attribute),
    "attrgetter": (lambda: Plain(k=2), operator.attrgetter("k"), set_attribute),
    "astuple": (Record, lambda b: dataclasses.astuple(b)[0], set_attribute),
    "match": (Record, matched, set_attribute),
    "thread-local": (local, attribute, set_attribute),
    "context variable": (variable, lambda v: v.get(), lambda v: v.set(5)),
    "function's attribute": (function_with_attribute, attribute, set_attribute),
    "function's code": (
        function_with_attribute,
        lambda g: g(),
        lambda g: setattr(g, "__code__", (lambda: 5).__code__),
    ),
    "weak reference": (lambda: weakref.ref(TARGET), lambda r: r().k, lambda r: set_attribute(r())),
    "weak proxy": (lambda: weakref.proxy(TARGET), attribute, set_attribute),
    "memoised array": (
        lambda: functools.cache(lambda: np.array([2.0])),
        lambda g: g()[0],
        lambda g: put(0)(g()),
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_in_place_is_noticed(name, monkeypatch):
    monkeypatch.setattr(TARGET, "k", 2.0)
    make, read, change = CHANGES[name]
    box = make()

    def f(x):
        return x * read(box)

    program, watch = ac.compile(f, 1.0), Watch(f)
    assert [program(1.0), program(1.0)] == [2, 2]
    assert not watch.rebound()
    change(box)
    assert program.value_and_grad(1.0) == (5, 5)


def test_a_tensor_is_watched():
    tensor = pytest.importorskip("torch").tensor([2.0], requires_grad=True)
    program = ac.compile(lambda x: x * tensor.item(), 1.0)
    assert program(1.0) == 2
    tensor.data[0] = 5
    assert program(1.0) == 5


def test_the_environment_is_watched(monkeypatch):
    program = ac.compile(lambda x: x * float(os.getenv("WATCHED_GAIN", 2)), 1.0)
    monkeypatch.setenv("WATCHED_GAIN", "5")
    assert program(1.0) == 5


@pytest.mark.parametrize("hold", [list, np.array, pd.Series])
def test_a_weight_replaced_by_an_equal_one_is_noticed(hold):
    weights = hold([ac.Value(2.0)])
    program = ac.compile(lambda x: x * weights[0], 1.0)
    weights[0] = new = ac.Value(2.0)
    program.backward([3.0])
    assert new.grad == 3


def test_the_sign_of_zero_counts():
    box = [0.0]
    program = ac.compile(lambda x: x / box[0], 1.0)
    box[0] = -0.0
    assert program(1.0) == -np.inf


def test_a_change_and_then_a_new_branch():
    box = types.SimpleNamespace(k=2.0)

    def f(x):
        y = box.k * x
        return y if x > 0 else y * box.k

    program = ac.compile(f, 1.0)
    box.k = 3.0
    assert program([-1.0, 1.0]).tolist() == [-9, 3]


def test_an_op_whose_rules_change_before_it_is_compiled():
    box = types.SimpleNamespace(k=2.0)
    program = ac.compile(ac.primitive("times_k", lambda x: box.k * x, lambda x, y: box.k), 1.0)
    box.k = 5.0
    assert program.value_and_grad(1.0) == (5, 5)


@pytest.fixture
def installed(monkeypatch):
    """A module that seems to come from an installed package."""
    module = types.ModuleType("watched_package")
    module.__file__ = "/lib/site-packages/watched_package.py"
    source = "k = 2\nclass Model:\n    def scale(self, x):\n        return k * x"
    exec(compile(source, module.__file__, "exec"), vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return module


def test_a_name_imported_inside_the_function_is_watched(installed):
    def f(x):
        from watched_package import k

        return k * x

    program = ac.compile(f, 1.0)
    installed.k = 5
    assert program(1.0) == 5


def test_what_an_installed_package_reads_is_watched(installed):
    model = installed.Model()
    program = ac.compile(lambda x: model.scale(x), 1.0)
    installed.k = 5
    assert program(1.0) == 5


def test_what_the_library_reads_of_a_model_is_watched():
    model = nn.MLP(1, [2, 1], "tanh", seed=0)
    program = ac.compile(model, [1.0])
    before = program([1.0])
    model.layers[1].neurons[0].scale = 3.0
    assert program([1.0]) == pytest.approx(3 * before)


class Experiment(nn.Module):
    def __init__(self):
        self.net, self.gain, self.notes = nn.MLP(1, [2, 1], seed=0), 1000.5, []

    def forward(self, x):
        return self.gain * self.net(x)

    def write_up(self):
        self.notes.append(self.gain)


def test_what_cannot_matter_is_no_change():
    model = Experiment()
    watch = Watch(model)
    model.write_up()
    model.remark = "new"
    model.gain = float("1000.5")
    ac.set_data(model.parameters(), 0.5)
    assert not watch.rebound()
    model.gain = 2.0
    assert watch.rebound()
    model.gain = 1000.5
    assert watch.rebound()


def test_exempt_data_may_change_but_for_its_shape_and_its_views():
    def watched():
        numbers, table, other = [1.0], np.zeros(4), np.zeros(4)
        watch = Watch((numbers, table, other, other[:2]))
        for data in numbers, table, other:
            watch.exempt(data)
        numbers.append(2.0)
        table[0] = other[3] = 1
        assert not watch.rebound()
        return watch, table, other

    watch, table, _ = watched()
    table.resize(8, refcheck=False)
    assert watch.rebound()
    watch, _, other = watched()
    other[0] = 1
    assert watch.rebound()


def test_a_dropped_watch_lets_go_at_once():
    model = Experiment()
    watch, gone = Watch(model), weakref.ref(model)
    gc.disable()
    try:
        del model, watch
        assert gone() is None
    finally:
        gc.enable()


def test_attributes_kept_in_a_subclass_of_dict():
    class Settings(dict):
        def __init__(self, **entries):
            super().__init__(entries)
            self.__dict__ = self

    settings = Settings(rate=2.0)
    program = ac.compile(lambda x: settings.rate * x, 1.0)
    assert program.grad(1.0) == 2
    settings.rate = 3.0
    assert program.grad(1.0) == 3


class Knob:
    def __init__(self):
        self.gain = 0.0


def turn(knob, gain):
    knob.gain = gain


@pytest.mark.parametrize(
    "write",
    [
        turn,
        lambda knob, gain: vars(knob).update(gain=gain),
        lambda knob, gain: (delattr(knob, "gain"), turn(knob, gain)),
        lambda knob, gain: (vars(knob).clear(), setattr(type(knob), "gain", gain)),
    ],
)
def test_a_write_is_seen_though_python_has_specialised_it(write):
    kind = type("Own", (Knob,), {})
    knob = kind()
    for _ in range(100):
        turn(kind(), 1.0)
    for gain in map(float, range(1, 100)):
        watch = Watch(lambda: knob.gain)
        assert not (watch.rebound() or watch.rebound())
        write(knob, gain)
        assert watch.rebound()
