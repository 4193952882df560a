"""BlackJAX's nested slice sampling and its tempered SMC, on a box or a torus.

Each returns log Z, some points and their weights, or None if it passes a deadline.
"""

import time

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.ns import utils
from blackjax.smc import resampling
from scipy import special

from jaxelm.spaces.geometry import Geometry

_LEFT_OVER = -5
"""Nested sampling ends when the log of the live points' share of Z is below this."""
_TARGET_ESS, _MOVES, _LEAPFROGS, _ACCEPTANCE = 0.8, 15, 10, 0.7
"""With 3 moves a stage and five times the particles, log Z comes out too low."""


def nested(weighed, count, seed, deadline):
    key = jax.random.key(seed)
    low, high = Geometry(weighed.problem.space).ranges()
    start = jax.random.uniform(key, (count, len(low)), minval=low, maxval=high)
    log_size = np.log(high - low).sum()

    def prior(x):
        return jnp.where(jnp.all((x >= low) & (x <= high)), 0.0, -jnp.inf)

    def likelihood(x):
        return -weighed.problem.energy(x) / weighed.temperature

    found = slice_sampled(prior, likelihood, start, key, deadline)
    return found and (found[0] + log_size, *found[2:])


def slice_sampled(prior, likelihood, start, key, deadline):
    """Half of the live points are replaced in a step, by 2 d slices each, as its manual advises.
    Log Z is followed by its error."""
    sampler = blackjax.nss(prior, likelihood, max(5, 2 * start.shape[1]), len(start) // 2)
    state, step, dead = sampler.init(start), jax.jit(sampler.step), []
    while not dead or state.integrator.logZ_live - state.integrator.logZ > _LEFT_OVER:
        if time.perf_counter() > deadline:
            return None
        state, info = step(jax.random.fold_in(key, len(dead)), state)
        dead.append(info._replace(update_info=None))
    every = utils.finalise(state, dead, update_info=False)
    log_z = np.logaddexp(state.integrator.logZ, state.integrator.logZ_live)
    logs = np.asarray(utils.log_weights(key, every, shape=50))
    weights, error = special.softmax(logs[:, 0]), special.logsumexp(logs, axis=0).std()
    return float(log_z), error, np.asarray(every.particles.position), weights


def tempered(weighed, count, seed, deadline):
    """At every stage the mass matrix follows the particles, and the step their acceptance.

    It moves in logits, so that no trajectory is lost at a bound.
    """
    key = jax.random.key(seed)
    low, high = Geometry(weighed.problem.space).ranges()
    start, log_size = jax.random.logistic(key, (count, len(low))), np.log(high - low).sum()

    def point(u):
        return low + (high - low) * jax.nn.sigmoid(u)

    def prior(u):
        return jax.scipy.stats.logistic.logpdf(u).sum()

    def likelihood(u):
        return -weighed.problem.energy(point(u)) / weighed.temperature

    def sampler(step, variance):
        shared = {"step_size": step, "inverse_mass_matrix": variance}

        def kernel(key, state, density, **parameters):
            one, other = jax.random.split(key)
            parameters["step_size"] *= jax.random.uniform(one, minval=0.5, maxval=1.5)
            return blackjax.hmc.build_kernel()(
                other, state, density, num_integration_steps=_LEAPFROGS, **parameters
            )

        return blackjax.adaptive_tempered_smc(
            *(prior, likelihood, kernel, blackjax.hmc.init, blackjax.smc.extend_params(shared)),
            *(resampling.systematic, _TARGET_ESS),
            num_mcmc_steps=_MOVES,
        )

    @jax.jit
    def stage(key, state, step):
        state, info = sampler(step, state.particles.var(axis=0)).step(key, state)
        acceptance = info.update_info.acceptance_rate.mean()
        return (
            state,
            step * jnp.exp(1.5 * (acceptance - _ACCEPTANCE)),
            info.log_likelihood_increment,
        )

    step = jnp.asarray(0.3)
    state, log_z, stages = sampler(step, start.var(axis=0)).init(start), log_size, 0
    while state.tempering_param < 1:
        if time.perf_counter() > deadline:
            return None
        stages += 1
        state, step, gain = stage(jax.random.fold_in(key, stages), state, step)
        log_z += float(gain)
    return log_z, np.asarray(point(state.particles)), np.asarray(state.weights)
