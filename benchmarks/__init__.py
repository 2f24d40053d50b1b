"""Time autograd-core beside its peers. Run `python -m benchmarks --help`."""
