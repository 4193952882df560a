"""Draws from a model's prior. They give the starts, and show what each site's support is."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer import init_to_sample

from jaxelm.models._posterior import supports
from jaxelm.models._posterior.model import Model, Values, hasty, samples

_DRAWS, _ENTRIES = (32, 1024), 2**15
"""Limits on the draws, and on all their entries."""
_SANE = 70.0
"""The logarithm of the largest draw of a prior that is not vague, and minus that of the least."""


class Site(NamedTuple):
    """A latent site. Its arrays have a row for each draw."""

    values: np.ndarray
    free: np.ndarray
    """In NumPyro's own unconstrained coordinates."""
    low: np.ndarray
    high: np.ndarray
    support: Any = None
    """Only its type is of use."""

    @property
    def tied(self) -> bool:
        """Whether its bounds depend on other sites."""
        return any((bound != bound[0]).any() for bound in (self.low, self.high))


def draw_count(size: int) -> int:
    """For latent sites with so many entries."""
    return int(np.clip(_ENTRIES // size, *_DRAWS))


def from_prior(model: Model, given: Values, vague: tuple[str, ...] = ()) -> dict[str, Site]:
    """In the model's order. Some sites may have `given` draws.

    A positive site whose prior is `vague` is drawn around 1, or else what depends on it overflows.
    """
    kinds: Values = {}

    def draw(key: Array, given: Values) -> tuple[dict[str, Site], list[Array]]:
        def value(site: Values) -> Any:
            if site["name"] not in vague:
                # That starts a site with an improper prior near zero.
                return given[site["name"]] if site["name"] in given else init_to_sample(site)
            shape = site["fn"].shape(site["kwargs"]["sample_shape"])
            normal = jax.random.normal(site["kwargs"]["rng_key"], shape)
            return jnp.exp(supports.WIDEST_LINK * normal)

        drawn = handlers.substitute(handlers.seed(model, key), substitute_fn=value)
        trace = handlers.trace(drawn).get_trace()
        sites = _latent(trace)
        kinds.update({name: supports.kind_of(name, trace) for name in sites})
        observed = [site for site in samples(trace).values() if site["is_observed"]]
        return {name: _site(name, site) for name, site in sites.items()}, list(
            map(_reach, observed)
        )

    one = {name: values[0] for name, values in given.items()}
    size = sum(s.values.size for s in jax.eval_shape(draw, jax.random.key(0), one)[0].values())
    count = min([draw_count(size), *map(len, given.values())])

    def draws(given: Values) -> tuple[dict[str, Site], list[Array]]:
        return jax.vmap(draw)(jax.random.split(jax.random.key(0), count), given)

    rows = {name: values[:count] for name, values in given.items()}
    drawn, reaches = jax.tree.map(lambda leaf: np.asarray(leaf, float), hasty(draws)(rows))
    sites = {name: drawn[name]._replace(support=kind) for name, kind in kinds.items()}
    if not vague and (vague := tuple(name for name in sites if _is_vague(sites[name]))):
        return from_prior(model, {}, vague)
    return {name: functools.reduce(_narrowed, reaches, site) for name, site in sites.items()}


def _reach(site: Values) -> Array:
    """An observed site's widest bounds, and then its least and its greatest value."""
    (low, high), value = supports.bounds(site["fn"].support), jnp.asarray(site["value"], float)
    least, most = value.min(initial=np.inf), value.max(initial=-np.inf)
    return jnp.stack([low.min(initial=np.inf), high.max(initial=-np.inf), least, most])


def _narrowed(site: Site, reach: np.ndarray) -> Site:
    """A site that is itself a bound of some observations cannot pass them."""
    low, high, least, most = reach.T
    if site.support.is_discrete or site.tied:
        return site
    if np.array_equal(site.values, high):
        return site._replace(low=np.maximum(site.low, most))
    return (
        site._replace(high=np.minimum(site.high, least))
        if np.array_equal(site.values, low)
        else site
    )


def _site(name: str, site: Values) -> Site:
    support, value = site["fn"].support, site["value"]
    try:
        free = value if support.is_discrete else biject_to(support).inv(value)
    except NotImplementedError:
        raise ValueError(
            f"The site {name!r} has the support {type(supports.plain(support)).__name__.strip('_')}"
            ", for which there are no coordinates. Sample a real site, and transform it in the "
            "model."
        ) from None
    return Site(value, free, *supports.bounds(support))


def _is_vague(site: Site) -> bool:
    if site.low.any() or np.isfinite(site.high).any() or site.support.is_discrete:
        return False
    with np.errstate(divide="ignore"):
        return bool(np.mean(np.abs(np.log(site.values)) < _SANE) < 1 - 2 * supports.TAIL)


def _latent(trace: Values) -> Values:
    for name, site in trace.items():
        if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
            raise ValueError(
                f"The plate {name!r} subsamples, so the energy would be random. Leave out its "
                "subsample_size."
            )
    sites = {name: site for name, site in samples(trace).items() if not site["is_observed"]}
    if not sites:
        raise ValueError("The model has no latent site, so there is nothing to map.")
    if all(site["fn"].support.is_discrete for site in sites.values()):
        raise ValueError(
            f"The site {next(iter(sites))!r} is discrete, and no latent site is continuous. If it "
            "is data, pass its values. Otherwise write the energy on spaces.Categorical."
        )
    return sites
