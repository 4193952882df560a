"""The short script that a user would write: SciPy's L-BFGS from many starts, and then importance
sampling from Student's law at each minimum. It runs in this environment, with JAX's gradients."""

import jax
import numpy as np
from scipy import optimize, special, stats

DRAWS = 40_000


def evidence(energy, starts):
    """The lowest energy, log Z and the evaluations, for an energy of unconstrained vectors."""
    with jax.enable_x64(True):
        slope, hessian = jax.jit(jax.value_and_grad(energy)), jax.jit(jax.hessian(energy))
        fits = [optimize.minimize(slope, x, jac=True, method="L-BFGS-B") for x in starts]
        lowest = np.nanmin([fit.fun for fit in fits])
        minima = {round(fit.fun, 2): fit.x for fit in fits if fit.fun < lowest + 10}
        laws = [
            stats.multivariate_t(x, np.linalg.inv(curvature), df=4, seed=0)
            for x in minima.values()
            if np.linalg.eigvalsh(curvature := np.array(hessian(x)))[0] > 0
        ]
        x = np.concatenate([law.rvs(DRAWS // len(laws)) for law in laws])
        density = special.logsumexp([law.logpdf(x) for law in laws], axis=0) - np.log(len(laws))
        logs = np.nan_to_num(-np.array(jax.jit(jax.vmap(energy))(x)), nan=-np.inf) - density
    return lowest, special.logsumexp(logs) - np.log(len(x)), sum(f.nfev for f in fits) + len(x)


def unconstrained(model, *arguments, count=60):
    """A NumPyro model's energy of vectors, and some draws of its prior."""
    from jax.flatten_util import ravel_pytree
    from numpyro.infer import init_to_sample
    from numpyro.infer.util import initialize_model

    with jax.enable_x64(True):
        keys = jax.random.split(jax.random.key(0), count)
        made = initialize_model(keys, model, model_args=arguments, init_strategy=init_to_sample)
        unravel = ravel_pytree(jax.tree.map(lambda a: a[0], made.param_info.z))[1]
        starts = np.array(jax.vmap(lambda z: ravel_pytree(z)[0])(made.param_info.z))
    return lambda x: made.potential_fn(unravel(x)), starts
