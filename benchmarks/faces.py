"""Ten faces from 1,000 noisy samples, on two seeds. Is the lowest minimum the true templates?

python -m benchmarks.faces [FILE.csv] [--max-time 300] [--min-depth 0]

The faces are the built-in ones of 4,374 bits, or else the rows of a table of 0 and 1.
"""

import argparse

import numpy as np

from benchmarks import agreement
from jaxelm import formats, models

SAMPLES, NOISE = 1000, 0.1


def templates(path):
    if path:
        return np.asarray(formats.read_table(path).values)
    return np.array(list(models.animal_faces(slots=3).values()))


def problem(path):
    faces = templates(path)
    samples, _ = models.sample_bernoulli_mixture(faces, SAMPLES, noise=NOISE)
    return models.bernoulli_mixture(samples, len(faces), noise=NOISE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?")
    parser.add_argument("--max-time", type=float, default=300)
    parser.add_argument("--min-depth", type=float, default=0)
    options = parser.parse_args()
    faces = templates(options.path)
    limits = (options.max_time, options.min_depth)
    for found in agreement.compare("benchmarks.faces", "problem", [options.path], *limits):
        lowest = found.minima["templates"][0]
        exact = sum(any(np.array_equal(face, template) for template in lowest) for face in faces)
        print(f"{exact} of {len(faces)} templates are exact")
