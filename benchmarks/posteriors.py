"""Evidence beside nested samplers, and draws beside NUTS. It needs the `peers` extra.

python -m benchmarks.posteriors evidence [CASE ...]
python -m benchmarks.posteriors draws

Every run is a new process with an empty cache, and its time includes compiling but not imports. A
peer has its advised settings and a compiled likelihood. It is stopped at three times jaxelm's time.
Its time to an error of 0.05 is scaled from its stated error, which falls with the root of the work.
"""

import argparse
import functools
import json
import tempfile
import time

import numpy as np

from benchmarks import posteriors
from benchmarks.timing import isolated

LOG_Z_ERROR = 0.05
PATIENCE = 3
_LOST, _VISIBLE = 0.1, 0.02
"""A mode of visible mass is lost if it gets less than the first share of that."""
_LIVE = 1000
"""BlackJAX's manual uses so many points."""
_DRAWS = 4000


def _scored(case, seconds, evaluations, log_z, error, sites, weights):
    true, mass = case.answer()
    found = np.bincount(case.mode(sites) + 1, weights, len(mass) + 1)[1:] / np.sum(weights)
    lost = int(np.sum((found < _LOST * np.array(mass)) & (np.array(mass) > _VISIBLE)))
    return {
        "right": bool(abs(log_z - true) < LOG_Z_ERROR and not lost),
        "seconds": round(seconds, 1),
        "evaluations": evaluations,
        "log Z off by": round(log_z - true, 3),
        "its stated error": round(error, 3),
        "seconds to 0.05": round(seconds * max(1, error / LOG_Z_ERROR) ** 2, 1),
        "masses off by": round(np.abs(found - mass).max(), 3),
        "modes lost": lost,
    }


def ours(name):
    import jaxelm
    from reference.multimodal import CASES

    case, began = CASES[name](), time.perf_counter()
    problem = jaxelm.models.from_numpyro(case.model)
    found = jaxelm.explore(problem, barriers=False, progress=False)
    spent = (time.perf_counter() - began, found.report.evaluations)
    sites = jaxelm.draw(problem, found, _DRAWS)
    row = _scored(case, *spent, found.log_z, found.log_z_error, sites, np.ones(_DRAWS))
    return row | {"right": row["right"] and found.report.mass_converged}


def _nautilus(dim, fit, deadline):
    import jax
    import nautilus

    batched = jax.jit(jax.vmap(fit))
    sampler = nautilus.Sampler(
        lambda u: u, lambda u: np.array(batched(u)), dim, vectorized=True, seed=0
    )
    if not sampler.run(timeout=deadline - time.perf_counter()):
        return sampler.n_like, None
    points, logs, _ = sampler.posterior()
    return sampler.n_like, (sampler.log_z, sampler.n_eff**-0.5, points, np.exp(logs))


def _dynesty(dim, fit, deadline):
    import dynesty
    import jax

    compiled, calls = jax.jit(fit), 0

    def likelihood(u):
        nonlocal calls
        calls += 1
        if time.perf_counter() > deadline:
            raise TimeoutError
        return float(compiled(u))

    sampler = dynesty.NestedSampler(likelihood, lambda u: u, dim, rstate=np.random.default_rng(0))
    try:
        sampler.run_nested(print_progress=False)
    except TimeoutError:
        return calls, None
    results = sampler.results
    weights = results.importance_weights()
    return calls, (results.logz[-1], results.logzerr[-1], results.samples, weights)


def _blackjax(dim, fit, deadline):
    import jax
    import jax.numpy as jnp

    from benchmarks.peers.with_blackjax import slice_sampled

    def prior(u):
        return jnp.where(jnp.all((u > 0) & (u < 1)), 0.0, -jnp.inf)

    first, key = jax.random.split(jax.random.key(0))
    return np.nan, slice_sampled(prior, fit, jax.random.uniform(first, (_LIVE, dim)), key, deadline)


PEERS = {"nautilus": _nautilus, "dynesty": _dynesty, "blackjax": _blackjax}


def theirs(peer, name, seconds):
    import jax

    from reference.multimodal import CASES, from_cube

    __import__(peer)
    jax.config.update("jax_enable_x64", True)
    case, began = CASES[name](), time.perf_counter()
    dim, run = from_cube(case.model)
    calls, found = PEERS[peer](dim, lambda u: run(u)[1], began + seconds)
    seconds = time.perf_counter() - began
    if found is None:
        return {"right": False, "seconds": round(seconds, 1), "evaluations": calls, "stopped": True}
    sites = jax.tree.map(np.asarray, jax.jit(jax.vmap(lambda u: run(u)[0]))(found[2]))
    return _scored(case, seconds, calls, *found[:2], sites, found[3])


def evidence(names):
    for name in names:
        own = isolated(posteriors.ours, name)
        yield {"case": name, "method": "jaxelm"} | own
        for peer in PEERS:
            row = isolated(posteriors.theirs, peer, name, PATIENCE * own["seconds"])
            yield {"case": name, "method": peer} | row


def _unimodal(name):
    from reference import jobs
    from reference.real import tutorials

    return (
        functools.partial(*jobs.eight_schools()) if name == "schools" else getattr(tutorials, name)
    )


def our_draws(name):
    import jaxelm

    model, began = _unimodal(name), time.perf_counter()
    problem = jaxelm.models.from_numpyro(model)
    jaxelm.draw(problem, jaxelm.explore(problem, barriers=False, progress=False), _DRAWS)
    return time.perf_counter() - began


def nuts_draws(name):
    """One chain, which is its quickest way."""
    import jax
    from numpyro.infer import MCMC, NUTS

    model, began = _unimodal(name), time.perf_counter()
    chain = MCMC(NUTS(model), num_warmup=1000, num_samples=_DRAWS, progress_bar=False)
    chain.run(jax.random.key(0))
    jax.block_until_ready(chain.get_samples())
    return time.perf_counter() - began


def draws(names):
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            first, again = (isolated(posteriors.our_draws, name, JAXELM_CACHE=cache) for _ in "12")
        nuts = isolated(posteriors.nuts_draws, name)
        yield {"model": name, "empty cache": first, "code on disk": again, "NUTS": nuts}


if __name__ == "__main__":
    from reference.multimodal import CASES

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["evidence", "draws"])
    parser.add_argument("names", nargs="*")
    given = parser.parse_args()
    usual = CASES if given.study == "evidence" else ("schools", "zero_inflated", "garch", "radon")
    for row in globals()[given.study](given.names or usual):
        print(json.dumps(row), flush=True)
