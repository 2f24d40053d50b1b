"""Time autograd-core beside its peers, in float64, with the answers checked equal.

A ratio is the peer's figure over ours. The exit status is 1 if a case fails, misses a target, or
lacks the peer that a target names.
"""

import argparse
import os
import re
import sys
from dataclasses import replace

from benchmarks import compiled, eager, everyday, loops, report, training
from benchmarks.harness import OURS, Case, compare, footprint, fresh
from benchmarks.programs import arrays
from benchmarks.programs import cases as programs
from benchmarks.students import cases as students

GROUPS = eager, training, students, compiled, programs, arrays, loops, everyday
CASES = [case for group in GROUPS for case in group.CASES]


def select(patterns: list[str], cases: list[Case]) -> list[Case]:
    """The cases that any pattern names. A pattern that is no code is looked for in the names."""
    chosen: set[str] = set()
    for pattern in patterns:
        # "T" is a group, and "C2" takes in C2a and C2b.
        code = re.compile(re.escape(pattern) + (r"\d+" if pattern.isalpha() else "") + "[a-z]?")
        found = [case for case in cases if code.fullmatch(case.code)]
        found = found or [case for case in cases if pattern.lower() in case.name.lower()]
        if not found:
            sys.exit(f"no case matches {pattern!r}; --list shows them")
        chosen.update(case.code for case in found)
    return [case for case in cases if case.code in chosen or not patterns]


def measure(case: Case, options: argparse.Namespace, leads: dict[str, float]) -> list[report.Row]:
    """The case's rows of the table. Its ratio to the best peer with a target goes in `leads`."""
    with case.setting():
        if options.scale:
            sizes = [fresh(footprint, case, scale) for scale in (1, options.scale)]
            return [report.growth(case, *sizes)]
        figures = fresh(compare, case, options.ours)
    if options.ours:
        case = replace(case, targets={})
    if peers := case.targets.keys() & figures.keys():
        leads[case.code] = min(figures[peer].best for peer in peers) / figures[OURS].best
    return report.comparison(case, figures)


def main() -> int:
    """Run the cases that the command line names."""
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", help="codes (T1), groups (T) or parts of names (tanh)")
    parser.add_argument("--list", action="store_true", help="name the cases and run nothing")
    parser.add_argument("--ours", action="store_true", help="run no peer, and so check no answer")
    parser.add_argument("--markdown", action="store_true", help="print a Markdown table")
    parser.add_argument(
        "--scale",
        type=int,
        help="show how our time and memory grow on a job this many times as big",
    )
    options = parser.parse_args()
    if options.scale is not None and options.scale < 1:
        parser.error("--scale must be at least 1")
    cases = select(options.cases, [case for case in CASES if case.scales or not options.scale])
    if options.list:
        print("\n".join(f"{case.code:4}  {case.name}" for case in cases))
        return 0

    # The first two would hold the peers' OpenBLAS to a slow kernel, and the last slows imports.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    print(report.machine(), end="\n\n")
    table = report.Table(report.GROWTH if options.scale else report.COMPARISON, options.markdown)
    short: list[str] = []
    leads: dict[str, float] = {}
    for case in cases:
        try:
            rows = measure(case, options, leads)
        except Exception as error:
            print(error.__cause__ or error, file=sys.stderr)  # The other process's traceback.
            rows = [[case.code, case.name, report.FAILED]]
        if case.code == programs.MEAN_OF[-1] and leads.keys() >= set(programs.MEAN_OF):
            ratios = {code: leads[code] for code in programs.MEAN_OF}
            rows.append(report.mean(ratios, programs.MEAN_TARGET))
        for row in rows:
            table.add(row)
            if row[-1].endswith((report.MISSED, report.FAILED, report.NOT_RUN)):
                short.append(row[0] or case.code)
    if short:
        print(f"\nFailed, short of a target, or lacking a peer: {', '.join(dict.fromkeys(short))}")
    return 1 if short else 0


if __name__ == "__main__":
    sys.exit(main())
