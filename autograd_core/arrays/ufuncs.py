"""Which op stands in for which of NumPy's and SciPy's ufuncs."""

from autograd_core import ops
from autograd_core.arrays.protocols import UFUNCS
from autograd_core.op import TABLE

UFUNCS |= {op.ufunc.__name__: op for op in TABLE.values() if op.ufunc is not None}
UFUNCS |= {"maximum": ops.maximum, "minimum": ops.minimum, "fabs": ops.absolute}
UFUNCS |= {"logaddexp": ops.logsumexp, "expit": ops.sigmoid, "isnan": lambda x: x != x}
