"""The models of a first course, as a student spells them, beside JAX and PyTorch."""
