"""The workings of `fit`: the loops that step, and what happens between epochs."""
