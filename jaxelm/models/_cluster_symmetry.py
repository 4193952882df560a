"""What a cluster's energy does not depend on: place, orientation, handedness, and which of two like
atoms is which."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.spaces.linalg import svd

_FRAMES = 16
UNLIKE = 1e6
"""The cost of laying an atom on one of another kind."""
_REACHES = (1.4, 2.2)
"""In sigmas, within which neighbours are counted."""


class Likeness(NamedTuple):
    """Which structures of some atoms are one."""

    kinds: np.ndarray
    """Only atoms of one kind may change places."""
    sigma: float = 1.0
    """The unit of length."""
    steps: np.ndarray | None = None
    """In a molecule, the bonds on the way from each atom to every other. Renumberings keep them."""
    chiral: bool = False

    def invariants(self, x: Array) -> Array:
        """For each atom, its distance from the centre and its softly counted neighbours of each
        kind; sorted within the kind."""
        x = x / self.sigma
        squares = jnp.sum((x[:, None] - x) ** 2, axis=-1)
        centre = jnp.sqrt(0.1 + jnp.sum((x - x.mean(axis=0)) ** 2, axis=1))
        species = members(self.kinds)
        rows = [
            jnp.sum(_near(squares[:, atoms], reach), axis=1)
            for atoms in species
            for reach in _REACHES
        ]
        if self.steps is not None:
            rows.append(jnp.sum(jnp.sqrt(0.1 + squares) / (1 + self.steps) ** 2, axis=1))
        if self.chiral:
            rows.append(self._handedness(x, squares))
        table = jnp.stack([centre, *rows])
        return jnp.hstack([jnp.sort(table[:, atoms], axis=1) for atoms in species]) * self.sigma / 2

    def _handedness(self, x: Array, squares: Array) -> Array:
        """For each atom, the triple product of three weighted sums of the arms to the others."""
        weights = np.random.default_rng(0).uniform(0.5, 1.5, (3, 1, self.kinds.max() + 1))
        nearness = jnp.stack([_near(squares, reach) for reach in (1.0, *_REACHES)])
        arms = jnp.einsum("kij,ijc->kic", nearness * weights[..., self.kinds], x - x[:, None])
        return jnp.sum(jnp.cross(arms[0], arms[1]) * arms[2], axis=1)

    def align(self, x: Array, reference: Array) -> Array:
        """`turn` about the centres."""
        middle = reference.mean(axis=0)
        return self.turn(x - x.mean(axis=0), reference - middle) + middle

    def turn(self, x: Array, reference: Array) -> Array:
        """Try laying pairs of atoms on two of the reference's, then refine the best by Kabsch's
        method.

        It is exact for clusters that nearly match. For others it is a good image, not always the
        best.
        """
        count = len(x)
        unlike = jnp.asarray(UNLIKE * (self.kinds[:, None] != self.kinds))
        x, goal = x / self.sigma, reference / self.sigma
        first = jnp.argmax(jnp.sum(goal**2, axis=1))
        second = jnp.argmax(jnp.sum(jnp.cross(goal[first], goal) ** 2, axis=1))
        a, b = goal[first], goal[second]
        norms, apart = jnp.linalg.norm(x, axis=1), jnp.linalg.norm(x[:, None] - x, axis=-1)
        misfit = (norms[:, None] - jnp.linalg.norm(a)) ** 2 + (norms - jnp.linalg.norm(b)) ** 2
        misfit += (apart - jnp.linalg.norm(a - b)) ** 2 + unlike[first, :, None] + unlike[second]
        pairs = jax.lax.top_k(-misfit.ravel(), min(_FRAMES, count**2))[1]
        frames = jax.vmap(_frame)(x[pairs // count], x[pairs % count])
        if not self.chiral:
            frames = jnp.concatenate([frames, frames * np.array([1, 1, -1])[:, None]])
        images = jnp.concatenate([x[None], x @ frames.mT @ _frame(a, b)])
        gaps = jnp.sum((images[:, :, None] - goal) ** 2, axis=-1) + unlike
        image = images[jnp.argmin(gaps.min(axis=1).sum(axis=1) + gaps.min(axis=2).sum(axis=1))]

        def refine(_: int, image: Array) -> Array:
            cost = jnp.sum((goal[:, None] - image) ** 2, axis=-1) + unlike
            return self._laid(image[self._allowed(matching(cost, self.steps))], goal)

        image = jax.lax.fori_loop(0, 2, refine, image)
        if self.steps is not None:  # Unlike shapes of a molecule may fit best as they are numbered.
            plain = self._laid(x, goal)
            nearer = jnp.sum((plain - goal) ** 2) < jnp.sum((image - goal) ** 2)
            image = jnp.where(nearer, plain, image)
        return self.sigma * image

    def _allowed(self, order: Array) -> Array:
        """A renumbering, or none if it would break a bond."""
        if self.steps is None:
            return order
        kept = jnp.all(jnp.asarray(self.steps)[order][:, order] == self.steps)
        kept &= jnp.all(jnp.asarray(self.kinds)[order] == self.kinds)
        return jnp.where(kept, order, np.arange(len(order)))

    def _laid(self, x: Array, goal: Array) -> Array:
        left, _values, right = svd(x.T @ goal)
        if self.chiral:
            turn = left @ right
            left = left.at[:, -1].multiply(jnp.sign(jnp.cross(turn[0], turn[1]) @ turn[2]))
        return x @ left @ right


def members(kinds: np.ndarray) -> list[np.ndarray]:
    """The atoms of each kind."""
    return [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]


def zero_modes(x: Array) -> Array:
    """Three translations and three rotations, of like size in any unit of length."""
    arms = x - x.mean(axis=0)
    return jnp.concatenate([np.eye(3)[:, None] * arms.std() + 0 * x, rotations(arms)])


def rotations(x: Array) -> Array:
    """About the origin."""
    return jnp.cross(np.eye(3)[:, None], x)


def matching(cost: Array, steps: np.ndarray | None = None) -> Array:
    """For each row a column, taking the cheapest pair that is left each time. With `steps`, a pair
    is left only if both its atoms are as many bonds from those of each pair so far."""
    places = np.arange(len(cost))

    def pair(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        cost, order = carry
        row, column = jnp.divmod(jnp.argmin(cost), len(cost))
        used = (places == row)[:, None] | (places == column)
        if steps is not None:
            used |= jnp.asarray(steps)[row][:, None] != jnp.asarray(steps)[column]
        return jnp.where(used, jnp.inf, cost), jnp.where(places == row, column, order)

    return jax.lax.fori_loop(0, len(cost), pair, (cost, jnp.asarray(places)))[1]


def _near(squares: Array, reach: float) -> Array:
    return 1 / (1 + (squares / reach**2) ** 2)


def _frame(a: Array, b: Array) -> Array:
    """Orthonormal rows: along `a`, towards `b`, and across. The nudges serve straight lines."""
    first = a + 1e-9 * np.array([0.6, 0.64, 0.48])
    first /= jnp.linalg.norm(first)
    third = jnp.cross(first, b + 1e-7 * np.array([0.8, -0.36, 0.48]))
    third /= jnp.linalg.norm(third)
    return jnp.stack([first, jnp.cross(third, first), third])
