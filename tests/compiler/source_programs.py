"""A grammar of Python source: functions `f(x, data)` of an array of `Value`s and one of numbers.

Each rule is a template with a weight. In a template:

- `<kind>` is replaced by a piece of that kind, and `@` by one variable that may be assigned.
- `$i`, `$d`, `$v` and `$t` are new names: an int, a plain float, a `Value` and a temporary. A piece
  whose kind has a capital letter may read the first three.
- `<Body>` is the body of a loop.

Rounding must not decide anything. So values are mixed by maps that do not stretch, and a computed
number is compared only with an `<edge>`, which nothing is likely to equal. Ties are left to inputs.
"""

import re
import textwrap
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from hypothesis import strategies as st

# The first rule of each kind is the simplest, for hypothesis shrinks towards it.
RULES = {
    "value": [
        (6, "<name>"),
        (3, "0.5 * (<value> + <value>)"),
        (2, "(0.6 * <value> - 0.3 * <plain>)"),
        (2, "ac.sin(<value> + <plain>)"),
        (2, "ac.tanh(<value>) * ac.cos(<name>)"),
        (1, "<value> / (1.5 + <name> ** 2)"),
        (1, "ac.exp(-abs(<value>))"),
        (1, "ac.relu(<value> - <edge>)"),
        (1, "ac.sin(<int> * 0.1) * <name>"),
        (2, "(<value> if <test> else <value>)"),
        (1, "(ac.sqrt(@) if @ > 0.10007 else <plain>)"),
        (1, "max(<value>, <value>)"),
        (1, "min(<value>, <plain>, <name>)"),
        (0.3, "max(x[0], x[1])"),
        (0.3, "min([x[2], x[1], 0.0])"),
        (0.3, "((<name> > <edge>) * <value>)"),
        (0.3, "(<test> and <value> or <name>)"),
        (0.5, "ac.where(<name> < <edge>, <value>, <value>)"),
        (1, "cells[<int> % 4]"),
        (0.5, "cells[-1 - <int> % 4]"),
        (1, "cells[<index>]"),
        (0.5, "TABLE[<index> - 2]"),
        (0.5, "out[-1]"),
        (0.7, "x[<int> % len(x)]"),
        (0.7, "field[<int> % len(field)]"),
        (0.4, "field[3 * (<index>) + 1]"),
        (1, "WEIGHTS[<int> % len(WEIGHTS)] * <name>"),
        (0.3, "WEIGHTS[<index> - 5]"),
        (0.3, "ac.tanh(ac.dot(WEIGHTS[:4], cells))"),
        (0.3, "pair[<int> % 2]"),
        (0.3, "ball.height"),
        (0.2, "log[-1][1]"),
        (1, "clamp(<value>, <edge>)"),
        (0.5, "SPRING.force(<value>)"),
        (1, "mix(x, data, grid, <value>, <name>)"),
        (1, "walk(x, data, grid, <value>, <name>)"),
        (0.7, "0.05 * sum(<Value> * $d for $d in <floats>)"),
        (0.4, "0.05 * sum([<Value> for $i in <ints> if <Test>])"),
        (0.1, "max((<Value> + $d for $d in <floats>), default=0.0)"),
        (0.1, "ac.log(<value> + 0.70007)"),
        (0.1, "halve(<name>, 4)"),
    ],
    "plain": [
        (4, "<float>"),
        (2, "<constant>"),
        (1, "math.sin(<int> * 0.3)"),
        (1, "math.exp(-abs(<plain>))"),
        (1, "0.5 * (<plain> - <plain>)"),
        (1, "(<int> % 5 / 4)"),
        (1, "data[<int> % len(data)]"),
        (0.5, "(<plain> if <test> else <constant>)"),
        (0.3, "max(<plain>, <constant>)"),
        (0.3, "grid[<int> % len(grid), <counter> % 3]"),
        (0.2, "grid[<counter> % len(grid)][-1]"),
        (0.1, "data[-<int>]"),
        (0.1, "(0.5 / (<int> - 7))"),
        (0.1, "math.tanh(1 / float(<float>))"),
        (0.1, "math.sqrt(<plain> + 0.90007)"),
    ],
    "int": [
        (8, "<counter>"),
        (1, "3"),
        (1, "(<int> + <counter>)"),
        (1, "(<int> - 5)"),
        (1, "((<counter> - 9) // 2)"),
        (1, "((4 - <counter>) % 3)"),
        (0.5, "(<counter> * <counter> % 7)"),
        (0.3, "(<counter> % -4)"),
        (0.3, "min(<counter>, 6)"),
        (0.3, "len(data)"),
        (0.1, "len(out)"),
        (0.1, "(12 // (<counter> - 4))"),
        (0.1, "((<counter> + 3**35) * 1103515245 % 11)"),
    ],
    "test": [
        (6, "<name> > <edge>"),
        (3, "<value> < <name> + <edge>"),
        (2, "<plain> >= <edge>"),
        (2, "<int> % 3 == 0"),
        (1, "<int> < 9"),
        (1, "-0.40007 < <value> <= <edge>"),
        (1, "(<test> and <test>)"),
        (1, "(<test> or <test>)"),
        (1, "(not <test>)"),
        (0.3, "x[0] >= x[1]"),
        (0.3, "x[2]"),
        (0.3, "<int> % 2"),
        (0.3, "@ != @"),
        (0.1, "math.isnan(<float>)"),
        (0.1, "<int> in (1, 4, 18)"),
    ],
    "index": [
        (1, "(<name> > <edge>) + 2 * (x[1] > 0)"),
        (1, "(1.9 * ac.sin(<name> + x[0]) + 2.00007).floor()"),
        (0.2, "(2.3 * x[2] + 2.00007).floor()"),
    ],
    "ints": [
        (6, "range(<trips>)"),
        (2, "range(<length>)"),
        (1, "range(1, <trips>, 2)"),
        (1, "range(<trips>, -2, -1)"),
        (1, "reversed(range(<trips>))"),
        (1, "range(<counter> % (<trips> + 1))"),
    ],
    "floats": [
        (6, "data[:<length>]"),
        (1, "data[1:<length>:2]"),
        (1, "data[:<length>][::-1]"),
        (1, "reversed(data[:<length>])"),
        (1, "list(data[:<length>])"),
        (1, "READINGS[:<trips>]"),
        (0.5, "grid[:<trips>, 1]"),
    ],
    "statement": [
        (6, "total += <value>"),
        (6, "@ = <value>"),
        (2, "@ = 0.7 * @ + 0.3 * <value>"),
        (1, "a, b = <value>, a"),
        (0.5, "@ *= 0.9"),
        (0.5, "@ = <plain>"),
        (1, "p = 0.5 * <plain>"),
        (1, "k += 1"),
        (1, "k = (<int> + 1) % 23"),
        (1.5, "out.append(<value>)"),
        (1, "cells[<int> % 4] = <value>"),
        (0.5, "alias[-1] = 0.5 * (cells[3] + <value>)"),
        (0.3, "nudge(cells, <value>)"),
        (0.3, "state['level'] = 0.5 * (state['level'] + <value>)"),
        (0.7, "field[<int> % len(field)] = <value>"),
        (0.2, "field[<int> % len(field)] += 0.01 * ac.sin(<name>)"),
        (0.5, "pair = (0.5 * (pair[1] + <value>), pair[0])"),
        (0.3, "a, c = pair"),
        (0.4, "ball.push(<value>)"),
        (0.2, "ball.speed = <value>"),
        (0.2, "ball = Ball(<value>, ball.height)"),
        (0.2, "state = {'level': 0.5 * (state['level'] - <value>)}"),
        (0.2, "cells = [cells[1], cells[2], <value>, cells[0]]"),
        (0.4, "log.append((<int>, <value>))"),
        (0.4, "if <test>:\n    out.append(<value>)"),
        (0.3, "with ac.no_grad():\n    @ = <value>"),
        (0.1, "cells[<index>] = <value>"),
        (0.1, "alias = list(cells)"),
        (0.7, "spare[<int> % 4] = <value>\ncells, spare = spare, cells"),
        (0.2, "$t = cells\ncells = spare\nspare = $t"),
        (0.1, "$t = out\n$t += [<value>]"),
        (0.1, "$t = vector\n$t *= ac.cos(<name>)"),
        (0.2, "vector = 0.5 * (vector + <name>)"),
        (0.3, "$t = lambda u: 0.5 * (u + @)\n@ = <value>\ntotal += $t(<name>)"),
        (0.3, "def $t(u):\n    nonlocal total\n    total += u\nif <test>:\n    $t(<value>)"),
        (0.3, "if <test>:\n    $t = <value>\nelse:\n    $t = <plain>\ntotal += $t"),
        (0.1, "if <test>:\n    $t = <value>\ntotal += $t"),
        (0.1, "try:\n    total += <name> * (1 / (<int> % 3))\nexcept ArithmeticError:\n    k += 1"),
        (0.2, "assert <name> < 1.10007"),
        (0.2, "if <test> and <name> > 0.80007:\n    raise OverflowError"),
        (0.7, "if <test>:\n    return <result>"),
    ],
    "jump": [
        (2, "if <test>:\n    continue"),
        (1, "if <test>:\n    break"),
        (1, "if total > 3.00007:\n    <block>\n    break"),
        (0.5, "if <test>:\n    <block>\n    continue"),
        (0.5, "if total < -2.00007 or total > 6.00007:\n    return <result>"),
    ],
    "branch": [
        (3, "if <test>:\n    <block>"),
        (3, "if <test>:\n    <block>\nelse:\n    <block>"),
        (1, "if <test>:\n    <block>\nelif <test>:\n    <block>\nelse:\n    <block>"),
    ],
    "loop": [
        (5, "for $i in <ints>:\n    <Body>"),
        (4, "for $d in <floats>:\n    <Body>"),
        (2, "for $i, $d in enumerate(<floats>):\n    <Body>"),
        (1, "for $d, $t in zip(<floats>, data[1:]):\n    p = $t - $d\n    <Body>"),
        (1, "for $i in range(1, <length>):\n    $d = data[$i] - data[$i - 1]\n    <Body>"),
        (1, "for $i in <ints>:\n    <Body>\n    if <Test>:\n        break\nelse:\n    <block>"),
        (0.5, "for $i in <ints>:\n    <Body>\ntotal += 0.01 * $i"),
        (0.5, "for $v in x[:<trips>]:\n    <Body>"),
        (0.4, "for $v, $d in zip(field, <floats>):\n    <Body>"),
        (0.4, "for $v, $d in zip(WEIGHTS, <floats>):\n    <Body>"),
        (0.4, "for $d, p, $t in grid[:<trips>]:\n    <Body>"),
        (0.4, "for $t in grid[:<trips>]:\n    for $d in $t:\n        total += <Value>"),
        (
            0.4,
            "for $i in range(1, min(len(field) - 1, <trips>)):\n"
            "    field[$i] = 0.3 * (field[$i - 1] + field[$i + 1] + <Value>)",
        ),
        (0.5, "$t = [ac.sin(@ + d) for d in <floats>]\nfor $v in $t:\n    <Body>"),
        (
            0.5,
            "$t = [0.0] * <trips>\nfor $i in range(len($t)):\n"
            "    $t[$i] = 0.5 * ($t[$i - 1] + <Value>)\ntotal += sum($t)",
        ),
        (0.1, "$t = [lambda: i * x[0] for i in <ints>]\ntotal += 0.01 * sum(g() for g in $t)"),
        (2, "$i = 0\nwhile <Test> and $i < <trips>:\n    $i += 1\n    <Body>"),
        (
            2,
            "$v = 1 + ac.tanh(<name> + x[0])\nwhile $v > 0.10007:\n"
            "    $v = $v * 0.05 ** (1 / (<trips> + 1))\n    <Body>",
        ),
        (
            1,
            "$i = 0\nwhile True:\n    $i += 1\n"
            "    if $i > <trips> or <Test>:\n        break\n    <Body>",
        ),
    ],
}

# What a function sets up for each of these names that it uses, and what that adds to its result.
LOCALS = {
    "total": ("0.0", "total"),
    "a": ("x[0]", "0.9 * a"),
    "b": ("x[1]", "0.8 * b"),
    "c": ("0.5", "0.7 * c"),
    "p": ("0.25", "0.6 * p"),
    "k": ("1", "0.01 * k"),
    "out": ("[x[2]]", "0.1 * sum(out) + 0.2 * out[len(out) // 2]"),
    "alias": ("cells", "0.3 * alias[0]"),
    "spare": ("[0.0, x[1], 0.5, 0.0]", "0.4 * spare[1] + 0.2 * spare[2]"),
    "cells": ("[x[0], 0.0, x[1], x[2]]", "ac.dot(cells, TABLE)"),
    "state": ("{'level': x[1]}", "state['level']"),
    "vector": ("x[:3] * 0.5", "vector[0] * vector[2]"),
    "field": ("[x[i % len(x)] * 0.5 for i in range(SIZE)]", "ac.dot(field, READINGS[:SIZE])"),
    "pair": ("(x[0], 0.5)", "pair[0] - 0.5 * pair[1]"),
    "ball": ("Ball(x[1], 0.0)", "ball.height + 0.5 * ball.speed"),
    "log": ("[(0, x[0])]", "0.01 * sum(n * u for n, u in log)"),
}

# What a module defines for each of these names that it uses.
GLOBALS = {
    "TABLE": "TABLE = [0.3, -0.7, 0.2, 0.9]",
    "READINGS": "READINGS = [i * 7 % 11 / 5 - 1 for i in range(70)]",
    "WEIGHTS": "WEIGHTS = [ac.Value(math.cos(i)) for i in range(SIZE)]",
    "Ball": "class Ball:\n    def __init__(self, height, speed):\n"
    "        self.height, self.speed = height, speed\n\n    def push(self, u):\n"
    "        self.speed = 0.5 * (self.speed + u)\n        if self.speed > 0.10007:\n"
    "            self.height = 0.5 * (self.height - self.speed)",
    "clamp": "def clamp(u, low):\n    if u < low:\n        return low\n"
    "    if u > low + 1:\n        return 0.5 * (u + low + 1)\n    return u",
    "nudge": "def nudge(items, u):\n    if u > items[1] + 0.00107:\n        items[1] = 0.5 * u",
    "halve": "def halve(u, n):\n    return halve(0.5 * u, n - 1) if n and u > 0.20007 else u",
    "SPRING": "class Spring:\n    stiffness = 0.8\n\n    def force(self, u):\n"
    "        return -self.stiffness * u if u < 0.10007 else 0.0\n\n\nSPRING = Spring()",
}

TRIPS = [2, 17, 18, 20, 23, 40, 60, 0, 1, 3, 5]  # Short loops are unrolled, and long ones are not.
HELPERS = {"mix": 1, "walk": 18}  # The generated helpers, and how many trips each may make.
MOST_TRIPS = 420  # Of one statement, through all the loops around it.


# What `f` may return, given its main result.
RESULTS = {"number": "{}", "list": "[{}, total]", "extras": "({}, {{'total': total}})"}


@dataclass(frozen=True)
class Source:
    """A module that defines `f`, with arguments to try it on."""

    text: str
    result: str  # One of RESULTS.
    points: np.ndarray
    direction: np.ndarray
    arguments: tuple  # The data, and the grid if `f` takes one.
    other_arguments: tuple

    def __repr__(self):
        with np.printoptions(threshold=10_000, linewidth=10_000):
            names = "points", "direction", "arguments", "other_arguments"
            lines = [f"{name} = {getattr(self, name)!r}" for name in names]
        return "\n".join([self.text, "from numpy import array, float32, int8, nan", *lines])


@dataclass(frozen=True)
class Scope:
    """What a piece of source may use."""

    room: int  # How many trips its loops may make.
    helpers: tuple
    result: str = "number"
    names: tuple = ("x[0]", "x[1]", "x[2]", "c", "b", "a")
    floats: tuple = ("p",)
    counters: tuple = ("k",)
    in_loop: bool = False
    blocks: int = 0  # How many blocks it is in, and how many expressions.
    depth: int = 0


class Writer:
    """Expands the rules, with choices from a `random.Random`."""

    def __init__(self, random, length):
        self.random, self.length, self.serials = random, length, count(1)

    def pick(self, options):
        return options[self.random.randrange(len(options))]

    def weighted(self, rules):
        return self.pick([rule for weight, rule in rules for _ in range(round(10 * weight))])

    def latest(self, names):
        """One of the names, with a liking for the innermost loop's."""
        return self.pick([*names, *names[-1:] * (len(names) // 2)])

    def piece(self, kind, scope):
        match kind:
            case "name":
                return self.latest(scope.names)
            case "float":
                return self.latest(scope.floats)
            case "counter":
                return self.latest(scope.counters)
            case "constant":
                return self.pick(["0.5", "-0.3", "1.0", "0.0"])
            case "edge":
                return self.pick(["0.10317", "-0.20713", "0.41177", "0.63271", "-0.01379"])
            case "result":
                return self.fill(RESULTS[scope.result].format("total + <value>"), scope)
            case "block" | "body":
                return self.block(replace(scope, in_loop=scope.in_loop or kind == "body"))
        rules = RULES[kind]
        if scope.depth >= 3:
            rules = rules[:1]
        absent = [name for name, trips in HELPERS.items() if trips > scope.room] + [
            name for name in HELPERS if name not in scope.helpers
        ]
        rules = [rule for rule in rules if not rule[1].startswith(tuple(absent))]
        return self.fill(self.weighted(rules), replace(scope, depth=scope.depth + 1))

    def block(self, scope):
        nested = scope.blocks < 3
        kinds = [(8 if scope.blocks else 2, "statement"), (2.5 * nested, "branch")]
        kinds += [(1.5 * scope.in_loop, "jump")]
        kinds += [((2 if scope.blocks else 6) * nested * (scope.room > 2), "loop")]
        inner = replace(scope, blocks=scope.blocks + 1, depth=0)
        size = self.pick([1, 2, 2, 3] if scope.blocks < 2 else [1, 1, 2])
        return "\n".join(
            self.fill(self.weighted(RULES[self.weighted(kinds)]), inner) for _ in range(size)
        )

    def fill(self, template, scope):
        """The template with all its pieces written out."""
        # A loop's range comes first, as its length limits what the loop may hold.
        for kind in ("ints", "floats"):
            if f"<{kind}>" in template:
                template = template.replace(f"<{kind}>", self.weighted(RULES[kind]))
        trips = 1
        if "<length>" in template and self.length <= scope.room:
            trips = self.length
            template = template.replace("data[:<length>]", "data").replace(":<length>:", "::")
            template = template.replace("<length>", "len(data)")
        elif "<length>" in template or "<trips>" in template:
            trips = self.pick([n for n in TRIPS if n <= scope.room])
            template = template.replace("<length>", str(trips)).replace("<trips>", str(trips))
        serial = next(self.serials)
        new = {letter: (f"{letter}{serial}",) * (f"${letter}" in template) for letter in "idv"}
        inner = replace(
            scope,
            room=scope.room // max(trips, 1),
            names=scope.names + new["v"],
            floats=scope.floats + new["d"],
            counters=scope.counters + new["i"],
        )
        template = re.sub(r"\$(\w)", rf"\g<1>{serial}", template)
        if "@" in template:
            template = template.replace("@", self.pick("abc"))

        def expand(match):
            indent, kind = match[1] or "", match[2]
            text = self.piece(kind.lower(), inner if kind.istitle() else scope)
            return textwrap.indent(text, indent)

        return re.sub(r"(^ +)?<(\w+)>", expand, template, flags=re.MULTILINE)

    def function(self, name, parameters, scope):
        body = self.block(scope)
        used = [n for n in LOCALS if re.search(rf"(?<!\.)\b{n}\b", body) or n == "total"]
        if "alias" in used and "cells" not in used:
            used.append("cells")
        result = " + ".join(LOCALS[n][1] for n in used)
        if name != "f":  # Bounded, as the caller may feed it back.
            body = re.sub(r"return (.*)", r"return ac.tanh(0.2 * (\1))", body)
            result = f"ac.tanh(0.2 * ({result}))"
        lines = [f"{n} = {LOCALS[n][0]}" for n in reversed(used) if n not in parameters]
        lines += [body, f"return {RESULTS[scope.result].format(result)}"]
        header = f"def {name}({', '.join(parameters)}):\n"
        return header + textwrap.indent("\n".join(lines), "    ")

    def module(self, result):
        parts = [self.function("f", ["x", "data", "grid"], Scope(MOST_TRIPS, (*HELPERS,), result))]
        for name, helpers in (("walk", ("mix",)), ("mix", ())):
            if f"{name}(" in "".join(parts):
                scope = Scope(HELPERS[name], helpers, blocks=1)
                parts.append(self.function(name, ["x", "data", "grid", "a", "b"], scope))
        parts += [text for name, text in GLOBALS.items() if name in "".join(parts)]
        parts += [f"SIZE = {self.pick([12, 70, 20])}"] * ("SIZE" in "".join(parts))
        text = "\n\n\n".join(["import math\n\nimport autograd_core as ac", *reversed(parts)]) + "\n"
        return text if "grid[" in text else text.replace(", grid", "")


FORMS = [np.array] * 9 + [np.ndarray.tolist, np.float32, lambda data: np.int8(np.sign(data))]


def write(random):
    """A program and its arguments, from the choices of a `random.Random`."""
    length, inputs = random.choice([20, 17, 20, 19, 33, 60, 4, 1]), random.choice([3, 3, 3, 24])
    result, form = random.choice(["number"] * 6 + ["list", "extras"]), random.choice(FORMS)
    text = Writer(random, length).module(result)
    rng = np.random.default_rng(random.randrange(1000))
    points = rng.uniform(-1.2, 1.2, (7, inputs)).round(3)
    points[4, 1], points[5, 2] = points[4, 0], 0  # Ties.
    points[6, rng.integers(3)] = np.nan

    def arguments(length):
        data = rng.uniform(-1, 1, length).round(3)
        data[rng.random(length) < 0.03] = rng.choice([0, np.nan], p=[0.9, 0.1])
        grid = rng.uniform(-1, 1, (rng.choice([19, 25]), 3)).round(3)
        return (form(data), grid) if "grid" in text else (form(data),)

    other_length = rng.choice([0, 2, length - 1, length, length + 5])
    direction = rng.choice([1, -0.5, 0.3, 0], inputs)
    return Source(text, result, points, direction, arguments(length), arguments(other_length))


@st.composite
def sources(draw):
    return write(draw(st.randoms(use_true_random=False)))
