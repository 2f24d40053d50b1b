"""The gradient of a mean loss in some weights: here, or shard by shard on any executor."""

import os
import pickle
import sys
import threading
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from autograd_core import random
from autograd_core.arrays.bulk import get_data
from autograd_core.backward import deltas
from autograd_core.calculus.transforms import Function
from autograd_core.compiler.capture.origins import Origin, origin
from autograd_core.compiler.capture.reach import Reach
from autograd_core.compiler.program import Program, compile
from autograd_core.compiler.runtime import mean
from autograd_core.compiler.runtime.inputs import as_floats
from autograd_core.compiler.runtime.kernel import Floats
from autograd_core.value import Value

Job = tuple[Function, list[Value]]


class Ticket(NamedTuple):
    """Names a job, and the process that sent it."""

    job: bytes
    pid: int
    interpreter: bytes  # Two machines may have the same `pid`.


_PROCESS = os.urandom(16)
_sent: dict[Ticket, Job] = {}  # The jobs under way.
_received: dict[Ticket, Job] = {}  # On a worker, the latest job.
_pickling = threading.Lock()


def batch_gradient(
    program: Program, rows: Any, weights: Iterable[Value], *args: Any
) -> tuple[float, Floats]:
    """The mean of a program over rows, and its gradient in `weights`. Touches no `.grad`."""
    weights = _checked(weights)
    shares, count = program._shares(rows, args, "batch_gradient")
    values = [value for share in shares for value in share.values]
    gradient = np.concatenate([share.gradient for share in shares]) / count
    found = deltas(mean.handed_on(values, gradient), weights)
    return sum(share.loss for share in shares) / count, np.array(found)


def cluster_gradient(
    executor: Any, f: Function, shards: Iterable[Any], weights: Iterable[Value]
) -> tuple[float, Floats]:
    """`batch_gradient` of the function `f` over all the shards, each on one of the workers.

    `executor` has a `submit` like that of `concurrent.futures`. A shard is a table of rows, or
    whatever the executor turns into one, such as the future from Dask's `scatter`.
    """
    if isinstance(f, Program) or not callable(f):
        raise TypeError(f"pass the plain function, which each worker compiles; got {f!r:.60}")
    job, ticket = (f, _checked(weights)), Ticket(os.urandom(16), os.getpid(), _PROCESS)
    parcel, state = _packed(job), random.get_state()
    _sent[ticket] = job
    try:
        futures = [
            executor.submit(_work, ticket, parcel, shard, random.start_for(b"%d %d" % (state, i)))
            for i, shard in enumerate(shards)
        ]
        parts = [future.result() for future in futures]
    finally:
        del _sent[ticket]
    count = sum(rows for rows, _, _ in parts)
    if not count:
        raise ValueError("a mean needs at least one row")
    random.stream().position += sum(draws for _, _, draws in parts)
    total = np.sum([rows / count * means for rows, means, _ in parts], axis=0)
    return float(total[0]), total[1:]


def _checked(weights: Iterable[Value]) -> list[Value]:
    weights = list(weights)
    get_data(weights)  # Refuses anything but Values.
    return weights


def _packed(job: Job) -> bytes:
    """The job with the user's code by value, so that its module's variables travel with it."""
    import cloudpickle  # type: ignore[import-untyped]

    reach = Reach(job[0])
    for name in reach.variables.get(id(sys.modules), ({}, ()))[1]:
        if name in sys.modules and origin(name) is Origin.USER:
            raise ValueError(
                f"the function imports {name} while it runs, and would get each worker's own "
                "variables. Import it outside the function"
            )
    things = [*reach.things.values(), *[owner.thing for owner in reach.owners]]
    names = set(map(_module_of, things)) - {"__main__"}
    modules = [sys.modules.get(name) for name in names if origin(name) is Origin.USER]
    with _pickling:
        known = cloudpickle.list_registry_pickle_by_value()
        added = [
            module
            for module in modules
            if module and module.__name__ not in known
            if str(vars(module).get("__file__")).endswith(".py")
        ]
        try:
            for module in added:
                cloudpickle.register_pickle_by_value(module)
            return bytes(cloudpickle.dumps(job))
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)


def _module_of(thing: Any) -> str:
    if issubclass(type(thing), ModuleType):
        return str(thing.__name__)
    return str((thing if issubclass(type(thing), (type, FunctionType)) else type(thing)).__module__)


def _work(ticket: Ticket, parcel: bytes, shard: Any, start: int) -> tuple[int, Floats, int]:
    """How many rows a shard has, their mean loss followed by its gradient, and their draws."""
    # Unpickling a class where it came from would overwrite its attributes with their copies.
    at_home = (ticket.pid, ticket.interpreter) == (os.getpid(), _PROCESS)
    f, weights = _sent[ticket] if at_home else _unpacked(ticket, parcel)
    rows = as_floats(shard, "a shard")
    if not rows.ndim:
        raise ValueError("a shard must be a table of rows. np.array_split(rows, n) makes n of them")
    if not len(rows):
        return 0, np.zeros(1 + len(weights)), 0
    with random.aside(start) as own:
        means = np.append(*batch_gradient(compile(f, rows[0], cache=True), rows, weights))
    return len(rows), means, own.position - start


def _unpacked(ticket: Ticket, parcel: bytes) -> Job:
    with _pickling:
        if ticket not in _received:
            _received.clear()
            _received[ticket] = pickle.loads(parcel)
        return _received[ticket]
