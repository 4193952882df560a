"""The ways in. They load their libraries only when called."""

import importlib.util
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxelm.arguments import check_plain_numbers
from jaxelm.problem import Problem
from jaxelm.trees import ordered_like


def from_numpyro(model: Callable[..., Any], *args: Any, **kwargs: Any) -> Problem:
    """The posterior of `model(*args, **kwargs)`. It needs the `numpyro` extra.

    A point is a dict of the continuous latent sites, in their own units. At temperature 1, masses
    are posterior probabilities and `log_z` is the log evidence. The search starts from the prior.

    Minima are taken in unconstrained coordinates: logarithms of positive sites, logits of intervals
    and log ratios of simplices, with a hierarchy's effects standardised. So the energy is minus the
    log of the joint density times the Jacobian of that change. Discrete latent sites are summed
    out, and a mixture's renumberings are one minimum. Printing the problem says what was chosen.
    """
    _require("numpyro", "NumPyro")
    from jaxelm.models._posterior.assembly import posterior

    if not callable(model):
        raise TypeError(f"model must be a function with numpyro.sample in it, got {model!r:.60}.")
    for leaf in jax.tree.leaves((args, kwargs)):
        check_plain_numbers(leaf, "An argument of the model")
    args, kwargs = ordered_like((args, kwargs), jax.tree.map(_copied, (args, kwargs)))
    return posterior(lambda: model(*args, **kwargs), getattr(model, "__name__", "model"))


def from_pymc(model: Any) -> Problem:
    """The posterior of a `pymc.Model`, as `from_numpyro` gives one. It needs the `pymc` extra.

    The densities are PyMC's own, through its JAX backend. Only scalar discrete variables are summed
    out; write others as a `pm.Mixture`. Loading that backend turns on JAX's 64-bit mode, as it does
    for PyMC's own samplers.
    """
    _require("pymc", "PyMC")
    _require("numpyro", "NumPyro")
    from jaxelm.models._posterior.assembly import posterior
    from jaxelm.models._posterior.with_pymc import translated

    with jax.enable_x64(True):
        function, draws = translated(model)
    return posterior(function, model.name or "model", draws)


def _require(package: str, name: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise ImportError(f"This needs {name}. Install it, or jaxelm's `{package}` extra.")


def _copied(leaf: Any) -> Any:
    """NumPy's arrays, with floats in float64. Sizes and everything else stay as they are."""
    if not isinstance(leaf, np.ndarray):
        return leaf
    return np.array(leaf, np.float64 if leaf.dtype.kind == "f" else None)
