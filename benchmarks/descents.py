"""Iris descents per CPU-second beside scikit-learn's restarts; lane use, memory and compilation.

python -m benchmarks.descents
"""

import os
import platform
import time

import jax
import numpy as np
import sklearn
from sklearn.mixture import GaussianMixture

import jaxelm
from benchmarks.timing import peak_megabytes, watched
from jaxelm import models
from jaxelm.landscape.internal import view

STEPS, RESTARTS = 40_000, 200


def main():
    os.environ["JAXELM_CACHE"] = "off"
    data, compilations = models.iris()[0], []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: compilations.extend([seconds] * ("backend_compile" in event))
    )
    problem = models.gaussian_mixture(data, 3)
    cold = jaxelm.explore(problem, progress=False)
    print(f"Cold, default settings: {cold.report.seconds:.1f} s. {cold.report.notes[0]}")
    print(f"  {len(compilations)} compilations took {sum(compilations):.1f} s")
    compilations.clear()
    began = time.process_time()
    landscape, seen = watched(problem, max_steps=STEPS, weigh=False)
    whole, report = time.process_time() - began, landscape.report
    print(f"Second call: {len(compilations)} compilations; peak memory {peak_megabytes():.0f} MB")
    print(f"Useful lane evaluations: {report.useful:.1%}")

    # scikit-learn stops when the mean log-likelihood gains less than `tol` in a step. A descent
    # here stops only once a step gains less than ten tolerances, and often later.
    tol = 10 * view(landscape).record.descent["tolerance"] / len(data)
    began = time.process_time()
    fits = [
        GaussianMixture(
            3, tol=tol, max_iter=5000, init_params="random_from_data", random_state=seed
        ).fit(data)
        for seed in range(RESTARTS)
    ]
    theirs = RESTARTS / (time.process_time() - began)
    print(
        f"scikit-learn {sklearn.__version__}, tol {tol:.1e}: {theirs:.1f} fits per CPU-second, "
        f"{np.mean([fit.n_iter_ for fit in fits]):.0f} iterations each"
    )
    for label, seconds in (
        ("in the chains' rounds", whole * seen[-1].chain_seconds / seen[-1].seconds),
        ("over the whole call", whole),
    ):
        ours = report.descents / seconds
        print(f"jaxelm, {label}: {ours:.0f} descents per CPU-second, {ours / theirs:.0f} to 1")
    print(
        f"jax {jax.__version__}, {jax.devices()[0].device_kind}, Python {platform.python_version()}"
    )


if __name__ == "__main__":
    main()
