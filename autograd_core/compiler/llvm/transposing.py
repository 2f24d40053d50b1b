"""Write the shuffles that move numbers from along a vector to across several."""

from collections.abc import Sequence

from autograd_core import ops
from autograd_core.compiler.llvm.ir import Function, Int
from autograd_core.compiler.llvm.lanes import Lanes


def transpose(f: Function, lines: Sequence[str], length: Int, out: str, pitch: int) -> None:
    """`out[j * pitch + i] = lines[i][j]`, for `length` j. The lines must fill whole vectors.

    It writes j up to the end of a vector. It reads as far only if `length` is a register.
    """
    lanes = Lanes(f, min(len(lines), f.module.target.width))

    def squares(start: Int, mask: str | None = None) -> None:
        corner = f.at(out, f.mul(start, pitch))
        for first in range(0, len(lines), lanes.width):
            sources = [f.at(line, start) for line in lines[first : first + lanes.width]]
            square = [lanes.load_first(x, mask) if mask else lanes.load(x) for x in sources]
            for j, vector in enumerate(_transposed(lanes, square)):
                lanes.store(vector, corner, j * pitch + first)

    extra = length % lanes.width if isinstance(length, int) else 0
    whole = f.add(length, -extra)
    with f.loop(whole, step=lanes.width) as loop:
        squares(loop.index)
    if extra:
        squares(whole, lanes.first(extra))


def sums_of(lanes: Lanes, vectors: list[str]) -> str:
    """The sum of each vector's lanes, side by side."""
    span = 1
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [lanes.apply(ops.add, *_exchanged(lanes, a, b, span)) for a, b in pairs]
        span *= 2
    return vectors[0]


def _transposed(lanes: Lanes, square: list[str]) -> list[str]:
    square, span = square.copy(), 1
    while span < lanes.width:  # Exchange ever larger off-diagonal blocks.
        for i in range(lanes.width):
            if not i & span:
                square[i], square[i + span] = _exchanged(lanes, square[i], square[i + span], span)
        span *= 2
    return square


def _exchanged(lanes: Lanes, a: str, b: str, span: int) -> tuple[str, str]:
    """Two vectors, once the odd runs of `span` lanes in one have changed places with the even."""
    keep = [lanes.width + j - span if j & span else j for j in range(lanes.width)]
    return lanes.shuffle(a, b, keep), lanes.shuffle(a, b, [j + span for j in keep])
