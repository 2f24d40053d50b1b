"""The graph: sharing, depth, memory, threads, and what a backward pass leaves behind."""

import gc
import math
import os
import subprocess
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import autograd_core as ac
from autograd_core import Value


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def test_deltas_from_every_consumer_are_summed():
    a = Value(3.0)
    b = a * a
    y = b * b + b
    y.backward()
    assert (y.data, a.grad, b.grad, y.grad) == (90, 114, 19, 1)


def test_leaves_accumulate_and_inner_nodes_hold_the_latest_delta():
    x = Value(3.0)
    square = x * x
    y = square * x
    y.backward()
    y.backward()
    assert (x.grad, square.grad) == (54, 3)
    x.grad = 0
    y.backward()
    assert x.grad == 27


def test_a_transform_leaves_even_inner_gradients_alone():
    made = []
    ac.grad(lambda x: made.append(x * x) or made[0] * 3)(2.0)
    assert made[0].grad == 0


def test_backward_from_a_leaf():
    x = Value(3.0)
    x.backward()
    assert x.grad == 1


def test_a_long_sum():
    x = Value(1.0)
    y = sum(x * i for i in range(2000))
    y.backward()
    assert (y.data, x.grad) == (1999000, 1999000)


def test_doubling_takes_linear_time():
    y = x = Value(1.0)
    for _ in range(200):
        y = y + y
    y.backward()
    assert x.grad == 2.0**200


CHAIN = """
import sys, threading
import autograd_core as ac

def chain(depth, step):
    y = x = ac.Value(1.0)
    for _ in range(depth):
        y = step(y)
    y.backward()
    del y
    print(x.grad)

def chains():
    chain(10_000_000 if ac.COMPILED else 500_000, lambda y: y + 1.0)
    chain(200_000, lambda y: ac.sum([y, 1.0]))

thread = threading.Thread(target=chains)
thread.start()
thread.join()
chain(500_000, lambda y: 1.0 + y)
"""


def test_deep_chains_are_differentiated_and_freed_in_any_thread():
    done = subprocess.run([sys.executable, "-c", CHAIN], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["1.0"] * 3), done.stderr


IN_A_BROWSER = """
import sys, weakref
import autograd_core as ac
from autograd_core.support.memory import free_without_recursion

platform, sys.platform = sys.platform, "emscripten"
free_without_recursion(ac.Value)
sys.platform = platform

def where_freed(_):
    print(sys._getframe(1).f_code.co_name)

y = ac.Value(1.0)
first = weakref.ref(y, where_freed)
for _ in range(20_000):
    y = ac.sum([y, 1.0]) * y
del y
"""


@pytest.mark.skipif(ac.COMPILED, reason="a browser runs the plain build")
def test_in_a_browser_a_chain_is_freed_by_a_loop():
    done = subprocess.run([sys.executable, "-c", IN_A_BROWSER], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["release"], "")


def test_a_graph_is_freed_with_its_last_name(no_collector):
    x = Value(2.0)
    inner = ac.dot([x, x], [x, 1.0]).exp()
    y = inner * inner
    y.backward()
    gone = weakref.ref(inner)
    del inner
    assert gone() is not None
    del y
    assert gone() is None


@pytest.mark.skipif(not ac.COMPILED, reason="only C can hide an object")
def test_the_cycle_collector_is_spared_a_graph():
    x, datum = Value(1.0), ac.Datum(2.0)
    before = len(gc.get_objects())
    graph = [ac.sum([x * datum, x.exp(), ac.maximum(x, 0)]) for _ in range(1000)]
    assert len(gc.get_objects()) - before < len(graph) / 10


def test_training_keeps_memory_flat(no_collector):
    w = [Value(0.1 * i) for i in range(8)]

    def train(steps):
        for _ in range(steps):
            with ac.scope("step"):
                loss = ac.logsumexp(w) + ac.dot(w, w).tanh() + ac.maximum(w[0], w[1]) ** 2
            loss.backward()
            ac.set_data(w, ac.get_data(w) - 1e-4 * ac.get_grad(w))
            ac.set_grad(w, 0)
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = train(1000), train(2000)
    finally:
        tracemalloc.stop()
    assert late - early < 8 * 2000


def test_an_unrelated_consumer_sends_nothing():
    x = Value(3.0)
    junk = x * math.inf
    (x * x).backward()
    assert (x.grad, junk.grad) == (6, 0)


@pytest.mark.parametrize(
    "product", [lambda a, b: a * b, lambda a, b: ac.dot([a], [b]), lambda a, b: a / (1 / b)]
)
def test_the_gradient_is_that_of_the_forward_pass_as_it_ran(product):
    a, b = Value(2.0), Value(4.0)
    y = product(a, b)
    b.data = 10
    y.backward()
    assert a.grad == 4
    with pytest.raises(RuntimeError, match="changed after the forward pass"):
        ac.gradients(y, [a, b])


def test_only_a_real_change_after_the_forward_pass_stops_gradients():
    a, b = Value(2.0), Value(1.0)
    b.data = 3
    y = a * b
    b.data = 3
    ac.set_data([a], 2)
    assert ac.gradients(y, [a])[0].data == 3
    ac.set_data([a], 5)
    with pytest.raises(RuntimeError, match="changed"):
        ac.gradients(y, [b])


def test_an_interrupted_pass_leaves_later_ones_right():
    x = Value(0.0)
    shared = x + 1
    bad = shared * shared + (shared - 1).sqrt()
    with pytest.raises(FloatingPointError), ac.detect_anomaly():
        bad.backward()
    assert x.grad == 0
    (shared * shared * shared).backward()
    assert x.grad == 3


@pytest.mark.skipif(ac.COMPILED, reason="a debugger cannot stop in compiled code")
def test_a_debugger_cannot_spoil_a_pass_unnoticed():
    def backward_watching(watch):
        def trace(frame, event, argument):
            watch()
            return trace

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            y.backward()
        finally:
            sys.settrace(before)

    x = Value(3.0)
    y = x * x * x
    with pytest.raises(RuntimeError, match="interrupted by another walk"):
        backward_watching(lambda: ac.Tape(x))
    assert x.grad == 0
    backward_watching(lambda: ac.leaves([x]))
    assert x.grad == 27


def test_threads_get_their_own_answers(eager_switching):
    def slope(k):
        x = Value(1.0)
        sum(x * x * k for _ in range(500)).backward()
        return x.grad

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(slope, range(16))) == [1000 * k for k in range(16)]


def test_threads_may_share_part_of_a_graph(eager_switching):
    x = Value(1.0)
    shared = sum(x * x for _ in range(300))

    def work(k):
        (shared * k).backward()
        return len(ac.Tape(shared))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(40))) == {601}
    assert x.grad == 600 * sum(range(40))


def test_serials_are_unique_and_ordered_across_threads(eager_switching):
    def chain(_):
        y = Value(0.0)
        return [(y := y + 1).serial for _ in range(20_000)]

    with ThreadPoolExecutor(4) as pool:
        chains = list(pool.map(chain, range(4)))
    assert all(serials == sorted(serials) for serials in chains)
    assert len(set().union(*chains)) == 80_000


@pytest.mark.skipif(getattr(sys.flags, "thread_inherit_context", 0), reason="threads inherit them")
def test_switches_belong_to_one_thread():
    x, made = Value(2.0), []
    with ac.no_grad(), ac.scope("mine"):
        thread = threading.Thread(target=lambda: made.append(x * x))
        thread.start()
        thread.join()
    assert (len(made[0].operands), made[0].scope) == (2, None)


FORK = """
import os, signal, threading
import autograd_core as ac

x = ac.Value(3.0)
busy = sum(x * x for _ in range(2000))
def spin():
    while True:
        busy.backward()
threading.Thread(target=spin, daemon=True).start()
for _ in range(10):
    if not os.fork():
        signal.alarm(20)
        os._exit(int(ac.grad(lambda x: x * x)(3.0)))
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_differentiate_while_its_parent_was():
    done = subprocess.run([sys.executable, "-c", FORK], capture_output=True, text=True)
    assert done.stdout.split() == ["6"] * 10, done.stderr


def test_no_grad_keeps_no_graph_and_nests():
    x = Value(3.0)
    with ac.no_grad():
        with ac.no_grad():
            pass
        constant = ac.dot([x], [x]) * x
    (constant * x).backward()
    assert (constant.operands, x.grad) == ((), 27)


def test_no_grad_decorates_and_ends_on_an_error():
    @ac.no_grad()
    def square(x):
        return x * x

    x = Value(3.0)
    assert square(x).operands == square(x).operands == ()
    with pytest.raises(TypeError):
        square(None)
    assert len((x * x).operands) == 2


def test_detach():
    x = Value(3.0)
    y = x.detach() * x
    y.backward()
    assert (y.data, x.grad) == (9, 3)


def test_scopes_nest_and_each_run_is_its_own():
    block = ac.scope("inner")
    with ac.scope("outer"):
        x = Value(1.0)
        with block:
            first = x + 1
        with block:
            second = x + 1
    assert (first.scope.name, first.scope.parent, x.scope.parent) == ("inner", x.scope, None)
    assert first.scope is not second.scope
    assert (x + 1).scope is None


def test_scoped_numbers_a_scope_for_each_item():
    x = Value(1.0)
    with ac.scope("outer"):
        results = ac.scoped("term", lambda k: x * k + 1, range(3))
        with pytest.raises(ZeroDivisionError):
            ac.scoped("broken", lambda k: 1 / k, range(3))
        outer = (x + 1).scope
    assert [(y.data, y.scope.name) for y in results] == [(k + 1, f"term {k}") for k in range(3)]
    assert all(y.scope is y.operands[0].scope and y.scope.parent is outer for y in results)
    assert (outer.name, (x + 1).scope) == ("outer", None)


def test_another_thread_may_close_a_generator_that_is_inside_a_scope():
    def values():
        with ac.scope("lazy"):
            yield Value(1.0)

    generator = values()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(next, generator).result().scope.name == "lazy"
    generator.close()
    assert Value(1.0).scope is None


def test_a_node_shows_its_op_operands_and_slopes():
    x = Value(3.0)
    y = 2 - x
    assert (y.op, y.slopes, y.operands[0], type(y.operands[0])) == ("-", (None, -1), 2, float)
    assert y.operands[1] is x
    assert (x.op, x.operands, x.slopes, x.rule) == ("", (), (), None)
    assert ac.maximum(x, y).slopes == (1, None)


def test_tape_lists_operands_first_in_the_order_they_ran():
    a, b = Value(2.0, "a"), Value(2.0, "b")
    late, _unused = b + 1, a - b
    y = a * a * late
    tape = ac.Tape(y)
    assert [value.label or value.op for value in tape] == ["a", "b", "+", "*", "*"]
    assert (tape.index(b), tape.count(b), Value(2.0) in tape) == (1, 1, False)
    assert tape[-1] is y
    y.backward()
    assert repr(tape).splitlines()[3].split() == ["v2", "+", "v1,", "1", "3", "4"]


def test_a_long_tape_prints_its_ends():
    y = sum(Value(i) for i in range(500))
    lines = repr(ac.Tape(y)).splitlines()
    assert (len(lines), lines[51]) == (102, "... 900 more")


def test_a_tape_can_be_printed_whatever_its_labels():
    assert rb"\ud800" in repr(ac.Tape(Value(1.0, "\ud800"))).encode()


def test_a_programs_backward_adds_to_the_gradient_that_is_there():
    w = Value(2.0)
    w.grad = 10
    ac.compile(lambda x: w * x, 1.0).backward([3.0])
    assert w.grad == 13


def test_tape_needs_a_value():
    with pytest.raises(TypeError, match=r"got float: 3\.0"):
        ac.Tape(3.0)
