"""Samples as flat rows, which is how compiled code takes them, even if their lengths differ."""

from __future__ import annotations  # Or `Rows` would load the compiler, for `ac.Padding`.

import math
from typing import Any, NamedTuple

import numpy as np

import autograd_core as ac
from nn.support.columns import Names, table_by_name
from nn.support.data import Array, Shape, table


class Rows(NamedTuple):
    """A flat row for each sample, and the samples' shape or, if their lengths differ, padding."""

    table: Array
    form: Shape | ac.Padding

    @classmethod
    def read(cls, data: Any, role: str, known: Names, title: str = "", room: int = 0) -> Rows:
        """Checked data. With `room`, it is padded to at least that length even if it is even."""
        if room or _differ_in_length(data):
            rows, padding = ac.Padding.table(data, title or role, room)
            table(rows[:, :-1].reshape(len(rows), -1, *padding.step), title or role)
            return cls(rows, padding)
        array = table_by_name(data, role, known, title)
        return cls(array.reshape(len(array), -1), array.shape[1:])

    @property
    def shape(self) -> Shape:
        """That of all the samples together, with any padding."""
        form = self.form
        return len(self.table), *(
            (form.longest, *form.step) if isinstance(form, ac.Padding) else form
        )

    @property
    def room(self) -> int:
        """The length to which the samples are padded, or 0."""
        return self.form.longest if isinstance(self.form, ac.Padding) else 0

    def samples(self) -> Any:
        """A copy of the samples: one array, or a list of them if they differ in length."""
        if isinstance(self.form, ac.Padding):
            return [self.form.sequence(row) for row in self.table.copy()]
        return self.table.reshape(self.shape).copy()


def sample(row: Any, form: Shape | ac.Padding) -> Any:
    """A flat row as the sample that it was: a bare item where that had no axes."""
    if isinstance(form, ac.Padding):
        return form.sequence(row)
    return row.reshape(form) if form else row[0]


def are_alike(a: Shape | ac.Padding, b: Shape | ac.Padding) -> bool:
    """Whether samples of two forms could be of one kind."""
    if isinstance(a, ac.Padding) or isinstance(b, ac.Padding):
        return _step(a) == _step(b)
    return a == b or math.prod(a) == math.prod(b) == 1


def _step(form: Shape | ac.Padding) -> Shape | None:
    return form.step if isinstance(form, ac.Padding) else form[1:] if form else None


def _differ_in_length(data: Any) -> bool:
    objects = getattr(data, "dtype", None) == np.dtype(object) and data.ndim == 1
    if not (objects or isinstance(data, (list, tuple))):
        return False
    try:
        return len(set(map(len, data))) > 1 and not any(isinstance(x, (str, bytes)) for x in data)
    except TypeError:  # Some are bare numbers.
        return False
