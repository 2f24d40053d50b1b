"""Time autograd-core beside its peers. Run `python -m benchmarks --help`."""

import sys

# Imports are part of some figures, and users have their bytecode cached.
sys.dont_write_bytecode = False
