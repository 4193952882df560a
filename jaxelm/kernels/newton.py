"""Trust-region Newton steps towards a minimum or a saddle, with curvature from autodiff.

They are taken in the space's smooth chart, where bounds need no special care. Above `DENSE`
dimensions the Hessian is seen only through its products with a Krylov basis.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.kernels.descent import Rule
from jaxelm.kernels.flow import RESOLUTION
from jaxelm.kernels.objective import Objective
from jaxelm.spaces.linalg import eigh

DENSE = 96
"""Up to this many dimensions the whole Hessian is formed."""
_KRYLOV = 48
"""Hessian-vector products in a step, above that."""
_FRACTIONS = np.array([1.0, 0.3, 0.08, 0.01])
"""Shares of a step that are tried at once. The longest that does as foretold is taken."""
_LONGEST = 0.1
"""The largest trust radius, in the smooth chart."""
_DIFFERENCE = 3e-7
"""The step of a difference of gradients in a snug space. It balances the rounding of coordinates
against the change of curvature, and so goes with the power 2/3 of the zoom."""
HELD = 2**23
"""Array elements that the products for one Hessian may compute at once, to bound memory."""


Values = TypeVar("Values", Array, np.ndarray)
"""Searches pass between the device and the host."""


class Search(NamedTuple, Generic[Values]):
    """One search under way."""

    x: Values
    mode: Values
    """The direction to climb, in the smooth chart."""
    radius: Values


class Site(NamedTuple, Generic[Values]):
    """The energy's second-order expansion at a point, in the smooth chart."""

    coords: Values
    energy: Values
    curvatures: Values
    """Ascending."""
    axes: Values
    """One row per curvature."""
    promise: Values
    """How much energy separates the point from the stationary point of the expansion."""
    slopes: Values
    """Along the axes."""


def flat_below(curvatures: Any, tolerance: Any) -> Any:
    """Curvatures smaller than this cannot be told from zero. Serves NumPy and JAX arrays."""
    return 1e-10 * abs(curvatures).max(axis=-1, keepdims=True) + 1e3 * tolerance


def noise_near(rule: Rule, energy: Any, curvatures: Any) -> Any:
    """The rounding of the energy near a stationary point, with what that of its coordinates adds.
    Serves NumPy and JAX arrays."""
    return rule.noise * rule.stretch(energy) + abs(curvatures).sum(axis=-1) * (4 * RESOLUTION) ** 2


def step(objective: Objective, rule: Rule, climb: Array, batch: Search) -> tuple[Search, Site]:
    """`_step` for a batch."""
    return jax.vmap(partial(_step, objective, rule, climb))(batch)


def _step(objective: Objective, rule: Rule, climb: Array, search: Search) -> tuple[Search, Site]:
    """Go downhill along every axis or, if `climb`, uphill along the one nearest to the mode.

    Returns the new state and the expansion at the old one.
    """
    chart = objective.geometry.charts().smooth
    u = chart.coords(search.x)

    energy, gradient, linear = objective.linearized(u, _DIFFERENCE * rule.zoom ** (2 / 3))
    gradient = finite(gradient)
    stretch = rule.stretch(energy)

    def plain_product(v: Array) -> Array:
        return finite(linear(v))

    product: Callable[[Array], Array] = plain_product
    if objective.hooks.zero_modes is not None:
        product = _stiffened(product, zero_basis(objective, search.x))
    curvatures, axes = _curvature(product, gradient, search.mode, objective.hooks.cost)
    noise = noise_near(rule, energy, curvatures)
    slopes = axes @ gradient
    flat = flat_below(curvatures, rule.tolerance * stretch)

    overlap = (
        jnp.abs(axes @ search.mode) + 2 * (curvatures < -flat) - 2 * (jnp.abs(curvatures) <= flat)
    )
    followed = jnp.argmax(overlap)
    uphill = climb & (jnp.arange(len(curvatures)) == followed)
    sense = jnp.where(uphill, 1.0, -1.0)
    stiffness = jnp.maximum(jnp.abs(curvatures), 1e-6 * flat)
    sizes = jnp.abs(slopes) / jnp.hypot(stiffness, slopes / search.radius)
    sizes = jnp.where(jnp.abs(slopes) * search.radius <= noise, sizes * (stiffness > flat), sizes)
    # Where the curvature has the wrong sign, leave even if the slope vanishes.
    sizes = jnp.where(sense * curvatures > flat, jnp.maximum(sizes, 0.1 * search.radius), sizes)
    move = sense * jnp.where(slopes < 0, -sizes, sizes)
    move *= jnp.minimum(1, search.radius / jnp.linalg.norm(move))

    moves = _FRACTIONS[:, None] * move
    points = jax.vmap(chart.point)(u + moves @ axes)
    changes = jax.vmap(objective.energy)(points) - energy
    terms = moves * (slopes + curvatures * moves / 2)
    foreseen = jnp.abs(changes - terms.sum(axis=1)) <= 0.3 * jnp.abs(terms).sum(axis=1) + noise
    fine = jnp.where(climb, foreseen, changes <= 0.1 * terms.sum(axis=1) + noise)
    best = jnp.argmax(fine)
    length = jnp.linalg.norm(moves[jnp.where(fine.any(), best, -1)])
    radius = jnp.where(fine[0], jnp.maximum(search.radius, 2 * length), 1.5 * length)
    new = Search(
        jnp.where(fine.any(), points[best], search.x), axes[followed], jnp.minimum(radius, _LONGEST)
    )
    promise = jnp.sum(slopes * (slopes / jnp.maximum(stiffness, flat))) / 2
    return new, Site(u, energy, curvatures, axes, promise, slopes)


def finite(x: Array) -> Array:
    """With zeros for whatever is not finite."""
    return jnp.where(jnp.isfinite(x), x, 0)


def zero_basis(objective: Objective, x: Array) -> Array:
    """Orthonormal rows, or rows of zeros, that span the zero modes in the smooth chart."""
    if objective.hooks.zero_modes is None:
        return jnp.zeros((1, objective.geometry.dim))
    coords = objective.geometry.charts().smooth.coords
    modes = finite(
        jax.vmap(lambda mode: jax.jvp(coords, (x,), (mode,))[1])(objective.zero_modes(x))
    )
    sizes, mixes = eigh(modes @ modes.T)
    scales = jnp.where(sizes > 1e-12 * sizes[-1], jax.lax.rsqrt(jnp.abs(sizes) + 1e-300), 0)
    return scales[:, None] * (mixes.T @ modes)


def _stiffened(product: Callable[[Array], Array], basis: Array) -> Callable[[Array], Array]:
    """The Hessian with some directions made stiff, so that no step is taken along them."""
    generic = np.random.default_rng(0).normal(size=basis.shape[1])
    stiffness = 3 * jnp.linalg.norm(product(jnp.asarray(generic / np.linalg.norm(generic))))

    def stiffened(v: Array) -> Array:
        along = (basis @ v) @ basis
        image = product(v - along)
        return image - (basis @ image) @ basis + stiffness * along

    return stiffened


def _curvature(
    product: Callable[[Array], Array], gradient: Array, mode: Array, cost: int
) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors of the Hessian, or their Ritz approximations."""
    n = gradient.size
    if n <= DENSE:
        if n * cost <= HELD:
            hessian = jax.vmap(product)(jnp.eye(n))
        else:
            hessian = jax.lax.map(product, jnp.eye(n))
        values, vectors = eigh(hessian)
        return values, vectors.T

    # Two interleaved Krylov sequences: the gradient's gives the step, the mode's the lowest axis.
    spare = np.random.default_rng(0).normal(size=(_KRYLOV, n))

    def extend(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        basis, images = carry
        v = jnp.where(i < 2, jnp.where(i == 0, mode, gradient), images[i - 2])
        v = v / (jnp.linalg.norm(v) + 1e-300) + 1e-10 * jnp.asarray(spare)[i]
        for _ in range(2):
            v -= (basis @ v) @ basis
            v /= jnp.linalg.norm(v)
        return basis.at[i].set(v), images.at[i].set(product(v))

    empty = jnp.zeros((_KRYLOV, n))
    basis, images = jax.lax.fori_loop(0, _KRYLOV, extend, (empty, empty))
    values, vectors = eigh(basis @ images.T)
    return values, vectors.T @ basis
