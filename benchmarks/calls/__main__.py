import argparse

from benchmarks import calls
from benchmarks.timing import isolated

parser = argparse.ArgumentParser(description=calls.__doc__)
parser.add_argument("groups", nargs="*", default=list(calls.GROUPS))
parser.add_argument("--only", nargs="*", default=[])
options = parser.parse_args()


def cell(*seconds):
    return ", ".join(f"{float(f'{s:.2g}'):g}" if s >= 0.001 else "0" for s in seconds if s)


print(
    "| Call | Small: first, second | Large | The other way | Its small, large |\n"
    + "|---" * 5
    + "|"
)
for group in options.groups:
    small, large = (
        isolated(calls.measured, group, size, options.only, cores=1, MPLBACKEND="Agg")
        for size in (False, True)
    )
    for name, (first, second, other, theirs) in small.items():
        big = large.get(name, [None] * 4)
        cells = [f"`{name}`", cell(first, second), cell(*big[:2]), other, cell(theirs, big[3])]
        print(f"| {' | '.join(cells)} |", flush=True)
