"""The small kernels. Each maps one function over a batch."""

import jax
from jax import Array

from jaxelm.kernels import positions
from jaxelm.kernels.objective import Domain, Objective
from jaxelm.kernels.randomness import make_key
from jaxelm.kernels.steps import pulled

_SLACK = 1e-7
"""How far outside its space, in the space's units, a user's point may lie."""


def confine(domain: Domain, x: Array) -> tuple[Array, Array]:
    """Whether each point lies in the space, and the nearest point that does."""
    geometry = domain.geometry
    inside = jax.vmap(lambda x: geometry.admits(x, _SLACK))(x)
    return inside, geometry.stored(jax.vmap(geometry.project)(x))


def align(domain: Domain, x: Array, reference: Array) -> Array:
    """The image of each point nearest to its reference."""
    return jax.vmap(domain.align)(x, reference)


def fingerprint(domain: Domain, x: Array) -> Array:
    """Features that equivalent points share."""
    return jax.vmap(domain.fingerprint)(x)


def uniform(domain: Domain, seeds: Array) -> Array:
    """For each seed, a uniform point."""
    return jax.vmap(domain.geometry.sample)(make_key(seeds))


def zero_modes(domain: Domain, x: Array) -> Array | None:
    """At each point."""
    return jax.vmap(domain.zero_modes)(x)


def place(domain: Domain, u: Array) -> Array:
    """Points from their coordinates in the smooth chart."""
    return jax.vmap(domain.geometry.charts().smooth.point)(u)


def coordinates(domain: Domain, x: Array) -> tuple[Array, ...]:
    """Coordinates in the smooth chart, the sampling chart and the chart of the flow."""
    charts = domain.geometry.charts()
    return tuple(jax.vmap(c.coords)(x) for c in (charts.smooth, charts.sampling, charts.flow))


def downhill(domain: Domain, u: Array, gradient: Array) -> Array:
    """In the chart of the flow: the velocity of steepest descent, from the energy's gradient."""
    chart = domain.geometry.charts().flow
    return -jax.vmap(lambda u, g: chart.tangent(u, pulled(chart, u, g)))(u, gradient)


def flow_points(domain: Domain, u: Array) -> tuple[Array, Array]:
    """The nearest coordinates in that chart that lie in the space, and their points."""
    chart = domain.geometry.charts().flow
    return (u := jax.vmap(chart.clip)(u)), jax.vmap(chart.point)(u)


def free_coordinates(domain: Domain, x: Array, reference: Array) -> Array:
    """Coordinates in the free chart, of the image of each point nearest to its reference."""
    return jax.vmap(domain.geometry.charts().free.coords)(align(domain, x, reference))


def smooth_coordinates(domain: Domain, x: Array) -> Array:
    """Coordinates in the smooth chart."""
    return jax.vmap(domain.geometry.charts().smooth.coords)(x)


def changes(objective: Objective, x: Array) -> tuple[Array, Array]:
    """Discrete states' energies, and what each move does to them."""

    def around(x: Array) -> tuple[Array, Array]:
        here = positions.at(objective, x)
        energy = positions.energy(objective, here)
        return energy, positions.changes(objective, here, energy)

    return jax.vmap(around)(x)


def excursions(objective: Objective, seeds: Array, x: Array) -> Array:
    """For each state, the waypoints of one of the problem's excursions."""
    return jax.vmap(objective.excursion)(make_key(seeds), x)
