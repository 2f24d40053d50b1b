"""Compiled against eager, on generated Python source with loops, tests, aliases and exceptions.

For a long run that prints each failing program, give a seed and a number of programs:

    GENERATED_SOURCE=7,5000 python -m pytest -s tests/compiler/test_generated_source.py
"""

import os
import re
import traceback
import warnings
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from itertools import count

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from source_programs import sources

import autograd_core as ac
from autograd_core.calculus.structure import map_values
from autograd_core.value import peek

SEED, PROGRAMS = map(int, os.environ.get("GENERATED_SOURCE", "0,20").split(","))
LONG_RUN = "GENERATED_SOURCE" in os.environ


def inputs(x):
    return ac.array([ac.Value(number) for number in x])


def eager(f, method, has_aux):
    """The eager counterpart of a program's method."""
    if method == "__call__":
        return lambda x, *data: map_values(peek, f(inputs(x), *data))
    if method == "value_and_grad":
        transformed = ac.value_and_grad(f, has_aux=has_aux)
    else:
        transformed = getattr(ac, method)((lambda *args: f(*args)[0]) if has_aux else f)
    return ac.no_grad()(transformed)  # Floats come back, though `f` may capture weights.


def columns(answer, lines):
    if isinstance(answer, (tuple, dict)):
        parts = answer.values() if isinstance(answer, dict) else answer
        return np.hstack([columns(part, lines) for part in parts])
    if isinstance(answer, list) and isinstance(answer[0], dict):  # The extras of each row.
        return np.vstack([columns(extras, 1) for extras in answer])
    return np.reshape(answer, (lines, -1))


def outcome(function, x, *arguments):
    """The answer with one line for each row of `x`, or the exception."""
    try:
        answer = function(x, *arguments)
    except Exception as error:
        return error
    return columns(answer, len(np.atleast_2d(x)))


def raised(outcome):
    return isinstance(outcome, Exception)


def agree(got, want, tolerance=1e-8):
    if raised(got) or raised(want):
        return type(got) is type(want)
    scale = np.abs(want).max(where=np.isfinite(want), initial=1)
    return got.shape == want.shape and np.allclose(got, want, 0, tolerance * scale, equal_nan=True)


def require(got, want, call):
    if not agree(got, want):
        cause = got if raised(got) else None
        raise AssertionError(f"{call} gave {got!r}, but eager mode gives {want!r}") from cause


def compare(native, reference, points, *arguments):
    """Hold a method to eager mode at each point, and then on them all as rows. Gives good rows."""
    name, rows, answers, errors = native.__name__, [], [], {}
    for x in points:
        got, want = outcome(native, x, *arguments), outcome(reference, x, *arguments)
        if not agree(got, want):
            # Scaling keeps ties and zeros. If it moves the eager answer, so may rounding.
            if agree(outcome(reference, (1 + 1e-14) * x, *arguments), want, 1e-10):
                require(got, want, f"{name} at {x.tolist()}")
        elif raised(want):
            errors[type(want)] = x
        else:
            rows.append(x)
            answers.append(want)
    if len(rows) > 1 and name not in ("jvp", "hvp"):
        got = outcome(native, np.array(rows), *arguments)
        require(got, np.vstack(answers), f"{name} on the rows {np.array(rows).tolist()}")
        for kind, x in errors.items():
            got = outcome(native, np.array([*rows, x]), *arguments)
            require(got, kind(), f"{name} on rows that end with {x.tolist()}")
    return rows


def compare_backward(program, f, weights, rows, *arguments):
    """The mean over the rows, and its gradient in the weights that `f` captured."""
    loss = ac.Value(0) + ac.mean([f(inputs(x), *arguments) for x in rows])
    loss.backward()
    want = np.append(ac.get_grad(weights), loss.data)
    ac.set_grad(weights, 0)
    mean = program.backward(rows, *arguments)
    require(np.append(ac.get_grad(weights), mean), want, f"backward on {rows.tolist()}")


def imported(text, path):
    path.write_text(text)
    spec = spec_from_file_location(path.stem, path)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def check(source, path, extra):
    """Test a program's gradient and one extra kind of call. Gives the program, if it has one."""
    module, points, data = imported(source.text, path), source.points, source.arguments
    f, has_aux = module.f, source.result == "extras"
    compiled, value = partial(ac.compile, f, has_aux=has_aux), eager(f, "__call__", has_aux)
    starts = [x for x in points if not raised(outcome(value, x, *data))]
    if not starts:
        got = outcome(lambda x: compiled(x, *data)(x, *data), points[0])
        require(got, outcome(value, points[0], *data), "compile")
        return None
    program = compiled(starts[0], *data)

    def hold(method, *arguments):
        return compare(getattr(program, method), eager(f, method, has_aux), *arguments)

    first_order = "jacobian" if source.result == "list" else "value_and_grad"
    rows = hold(first_order, points, *data)
    if hasattr(module, "WEIGHTS") and source.result == "number" and len(rows) > 1:
        compare_backward(program, f, module.WEIGHTS, np.array(rows[:5]), *data)
    elif extra == "other data":
        hold(first_order, points[:3], *source.other_arguments)
    elif extra == "__call__":
        hold(extra, points, *data)
    elif extra == "jvp" or source.result != "number":
        hold("jvp", points[3:], source.direction, *data)
    elif extra == "hvp" or points.shape[1] > 3:
        hold("hvp", points[3:], source.direction, *data)
    else:
        hold("hessian", points[3:], *data)
    return program


def captured_whole(program):
    return program is not None and not re.search("unrolled|guarded|eager", str(program))


EXTRAS = ["__call__", "other data", "jvp", "hessian", "hessian", "other data", "hvp"]


@pytest.mark.once
def test_generated_source_compiles_to_what_it_means(tmp_path):
    captured, failures, serials = [], [], count()

    @seed(SEED)
    @settings(
        max_examples=PROGRAMS,
        phases=[Phase.generate] if LONG_RUN else [Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
    )
    @given(sources())
    def run(source):
        extra = EXTRAS[len(source.text) % len(EXTRAS)]
        try:
            program = check(source, tmp_path / f"program_{next(serials)}.py", extra)
            captured.append(captured_whole(program))
        except Exception:
            if not LONG_RUN:
                raise
            failures.append(source)
            print(f"\n{source}\n{traceback.format_exc()}", flush=True)

    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ac.EagerWarning)
        run()
    assert len(failures) == 0
    print(f"{sum(captured)} of {len(captured)} programs were captured whole")
    assert sum(captured) > len(captured) / 2
