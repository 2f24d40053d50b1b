"""A model as named tensors, in memory and in files."""
