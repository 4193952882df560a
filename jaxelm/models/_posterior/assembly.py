"""Put a model's problem together."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from jaxelm.models._posterior import renumbering, supports
from jaxelm.models._posterior.coordinates import Coordinates
from jaxelm.models._posterior.enumeration import Enumeration
from jaxelm.models._posterior.fitting import Surface
from jaxelm.models._posterior.model import Model, Values, in_words, log_prob, traced, unwrapped
from jaxelm.models._posterior.prior import from_prior
from jaxelm.problem import Problem
from jaxelm.spaces import Product
from jaxelm.spaces.geometry import Modelled, Sites


def posterior(model: Model, name: str, given: Values | None = None) -> Problem:
    """Some sites may have `given` draws from the prior."""
    try:
        with jax.enable_x64(True):
            sites, readable = from_prior(model, given or {}), True
    except (TypeError, ValueError):  # Its types may fit only in the mode that it was written in.
        sites, readable = from_prior(model, given or {}), False
    with jax.enable_x64(readable):
        enumeration, coordinates = Enumeration(model, sites), Coordinates(model, sites, readable)
        groups, notes = _chosen(coordinates, enumeration) if readable else ([], [])
    if enumeration.sites:
        notes.append(f"Discrete sites are summed out: {in_words(enumeration.sites)}.")

    def of_parts(parts: Values) -> Array:
        return coordinates.energy(enumeration.log_density, parts)

    def energy(values: Values) -> Array:
        return of_parts(coordinates.parts({n: jnp.asarray(values[n]) for n in coordinates.sites}))

    draws = {name: site.values for name, site in coordinates.sites.items()}
    free = (supports.coordinates(coordinates.links.get(n), draws[n]) for n in draws)
    usable = np.all([np.isfinite(u).reshape(len(u), -1).all(axis=1) for u in free], axis=0)

    def start(key: Array) -> Values:
        """From a table, since the prior's own samplers are slow to compile."""
        row = jax.random.randint(key, (), 0, int(usable.sum()))
        return {name: jnp.asarray(values[usable])[row] for name, values in draws.items()}

    energy.__name__ = name
    modelled = Modelled(
        space=Product(coordinates.spaces()),
        shapes={name: values.shape[1:] for name, values in draws.items()},
        moved=tuple(coordinates.moved),
        summed=tuple(enumeration.sites),
        notes=tuple(notes),
        energy=energy,
        energy_of_parts=of_parts,
        values=coordinates.values,
        parts=coordinates.parts,
        discrete=enumeration.draw,
        symmetry=renumbering.symmetry(groups, coordinates) if groups else None,
        copies=math.prod(math.factorial(group.size) for group in groups),
        shuffled=functools.partial(renumbering.shuffled, groups),
        derived=lambda values: _derived(model, values),
    )
    return Problem(
        energy, Sites(modelled), symmetry=modelled.symmetry, starts=start if usable.any() else None
    )


def _chosen(
    coordinates: Coordinates, enumeration: Enumeration
) -> tuple[list[renumbering.Group], list[str]]:
    """Fit the coordinates. Returns the renumberings, and both in words."""
    surface = Surface(coordinates, enumeration.log_density)
    groups = renumbering.candidates(coordinates, surface)
    if not (groups or coordinates.data):
        return [], coordinates.notes({})
    fit = surface.fit()
    groups = renumbering.confirmed(groups, surface, fit)
    coordinates.data = renumbering.tied(groups, fit.data)
    return groups, coordinates.notes(fit.centring) + [
        f"The {math.factorial(group.size):,} renumberings of {in_words(group.sites)} are listed as "
        "one minimum, and Z counts them all."
        for group in groups
    ]


def _derived(model: Model, values: Values) -> tuple[Values, Values]:
    """The deterministic sites, and the log-likelihood of each observation."""
    deterministic: Values = {}
    likelihood: Values = {}
    for name, site in traced(model, values).items():
        if site["type"] == "deterministic":
            deterministic[name] = site["value"]
        elif site["type"] == "sample" and site["is_observed"]:
            factor = isinstance(unwrapped(site["fn"]), dist.Unit) or site["infer"].get(
                "is_auxiliary"
            )
            likelihood |= {} if factor else {name: log_prob(site)}
    return deterministic, likelihood
