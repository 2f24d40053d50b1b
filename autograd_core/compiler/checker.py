"""What every `Graph` must satisfy. The tests check it after each pass."""

from collections.abc import Iterable

from autograd_core.compiler.graph import GOING, TRIP, WEIGHTS, Graph, Kind, Loop, Patch, View
from autograd_core.op import Op

# The number of operands, where it is fixed, and the type of the detail.
_SIGNATURES: dict[Kind, tuple[int | None, type]] = {
    Kind.INPUT: (0, int),
    Kind.WEIGHT: (0, int),
    Kind.CONSTANT: (0, float),
    Kind.PRODUCT: (None, View),
    Kind.LOOP: (None, Loop),
    Kind.ELEMENT: (1, int),
    Kind.READ: (1, int),
    Kind.LOAD: (1, tuple),
    Kind.STORE: (3, tuple),
    Kind.GATHER: (1, type(WEIGHTS)),
    Kind.SCATTER: (3, type(WEIGHTS)),
    Kind.ACCUMULATE: (1, int),
    Kind.DYADS: (-1, Patch),
}
_NO_NUMBER = {Kind.PRODUCT, Kind.LOOP, Kind.STORE, Kind.SCATTER, Kind.ACCUMULATE, Kind.DYADS}
_OUTERMOST = {Kind.WEIGHT, Kind.PRODUCT, Kind.ACCUMULATE}


def check(graph: Graph, results: Iterable[int] = (), lowered: bool = False) -> None:
    """Raise an `AssertionError` that names the first node at fault, if there is one."""
    for node, kind in enumerate(graph.kinds):
        try:
            _check_node(graph, node, lowered)
        except AssertionError as error:
            raise AssertionError(f"node {node} ({kind.name.lower()}): {error}") from None
    for node in results:
        _require(_is_number(graph, node, len(graph)), f"the result {node} is no number")


def _check_node(graph: Graph, node: int, lowered: bool) -> None:
    kind, operands, detail = graph.kinds[node], graph.operands[node], graph.details[node]
    arity, sort = (kind.arity, type(None)) if isinstance(kind, Op) else _SIGNATURES[kind]
    if kind is Kind.INPUT and detail is None and not lowered:
        sort = type(None)  # It is only to be differentiated in, and nothing may need its number.
    _require(isinstance(detail, sort), f"its detail is {detail!r:.40}")
    if kind is Kind.PRODUCT or kind is Kind.LOOP:
        arity = detail.columns if kind is Kind.PRODUCT else sum(detail.widths)
    _require(len(operands) == arity or arity == -1, f"it has {len(operands)} operands, not {arity}")

    if kind is Kind.ELEMENT:
        _require(0 <= operands[0] < node, "its operand does not precede it")
        _require(0 <= detail < _results(graph, operands[0]), f"there is no result {detail}")
        return
    for operand in operands:
        _require(_is_number(graph, operand, node), f"{operand} is no number that precedes it")
    if isinstance(kind, Op):
        _require(not lowered or kind.ufunc is not None, "it is no machine op")
    elif kind is Kind.PRODUCT:
        _require(1 in (detail.row_stride, detail.column_stride), "neither stride is 1")
    elif kind is Kind.LOOP:
        _check_loop(detail, lowered)


def _check_loop(loop: Loop, lowered: bool) -> None:
    body, variables = loop.body, loop.variables
    _require(len(variables) == len(loop.nexts) == len(loop.widths), "its variables do not line up")
    _require(loop.widths[:2] == (1, 1), "it must start with one TRIP and one GOING")
    inputs = [(body.details[node], node) for node in body.nodes(Kind.INPUT)]
    _require(inputs == list(enumerate(variables)), "its body's inputs are not its variables")
    _require(loop.nexts[TRIP] == variables[TRIP], "its body sets TRIP")
    _require(_OUTERMOST.isdisjoint(body.kinds), "its body has a weight, a product or a sum")
    check(body, loop.nexts[GOING:], lowered)


def _results(graph: Graph, node: int) -> int:
    if graph.kinds[node] is Kind.PRODUCT:
        return int(graph.details[node].rows)
    return len(graph.operands[node]) if graph.kinds[node] is Kind.LOOP else 0


def _is_number(graph: Graph, node: int, before: int) -> bool:
    return 0 <= node < before and graph.kinds[node] not in _NO_NUMBER


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)
