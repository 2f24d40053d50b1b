"""The tables that the benchmark prints, a row at a time."""

import os
import platform
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path
from statistics import geometric_mean

import autograd_core as ac
from benchmarks.harness import OURS, Case, Figure

Row = Sequence[str]

# Each column's title and width. Negative widths are aligned left.
COMPARISON = {
    "Code": -4,
    "Case": -58,
    "Ours": 9,
    "Peer": -22,
    "Theirs": 9,
    "Ratio": 7,
    "Medians": 7,
    "Target": -1,
}
GROWTH = {"Code": -4, "Case": -58, "Time": 9, "Scaled": 9, "Grew": 6}
GROWTH |= {"Memory": 9, "Scaled memory": 13, "Memory grew": 11}

MISSED, FAILED, NOT_RUN = "MISSED", "FAILED", "NOT RUN"
_PACKAGES = ["numpy", "llvmlite", "jax", "torch", "casadi", "xad", "micrograd", "scikit-learn"]
_PACKAGES += ["enzyme-ad", "drjit", "warp-lang", "numba"]
_PREFIXES = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "B": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")],
}


class Table:
    """Prints its header at once, and rows as they come."""

    def __init__(self, columns: dict[str, int], markdown: bool) -> None:
        self.widths, self.markdown = list(columns.values()), markdown
        self.add(list(columns))
        if markdown:
            self.add(["---" if width < 0 else "--:" for width in self.widths])

    def add(self, row: Row) -> None:
        """Print a row. Cells that it lacks are blank."""
        cells = [*row, *[""] * (len(self.widths) - len(row))]
        if self.markdown:
            print(f"| {' | '.join(cells)} |", flush=True)
        else:
            pairs = zip(cells, self.widths, strict=True)
            line = "  ".join(cell.ljust(-width).rjust(width) for cell, width in pairs)
            print(line.rstrip(), flush=True)


def comparison(case: Case, figures: dict[str, Figure]) -> list[Row]:
    """A row for each peer, the best first. A ratio is theirs over ours, so above 1 we lead."""
    ours, usual = figures[OURS]
    lead = [case.code, case.name, amount(ours, case.unit)]
    rows = []
    if case.limit is not None:
        rows.append(["", "", "", "", _verdict(amount(case.limit, case.unit), ours <= case.limit)])
    for peer in sorted(figures.keys() - {OURS}, key=figures.__getitem__):
        (theirs, median), target = figures[peer], case.targets.get(peer)
        ratio = theirs / ours
        verdict = "" if target is None else _verdict(times(target), ratio >= target)
        rows.append([peer, amount(theirs, case.unit), times(ratio), times(median / usual), verdict])
    for peer in sorted(case.targets.keys() - figures.keys()):
        rows.append([peer, "", "", "", f"{times(case.targets[peer])} {NOT_RUN}"])
    return [(["", "", ""] if i else lead) + row for i, row in enumerate(rows or [[]])]


def mean(ratios: dict[str, float], target: float) -> Row:
    """The geometric mean of some cases' ratios, each to its own best peer."""
    first, *_, last = ratios
    ratio = geometric_mean(ratios.values())
    verdict = _verdict(times(target), ratio >= target)
    name = f"geometric mean of {first} to {last}"
    return [first[0], name, "", "best automatic peer", "", times(ratio), "", verdict]


def growth(case: Case, usual: tuple[float, int], scaled: tuple[float, int]) -> Row:
    """Our time and peak memory at the usual size and at the larger one."""
    row = [case.code, case.name]
    for before, after, unit in zip(usual, scaled, "sB", strict=True):
        row += [amount(before, unit), amount(after, unit), times(after / before) if before else ""]
    return row


def amount(figure: float, unit: str) -> str:
    """Seconds or bytes, to three digits."""
    figure, prefixes = float(f"{figure:.3g}"), _PREFIXES[unit]
    size, name = next((prefix for prefix in prefixes if abs(figure) >= prefix[0]), prefixes[-1])
    return f"{figure / size:.3g} {name}"


def times(ratio: float) -> str:
    """A ratio, to three digits."""
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x"


def machine() -> str:
    """One line on the hardware and the versions."""
    info = Path("/proc/cpuinfo").read_text()
    processor = info.partition("model name")[2].partition("\n")[0].strip("\t :")
    vectors = next((flag for flag in ("avx512f", "avx2", "asimd") if flag in info), "no vectors")
    versions = {each.name.replace("_", "-").lower(): each.version for each in distributions()}
    return (
        f"{processor or platform.machine()} ({len(os.sched_getaffinity(0))} cores, {vectors}), "
        f"{platform.system()}, Python {platform.python_version()}, "
        f"autograd-core {'compiled' if ac.COMPILED else 'uncompiled'}, "
        + ", ".join(f"{name} {versions.get(name, 'not installed')}" for name in _PACKAGES)
    )


def _verdict(target: str, met: bool) -> str:
    return f"{target} {'met' if met else MISSED}"
