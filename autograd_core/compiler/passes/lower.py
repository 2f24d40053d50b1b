"""Reduce a task to the ops that a machine has, computing nothing twice and nothing needlessly."""

from dataclasses import replace

from autograd_core.compiler.passes.adjoints import Outer
from autograd_core.compiler.passes.derive import Task
from autograd_core.compiler.passes.machine import MachineGraph
from autograd_core.compiler.passes.prune import prune


def lower(task: Task) -> Task:
    """The same task on a `MachineGraph`."""
    vectors = [node for outer in task.outers for node in (*outer.left, *outer.right)]
    new = MachineGraph()
    copies = prune(task.graph, new, [*task.results, *task.sums.values(), *vectors])
    return replace(
        task,
        graph=new,
        results=[copies[node] for node in task.results],
        sums={place: copies[node] for place, node in task.sums.items()},
        outers=[
            Outer(view, [copies[node] for node in left], [copies[node] for node in right])
            for view, left, right in task.outers
        ],
    )
