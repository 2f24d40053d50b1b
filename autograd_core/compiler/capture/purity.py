"""Make sure that a recording can stand for every later call, and say what to watch for that.

The function runs twice. What only the first run writes is a cache. What the second writes too is
state, unless a third shows that nothing reads it: a log, a tally of calls, a result kept to plot.
One run is enough for a stock model, which has none of the user's code and writes nothing.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from autograd_core import random
from autograd_core.arrays.bulk import get_data, get_grad, set_data, set_grad
from autograd_core.compiler.capture import chance
from autograd_core.compiler.capture.containers import is_iterator
from autograd_core.compiler.capture.origins import is_alone
from autograd_core.compiler.capture.reach import Reach
from autograd_core.compiler.capture.record import Recording
from autograd_core.compiler.capture.snapshots import WHOLE, Snapshot
from autograd_core.compiler.capture.watch import Watch
from autograd_core.compiler.errors import ReplayError
from autograd_core.op import as_float
from autograd_core.tape import ancestors
from autograd_core.value import Value, now

Changes = dict[Hashable, tuple[str, object]]

# Code that names none of these cannot write to a Value.
_WRITES_VALUES = {"data", "grad", "backward", "step", "zero_grad", "update", "set_data", "set_grad"}
_LONGEST_COPY = 100_000  # Comparing more numbers would take longer than an eager call.


def repeatable(
    f: object, run: Callable[[], Recording], earlier: Watch | None = None, invisible: bool = False
) -> tuple[Recording, Watch]:
    """The recording that `run` makes of `f`, if every call would do the same, and what to watch.

    `earlier` is the watch of the paths recorded so far, and the new one replaces it. If this
    raises, all that the runs wrote or drew has been put back. `invisible` is as for `compile`.
    """
    return steady(f, run, _require_same_path, earlier, _remembers_input, invisible)


def _require_same_path(earlier: Recording, later: Recording) -> None:
    guard = earlier.parting(later)
    if guard is not None:
        raise ReplayError(f"the test at {later.guards[guard].line} varies for the same input")


def _remembers_input(earlier: Recording, later: Recording) -> bool:
    given = {value.serial for value in earlier.given}
    return any(value.serial in given for value in ancestors(later.captured))


def steady[T](
    f: object,
    run: Callable[[], T],
    require_same: Callable[[T, T], None],
    earlier: Watch | None = None,
    remembers: Callable[[T, T], bool] = lambda first, second: False,
    invisible: bool = False,
) -> tuple[T, Watch]:
    """`repeatable`, for any kind of result. `require_same` raises `ReplayError` if two differ.

    `remembers` says whether the second run used what the first made of its input.
    """
    before = Watch(f)
    for name in before.reach.iterators & before.reach.near_next:
        _refuse_state(name)  # There is no putting an item back, so this is said without a run.
    if invisible:
        return _unnoticed(run, require_same, before)
    undo = _undoing(before)
    try:
        result, watch = _steady(f, run, require_same, remembers, before, earlier or Watch(None))
    except BaseException:
        undo()
        raise
    watch.settle(lasting=not watch.unread and _is_plain(watch))
    return result, watch


def _unnoticed[T](
    run: Callable[[], T], require_same: Callable[[T, T], None], watch: Watch
) -> tuple[T, Watch]:
    """`steady`, for a function that writes nothing at all."""
    alone = is_alone()
    if not _is_plain(watch):
        raise ReplayError("the function prints, or reads what cannot be watched at little cost")
    if watch.reach.has_user_code and not alone:
        raise ReplayError("to undo what the function may write would undo other threads' work too")
    undo = _undoing(watch)
    try:
        with _refusing_chance(watch.reach):
            first = run()
            result = first if _is_known(watch) else run()
        if watch.changes():
            raise ReplayError("the function writes to something outside it")
        if result is not first:
            require_same(first, result)
    except BaseException:
        if alone:
            undo()
        raise
    watch.settle(lasting=True)
    return result, watch


def _steady[T](
    f: object,
    run: Callable[[], T],
    require_same: Callable[[T, T], None],
    remembers: Callable[[T, T], bool],
    before: Watch,
    earlier: Watch,
) -> tuple[T, Watch]:
    start, first, middle = now(), run(), now()
    filled = {place: x for place, x in before.changes().items() if place not in earlier.unread}
    watch = Watch(f) if filled or earlier.unread else before
    if watch is before and _is_known(before):
        result = first
    else:
        with _refusing_chance(watch.reach):
            result = run()
    written = watch.changes()
    if filled:  # The other paths may read what this one has written, or write it back.
        for other, known in earlier.runs:
            _blaming(filled, require_same, known, other())
        written = watch.changes() | written
    if written:
        watch = Watch(f)
    made = filled and _made_values(watch.reach, start, middle, filled, written)
    if made and not remembers(first, result):
        # To the first run they were constants, and to the second they are weights.
        first, result = result, run()
        watch = Watch(f) if written else watch
    if result is not first:
        _blaming(written or filled, require_same, first, result)

    watch.runs, watch.unread = [*earlier.runs, (run, result)], {*earlier.unread, *written}
    if earlier.runs:
        watch.exemptible = earlier.exempted
    if watch.unread:
        for again, _ in watch.runs[-1:] if watch.unread == earlier.unread else watch.runs:
            _require_unread(watch, again)
    return result, watch


def _made_values(reach: Reach, start: int, stop: int, filled: Changes, written: Changes) -> bool:
    """Whether the first run made `Value`s that stay, and overwrote no number to keep them."""
    once = [held for place, (_, held) in filled.items() if place not in written]
    numbers = [x for x in once if isinstance(x, Value) or as_float(x) is not None]
    if not once or not all(isinstance(x, bool) for x in numbers):
        return False
    return any(start <= value.serial < stop for value in reach.values())


def _blaming[T](changes: Changes, require_same: Callable[[T, T], None], a: T, b: T) -> None:
    try:
        require_same(a, b)
    except ReplayError:
        if changes:
            _refuse_state("`, `".join(list(dict.fromkeys(x for x, _ in changes.values()))[:3]))
        raise


def _refuse_state(name: str) -> NoReturn:
    raise ReplayError(
        f"the function updates `{name}` and reads it back, and a recording would drop the "
        "updates. Keep that state outside the function, and pass it in"
    ) from None


def _suspect(reach: Reach) -> bool:
    return chance.may_consult_the_world(reach.modules, reach.names)


def _is_plain(watch: Watch) -> bool:
    """Whether the function shows nothing, and a watch that is cheap to keep sees all it reads."""
    reach = watch.reach
    closed = chance.keeps_to_itself(reach.modules | reach.closed, reach.user_names)
    return closed and watch.copied() <= _LONGEST_COPY


def _is_known(watch: Watch) -> bool:
    """Whether all the code is that of libraries in which a second run could find nothing new."""
    reach = watch.reach
    hidden = reach.patched or "numpy" in reach.closed  # A ufunc can wrap the user's code.
    unknown = reach.has_user_code or reach.generators or hidden or _suspect(reach)
    return not unknown and _is_plain(watch)


@contextmanager
def _refusing_chance(reach: Reach) -> Iterator[None]:
    with chance.noticing(reach.generators, _suspect(reach), reach.user_names) as deeds:
        yield
    for deed in deeds:
        advice = "Draw from ac.random, which replays, or do" if deed.startswith("draws") else "Do"
        raise ReplayError(
            f"the function {deed}, and a recording would repeat that one outcome for ever. "
            f"{advice} that outside it, and pass the numbers in"
        )


@contextmanager
def traceless(f: object) -> Iterator[None]:
    """Undo, after the block, all that calls of `f` in it have written or drawn."""
    watch = Watch(f)
    undo, spares = _undoing(watch), _split_iterators(watch)
    try:
        with random.aside(random.stream().position):
            yield
    finally:
        undo()
        for snapshot, key, spare in spares:
            snapshot.put(key, spare)


def _split_iterators(watch: Watch) -> list[tuple[Snapshot, Any, object]]:
    """Iterators cannot go back, so swap each for half of a `tee`. Returns the other halves."""
    reach = watch.reach
    if "send" in reach.user_names:
        return []
    pairs = {
        id(thing): itertools.tee(thing)
        for name, thing in reach.containers
        if name in reach.near_next and is_iterator(thing) and id(thing) not in reach.pinned
    }
    spares: list[tuple[Snapshot, Any, object]] = []
    for snapshot in watch.snapshots if pairs else ():
        for key, held in snapshot.held():
            if id(held) in pairs:
                snapshot.put(key, pairs[id(held)][0])
                spares.append((snapshot, key, pairs[id(held)][1]))
    return spares


def _undoing(watch: Watch) -> Callable[[], None]:
    generators = chance.Generators(watch.reach.generators, _suspect(watch.reach))
    values = [] if _WRITES_VALUES.isdisjoint(watch.reach.user_names) else watch.reach.values()
    data, grad = get_data(values), get_grad(values)

    def undo() -> None:
        watch.restore()
        generators.rewind()
        set_data(values, data)
        set_grad(values, grad)

    return undo


def _require_unread(watch: Watch, run: Callable[[], object]) -> None:
    """Run with a tripwire in each `unread` place, and instead of each growing container."""
    growing = {
        id(snapshot.subject): snapshot.describe(WHOLE)
        for snapshot in watch.snapshots
        if snapshot.place(WHOLE) in watch.unread
    }
    for pinned in growing.keys() & watch.reach.pinned:
        _refuse_state(growing[pinned])
    tripped: list[str] = []
    names = list(growing.values())
    try:
        for snapshot in watch.snapshots:
            for key, held in snapshot.held():
                if id(held) in growing or snapshot.place(key) in watch.unread:
                    names.append(snapshot.describe(key))
                    snapshot.put(key, _Tripwire(names[-1], type(held), tripped))
        run()
    except _Tripped, Exception:
        tripped += names  # Code in C may reject a tripwire without touching it.
    finally:
        watch.restore()
    if tripped:
        _refuse_state(tripped[0])


class _Tripped(BaseException):
    """Not an `Exception`, so that the user's handlers let it pass."""


class _Tripwire:
    """Stands in for something that is said to be only counted up or added to."""

    _name: str
    _kind: type
    _tripped: list[str]

    def __init__(self, name: str, kind: type, tripped: list[str]) -> None:
        vars(self).update(_name=name, _kind=kind, _tripped=tripped)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:  # For `isinstance`, which must lead where it would have led.
        return self._kind

    def _trip(self, *_: object) -> Any:
        self._tripped.append(self._name)
        raise _Tripped

    def _take(self, *_: object) -> None:
        pass

    def __add__(self, other: object) -> Any:
        return self if type(other) in (int, list, tuple) else self._trip()

    __radd__ = __sub__ = __add__
    append = appendleft = extend = add = __setitem__ = _take
    __getattr__ = __setattr__ = __bool__ = __eq__ = __ne__ = __hash__ = _trip
    __repr__ = __str__ = __format__ = __len__ = __iter__ = __getitem__ = _trip
    __float__ = __index__ = __mul__ = __rmul__ = __lt__ = __gt__ = __mod__ = _trip
