"""The posterior of a dependency grammar as a problem (thesis chapter 4)."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.arguments import whole_number
from jaxelm.models._corpus import encode
from jaxelm.models._inside import lay_out, log_product
from jaxelm.problem import Problem
from jaxelm.spaces import Box, Grid, Product, Simplex, SimplexGrid

Point = dict[str, Array]
Data = dict[str, Any]

MOST_TAGS = 100
_LONGEST_LEAP = 0.03
"""In the square roots of the probabilities. Longer leaps begin to hop ridges."""


def dependency_grammar(
    sentences: Iterable[Any],
    *,
    tags: Iterable[Hashable] | int | None = None,
    concentration: float = 2.0,
    sided: bool = False,
    resolution: int | None = None,
) -> Problem:
    """The negative log posterior of a dependency grammar, given sentences of tags without trees.

    Points are `{"root", "attach", "stop"}`. A projective tree has the probability `root[t]` of
    its root, times `stop[t, 0] * stop[t, 1]` for every word, times
    `(1 - stop[head, side]) * attach[head, dependent]` for every arc; side 0 is the left. The
    energy is

        - sum of log P(sentence) - (concentration - 1) * sum of log theta,

    where `theta` runs over all probabilities and the stops' complements. Basins are those of EM,
    sped up by short extrapolations along its path.

    Args:
        sentences: each a list of tags, or a string of them with spaces between; 100 words at most.
        tags: all tags, in the order of the arrays, or their number. By default those that occur,
            sorted; whole numbers stand for themselves.
        concentration: of the Dirichlet prior, at least 1.
        sided: whether left and right dependents differ: `attach[head, side, dependent]`.
        resolution: map only the grid of multiples of one over this, by best-neighbour descent.
    """
    rows, names = encode(sentences, tags)
    count, distinct = len(names), Counter(rows)
    if count > MOST_TAGS:
        raise ValueError(
            f"There are {count:,} different tags, and the limit is {MOST_TAGS}. Give parts of "
            "speech, not words."
        )
    if not 1 <= concentration < np.inf:
        raise ValueError(
            f"concentration must be finite and at least 1, got {concentration}. Below 1 the "
            "energy falls without limit."
        )
    shape = (count, 2) if sided else (count,)
    data = {
        "spans": lay_out(list(distinct), count),
        "counts": np.array(list(distinct.values()), float),
        "tag_counts": np.array([np.bincount(row, minlength=count) for row in distinct]),
        "concentration": float(concentration),
        "blank": np.zeros((*shape, count), bool),
    }
    if resolution is None:
        parts = (Simplex(count), Simplex(count, shape=shape), Box(np.zeros((count, 2)), 1))
        space = Product(dict(zip(("root", "attach", "stop"), parts, strict=True)))
        return Problem(energy, space, data, descent=_squarem_step)
    # Every probability needs one step at least, or the prior forbids it.
    steps = whole_number(resolution, "resolution", max(count, 2) + 1)
    space = Product(
        {
            "root": SimplexGrid(count, steps),
            "attach": SimplexGrid(count, steps, shape=shape),
            "stop": Grid(steps, shape=(count, 2)),
        }
    )
    return Problem(energy, space, data | {"resolution": steps}, starts=_grid_start)


def _arcs(x: Point) -> Array:
    attach = x["attach"] if x["attach"].ndim == 3 else x["attach"][:, None]
    return (1 - x["stop"])[:, :, None] * attach


def _weighed(weights: Any, logs: Array) -> Array:
    """A weight of 0 cancels even the logarithm of 0."""
    return jnp.sum(weights * jnp.where(jnp.isinf(logs) & (weights == 0), 0, logs))


def _log_trees(root: Array, arcs: Array, data: Data) -> Array:
    return log_product(data["spans"], root, arcs, data["counts"])


def _complete(x: Point, log_trees: Array, data: Data) -> Array:
    """The energy, given the sum over trees, which leaves out the stops."""
    theta = jnp.concatenate([part.ravel() for part in (*x.values(), 1 - x["stop"])])
    words, extra = (data["counts"] @ data["tag_counts"])[:, None], data["concentration"] - 1
    stops = _weighed(words, jnp.log(jnp.where((words == 0) & (x["stop"] == 0), 1, x["stop"])))
    prior = extra * jnp.log(jnp.where((extra == 0) & (theta == 0), 1, theta)).sum()
    return -log_trees - stops - prior


def energy(x: Point, data: Data) -> Array:
    """The negative log posterior."""
    return _complete(x, _log_trees(x["root"], _arcs(x), data), data)


def em_step(x: Point, data: Data) -> tuple[Array, Point]:
    """The energy, and the point after one step of EM."""
    arcs, extra = _arcs(x), data["concentration"] - 1
    value, slopes = jax.value_and_grad(_log_trees, (0, 1))(x["root"], arcs, data)
    roots, arcs = x["root"] * slopes[0], arcs * slopes[1]
    words = (data["counts"] @ data["tag_counts"])[:, None] + extra

    def share(part: Array, whole: Array, old: Array) -> Array:
        return jnp.where(whole > 0, part / jnp.where(whole > 0, whole, 1), old)

    roots, attached = roots + extra, (arcs if x["attach"].ndim == 3 else arcs.sum(axis=1)) + extra
    return _complete(x, value, data), {
        "root": share(roots, roots.sum(), x["root"]),
        "attach": share(attached, attached.sum(axis=-1, keepdims=True), x["attach"]),
        "stop": share(words, words + arcs.sum(axis=-1) + extra, x["stop"]),
    }


def _squarem_step(x: Point, data: Data) -> Point:
    """Two steps of EM, a leap along their curve, and one more: Varadhan and Roland's SQUAREM.

    If the leap goes uphill, the result is that of the first two.
    """

    def turn(k: Array, carry: tuple[Point, Point, Array]) -> tuple[Point, Point, Array]:
        at, plain, before = carry
        now, new = em_step(at, data)
        following = _choose(k == 1, _leap(x, at, new), new)
        return _choose((k < 2) | (now <= before), following, plain), new, now

    return jax.lax.fori_loop(0, 3, turn, (x, x, jnp.zeros(())))[0]


def _choose(condition: Array, yes: Point, no: Point) -> Point:
    return {name: jnp.where(condition, yes[name], no[name]) for name in yes}


def _leap(*points: Point) -> Point:
    a, b, c = (
        {name: jnp.sqrt(part) for name, part in (p | {"stop": _paired(p["stop"])}).items()}
        for p in points
    )
    step, bend = {n: b[n] - a[n] for n in a}, {n: c[n] - 2 * b[n] + a[n] for n in a}
    r, v = (jnp.concatenate([part.ravel() for part in d.values()]) for d in (step, bend))
    time = jnp.sqrt(jnp.sum(r**2) / (jnp.sum(v**2) + 1e-300))
    time = jnp.maximum(jnp.minimum(time, _LONGEST_LEAP / (2 * jnp.abs(r).max() + 1e-300)), 1)
    new = {n: (a[n] + time * (2 * step[n] + time * bend[n])) ** 2 for n in a}
    new = {name: part / part.sum(axis=-1, keepdims=True) for name, part in new.items()}
    return new | {"stop": new["stop"][..., 0]}


def _paired(stop: Array) -> Array:
    return jnp.stack([stop, jnp.maximum(1 - stop, 0)], axis=-1)


def _grid_start(key: Array, data: Data) -> Point:
    """A point of the grid with no probability 0."""
    steps, count, keys = data["resolution"], len(data["blank"]), jax.random.split(key, 3)

    def rows(key: Array, shape: tuple[int, ...]) -> Array:
        spare = steps - shape[-1]
        cuts = jnp.sort(jax.random.randint(key, (*shape[:-1], shape[-1] - 1), 0, spare + 1))
        edge = jnp.zeros((*shape[:-1], 1), int)
        return (1 + jnp.diff(jnp.concatenate([edge, cuts, edge + spare], axis=-1))) / steps

    return {
        "root": rows(keys[0], (count,)),
        "attach": rows(keys[1], data["blank"].shape),
        "stop": rows(keys[2], (count, 2, 2))[..., 0],
    }
