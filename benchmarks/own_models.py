"""NumPyro models with several modes, beside four NUTS chains; and known surfaces without bounds.

python -m benchmarks.own_models [numpyro] [unbounded]

Every run is a new process, with the default budget.
"""

import json
import sys
import time

import numpy as np

from benchmarks import own_models
from benchmarks.timing import isolated


def mapped(name):
    import jaxelm
    from reference import posteriors

    case, began = posteriors.CASES[name](), time.perf_counter()
    found = jaxelm.explore(jaxelm.models.from_numpyro(case.model, *case.arguments), progress=False)
    log_z, true = posteriors.ANSWERS[name]
    mass = np.bincount(case.mode(found.minima), found.mass, case.modes)
    return {
        "seconds": round(time.perf_counter() - began),
        "masses": mass.round(3).tolist(),
        "masses off by": np.abs(mass - true).max().round(4),
        "log Z off by": round(found.log_z - log_z, 4),
        "settled": found.report.mass_converged,
    }


def nuts(name):
    """With NumPyro's defaults, 1,000 steps of warm-up and 1,000 draws."""
    import jax
    from numpyro import diagnostics, infer

    from reference import posteriors

    case, began = posteriors.CASES[name](), time.perf_counter()
    options = {"num_chains": 4, "chain_method": "vectorized", "progress_bar": False}
    chains = infer.MCMC(infer.NUTS(case.model), num_warmup=1000, num_samples=1000, **options)
    chains.run(jax.random.key(0), *case.arguments)
    modes = case.mode(jax.tree.map(np.asarray, chains.get_samples()))
    mass = np.bincount(modes, minlength=case.modes) / len(modes)
    by_chain = chains.get_samples(group_by_chain=True).values()
    return {
        "seconds": round(time.perf_counter() - began),
        "masses": mass.round(3).tolist(),
        "masses off by": np.abs(mass - posteriors.ANSWERS[name][1]).max().round(4),
        "R-hat": round(max(float(diagnostics.split_gelman_rubin(x).max()) for x in by_chain), 1),
    }


def unbounded(name, scale):
    import jaxelm
    from reference import cases

    case, began = cases.case(name), time.perf_counter()
    space = jaxelm.spaces.Real(case.problem.space.shape, scale=scale)
    problem = jaxelm.Problem(case.problem.energy, space, case.problem.data)
    found = jaxelm.explore(problem, temperature=case.temperature, progress=False)
    return {
        "seconds": round(time.perf_counter() - began),
        "converged": found.report.up_to == np.inf,
        "right": bool(cases.is_right(case.truth, found)),
    }


if __name__ == "__main__":
    sections = sys.argv[1:] or ["numpyro", "unbounded"]
    for name in ("sinusoid", "mixture", "factor") if "numpyro" in sections else ():
        for method in (own_models.mapped, own_models.nuts):
            print(name, method.__name__, json.dumps(isolated(method, name)), flush=True)
    for name in ("muller_brown", "camel", "rastrigin_4") if "unbounded" in sections else ():
        for scale in (0.01, 1, 100):
            print(name, scale, json.dumps(isolated(own_models.unbounded, name, scale)), flush=True)
