"""An update such as Adam's waits on the divider, while the multipliers have little to do."""

from autograd_core import ops
from autograd_core.compiler.llvm.ir import Function, Int
from autograd_core.compiler.llvm.vector_math import VectorLanes
from autograd_core.op import Op

_SERIES = 35 / 128, 5 / 16, 3 / 8, 1 / 2  # Of (1 / sqrt(1 - e) - 1) / e, highest term first.


class SharedRoots(VectorLanes):
    """For the vector at a `place`. With AVX-512, every other one multiplies its square roots out.

    Those are within one unit in the last place.
    """

    def __init__(self, function: Function, width: int, place: Int) -> None:
        super().__init__(function, width)
        self._place = place

    def apply(self, op: Op, *operands: str) -> str:
        f, usual = self.f, super().apply
        if op is not ops.sqrt or self.width != 8:
            return usual(op, *operands)
        x, odd = self.number(operands[0]), f.test(f.let(f"and i64 {self._place}, 8"), "ne", 0)
        return f.either(
            odd, lambda: [(self.real, self._root(x))], lambda: [(self.real, usual(op, x))]
        )[0]

    def _root(self, x: str) -> str:
        given = f"{self.real} {x}"
        inverse = self.f.call(  # 1 / sqrt(x), to 14 bits.
            "llvm.x86.avx512.rsqrt14.pd.512", given, given, "i8 -1", returns=self.real
        )
        rough = self.apply(ops.multiply, x, inverse)
        error = self.intrinsic("fma", self.apply(ops.negative, rough), inverse, self.constant(1.0))
        series = self.constant(_SERIES[0])
        for term in _SERIES[1:]:
            series = self.intrinsic("fma", series, error, self.constant(term))
        root = self.intrinsic("fma", self.apply(ops.multiply, rough, error), series, rough)
        # Only 0 and infinity, which are their own roots, equal their doubles.
        own = self.apply(ops.equal, self.apply(ops.add, x, x), self.apply(ops.absolute, x))
        return self.apply(ops.where, own, x, root)
