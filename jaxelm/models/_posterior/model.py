"""Run a NumPyro model at given values, and read its sites."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpyro import handlers
from numpyro.primitives import Messenger

from jaxelm.compat import captured, xla

Values = dict[str, Any]
"""By the names of sites."""
Model = Callable[[], Any]


class Keyed(Messenger):
    """Inside this, a model gets the same keys in every run, and its params the same values."""

    _count = 0

    def process_message(self, message: Values) -> None:
        if message["type"] == "prng_key" and message["value"] is None:
            message["value"], self._count = jax.random.key(self._count), self._count + 1


class Masked(Messenger):
    """Inside this, the densities of some sites count only if their flags are true."""

    def __init__(self, flags: Values) -> None:
        super().__init__()
        self._flags = flags

    def process_message(self, message: Values) -> None:
        if message["type"] == "sample" and message["name"] in self._flags:
            message["fn"] = message["fn"].mask(self._flags[message["name"]])


def traced(model: Model, values: Values) -> Values:
    """Its sites, given the values of all latent ones."""
    with Keyed():
        return handlers.trace(handlers.substitute(model, values)).get_trace()


def samples(trace: Values) -> Values:
    """The sites that have a density."""
    return {name: site for name, site in trace.items() if site["type"] == "sample"}


def log_prob(site: Values) -> Array:
    """Of each of its entries."""
    value = jnp.asarray(site["value"])  # NumPyro would test one of NumPy's against traced bounds.
    return site["fn"].log_prob(value) * (1 if site["scale"] is None else site["scale"])


def log_joint(model: Model, values: Values) -> Any:
    """Given the values of all latent sites."""
    return sum(jnp.sum(log_prob(site)) for site in samples(traced(model, values)).values())


def unwrapped(distribution: Any) -> Any:
    """Without the wrappers that only give it more axes, or a mask."""
    wrappers = ("ExpandedDistribution", "Independent", "MaskedDistribution")
    while type(distribution).__name__ in wrappers:
        distribution = distribution.base_dist
    return distribution


def hasty(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiled for a few calls."""
    return captured.jitted(function, xla.compiler_options(hasty=True))


def in_words(names: Any, most: int = 5) -> str:
    """A list of them."""
    names = list(names)
    *first, last = names if len(names) <= most else [*names[: most - 1], "others"]
    return f"{', '.join(first)} and {last}" if first else last
