"""Where Python means something that a loop or a choice in native code could easily miss.

PYTEST_DONT_REWRITE, since a function whose `assert` is rewritten no longer matches its source.
"""

import math
import operator

import numpy as np
import pytest
from agreement import agrees, assert_close, captured, fates, natively

import autograd_core as ac
from autograd_core.compiler.capture.symbolic import control
from autograd_core.compiler.printer import stages

XS = [0.5, -1.5, 3.0]
DATA = np.random.default_rng(0).uniform(0.1, 1, 20)


def aliased_list(x):
    a = b = [x]
    for d in DATA:
        if d * x > 0.3:
            b += [d * x]
    return sum(a) * len(a)


def aliased_array(x):
    a = b = ac.array([x, 2 * x])
    if x > 0:
        b += 1
    return a[0] * a[1]


def late_binding(x):
    def scaled():
        return k * x

    total = 0.0
    for k in range(30):  # noqa: B007
        total += scaled()
    k = 2 if x > 0 else -5
    return total + scaled()


def set_on_one_side(x):
    if x > 0:
        root = x.sqrt()
    return root if x > 0 else x


def for_else(x):
    for d in DATA:
        if d * x > 1:
            break
    else:
        return x * x
    return d * x


def loop_variable_afterwards(x):
    for i in range(3, 50, 2):
        if i * x > 10:
            break
    return i * x


def integer_arithmetic(x):
    return sum(x * ((7 - i) // 3 + (7 - i) % 4 + i % -3 + (-1) ** i + 3**i % 7) for i in range(30))


def negative_indices(x):
    return sum(x * i * DATA[i - 20] * DATA[-i] for i in range(20))


def plain_mathematics(x):
    return sum(x * math.sin(i * 0.1) + math.sqrt(i) * math.floor(i / 3) for i in range(40))


def asking_for_types(x):
    plain = [isinstance(d, float) and np.isscalar(d) and not hasattr(d, "exp") for d in DATA]
    return x * sum(plain)


def printing(x):
    seen = []
    for d in DATA:
        x = x * 0.9 + d
        print(f"{x:.2f}", end=seen.append(x))
    return x * len(seen)


def endless_if_taken(x):
    if x > 100:
        while x > 0:
            x = x * 1.0
    return x * x


@pytest.mark.parametrize(
    "f",
    [
        *[aliased_list, aliased_array, late_binding, set_on_one_side, for_else],
        *[loop_variable_afterwards, integer_arithmetic, negative_indices, plain_mathematics],
        *[asking_for_types, printing, endless_if_taken],
    ],
)
def test_it_is_captured_with_pythons_meaning(f):
    assert not [fate for fate in fates(captured(f, XS)) if fate.startswith(("unrolled", "guard"))]


def alias_of_either(x):
    a, b = [x], [2 * x]
    chosen = a if x > 0 else b
    chosen[0] = x * x
    return a[0] + 10 * b[0]


def closures_from_a_loop(x):
    late = [lambda: i * x for i in range(20)]  # noqa: B023
    return sum(f() for f in late)


def beyond_floats(x):
    state = 1
    for _ in range(40):
        state = (state * 6364136223846793 + 1) % 1000003
    return x * state


def a_value_as_a_key(x):
    y = -x
    return {x: 10.0, y: 20.0}.get(max(x, y), 0.0) * x + (min(x, y) in {x})


def power(x, n):
    return 1.0 if n < 1 else x * power(x, n - 1)


def recursion(x):
    return power(x, x * x)


def catching(x):
    for i in range(20):
        try:
            x = x + 1 / (i - 3)
        except ZeroDivisionError:
            x = x * 2
    return x


@pytest.mark.parametrize(
    "f",
    [alias_of_either, closures_from_a_loop, beyond_floats, a_value_as_a_key, recursion, catching],
)
def test_what_is_not_captured_is_still_right(f):
    agrees(f, XS)


def test_giving_up_one_loop_keeps_the_other_captures():
    def f(x):
        old, new = [x, 2 * x], [0.0, 0.0]
        for _ in range(21):
            new[0], new[1] = old[1] * 0.9, old[0] if x > 0 else -old[0]
            old, new = new, old
        return old[0] * old[1]

    assert "a choice" in fates(captured(f, XS))


def test_a_name_that_is_not_set_raises():
    def f(x):
        if x > 0:
            y = x * x
        return y

    with pytest.raises(UnboundLocalError):
        captured(f, [1.0, 2.0])(-1.0)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda d: 1 / d, ZeroDivisionError),
        (lambda d: 1 % d, ZeroDivisionError),
        (lambda d: d**-1, ZeroDivisionError),
        (lambda d: math.log(d), ValueError),
        (lambda d: math.exp(800 - 800 * d), OverflowError),
        (lambda d: DATA[int(20 * d) - 21], IndexError),
    ],
)
def test_plain_numbers_raise_as_python_does(function, error):
    def f(x, data):
        return sum(x * function(d) for d in data)

    program, want = ac.compile(f, 1.0, [0.5, 1.0]), f(1.0, [1.0, 0.5, 0.25])
    with natively():
        assert_close(program(1.0, [1.0, 0.5, 0.25]), want)
    with pytest.raises(error):
        program(1.0, [1.0, 0.0, 1.0])


def test_max_keeps_the_first_at_a_tie_and_at_nan():
    program = ac.compile(lambda v: max(v[0], v[1]), [1.0, 2.0])
    with natively():
        value, gradient = program.value_and_grad([[1, 1], [math.nan, 1], [1, math.nan], [1, 2]])
    np.testing.assert_array_equal(value, [1, math.nan, 1, 2])
    assert gradient.tolist() == [[1, 0], [1, 0], [1, 0], [0, 1]]


def test_the_side_not_taken_has_no_effect():
    seen = []

    def f(x):
        if x > 5:
            seen.append("large")
            return x * [][0]
        return x * x

    assert ac.compile(f, 1.0).grad([1.0, 2.0]).tolist() == [2, 4]
    assert not seen


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def for_ever(x):
    return for_ever(x + 1)


@pytest.mark.parametrize("side", [lambda x: fibonacci(60), for_ever], ids=["costly", "endless"])
def test_the_side_not_taken_need_not_be_finished(side, monkeypatch):
    monkeypatch.setattr(control, "_MOST_IDLE", 1000)
    captured(lambda x: side(x) if x < 0 else x * x, [1.0, 2.0])


def test_plain_recursion_is_left_to_python(deadline):
    def f(x):
        count = fibonacci(28)  # Interpreted to the end, this would outlast the deadline.
        return x * count if x > 0 else x

    assert fates(captured(f, [1.0, -1.0])) == ["a choice"]


def gives_up(a):
    x, steps = a + 3, 0
    while abs(x * x - a) > 1e-12:
        x, steps = (x + a / x) / 2, steps + 1
        if steps > 50:
            raise RuntimeError("no convergence")
    return x


def counts_down(n):
    if n < 0:
        raise RuntimeError("negative")
    y = n
    while n != 0:
        y, n = y * 0.5, n - 1
    return y


def runs_off_the_end(x):
    i, total = 0, 0.0
    while total < x * x * (2 - x) ** 2 * 9 + 1:
        i, total = i + 1, total + DATA[i]
    return total * x


def fails_on_an_earlier_trip(x):
    for i in range(20):
        if i == 0 and x < 0:
            raise RuntimeError("negative")
        n = x.floor()
        while n != 0:
            n -= 1
    return x + n


def fails_earlier_in_the_trip(x):
    for _ in range(20):
        assert x > 0
        n = x.floor()
        while n != 0:
            n -= 1
    return x + n


def fails_before_a_vast_range(x):
    assert x > 0
    for _ in range(10**12):
        x = x * 0.5
        if 0 < x < 1e-3:
            break
    return x


def fails_in_a_vast_range(x):
    for _ in range(10**12):
        assert x > 0
        x = x * 0.5
        if 0 < x < 1e-3:
            break
    return x


@pytest.mark.parametrize(
    "f",
    [
        *[gives_up, counts_down, runs_off_the_end, fails_on_an_earlier_trip],
        *[fails_earlier_in_the_trip, fails_before_a_vast_range, fails_in_a_vast_range],
    ],
)
@pytest.mark.filterwarnings("ignore::autograd_core.EagerWarning")  # A vast range may cost much.
def test_a_row_that_raises_does_not_loop_for_ever(f, deadline):
    with pytest.raises((RuntimeError, IndexError, AssertionError)) as eager:
        f(ac.Value(-1.0))
    program = captured(f, [2.0])
    assert "a loop" in fates(program)
    for x in -1.0, [2.0, -1.0]:
        with pytest.raises(eager.type):
            program.grad(x)


def test_a_row_on_another_path_does_not_loop_for_ever(deadline):
    def walk(x):
        move, place = operator.add if x > 0 else operator.sub, 0 * x
        while abs(place - x) > 0.5:
            place = move(place, 1)
        return place * x

    assert ac.compile(walk, 3.0)([3.0, -4.0]).tolist() == [9, 16]


def test_a_loop_over_weights_stays_a_matrix_product():
    weights = [[ac.Value(0.01 * (i - j)) for j in range(20)] for i in range(20)]

    def f(x):
        out = []
        for i in range(20):
            total = 0.0
            for j in range(20):
                total += weights[i][j] * x[j]
            out.append(total.tanh())
        return sum(out)

    captured(f, [DATA])
    assert "product[20x20" in stages(f, DATA)


def largest_rise(x, data):
    previous = best = None
    for d in data:
        level = x[0] * d + x[1] * d * d
        if previous is not None and (best is None or level - previous > best):
            best = level - previous
        previous = level
    return x[0] if best is None else best


def test_a_variable_may_start_as_none():
    rows, data = np.random.default_rng(0).normal(size=(5, 2)), np.sin(np.arange(30.0))
    program = captured(largest_rise, rows, data)
    with natively():
        assert program([2.0, 3.0], data[:1]) == 2


def half_defined(x):
    y = x * x if x > 0 else 0.0
    if x > 1:
        y = None
    return y + 1


def test_none_is_not_taken_for_a_number():
    program = ac.compile(half_defined, 0.5)
    assert program(0.5) == 1.25
    with pytest.raises(TypeError, match="NoneType"):
        program(2.0)
