"""Changes to a problem that leave its map alone. One map is then the answer for the other.

The energy must take an array, and rise far from its minima.
"""

import numpy as np
from scipy import stats

import jaxelm
from jaxelm import spaces
from reference.real.answers import Real


def rotated(energy, dim):
    rotation = stats.ortho_group.rvs(dim, random_state=0)
    return jaxelm.Problem(lambda x: energy(rotation @ x), spaces.Real(dim)), 0.0


def in_other_units(energy, dim):
    units = np.geomspace(1e-3, 1e4, dim)
    space = spaces.Real(dim, scale=units)
    return jaxelm.Problem(lambda x: energy(x / units), space), np.log(units).sum()


def in_a_wide_box(energy, dim):
    return jaxelm.Problem(energy, spaces.Box([-3000] * dim, 4000)), 0.0


def with_an_unused_coordinate(energy, dim):
    space = spaces.Product([spaces.Real(dim), spaces.Box([0], [5])])
    return jaxelm.Problem(lambda point: energy(point[0]), space), np.log(5)


def unchanged(energy, dim):
    return jaxelm.Problem(energy, spaces.Real(dim)), 0.0


RELATIONS = (rotated, in_other_units, in_a_wide_box, with_an_unused_coordinate, unchanged)
"""Each gives a problem, and what it adds to log Z."""


def related(relation, energy, dim, landscape):
    """The changed problem, with a map of the first as its answer."""
    problem, gain = relation(energy, dim)
    return Real(
        problem,
        landscape.energies,
        joins=landscape.barriers(),
        log_z=landscape.log_z + gain,
        rough=landscape.log_z_error,
    )
