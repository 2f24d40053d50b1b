"""A `Graph` as text, for people who work on the compiler."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from autograd_core.calculus.transforms import Function
from autograd_core.compiler.graph import GOING, TRIP, Graph, Kind, Loop, View
from autograd_core.compiler.passes.derive import Task, TaskMaker, gradient_task
from autograd_core.compiler.passes.lower import lower
from autograd_core.compiler.program import compile

_EFFECTS = {Kind.STORE, Kind.SCATTER, Kind.ACCUMULATE, Kind.DYADS}


def text(graph: Graph, results: Iterable[int] = ()) -> str:
    """A line for each node, and then the results. Constants stand where they are used."""
    names: dict[int, str] = {}
    lines = list(_lines(graph, names, (f"v{i}" for i in count())))
    return "\n".join([*lines, " ".join(["return", *(names[node] for node in results)])])


def stages(f: Function, x0: Any, *args: Any, task: TaskMaker = gradient_task) -> str:
    """A function as it is recorded, with its products found, differentiated, and lowered.

    A task's results end with the count of the guards that a row passes.
    """
    path = compile(f, x0, *args)._paths.all[0]
    recording, model = path.recording, path.kernels.model
    derived = task(model, False)
    texts = {"record": text(recording.graph, recording.outputs)}
    if Kind.PRODUCT in model.graph.kinds:
        texts["products"] = text(model.graph, model.outputs)
    texts |= {"derive": _of_task(derived), "lower": _of_task(lower(derived))}
    return "\n".join(f"{name}:\n  " + lines.replace("\n", "\n  ") for name, lines in texts.items())


def _of_task(task: Task) -> str:
    return text(task.graph, [*task.results, *task.sums.values()])


def _lines(graph: Graph, names: dict[int, str], fresh: Iterator[str]) -> Iterator[str]:
    """The lines of the nodes that have no name yet, each of which gets one."""
    for node, (kind, detail) in enumerate(zip(graph.kinds, graph.details, strict=True)):
        if node in names:
            continue
        operands = [names[operand] for operand in graph.operands[node]]
        if kind is Kind.CONSTANT:
            names[node] = repr(detail).removesuffix(".0")
        elif kind is Kind.ELEMENT:
            names[node] = f"{operands[0]}[{detail}]"
        elif kind is Kind.LOOP:
            names[node] = next(fresh)
            yield from _loop(names[node], detail, operands, fresh)
        else:
            words = [kind.name.lower() + _detail(detail), *operands]
            if len(operands) == 2 and not kind.name.isidentifier():
                words[:2] = words[1], words[0]
            line = " ".join(words)
            if kind not in _EFFECTS:
                names[node] = next(fresh)
                line = f"{names[node]} = {line}"
            yield line


def _detail(detail: Any) -> str:
    if isinstance(detail, View):
        return f"[{detail.rows}x{detail.columns} at {detail.offset}]"
    return "" if detail is None else f"[{_flat(detail)}]"


def _flat(name: Any) -> str:
    return ".".join(map(_flat, name)) if isinstance(name, tuple) else str(name)


def _loop(name: str, loop: Loop, operands: list[str], fresh: Iterator[str]) -> Iterator[str]:
    """The body calls a variable that never changes by the name of its operand."""
    firsts = [",".join(operands[span.start : span.stop]) for span in loop.spans]
    steady = firsts[GOING] == "1" and loop.body.number(loop.nexts[GOING]) == 1
    changing = loop.carried if steady else [GOING, *loop.carried]
    own = {i: next(fresh) for i in (TRIP, *changing)}
    names = {node: own.get(i, firsts[i]) for i, node in enumerate(loop.variables)}
    condition = "" if steady else f" and {own[GOING]}"
    yield f"{name} = loop while {own[TRIP]} < {firsts[TRIP]}{condition}:"
    for i in changing:
        yield f"  {own[i]} starts as {firsts[i]}, ends as {name}[{_span(loop, i)}]"
    yield from ("  " + line for line in _lines(loop.body, names, fresh))
    for i in changing:
        yield f"  next {own[i]} = {names[loop.nexts[i]]}"


def _span(loop: Loop, variable: int) -> str:
    span = loop.spans[variable]
    return f"{span.start}:{span.stop}" if len(span) > 1 else str(span.start)
