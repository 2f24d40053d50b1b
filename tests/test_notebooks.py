"""The course runs from top to bottom, and is committed in a state fit to read."""

import ast
import re
import sys
import tempfile
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat.v4 import new_code_cell, new_notebook

import autograd_core as ac
import nn

pytestmark = pytest.mark.once


def number(path):
    return path.name.partition("-")[0]


FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"), key=lambda path: int(number(path)))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)

PRELUDE = f"""
import sys, warnings, autograd_core
assert sys.prefix == {sys.prefix!r}
warnings.simplefilter("error", autograd_core.EagerWarning)
"""

# What the prose claims, checked in the notebook's own kernel after its last cell.
CLAIMS = {
    "1": "assert w.grad == 60 and abs(descend(5, 0.005, 25)[-1] - 2) < 1e-3",
    "2": "assert abs(error(weights).data - 0.291027774) < 1e-9"
    " and 'with 2 wrong' in ac.draw(t, grads='stored').description",
    "3": "assert gap < 1e-9 and xor.predict(corners).round().tolist() == gates['XOR']",
    "4": "assert min(accuracy(resumed), accuracy(reader)) > 0.96",
    "5": "assert [round(curvature(versions[k]).condition_number) for k in ('scaled', 'whitened')]"
    " == [470, 1]",
    "6": "assert right == 1 and (recall(cue) == pattern).all()",
    "7": "assert history.val_loss[-1] < rival.val_loss[-1] - 0.1 and len(new) > 20",
    "8": "assert np.allclose(fitted, truth, rtol=0.2) and valley(newton[-1]) < 1e-15",
    "9": "assert np.allclose(slopes, [3, 1], atol=0.03)"
    " and dropped.val_loss[-1] < plain.val_loss[-1] > min(plain.val_loss) + 0.02",
    "10": "assert np.allclose(errors, spread, rtol=0.1)"
    " and abs(ndtr(score(best, threshold)) - 0.9) < 1e-12",
}


def execute(cells):
    notebook = new_notebook(cells=[new_code_cell(PRELUDE), *cells])
    with tempfile.TemporaryDirectory() as sockets:
        kernel = AsyncKernelManager(
            # With no folders to search, the only kernel is the running interpreter's own.
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            # A TCP port can be taken by another process before the kernel binds it.
            transport="ipc",
            ip=f"{sockets}/kernel",
        )
        return NotebookClient(notebook, kernel, timeout=120).execute(cwd=FOLDER, cleanup_kc=True)


def code_cells(path):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def complaints(cells):
    """The errors, warnings and progress bars among the outputs."""
    outputs = (output for cell in cells for output in cell.outputs)
    return [out for out in outputs if out.output_type == "error" or out.get("name") == "stderr"]


def test_the_index_lists_every_notebook():
    listed = re.findall(r"\((\S+\.ipynb)\)", (FOLDER / "README.md").read_text("utf-8"))
    assert listed == [path.name for path in NOTEBOOKS]
    assert list(map(number, NOTEBOOKS)) == list(CLAIMS)


@each_notebook
def test_runs_and_bears_out_its_prose(path):
    executed = execute([*code_cells(path), new_code_cell(CLAIMS[number(path)])])
    assert not complaints(executed.cells[1:])


def test_falling_back_to_the_eager_engine_fails():
    cell = new_code_cell("autograd_core.compile(lambda x: x * x.grad, 1.0, strict=False)(2.0)")
    with pytest.raises(CellExecutionError, match="EagerWarning"):
        execute([cell])


@each_notebook
def test_is_committed_with_the_outputs_of_one_clean_run(path):
    cells = code_cells(path)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert not complaints(cells)
    assert not any("execution" in cell.metadata for cell in cells), "timestamps were recorded"
    assert path.stat().st_size < 400_000


@each_notebook
def test_uses_public_names_only(path):
    public = {"ac": [*ac.__all__, "random"], "nn": nn.__all__}
    for node in ast.walk(ast.parse("\n".join(cell.source for cell in code_cells(path)))):
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")
            if isinstance(node.value, ast.Name) and node.value.id in public:
                assert node.attr in public[node.value.id]
