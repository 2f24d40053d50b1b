"""pandas' labels: columns are matched by name, and rows must not be out of step."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from nn.support.data import Array, table
from nn.support.parts import Holder

Names = Mapping[str, list[str]]
"""The names of the columns that a model was fitted on, under "X" and "y"."""


def known_to(model: Any) -> Names:
    """The names that a model was fitted on, if any."""
    return getattr(model, "_columns", {}) if isinstance(model, Holder) else {}


def remember(model: Any, names: Names) -> None:
    """Have a module match columns to these names from now on."""
    if isinstance(model, Holder) and names != known_to(model):
        vars(model)["_columns"] = dict(names)


@contextmanager
def learning(model: Any, names: Names, learnt: Callable[[], bool]) -> Iterator[None]:
    """`remember` the names for a fit, and afterwards too if it has `learnt` anything."""
    before = known_to(model)
    remember(model, names)
    try:
        yield
    finally:
        if not learnt():
            remember(model, before)


def updated(known: Names, X: Any, y: Any) -> Names:
    """The known names, and those of the data's columns where they are new."""
    names = dict(known)
    for role, data in ("X", X), ("y", y):
        given = list(map(str, getattr(data, "columns", ())))
        if given and (role not in known or not _keeps(given, known[role])):
            names[role] = given
    return names


def _keeps(given: list[str], known: list[str]) -> bool:
    return Counter(given) == Counter(known) or _numbered(given)


def _numbered(names: list[str]) -> bool:
    """Whether these are the numbers that pandas gives to columns without names."""
    return names == [*map(str, range(len(names)))]


def table_by_name(data: Any, role: str, known: Names, title: str = "") -> Array:
    """`data` as a table, with its columns in the order that is known for its role."""
    floats = table(data, title or role)
    if role not in known or not hasattr(data, "columns"):
        return floats
    order = _order(list(map(str, data.columns)), known[role], title or role, role == "X")
    return floats if order is None else floats.take(order, axis=1)


def sample_by_name(x: Any, known: Names) -> Any:
    """One row of a DataFrame in the known order. Anything else stays as it is."""
    if "X" not in known or not hasattr(x, "iloc") or x.ndim != 1:
        return x
    order = _order(list(map(str, x.index)), known["X"], "the sample", True)
    return x if order is None else x.iloc[order]


def _order(given: list[str], known: list[str], title: str, strict: bool) -> list[int] | None:
    """Where each known column is among those given, or None to go by position."""
    if given == known:
        return None
    places = {name: i for i, name in enumerate(given)}
    if Counter(given) == Counter(known):
        if len(places) == len(given):
            return [places[name] for name in known]
        raise ValueError(f"{title} has its columns in another order, and some share a name")
    if not strict or _numbered(given) or _numbered(known):
        return None
    missing, extra = Counter(known) - Counter(given), Counter(given) - Counter(known)
    raise ValueError(
        f"{title} has other columns than the model was fitted on: it lacks {[*missing]!r:.200} and "
        f"adds {[*extra]!r:.200}. To match columns by position, pass its .to_numpy()"
    )
