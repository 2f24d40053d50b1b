"""Pictures of a computation: `draw` shows its graph, and `explain` steps through it.

    trace -> folding -> drawing -> picture -> layout        formula -> notation

`graphs` and `explorer` put these together. `Picture` and `style` also serve diagrams made
elsewhere, such as `nn.draw`.
"""

from autograd_core.pictures import style
from autograd_core.pictures.explorer import Explanation, explain
from autograd_core.pictures.graphs import draw
from autograd_core.pictures.homework import check_grads
from autograd_core.pictures.layout import LayoutError, load_graphviz
from autograd_core.pictures.picture import Picture

__all__ = [
    "Explanation",
    "LayoutError",
    "Picture",
    "check_grads",
    "draw",
    "explain",
    "load_graphviz",
    "style",
]
