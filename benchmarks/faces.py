"""Ten faces of 4,374 bits from 1,000 noisy samples: is the lowest minimum the true templates?

python -m benchmarks.faces [--max-time 120]
"""

import argparse

import numpy as np

import jaxelm
from benchmarks.timing import peak_megabytes
from jaxelm import models

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-time", type=float, default=120)
    faces = np.array(list(models.animal_faces(slots=3).values()))
    samples, _ = models.sample_bernoulli_mixture(faces, 1000, noise=0.1)
    problem = models.bernoulli_mixture(samples, 10, noise=0.1)
    landscape = jaxelm.explore(problem, max_time=parser.parse_args().max_time, progress=False)
    print(landscape)
    found = landscape.minima["templates"][0]
    exact = sum(any(np.array_equal(face, template) for template in found) for face in faces)
    print(f"{exact} of 10 templates exact; peak memory {peak_megabytes():.0f} MB")
