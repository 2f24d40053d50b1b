"""Capture a loop of the library's own, whose state is numbers in tuples, such as `root`'s."""

from collections.abc import Callable
from typing import Any

from autograd_core.compiler.capture.symbolic import forms, numbers
from autograd_core.compiler.capture.symbolic.control import Control
from autograd_core.value import Value

State = tuple[Any, ...]


def repeat(
    control: Control, going: Callable[..., Any], advance: Callable[..., State], state: State
) -> State:
    """`while going(*state): state = advance(*state)`, as one loop or else with guards."""
    heap, site = control.heap, frozenset([control.recorder.line()])
    origins, current, more = frozenset([site]), heap.cell(), heap.cell()

    def enter(state: State) -> None:
        scalars = [
            x if isinstance(x, Value) else Value(x) for x in forms.leaves(state, heap, origins)[1]
        ]
        heap.set(current, forms.refilled(state, iter(scalars), heap, origins))
        heap.set(more, numbers.as_bool(going(*current.cell_contents), origins))

    def trip(_: Any) -> None:
        enter(advance(*current.cell_contents))

    enter(state)
    # No gradient passes through a search, so it is no obstacle to one that the function takes.
    flat, control.flat = control.flat, 0
    try:
        # Without the interpreter, nothing would see what the user's code does in a trip.
        captured = control.plan.native is None and control.loop(site, None, trip, more)
    finally:
        control.flat = flat
    if not captured:
        control.repeat(site, trip, more)
    return current.cell_contents  # type: ignore[no-any-return]
