"""A rough fit of a model, to choose its coordinates by."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxelm.models._posterior.coordinates import Coordinates, Data, Law
from jaxelm.models._posterior.model import Values, hasty
from jaxelm.spaces import Product
from jaxelm.spaces.geometry import Geometry

_STARTS, _ROUNDS, _ITERATIONS = 4, 3, 100
_STEP = 1e-4
"""Of a standardised coordinate, for its curvature."""
_WAY = 0.01
"""Likewise, for how that changes; and by how much a power may miss a whole number."""
_PROBES = 256
"""In a site with more entries, several are moved at once."""
_WEAKEST = 0.05
"""Data count for at least this share of the prior's precision, when their mean is inferred."""
_GRAIN = 4
"""Constants are rounded to so many steps of a doubling or a deviation. So another machine's
rounding gives the same coordinates, and its maps fit the problem."""


class Fit(NamedTuple):
    """A low point, in coordinates with these data."""

    energy: float
    x: np.ndarray
    data: dict[str, Data]
    centring: dict[str, float]
    """For each site, the share of its precision that is from the data."""


class Surface:
    """The energy on flat coordinates, with the data as an argument. Use it in 64-bit mode."""

    def __init__(self, coordinates: Coordinates, log_density: Callable[[Values], Array]) -> None:
        self._coordinates = coordinates
        self.geometry = geometry = Geometry(Product(coordinates.spaces()))
        self._entries = geometry.directions(np.arange(geometry.size))

        def energy(x: Array, data: dict[str, Data]) -> tuple[Array, dict[str, Law]]:
            values = coordinates.values(parts := geometry.unravel(x), data)
            laws = {name: coordinates.law(name, values) for name in data}
            return coordinates.energy(log_density, parts, data), laws

        self._values, self._slopes = hasty(energy), hasty(jax.value_and_grad(energy, has_aux=True))

    def energy(self, x: np.ndarray) -> float:
        """Before any data are fitted. A model that needs no fit needs no gradient."""
        data = self._coordinates.data
        return float((self._slopes(x, data)[0] if data else self._values(x, data))[0])

    def starts(self, count: int) -> np.ndarray:
        """From the middle of the first region, and with angles at random."""
        rng, corners = np.random.default_rng(0), self.geometry.corners()
        spread = np.where(self.geometry.angles(), 1, np.ptp(corners, axis=0) / 12)
        return corners.mean(axis=0) + spread * rng.normal(size=(count, self.geometry.size))

    def fit(self) -> Fit:
        """The lowest of a few. Standardised energies are near those of the marginal posterior, so
        they can be compared between coordinates."""
        with np.errstate(all="ignore"):
            fits = list(map(self._fit_from, self.starts(_STARTS)))
        return min(fits, key=lambda fit: np.nan_to_num(fit.energy, nan=np.inf))

    def _fit_from(self, x: np.ndarray) -> Fit:
        from scipy.optimize import minimize  # Slow to import.

        data, centring = self._coordinates.data, dict.fromkeys(self._coordinates.data, 0.0)
        for _ in range(_ROUNDS if data else 1):
            options = {"maxiter": _ITERATIONS}
            x = minimize(self._slope, x, (data,), "L-BFGS-B", jac=True, options=options).x
            laws = jax.tree.map(np.asarray, self._slopes(x, data)[0][1])
            new = {name: self._refitted(name, laws[name], x, data) for name in data}
            data = {name: own for name, (own, _, _) in new.items()}
            for name, (_, z, share) in new.items():
                x[self._entries[name]], centring[name] = z, share
        return Fit(self._slope(x, data)[0], x, data, centring)

    def _slope(self, x: np.ndarray, data: dict[str, Data]) -> tuple[float, np.ndarray]:
        (energy, _), gradient = self._slopes(x, data)
        finite = np.isfinite(energy := float(energy)) & np.isfinite(gradient := np.array(gradient))
        return (energy, gradient) if finite.all() else (1e100, np.zeros(len(x)))

    def _refitted(
        self, name: str, law: Law, x: np.ndarray, data: dict[str, Data]
    ) -> tuple[Data, np.ndarray, float]:
        """A site's data from the curvature at a minimum, its new coordinates, and its centring."""
        entries = self._entries[name]
        mean, deviation = law.given(data[name])
        u, prior = mean + deviation * x[entries], law.scale**-2.0
        total = self._precisions(entries.ravel(), x, data).reshape(entries.shape) / deviation**2
        own = _finite(np.maximum(total - prior, 0))
        pull = 0 if law.loc is None else prior * (u - law.loc) / np.maximum(own, _WEAKEST * prior)
        grain = 2 ** np.floor(np.log2(np.abs(law.factor) / np.sqrt(own + prior))) / _GRAIN
        powers = self._powers(name, x, data)
        unit = law.pull(Data(0, 1, powers)) * law.factor
        fitted = Data(
            _finite(grain * np.round((law.offset + law.factor * (u + pull)) / grain)),
            _finite(2 ** (np.round(_GRAIN * np.log2(own / unit)) / _GRAIN))
            * (own > _WEAKEST**2 * prior),
            powers,
        )
        mean, deviation = law.given(fitted)
        return fitted, _finite((u - mean) / deviation), float(np.mean(_finite(own / (own + prior))))

    def _powers(self, name: str, x: np.ndarray, data: dict[str, Data]) -> np.ndarray:
        """Those of the scalars that a part of the site's precision follows, if they are whole."""
        entries, scalars = self._entries[name], self._coordinates.scalars
        way = np.random.default_rng(0).choice([-_WAY, _WAY], entries.shape)
        way = way * self._deviation(name, x, data)

        def precision(scalar: str, change: float) -> float:
            """Along one way in the site's own coordinates."""
            moved, step = (
                x + change * (np.arange(len(x)) == self._entries[scalar]),
                np.zeros(len(x)),
            )
            step[entries] = way / self._deviation(name, moved, data)
            return step @ (self._slope(moved + step, data)[1] - self._slope(moved - step, data)[1])

        powers = np.zeros(len(scalars))
        for k, scalar in enumerate(scalars):
            if scalar not in self._coordinates.parents(name):
                below, above = np.diff([precision(scalar, change) for change in (-1, 0, 1)])
                power = np.log(above / below)
                whole = abs(power - np.round(power)) < _WAY and abs(power) < 3
                powers[k] = np.round(power) if whole else 0
        return powers

    def _deviation(self, name: str, x: np.ndarray, data: dict[str, Data]) -> np.ndarray:
        return jax.tree.map(np.asarray, self._slopes(x, data)[0][1][name]).given(data[name])[1]

    def _precisions(self, entries: np.ndarray, x: np.ndarray, data: dict[str, Data]) -> np.ndarray:
        """Of each entry, with the site's other entries free, if those are few."""
        count, here = min(len(entries), _PROBES), self._slope(x, data)[1]
        columns = np.zeros((count, len(entries)))
        for k in range(count):
            moved = x.copy()
            moved[entries[k::count]] += _STEP
            columns[k] = (self._slope(moved, data)[1] - here)[entries] / _STEP
        rows = np.arange(len(entries))
        if count < len(entries):
            return columns[rows % count, rows]
        values, vectors = np.linalg.eigh((columns + columns.T) / 2)
        return 1 / (vectors**2 @ (1 / np.abs(values)))


def _finite(array: Any) -> np.ndarray:
    return np.nan_to_num(array, posinf=0, neginf=0)
