"""`Bundle`: a layer's neurons, found to be alike by a few passes and not one by one."""

from typing import Any, NamedTuple, Self

from autograd_core import Value
from nn.functions import STOCK

_PLAIN = [{bool}, {int}, {float}, {str}, {type(None)}]
_LONG = 200


class Bundle(NamedTuple):
    """Objects that differ only in their weights: for each such attribute, what each has there.

    That is a `Value`, or a list that starts with one. Whether they all are leaves is left to check.
    """

    columns: dict[str, list[Any]]

    @classmethod
    def of(cls, items: list[Any]) -> Self | None:
        """The bundle, if the items make one."""
        if len(set(map(type, items))) > 1:
            return None
        states: list[Any] = list(map(vars, items))
        keys, columns = list(states[0]), {}
        if not all(map(keys.__eq__, map(list, states))):
            return None
        for key in keys:
            column = [state[key] for state in states]
            kinds = set(map(type, column))
            lists = kinds == {list} and all(column)
            if ({type(weights[0]) for weights in column} if lists else kinds) == {Value}:
                columns[key] = column
                continue
            inert = kinds in _PLAIN or STOCK.issuperset(map(id, column))
            if not inert or column.count(column[0]) < len(items):
                return None
        return cls(columns) if columns else None

    def lists(self) -> list[list[Any]]:
        """The weights of each object in turn. Long lists stay apart, as joining visits each."""
        found: list[list[Any]] = [[]]
        for held in zip(*self.columns.values(), strict=True):
            for thing in held:
                if type(thing) is not list:
                    found[-1].append(thing)
                elif len(thing) < _LONG:
                    found[-1] += thing
                else:
                    found += thing, []
        return found
