"""Coordinates for one site."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from numpyro.distributions import constraints

from jaxelm import links
from jaxelm.spaces import Real, Space
from jaxelm.spaces.geometry import Linked

WIDEST_LINK = 3.0
"""In a link's coordinates. A vague prior spans more decades than a search should start with."""
TAIL = 0.05
"""The share of the prior, on each side, that may lie beyond the three scales of a first search."""
_QUARTILES = 1.35
"""Those of a normal law lie so many deviations apart."""
_FAR = 1e3
"""Stands for the coordinate of a draw that has overflowed."""


def plain(support: Any) -> Any:
    """Without the wrapper that only says which axes form an event."""
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    return support


def kind_of(name: str, trace: dict[str, Any]) -> Any:
    """A site's support. NumPyro's circular reparameterisation makes a real site of an angle."""
    angle = trace.get(name.removesuffix("_unwrapped"), {})
    if angle.get("type") == "deterministic" and f"{angle['name']}_factor" in trace:
        return constraints.circular
    return plain(trace[name]["fn"].support)


def bounds(support: Any) -> tuple[Any, Any]:
    """Of its entries."""
    support = plain(support)
    if isinstance(support, type(constraints.boolean)):
        return jnp.zeros(()), jnp.ones(())
    low, high = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    return jnp.asarray(low, float), jnp.asarray(high, float)


def is_real(kind: Any, low: np.ndarray, high: np.ndarray) -> bool:
    """Whether the values are their own coordinates."""
    return _is_ranged(kind) and not (np.isfinite(low).any() or np.isfinite(high).any())


def link_of(
    kind: Any, shape: tuple[int, ...], low: np.ndarray, high: np.ndarray
) -> links.Link | None:
    """If one of those that a stored map can name suits the support."""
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
    below, above, ranged = np.isfinite(low), np.isfinite(high), _is_ranged(kind)
    if ranged and below.all() and (above.all() or not above.any()):
        return links.Interval(low.tolist(), high.tolist() if above.all() else None)
    return links.Below(high.tolist()) if ranged and not below.any() and above.all() else None


def space_around(draws: np.ndarray, link: links.Link | None) -> Space:
    """Whose first region holds most of them."""
    u = np.nan_to_num(coordinates(link, draws), posinf=_FAR, neginf=-_FAR)
    least, lower, center, upper, most = np.quantile(u, [TAIL, 0.25, 0.5, 0.75, 1 - TAIL], axis=0)
    scale = np.maximum((upper - lower) / _QUARTILES, np.maximum(most - center, center - least) / 3)
    scale = np.where(scale > 0, scale, 1.0)
    if link is None:
        return Real(draws.shape[1:], center, scale)
    return Linked(link, draws.shape[1:], center, np.minimum(scale, WIDEST_LINK))


def coordinates(link: links.Link | None, values: np.ndarray) -> np.ndarray:
    """They are infinite for a draw that is rounded onto a bound."""
    with np.errstate(all="ignore"):
        return values if link is None else link.coords(values)


def _is_ranged(kind: Any) -> bool:
    named = hasattr(kind, "lower_bound") or hasattr(kind, "upper_bound")
    return named or isinstance(kind, type(constraints.real))
