"""The posterior of a NumPyro model."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm import links
from jaxelm.arguments import check_plain_numbers
from jaxelm.problem import Problem
from jaxelm.spaces import Product, Real, Space, Torus
from jaxelm.spaces.geometry import Linked
from jaxelm.trees import ordered_like

_DRAWS, _ENTRIES = (32, 1024), 2**15
"""Limits on the draws from the prior that serve as starts, and on all their coordinates."""
_WIDEST_LINK = 3.0
"""In a link's coordinates. A vague prior spans more decades than a search should start with."""
_SANE = 70.0
"""The logarithm of the largest draw of a prior that is not vague, and minus that of the least."""
_QUARTILES = 1.35
"""Those of a normal law lie so many deviations apart."""
_TAIL = 0.05
"""The share of the prior, on each side, that may lie beyond the three scales of a first search."""

Sites = dict[str, Any]


def from_numpyro(model: Callable[..., Any], *args: Any, **kwargs: Any) -> Problem:
    """The posterior of `model(*args, **kwargs)`. It needs the `numpyro` extra.

    A point is a dict of the latent sites, in their own units. At temperature 1, masses are
    posterior probabilities and `log_z` is the log evidence. The search starts from the prior.

    Minima are taken in unconstrained coordinates, as NUTS sees them: logarithms of positive sites,
    logits of intervals and log ratios of simplices. So the energy is minus the log of the joint
    density times the Jacobian of that change. Discrete latent sites are refused.
    """
    try:
        from numpyro.infer.util import log_density
    except ImportError:
        raise ImportError("This needs NumPyro. Install it, or jaxelm's `numpyro` extra.") from None
    if not callable(model):
        raise TypeError(f"model must be a function with numpyro.sample in it, got {model!r:.60}.")
    for leaf in jax.tree.leaves((args, kwargs)):
        check_plain_numbers(leaf, "An argument of the model")
    args, kwargs = ordered_like((args, kwargs), jax.tree.map(_copied, (args, kwargs)))
    try:
        with jax.enable_x64(True):
            draws, supports = _from_prior(lambda: model(*args, **kwargs))
    except (TypeError, ValueError):  # Its types may fit only in the mode that it was written in.
        draws, supports = _from_prior(lambda: model(*args, **kwargs))
    parts, chosen = {}, {}
    for name, values in draws.items():
        parts[name], link = _space(name, supports[name], values)
        if link is not None:
            chosen[name] = link
    usable = np.ones(len(values), bool)
    for name, link in chosen.items():
        usable &= np.isfinite(_coordinates(link, draws[name])).reshape(len(usable), -1).all(axis=1)

    def energy(sites: Sites) -> Array:
        jacobian = sum(link.log_jacobian(sites[name]) for name, link in chosen.items())
        return -log_density(model, args, kwargs, sites)[0] - jacobian

    def start(key: Array) -> Sites:
        """From a table, since the prior's own samplers are slow to compile."""
        row = jax.random.randint(key, (), 0, int(usable.sum()))
        return {name: jnp.asarray(values[usable])[row] for name, values in draws.items()}

    energy.__name__ = getattr(model, "__name__", "model")
    return Problem(energy, Product(parts), starts=start if usable.any() else None)


def _copied(leaf: Any) -> Any:
    """NumPy's arrays, with floats in float64. Sizes and everything else stay as they are."""
    if not isinstance(leaf, np.ndarray):
        return leaf
    return np.array(leaf, np.float64 if leaf.dtype.kind == "f" else None)


def _from_prior(model: Callable[[], Any], vague: tuple[str, ...] = ()) -> tuple[Sites, Sites]:
    """For each latent site: draws, and its support with the bounds that each draw had.

    A positive site whose prior is `vague` is drawn around 1, or else what depends on it overflows.
    """
    from numpyro import handlers
    from numpyro.infer import init_to_sample

    def draw(site: Sites) -> Any:
        if site["name"] not in vague:
            return init_to_sample(site)  # This starts a site with an improper prior near zero.
        shape = site["fn"].shape(site["kwargs"]["sample_shape"])
        return jnp.exp(_WIDEST_LINK * jax.random.normal(site["kwargs"]["rng_key"], shape))

    def latent(key: Array) -> tuple[Sites, Sites]:
        drawn = handlers.substitute(handlers.seed(model, key), substitute_fn=draw)
        sites = _checked(handlers.trace(drawn).get_trace())
        values = {name: site["value"] for name, site in sites.items()}
        return values, {name: _plain(site["fn"].support) for name, site in sites.items()}

    def bounded(key: Array) -> tuple[Sites, Sites]:
        values, supports = latent(key)
        kinds.update(supports)
        return values, {name: _bounds(support) for name, support in supports.items()}

    kinds: Sites = {}
    size = sum(leaf.size for leaf in jax.eval_shape(bounded, jax.random.key(0))[0].values())
    keys = jax.random.split(jax.random.key(0), int(np.clip(_ENTRIES // size, *_DRAWS)))
    draws, bounds = jax.tree.map(np.asarray, jax.jit(jax.vmap(bounded))(keys))
    draws = {name: values.astype(float) for name, values in draws.items()}
    positive = (n for n, (low, high) in bounds.items() if not low.any() and np.isinf(high).all())
    if not vague and (vague := tuple(name for name in positive if _is_vague(draws[name]))):
        return _from_prior(model, vague)
    return draws, {name: (kinds[name], bounds[name]) for name in draws}


def _is_vague(draws: np.ndarray) -> bool:
    with np.errstate(divide="ignore"):
        return bool(np.mean(np.abs(np.log(draws)) < _SANE) < 1 - 2 * _TAIL)


def _checked(trace: Sites) -> Sites:
    """The latent sites of a trace."""
    sites = {}
    for name, site in trace.items():
        if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
            raise ValueError(
                f"The plate {name!r} subsamples, so the energy would be random. Leave out its "
                "subsample_size."
            )
        if site["type"] != "sample" or site["is_observed"]:
            continue
        if site["fn"].support.is_discrete:
            raise ValueError(
                f"The site {name!r} is discrete and not observed. If it is data, pass its values. "
                "Otherwise sum it out, as with dist.MixtureSameFamily or numpyro.factor."
            )
        sites[name] = site
    if not sites:
        raise ValueError("The model has no latent site, so there is nothing to map.")
    return sites


def _plain(support: Any) -> Any:
    """Without the wrapper that only says which axes form an event."""
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    return support


def _bounds(support: Any) -> tuple[Array, Array]:
    low, high = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    return jnp.asarray(low, float), jnp.asarray(high, float)


def _space(name: str, support: Any, draws: np.ndarray) -> tuple[Space, links.Link | None]:
    """For one site, around its draws."""
    from numpyro.distributions import constraints

    (kind, bounds), shape = support, draws.shape[1:]
    if any((bound != bound[0]).any() for bound in bounds):
        raise ValueError(
            f"The bounds of the site {name!r} depend on another latent site. Sample it on fixed "
            "bounds, such as Uniform(0, 1), and rescale it in the model."
        )
    low, high = (bound[0] for bound in bounds)
    if kind is constraints.circular:
        return Torus(np.full(shape, -np.pi), np.pi), None
    link = _link(name, kind, shape, low, high)
    u = draws if link is None else _coordinates(link, draws)
    u = np.nan_to_num(u, posinf=1e3, neginf=-1e3) if link else u
    least, lower, center, upper, most = np.quantile(u, [_TAIL, 0.25, 0.5, 0.75, 1 - _TAIL], axis=0)
    scale = np.maximum((upper - lower) / _QUARTILES, np.maximum(most - center, center - least) / 3)
    scale = np.where(scale > 0, scale, 1.0)
    if link is None:
        return Real(shape, center, scale), None
    return Linked(link, shape, center, np.minimum(scale, _WIDEST_LINK)), link


def _link(
    name: str, kind: Any, shape: tuple[int, ...], low: np.ndarray, high: np.ndarray
) -> links.Link | None:
    """None stands for plain real numbers."""
    from numpyro.distributions import constraints

    n = shape[-1] if shape else 0
    by_constraint: list[tuple[Any, links.Link]] = [
        (constraints.simplex, links.Shares(n)),
        (constraints.ordered_vector, links.Ordered(positive=False)),
        (constraints.positive_ordered_vector, links.Ordered(positive=True)),
        (constraints.lower_cholesky, links.Cholesky(n, correlation=False, squared=False)),
        (constraints.softplus_lower_cholesky, links.Cholesky(n, correlation=False, squared=False)),
        (constraints.corr_cholesky, links.Cholesky(n, correlation=True, squared=False)),
        (constraints.positive_definite, links.Cholesky(n, correlation=False, squared=True)),
        (constraints.corr_matrix, links.Cholesky(n, correlation=True, squared=True)),
    ]
    for constraint, link in by_constraint:
        if isinstance(kind, type(constraint)):
            return link
    below, above = np.isfinite(low), np.isfinite(high)
    ranged = isinstance(kind, type(constraints.real)) or hasattr(kind, "lower_bound")
    ranged |= hasattr(kind, "upper_bound")
    if ranged and below.all() and (above.all() or not above.any()):
        return links.Interval(low.tolist(), high.tolist() if above.all() else None)
    if ranged and not below.any() and (above.all() or not above.any()):
        return links.Below(high.tolist()) if above.all() else None
    raise ValueError(
        f"The site {name!r} has the support {type(kind).__name__.lstrip('_')}, for which there are "
        "no coordinates here. Sample real, positive, interval, ordered, simplex or Cholesky sites, "
        "and transform them in the model."
    )


def _coordinates(link: links.Link, values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):  # A draw may be rounded onto a bound.
        return link.coords(values)
