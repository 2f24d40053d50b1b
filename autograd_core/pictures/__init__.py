"""Pictures of a computation: `draw` shows its graph, and `explain` steps through it.

    trace -> folding -> drawing -> picture -> layout        formula -> steps -> stepper

`Picture` and `style` also serve diagrams made elsewhere, such as `nn.draw`.
"""

from autograd_core.pictures import style
from autograd_core.pictures.drawing import draw
from autograd_core.pictures.layout import LayoutError
from autograd_core.pictures.picture import Picture
from autograd_core.pictures.stepper import Explanation, explain

__all__ = ["Explanation", "LayoutError", "Picture", "draw", "explain", "style"]
