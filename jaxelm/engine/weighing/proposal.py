"""What the draws of a mixture weigh."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.local.probing import reliable
from jaxelm.engine.runtime.rows import chunks, concatenate
from jaxelm.engine.weighing.frames import frame_of
from jaxelm.engine.weighing.hamiltonian import Hamiltonian
from jaxelm.engine.weighing.mixture import Mixture, log_sum
from jaxelm.landscape.internal import Laws

_SAME_IMAGE = 1e-9
"""In the space's units."""
_SUSPECT = 1e-3
"""A point's share of the weight of its batch."""
_ENTRIES, _FEWEST_ROWS = 2**16, 4096
"""Densities that are held at once, so that they stay in the cache."""


class Drawn(NamedTuple):
    """Points from a mixture."""

    x: np.ndarray
    energy: np.ndarray
    log_volume: np.ndarray
    """That each would stand for, if it were the only draw. It is -inf outside the space."""
    well: np.ndarray
    """A guess at its basin."""


class Proposal(NamedTuple):
    """A mixture in a mover's chart."""

    mover: Hamiltonian
    mixture: Mixture
    home: np.ndarray
    """Under a symmetry only the images that are nearest to this point count."""

    @classmethod
    def of(cls, mover: Hamiltonian, laws: Laws) -> "Proposal":
        """The inverse of `laws`."""
        pairs = zip(laws.centres, laws.axes, strict=True)
        frames = [frame_of(centre, axes, mover.angles) for centre, axes in pairs]
        return cls(mover, Mixture(frames, laws.temperature, laws.log_mass), laws.home)

    def laws(self) -> Laws:
        """As a map keeps it."""
        frames, number, log_mass = self.mixture
        centres, axes = np.array([f.centre for f in frames]), np.array([f.axes for f in frames])
        corners = self.mover.program.geometry.corners()
        return Laws(centres, axes, number, log_mass, self.home, corners)

    def charge(self, count: int) -> None:
        """With many laws, the host's work on so many draws can far exceed the energy's."""
        program, laws = self.mover.program, len(self.mixture.frames)
        program.budget.spend(0, count * laws * program.geometry.dim / program.hooks.cost)

    def weighed(
        self, u: np.ndarray, behind: np.ndarray | bool, by_law: np.ndarray | None = None
    ) -> Drawn:
        """At some coordinates, whose log densities `by_law` may be known."""
        program, mixture = self.mover.program, self.mixture
        x, log_jacobian = self.mover.points(u)
        inside = np.isfinite(x).all(axis=1) & np.isfinite(log_jacobian) & ~np.asarray(behind)
        if program.hooks.symmetry is not None:
            own = program.geometry.shift(x, self.home)
            inside &= program.geometry.length(program.align(x, self.home) - own) < _SAME_IMAGE
        energy = np.full(len(u), np.inf)
        energy[inside] = program.evaluate(x[inside])
        parts = chunks(len(u), max(_ENTRIES // len(mixture.frames), _FEWEST_ROWS))
        logs = (mixture.log_densities(u[part]) for part in parts) if by_law is None else [by_law]
        columns = []
        for own in logs:
            self.charge(own.shape[1])
            columns.append((mixture.log_density(own), mixture.likeliest_well(own)))
        density, well = concatenate(columns)
        log_volume = np.where(np.isfinite(energy), log_jacobian - density, -np.inf)
        return Drawn(x, energy, log_volume, well)

    def log_weights(self, drawn: Drawn, betas: np.ndarray) -> np.ndarray:
        """By temperature and point. A heavy point beyond the region is taken out of the space, if
        its energy is mere rounding."""
        program = self.mover.program
        low, high = program.geometry.corners()
        sides = np.array([drawn.x < low, drawn.x > high]) & program.geometry.open_sides()[:, None]
        unchecked = sides.any(axis=(0, 2))
        while True:
            logs = drawn.log_volume - betas[:, None] * drawn.energy
            heavy = np.any(logs >= log_sum(logs)[:, None] + np.log(_SUSPECT), axis=0) & unchecked
            if not len(rows := np.flatnonzero(heavy)):
                return logs
            spoilt, unchecked[rows] = rows[~reliable(program, drawn.x[rows])], False
            drawn.log_volume[spoilt], drawn.energy[spoilt] = -np.inf, np.inf
