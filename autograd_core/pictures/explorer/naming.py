"""Give values and scopes names that say what they are, and tell them apart."""

import re
from collections import Counter
from functools import lru_cache

from autograd_core import ops
from autograd_core.modes import Scope
from autograd_core.op import Op
from autograd_core.pictures import notation, style
from autograd_core.pictures.folding import Paths
from autograd_core.pictures.notation import Phrase
from autograd_core.pictures.trace import Node

_LONGEST = 16  # Characters of an expression that still serves as a name.
_BRACKETS = notation.Slot(0, notation.ATOM)
_NOUNS = {
    ops.add: "sum",
    ops.subtract: "difference",
    ops.multiply: "product",
    ops.divide: "quotient",
}

Origins = dict[Node, Scope | None]


def origins(operations: list[Node], paths: Paths) -> Origins:
    """The one outermost scope that each is in or comes from, as an error comes from its sample."""
    found: Origins = {}
    if len({path[0] for path in paths.values() if path}) > 1:  # A lone one tells nothing apart.
        for node in operations:
            behind: set[Scope | None]
            behind = {*paths[node.scope][:1]} or {found[x] for x in node.sources if x.operands}
            found[node] = behind.pop() if len(behind) == 1 else None
    return found


def name_values(nodes: list[Node], paths: Paths, origin: Origins, digits: int) -> None:
    """Number the labels that repeat (h#1, h#2), and name each operation that has no label.

    Its name is its expression, if that is short. Else it is its op, with the numbers of the scopes
    around it: dot[1,4] in neuron 4 of layer 1. Such names start afresh for each origin.
    """
    given = [x for x in nodes if x.value is not None and (x.value.label or not x.operands)]
    totals, seen = Counter(node.name for node in given), Counter[str]()
    for node in given:
        if totals[node.name] > 1:
            seen[node.name] += 1
            node.name += f"#{seen[node.name]}"
    used: dict[tuple[Scope | None, str], int] = {}
    for node in nodes:
        if not node.operands or node.value.label:
            continue
        if node is nodes[-1]:
            phrase = Phrase("result", notation.ATOM)
        else:
            phrase = _expression(node, digits) or _noun(node.value.rule, paths[node.scope])
        key = origin.get(node), phrase.text
        used[key] = number = used.get(key, totals.get(phrase.text, 0)) + 1
        node.name, node.binding = phrase
        if number > 1:
            node.name, node.binding = f"{_BRACKETS.hold(phrase)}#{number}", notation.ATOM


def name_scopes(nodes: list[Node], paths: Paths) -> dict[Scope, str]:
    """The scopes in the order in which they ran. Siblings of one name are numbered from 0."""
    scopes = dict.fromkeys(scope for node in nodes for scope in paths[node.scope])
    totals = Counter((scope.parent, scope.name) for scope in scopes)
    seen = Counter[tuple[Scope | None, str]]()
    names = {}
    for scope in scopes:
        key = scope.parent, scope.name
        names[scope] = style.printable(scope.name) + f" {seen[key]}" * (totals[key] > 1)
        seen[key] += 1
    return names


def _expression(node: Node, digits: int) -> Phrase | None:
    """The operation written out, if that is short. Most are ruled out by their operands' names."""
    if sum([len(x.name) for x in node.sources if x.value is not None]) > _LONGEST:
        return None
    phrase = node.in_names(node.definition(), digits)
    return phrase if len(phrase.text) <= _LONGEST and "…" not in phrase.text else None


@lru_cache(maxsize=64)
def _noun(op: Op, path: tuple[Scope, ...]) -> Phrase:
    word = _NOUNS.get(op) or notation.op_name(op)
    numbers = ",".join(filter(None, (_final_number(scope.name) for scope in path)))
    name = (word if word[0].isalpha() else "value") + f"[{numbers}]" * bool(numbers)
    return Phrase(name, notation.ATOM)


@lru_cache(maxsize=1024)
def _final_number(name: str) -> str:
    found = re.search(r"(\d+(,\d+)*)\]?$", name)
    return found[1] if found else ""
