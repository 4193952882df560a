"""Clusters of atoms."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxelm.arguments import whole_number
from jaxelm.models._cluster_moves import BOND, exchange, grow, relocate
from jaxelm.models._cluster_orbits import symmetric
from jaxelm.models._cluster_symmetry import Likeness, rotations, zero_modes
from jaxelm.models._molecule import assembled, refined, steps_between, torsions, twist
from jaxelm.problem import Problem
from jaxelm.spaces.geometry import Container, Shell

Data = dict[str, Any]

_ROOM = 1.25
"""The radius of the space in sigmas, over the cube root of the number of atoms."""
_BONDS = np.geomspace(1e-12, 1e4, 1850)
"""That are tried, 2% apart. They cover metres, nanometres, angstroms, bohrs and picometres."""
_FEW_ATOMS = 16
"""Up to so many, work that grows with the cube of their number is still the fastest."""


def cluster(
    energy: Callable[[Array], Any],
    species: Sequence[Any],
    *,
    bond: float | None = None,
    on_sphere: bool = False,
    masses: ArrayLike | None = None,
    bonds: Sequence[tuple[int, int]] | None = None,
    chiral: bool = False,
) -> Problem:
    """Any energy of some atoms in free space, or on the unit sphere.

    Clusters that differ by a translation, rotation, reflection or renumbering of like atoms are
    one minimum, so the energy must not depend on those. In free space, a ball of
    `1.1 atoms^(1/3)` bonds keeps atoms from evaporating. It widens if they are bound for good, as
    in a molecule, or if a low minimum needs the room.

    Args:
        energy: takes an array of shape (atoms, 3).
        species: a name for each atom, such as `["Ar"] * 6 + ["Xe"]`.
        bond: about the distance between neighbours. By default, that at which a close-packed
            cluster has its lowest energy; on the sphere, that at which the atoms cover it.
        on_sphere: whether each atom is a unit vector, as in Thomson's problem of charges. There
            are then no translations.
        masses: one for each atom, for rates and curvatures; by default 1.
        bonds: for a molecule, the pairs of atoms that its energy holds together, by their numbers.
            Only renumberings that keep these are symmetries, and searches turn their torsions.
        chiral: with True, mirror images are different minima.
    """
    if isinstance(species, str) or np.ndim(species) != 1 or len(species) < 2:
        raise ValueError(
            f'species must list a name for each of two or more atoms, such as ["Ar"] * 7; got '
            f"{species!r:.60}."
        )
    if not callable(energy):
        raise TypeError(f"energy must be a function, got {energy!r}.")
    if bond is not None and not 0 < bond < np.inf:
        raise ValueError(f"bond must be a positive distance, got {bond}.")
    kinds = np.unique([str(name) for name in species], return_inverse=True)[1]
    atoms = len(kinds)
    if on_sphere and not (masses is None and bonds is None):
        raise ValueError("masses and bonds are for free space. On the sphere, leave them out.")
    if on_sphere:
        like = Likeness(kinds, (bond or np.sqrt(4 * np.pi / atoms)) / BOND, None, bool(chiral))
        return Problem(
            energy,
            Shell(3, atoms),
            symmetry=like.turn,
            invariants=like.invariants,
            zero_modes=rotations,
            proposals=_exchanges(kinds),
        )
    weights = _masses(masses, kinds)
    steps = None if bonds is None else steps_between(bonds, atoms)
    sigma = (bond or _bond(energy, atoms, steps)) / BOND
    like = Likeness(kinds if steps is None else refined(kinds, steps), sigma, steps, bool(chiral))
    return in_free_space(Problem(energy, Container(weights, radius_for(atoms, sigma))), like)


def in_free_space(problem: Problem, like: Likeness) -> Problem:
    """With the symmetry, the moves and the starts of a cluster or a molecule."""
    if like.steps is None:
        moves: list[Any] = [partial(relocate, like.sigma), *_exchanges(like.kinds)]
        start = partial(_start, like.kinds)
    else:
        pairs, beyond = torsions(like.steps)
        moves = [partial(twist, pairs, beyond)] * bool(len(pairs))
        start = partial(assembled, like.steps)
    return dataclasses.replace(
        problem,
        symmetry=like.align,
        invariants=like.invariants,
        zero_modes=zero_modes,
        proposals=moves,
        starts=lambda key: BOND * like.sigma * start(key),
    )


def radius_for(atoms: int, sigma: float) -> float:
    """Of the container."""
    return _ROOM * atoms ** (1 / 3) * sigma


def lennard_jones(atoms: int) -> Problem:
    """The sum over pairs of atoms of `4 epsilon ((sigma / r)^12 - (sigma / r)^6)`.

    A point has a row of three coordinates for each atom, and `data` holds `epsilon` and `sigma`,
    both 1. Clusters that differ by a translation, rotation, reflection or renumbering are one
    minimum. Atoms stay within `1.25 atoms^(1/3)` of the origin, which leaves room for long
    clusters, but none for an atom to escape the others' pull.
    """
    atoms = whole_number(atoms, "atoms", 2)
    return Problem(
        _energy,
        Container((1.0,) * atoms, radius_for(atoms, 1.0)),
        {"epsilon": 1.0, "sigma": 1.0, "numbers": np.arange(atoms)},
        symmetry=lambda x, reference, data: Likeness(np.zeros(len(x), int)).align(x, reference),
        invariants=lambda x, data: Likeness(np.zeros(len(x), int)).invariants(x),
        zero_modes=lambda x, data: zero_modes(x),
        proposals=[lambda key, x, data: relocate(data["sigma"], key, x)],
        starts=lambda key, data: BOND * _start(np.zeros(len(data["numbers"]), int), key),
    )


def _start(kinds: np.ndarray, key: Array) -> Array:
    """Symmetric or not, by turns. Lengths are in bonds."""
    keys = jax.random.split(key, 3)
    grown = jax.random.permutation(keys[0], grow(len(kinds), keys[1])) / BOND
    return jnp.where(jax.random.bernoulli(keys[2]), symmetric(kinds, keys[1]), grown)


def _exchanges(kinds: np.ndarray) -> list[Callable[..., Any]]:
    return [partial(exchange, np.argwhere(kinds[:, None] < kinds))] * bool(kinds.any())


def _masses(given: ArrayLike | None, kinds: np.ndarray) -> tuple[float, ...]:
    masses = np.ones(len(kinds)) if given is None else np.array(given, float)
    if masses.shape != kinds.shape or not np.all((masses > 0) & (masses < np.inf)):
        raise ValueError(f"masses needs a positive number for each of the {len(kinds)} atoms.")
    if any(np.ptp(masses[kinds == kind]) for kind in kinds):
        raise ValueError("Atoms of one species must have one mass. Give isotopes their own names.")
    return tuple(masses.tolist())


def _bond(energy: Callable[[Array], Any], atoms: int, steps: np.ndarray | None) -> float:
    """The lowest dip of the energy as a close-packed cluster, or a molecule, is scaled. Some
    potentials, such as Buckingham's, fall without limit further in."""
    reach = range(-int(atoms ** (1 / 3)) - 1, int(atoms ** (1 / 3)) + 2)
    sites = np.array([site for site in itertools.product(reach, repeat=3) if sum(site) % 2 == 0])
    sites = sites[np.argsort(np.sum((sites - [0.4, 0.3, 0.2]) ** 2, axis=1))[:atoms]] / np.sqrt(2)
    with jax.enable_x64(True):
        sites = sites if steps is None else np.asarray(assembled(steps, jax.random.key(0)))
        scan = np.ravel(jax.lax.map(lambda bond: energy(bond * sites), jnp.asarray(_BONDS)))
    if len(scan) != len(_BONDS):
        raise ValueError("energy must return one number for an array of shape (atoms, 3).")
    beyond = np.fmax.accumulate(scan[::-1])[::-1]
    dips = 1 + np.flatnonzero((scan[1:-1] < scan[:-2]) & (scan[1:-1] <= scan[2:]))
    dips = dips[np.isfinite(scan[dips]) & (scan[dips] < beyond[dips])]
    if not len(dips):
        raise ValueError(
            "The energy does not bind a close-packed cluster of any size. Check its sign, or give "
            "bond, the distance between neighbours."
        )
    return float(_BONDS[dips[np.argmin(scan[dips])]])


def _energy(x: Array, data: Data) -> Array:
    reduced = _by_pairs if len(x) <= _FEW_ATOMS else _by_table
    return data["epsilon"] * reduced(x / data["sigma"])


def _by_pairs(x: Array) -> Array:
    """The differences of all pairs are a matrix product, so a batch of small clusters is fast."""
    first, second = np.triu_indices(len(x), 1)
    eye = np.eye(len(x))
    sixth = (1 / jnp.sum((x.T @ (eye[first] - eye[second]).T) ** 2, axis=0)) ** 3
    return 4 * jnp.sum(sixth * (sixth - 1))


def _inverse_squares(x: Array) -> Array:
    """Of the distance between any two atoms, with ones on the diagonal."""
    return 1 / sum(((axis[:, None] - axis) ** 2 for axis in x.T), jnp.eye(len(x), dtype=x.dtype))


@jax.custom_jvp
def _by_table(x: Array) -> Array:
    sixth = _inverse_squares(x) ** 3
    return 2 * jnp.sum(sixth * (sixth - 1))


@_by_table.defjvp
def _with_forces(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """Written out, the forces take a third of the time."""
    (x,), (move,) = primals, tangents
    inverse = _inverse_squares(x)
    sixth = inverse**3
    pulls = 24 * inverse * sixth * (1 - 2 * sixth) * (1 - np.eye(len(x)))
    sums = pulls @ jnp.column_stack([x, jnp.ones(len(x), x.dtype)])
    return 2 * jnp.sum(sixth * (sixth - 1)), jnp.sum((sums[:, 3:] * x - sums[:, :3]) * move)
