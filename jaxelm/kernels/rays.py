"""Energies along straight lines in the chart of the flow."""

import jax
from jax import Array

from jaxelm.kernels.objective import Objective


def energies(objective: Objective, shares: Array, u: Array, span: Array) -> Array:
    """At some shares of each span. It holds the energy, so that no point is sent to it."""
    chart = objective.geometry.charts().flow

    def at(u: Array, span: Array, share: Array) -> Array:
        return objective.energy(chart.point(chart.clip(u + share * span)))

    return jax.vmap(jax.vmap(at, (None, None, 0)), (0, 0, None))(u, span, shares)
