"""Low ways out of a minimum of a Bernoulli mixture: one template goes to serve other samples."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.models import _bits

_PARKING = 0.15
"""The share of excursions on which the template first gives its weight away."""
_KINDS = (0.5, 0.3, 0.1)
"""The shares of the first three kinds of goal; see `waypoints`."""
_CHEAP, _NEAR, _NEEDY = 0.2, 2, 16
"""About how many of the cheapest templates, the nearest and the neediest samples are favoured."""
_VOTERS = 32
"""Samples whose majority makes the template for one part of a cluster, at most."""


class Mixture(NamedTuple):
    """One state, with what follows from it."""

    templates: Array
    steps: Array
    """The weights, in whole steps."""
    mismatches: Array
    """Of each template with each sample."""
    log_odds: Array
    """What one more mismatch costs."""


def waypoints(key: Array, mixture: Mixture, table: Array) -> tuple[Array, Array]:
    """The templates and the steps of weight at two waypoints. `table` holds the packed samples.

    A template that is cheap to lose goes to a sample: one that it nearly explains, one that the
    others explain worse than the rest of its cluster, or one that they explain worst of all. Or it
    goes to the majority of the samples around the last kind. Without weight it can be rewritten
    for nothing, so on some excursions it parks its weight on the way.
    """
    templates, steps, mismatches, log_odds = mixture
    dice = jax.random.uniform(key, (5,))
    components = np.arange(len(steps))
    joint = jnp.log(steps)[:, None] - log_odds * mismatches
    owned = jnp.argmax(joint, axis=0) == components[:, None]
    runner_up = jnp.where(owned, -jnp.inf, joint).max(axis=0)
    worth = jnp.sum(jnp.where(owned, joint - runner_up, 0), axis=1)
    mover = components == _among_least(worth, dice[0], _CHEAP)

    rest = jnp.where(mover[:, None], -jnp.inf, joint)
    rest = jnp.where(jnp.isfinite(rest.max()), rest, joint)
    explained, heirs = rest.max(axis=0), jnp.argmax(rest, axis=0)
    own = log_odds * mismatches[jnp.argmax(mover)]
    members = heirs == components[:, None]
    sizes = members.sum(axis=1)
    usual = (members @ explained / jnp.maximum(sizes, 1))[heirs]
    near = jnp.where(own == 0, jnp.inf, explained + own)
    kind = jnp.sum(dice[2] > np.cumsum(_KINDS))
    values = jnp.stack([near, explained - usual, explained, explained])[kind]
    sample = _among_least(values, dice[1], jnp.where(kind == 0, _NEAR, _NEEDY))
    voters = jnp.where(kind == 3, _VOTERS ** dice[3], 1)
    apart = _bits.distances(table[:, sample][None], table)[0]
    leaning = jnp.abs(log_odds) * apart + explained
    voting = jnp.argsort(leaning.at[sample].set(-jnp.inf))[:_VOTERS]
    ballots = 2 * _bits.unpacked(table[:, voting].T, templates.shape[1]) - 1
    votes = jnp.sum(ballots * (np.arange(len(voting)) < voters)[:, None], axis=0)
    moved = jnp.where(mover[:, None], (votes > 0) == (log_odds > 0), templates)

    spare = steps @ mover
    gains = jnp.where(mover | (steps == 0), 0, sizes * jnp.log1p(spare / jnp.maximum(steps, 1)))
    parked = steps + spare * ((components == jnp.argmax(gains)) - 1.0 * mover)
    parked = jnp.where(dice[4] < _PARKING, parked, steps)
    return jnp.stack([templates, moved]), jnp.stack([parked, steps])


def _among_least(values: Array, die: Array, favoured: Array | float) -> Array:
    """The place of a small value. Beyond the favoured ranks, chances fall as the rank's square."""
    count = len(values)
    rank = favoured * die * count / (favoured + (1 - die) * count)
    return jnp.argsort(values)[rank.astype(jnp.int32)]
