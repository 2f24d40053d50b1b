"""Stage 1: run a function, write down what it does as a `Graph`, and watch what it read."""
