"""`explain`: a debugger for gradients, as one page and as a table.

    naming, working, layers -> walk -> table | page -> script/

Python finds the formulas and the order of the steps. The page's script only multiplies and adds
the numbers that it is given, and writes out the one step that is in view.
"""

from autograd_core.pictures.explorer.explanation import Explanation, explain

__all__ = ["Explanation", "explain"]
