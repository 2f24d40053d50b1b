"""A one-block GPT of 4,192 weights in plain scalar code, written once for every engine."""

from itertools import islice, pairwise
from typing import Any

import numpy as np

from benchmarks.formulas import Scalars

TOKENS, CONTEXT, WIDTH, HEAD = 27, 16, 16, 4
SHAPES = [(TOKENS, WIDTH), (CONTEXT, WIDTH), *[(WIDTH, WIDTH)] * 4]
SHAPES += [(4 * WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (TOKENS, WIDTH)]
WEIGHTS = np.random.default_rng(0).normal(0, 0.08, sum(m * n for m, n in SHAPES)).tolist()
WORD = [0, 19, 3, 1, 12, 1, 18, 0]  # "scalar", between two marks.


def loss(weights: Scalars, ops: Any) -> Any:
    """The mean log loss of each next letter. `ops` has `exp`, `log`, `relu` and `number`."""
    stream = iter(weights)
    matrices = ([list(islice(stream, n)) for _ in range(m)] for m, n in SHAPES)
    letters, places, to_query, to_key, to_value, to_output, up, down, to_logits = matrices
    keys, values, losses = [], [], []
    for place, (letter, following) in enumerate(pairwise(WORD)):
        x = _add(letters[letter], places[place])
        normal = _normalized(x)
        query = _linear(to_query, normal)
        keys.append(_linear(to_key, normal))
        values.append(_linear(to_value, normal))
        mixed = []
        for start in range(0, WIDTH, HEAD):
            head = slice(start, start + HEAD)
            scores = _linear([key[head] for key in keys], query[head])
            shares = _softmax([score * HEAD**-0.5 for score in scores], ops)
            mixed += _linear(list(zip(*[value[head] for value in values], strict=True)), shares)
        x = _add(x, _linear(to_output, mixed))
        x = _add(x, _linear(down, list(map(ops.relu, _linear(up, _normalized(x))))))
        losses.append(-ops.log(_softmax(_linear(to_logits, x), ops)[following]))
    return sum(losses) / len(losses)


def _linear(matrix: Scalars, x: Scalars) -> list[Any]:
    return [sum(w * xi for w, xi in zip(row, x, strict=True)) for row in matrix]


def _add(x: Scalars, y: Scalars) -> list[Any]:
    return [xi + yi for xi, yi in zip(x, y, strict=True)]


def _normalized(x: Scalars) -> list[Any]:
    scale = (sum(xi * xi for xi in x) / len(x) + 1e-5) ** -0.5
    return [xi * scale for xi in x]


def _softmax(logits: Scalars, ops: Any) -> list[Any]:
    largest = max(map(ops.number, logits))
    powers = [ops.exp(z - largest) for z in logits]
    total = sum(powers)
    return [power / total for power in powers]
