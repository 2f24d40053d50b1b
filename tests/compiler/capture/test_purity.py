"""A function with state or chance in it is refused without a trace. A cache or a log is not."""

import collections
import cProfile
import datetime
import functools
import itertools
import logging
import os
import pstats
import random
import secrets
import threading
import time
import types
import uuid
from time import perf_counter as stopwatch

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import autograd_core as ac
import nn

RNG = np.random.default_rng(0)
TICKS = 0

# Each result is the same on every call, so that comparing two recordings would not show the draw.
DRAWS = {
    "random": (lambda: random.random(), "random module"),
    "np.random": (lambda: np.random.rand(), "np.random"),  # noqa: NPY002
    "global": (lambda: RNG.random(), "`RNG`"),
    "bound method": (np.random.default_rng(0).random, "generator"),
    "made inside": (lambda: np.random.default_rng().random(), "without a seed"),
    "Random()": (lambda: random.Random().random(), "without a seed"),
    "SystemRandom": (random.SystemRandom().random, "os.urandom"),
    "urandom": (lambda: os.urandom(1)[0], "os.urandom"),
    "secrets": (lambda: secrets.randbelow(9), "os.urandom"),
    "uuid": (lambda: uuid.uuid4().int, "os.urandom"),
    "SciPy": (lambda: scipy.stats.uniform.rvs(), "np.random"),
    "SciPy's own": (lambda: scipy.stats.qmc.Halton(1).random().item(), "without a seed"),
    "time": (lambda: time.time(), "clock"),
    "renamed clock": (lambda: stopwatch(), "clock"),
    "datetime": (lambda: datetime.datetime.now().year, "clock"),
}


@pytest.mark.parametrize("name", DRAWS)
def test_chance_is_refused(name):
    draw, culprit = DRAWS[name]
    with pytest.raises(ac.ReplayError, match=culprit):
        ac.compile(lambda x: x * (draw() >= 0), 0.0)


def test_pytorch_draws_are_refused_and_put_back():
    torch = pytest.importorskip("torch")
    own = torch.Generator()
    states = torch.get_rng_state(), own.get_state()
    with pytest.raises(ac.ReplayError, match="PyTorch"):
        ac.compile(lambda x: x * (torch.rand(1).item() < 2), 0.0)
    with pytest.raises(ac.ReplayError, match="`own`"):
        ac.compile(lambda x: x * (torch.rand(1, generator=own).item() < 2), 0.0)
    assert all(map(torch.equal, states, (torch.get_rng_state(), own.get_state()), strict=True))


def test_reading_a_file_is_refused(tmp_path):
    path = tmp_path / "k"
    path.write_text("2")
    for f in lambda x: x * float(path.read_text()), lambda x: x * float(np.loadtxt(path)):
        with pytest.raises(ac.ReplayError, match="opens a file"):
            ac.compile(f, 1.0)


def test_a_seeded_generator_made_inside_is_no_chance():
    program = ac.compile(
        lambda x: x * np.random.default_rng(1).random() * random.Random(1).random(), 0
    )
    assert program(1.0) == np.random.default_rng(1).random() * random.Random(1).random()


def test_logging_is_no_obstacle(caplog):
    def f(x):
        logging.getLogger("model").warning("%s", os.sep)
        return 2 * x

    assert ac.compile(f, 1.0)(3.0) == 6
    assert caplog.records


def test_draws_on_another_thread_are_no_obstacle():
    stop = threading.Event()

    def draw():
        while not stop.wait(0.001):
            random.random()

    def f(x):
        time.sleep(0.02)
        return 2 * x

    threading.Thread(target=draw).start()
    try:
        assert ac.compile(f, 1.0)(3.0) == 6
    finally:
        stop.set()


def test_a_profiler_carries_on_afterwards():
    def afterwards():
        pass

    with cProfile.Profile() as profile:
        ac.compile(lambda x: x * random.Random(1).random(), 1.0)
        afterwards()
    assert "afterwards" in pstats.Stats(profile).get_stats_profile().func_profiles


def test_generators_of_one_name_are_all_watched():
    used, idle = (types.SimpleNamespace(rng=np.random.default_rng(seed)) for seed in (1, 2))
    for pair in (used, idle), (idle, used):
        with pytest.raises(ac.ReplayError, match="`rng`"):
            ac.compile(lambda x, _=pair: x * (used.rng.random() < 2), 1.0)


class Stateful:
    """Each method keeps state in another way."""

    shared = 0

    def __init__(self):
        self.n, self.mean, self.previous, self.first, self.best = 0, 0.0, None, True, -np.inf
        self.seen, self.tally, self.keys = [], collections.Counter(), set()
        self.window, self.ticks = collections.deque([0.0], 1), itertools.count()
        self.array, self.series = np.zeros((2, 3), order="F"), pd.Series([0.0])
        self.held, self.rng = ac.Value(0.0), np.random.default_rng(0)
        self.nested = ([],)

    def counter(self, x):
        self.n += 1
        return x * self.n

    def warm_up(self, x):
        self.n += 1
        return x if self.n < 4 else 2 * x

    def first_call(self, x):
        first, self.first = self.first, False
        return x if first else 2 * x

    def running_mean(self, x):
        self.mean = 0.9 * self.mean + 0.1 * x.detach()
        return x - self.mean

    def mean_for_later(self, x):
        self.mean = 0.9 * self.mean + 0.1 * x.detach()
        return x

    def running_maximum(self, x):
        self.best = max(self.best, x)
        return self.best

    def in_a_value(self, x):
        self.held.data += 1
        return x * self.held

    def difference(self, x):
        previous, self.previous = self.previous, x
        return x if previous is None else x - previous

    def from_the_first_input(self, x):
        if self.previous is None:
            self.previous = 2 * x
        return x - self.previous

    def new_attribute(self, x):
        try:
            self.fresh += 1
        except AttributeError:
            self.fresh = 1
        return x * self.fresh

    def on_the_class(self, x):
        type(self).shared += 1
        return x * self.shared

    def in_a_list(self, x):
        self.seen.append(x)
        return x if len(self.seen) < 4 else 2 * x

    def behind_a_tuple(self, x):
        self.nested[0].append(x)
        return x if len(self.nested[0]) < 4 else 2 * x

    def in_a_dict(self, x):
        self.tally["calls"] += 1
        return x if self.tally["calls"] < 4 else 2 * x

    def in_a_set(self, x):
        self.keys.add(len(self.keys))
        return x * max(self.keys)

    def in_a_deque(self, x):
        y = x + self.window[0]
        self.window.append(x)
        return y

    def in_an_array(self, x):
        self.array += np.arange(6).reshape(2, 3)
        return x * self.array[1, 0]

    def in_a_series(self, x):
        self.series[0] += 1
        return x * self.series[0]

    def in_an_iterator(self, x):
        return x * next(self.ticks)

    def noise(self, x):
        return x * self.rng.random()


STATE = {
    "counter": r"`\w+.n`",
    "warm_up": r"`\w+.n`",
    "first_call": ".first`",
    "running_mean": ".mean`",
    "mean_for_later": ".mean`",
    "running_maximum": ".best`",
    "in_a_value": ".data",
    "difference": ".previous`",
    "from_the_first_input": ".previous`",
    "new_attribute": ".fresh`",
    "on_the_class": ".shared`",
    "in_a_list": "seen`",
    "behind_a_tuple": "`nested`",
    "in_a_dict": "`tally`",
    "in_a_set": "`keys`",
    "in_a_deque": "`window`",
    "in_an_array": "`array`",
    "in_a_series": "`series`",
    "in_an_iterator": "`ticks`",
    "noise": "`rng`",
}


def stateful(name):
    return getattr(type("Model", (Stateful,), {})(), name)


def some_calls(f):
    return [f(ac.Value(x)).data for x in (0.5, 3, 2, 4, 1)]


@pytest.mark.parametrize("name", STATE)
def test_state_is_named_and_left_as_it_was(name):
    f = stateful(name)
    with pytest.raises(ac.ReplayError, match=STATE[name]):
        ac.compile(f, 1.0)
    assert some_calls(f) == some_calls(stateful(name))


@pytest.mark.parametrize("name", STATE)
def test_without_strict_state_runs_as_it_does_eagerly(name):
    with pytest.warns(ac.EagerWarning):
        program = ac.compile(stateful(name), 1.0, strict=False)
    assert [program(x) for x in (0.5, 3, 2, 4, 1)] == some_calls(stateful(name))


@pytest.mark.parametrize("first", [1.0, -1.0])
def test_one_path_may_not_read_what_another_writes(first):
    box = types.SimpleNamespace(last=ac.Value(0.0))

    def f(x):
        if x > 0:
            box.last = x
            return x
        return x + box.last

    with pytest.raises(ac.ReplayError, match="last`"):
        ac.compile(f, first)(np.full(20_000, -first))


@pytest.mark.parametrize("items", [itertools.count(), iter(range(9)), (i for i in range(9))])
def test_an_iterator_is_state_however_it_is_advanced(items):
    with pytest.raises(ac.ReplayError, match="`items`"):
        ac.compile(lambda x: x * (sum(itertools.islice(items, 1)) < 9), 1.0)


def test_state_in_variables_is_named_and_left_as_it_was():
    count = 0

    def in_a_closure(x):
        nonlocal count
        count += 1
        return x * (count > 9)

    def in_a_global(x):
        global TICKS
        TICKS += 1
        return x * (TICKS > 9)

    for f, name in (in_a_closure, "`count`"), (in_a_global, "`TICKS`"):
        with pytest.raises(ac.ReplayError, match=name):
            ac.compile(f, 1.0)
    assert count == TICKS == 0


class Harmless:
    """Each method writes something, and gives `2 * x` all the same."""

    def __init__(self):
        self.k, self.calls, self.log, self.table, self.built = 2.0, 0, [], None, False
        self.stats, self.scratch = {"calls": 0, "gain": 1.0}, np.empty(1, object)

    def count(self, x):
        self.calls += 1
        return self.k * x

    def count_in_a_dict(self, x):
        self.stats["calls"] += 1
        return self.k * self.stats["gain"] * x

    def keep_the_last(self, x):
        self.last = self.k * x
        return self.last

    def keep_all(self, x):
        self.log.append(x)
        return self.k * x

    def use_scratch_space(self, x):
        self.scratch[0] = self.k * x
        return self.scratch[0]

    def fill_a_cache(self, x):
        if self.table is None:
            self.table = np.ones(3)
        return self.k * self.table[0] * x

    @functools.cached_property
    def one(self):
        return 1.0

    def cache_a_property(self, x):
        return self.k * self.one * x

    def build(self, x):
        self.calls += 1
        if not self.built:
            self.w, self.built = ac.Value(1.0), True
        return self.k * self.w * x


HARMLESS = [name for name, x in vars(Harmless).items() if callable(x) and name != "__init__"]


@pytest.mark.parametrize("name", HARMLESS)
def test_caches_logs_and_counts_are_no_obstacle(name):
    model = Harmless()
    method, calls = getattr(model, name), 0

    def f(x):
        nonlocal calls
        calls += 1
        return method(x)

    program, other = ac.compile(f, 1.0), ac.compile(f, 1.0)
    before = calls
    assert f(ac.Value(3.0)).data == program(3.0) == other(3.0) == 6
    assert calls == before + 1
    assert all(isinstance(x, ac.Value) for x in model.log) and type(model.calls) is int
    model.k = 5.0
    assert program(3.0) == 15


def test_the_neighbours_of_a_count_are_still_watched():
    model = Harmless()
    program = ac.compile(model.count_in_a_dict, 1.0)
    model.stats["gain"] = 3.0
    assert program(1.0) == 6


def test_a_filled_cache_is_watched():
    model = Harmless()
    program = ac.compile(model.fill_a_cache, 1.0)
    model.table[0] = 3.0
    assert program(1.0) == 6


def test_weights_made_by_the_first_call_are_live():
    made = []

    def lazy(x):
        if not made:
            made.append(ac.Value(random.random()))
        return made[0] * x

    program = ac.compile(lazy, 1.0)
    made[0].data = 4.0
    assert program(2.0) == 8


def test_a_branch_gets_the_same_care_as_the_first_recording():
    table = collections.defaultdict(lambda: ac.Value(1.0))
    program = ac.compile(lambda x: table["up" if x > 0 else "down"] * x, 1.0)
    assert program(-1.0) == -1
    table["down"].data = 5.0
    assert program(-1.0) == -5
    noisy = ac.compile(lambda x: x if x > 0 else x + np.random.default_rng().normal(), 1.0)
    assert noisy(-1.0) != noisy(-1.0)  # So few rows run eagerly.
    with pytest.raises(ac.ReplayError, match="random"):
        noisy(np.full(100_000, -1.0))


def test_chance_that_only_a_ufunc_leads_to_is_still_noticed():
    noisy = np.frompyfunc(lambda x: x * random.random(), 1, 1)
    with pytest.raises(ac.ReplayError):
        ac.compile(nn.Sequential(np.asarray, noisy), np.ones(2))
