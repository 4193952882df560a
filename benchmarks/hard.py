"""Verdicts on the energies of `reference/hard.py`, with default settings.

python -m benchmarks.hard [--seeds 5] [--notes] [CASE ...]
"""

import argparse

import jaxelm
from reference import hard


def grade(case, found):
    if hard.is_right(case, found):
        return "right"
    if case.hidden and found.report.unseen_share >= case.hidden:
        rest = case._replace(energies=case.energies[1:])
        return "needle missed within the bound" if hard.is_right(rest, found) else "WRONG"
    return "WRONG"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=hard.CASES, help=", ".join(hard.CASES))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--notes", action="store_true", help="print each map too")
    arguments = parser.parse_intermixed_args()
    for name in arguments.cases:
        case = hard.case(name)
        for seed in range(arguments.seeds):
            found = jaxelm.explore(case.problem, seed=seed, progress=False)
            report = found.report
            print(
                f"{name}, seed {seed}: {grade(case, found)}, "
                f"{len(found)} minima, vouched up to {report.up_to:.6g}, unseen share "
                f"{report.unseen_share:.2g}, {report.steps:,} steps, {report.seconds:.0f} s",
                flush=True,
            )
            if arguments.notes:
                print(found, flush=True)
