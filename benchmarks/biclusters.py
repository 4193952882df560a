"""The biclusters of a table of counts, on two seeds.

python -m benchmarks.biclusters FILE.csv [--alpha 0.1] [--max-time 120] [--min-depth 0]
"""

import argparse

from benchmarks import agreement
from jaxelm import formats, models


def problem(path, alpha):
    return models.bicluster(formats.read_table(path).values, alpha=alpha)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--alpha", type=float, default=0.1)
    parser.add_argument("--max-time", type=float, default=120)
    parser.add_argument("--min-depth", type=float, default=0)
    options = parser.parse_args()
    arguments = [options.path, options.alpha]
    agreement.compare(
        "benchmarks.biclusters", "problem", arguments, options.max_time, options.min_depth
    )
