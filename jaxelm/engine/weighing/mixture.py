"""A mixture of Student's laws in the free chart, fitted to the Boltzmann density at some
temperatures by population Monte Carlo (Cappé and others, 2008)."""

import math
from typing import NamedTuple

import numpy as np

from jaxelm.engine.weighing.frames import frame_of
from jaxelm.kernels.cells import Frame

_TARGET, _WIDE = 0.5, 0.02
"""Shares of the draws: for the map's temperature, and for one law as wide as the space. The other
temperatures share the rest."""
_EVEN = 0.1
"""The share of the first that is spread evenly over the minima, so that light ones are weighed."""
_MATTERS = 2e-3
"""A law with less of its temperature's mass is not fitted, and at another temperature not kept."""
_NEGLIGIBLE = 1e-3
"""A point's weight in a fit, as a share of the mean."""
_MOST_NEW = 0.05
"""The share of the mass that a law begins with, if it stands on one draw."""
_PRIOR_SAMPLES = 10
"""What a law so far is worth beside new samples; and one more for each of its covariances."""


class Mixture(NamedTuple):
    """Each law stands for a basin, or a part of one, at one temperature. The last is wide."""

    frames: list[Frame]
    temperature: np.ndarray
    """For each but the last: the number of its temperature, where the map's is 0."""
    log_mass: np.ndarray
    """Likewise: its share of the mass at that temperature."""

    @classmethod
    def harmonic(
        cls, wells: list[Frame], log_heights: np.ndarray, betas: np.ndarray, wide: Frame
    ) -> "Mixture":
        """From each well's frame at `betas[0]`, and its log density by temperature and well."""
        masses = log_heights + [well.log_volume for well in wells]
        masses -= log_sum(masses, axis=1)[:, None]
        rows, columns = np.nonzero((masses > np.log(_MATTERS)) | (betas == betas[0])[:, None])
        scales = np.sqrt(betas[0] / betas[rows])
        frames = [_scaled(wells[k], scale) for k, scale in zip(columns, scales, strict=True)]
        return cls([*frames, wide], rows, masses[rows, columns])

    def chances(self) -> np.ndarray:
        """Of each law."""
        masses, first = np.exp(self.log_mass), self.temperature == 0
        masses /= np.bincount(self.temperature, masses)[self.temperature]
        others = (1 - _TARGET - _WIDE) * masses / self.temperature.max()
        own = _TARGET * ((1 - _EVEN) * masses + _EVEN / first.sum())
        return np.append(np.where(first, own, others), _WIDE)

    def draw(self, groups: int, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Groups of coordinates, in which each law has its share and its draws stand together;
        their laws; and which went round the back of an angle, and so are of no use."""
        chances, first = np.cumsum(self.chances()), self.frames[0]
        marks = (rng.random((groups, 1)) + np.arange(count)) / count
        law = np.searchsorted(chances, marks.ravel() * chances[-1])
        u = rng.standard_normal((len(law), len(first.centre)))
        u /= np.sqrt(rng.chisquare(first.freedom, (len(law), 1)) / first.freedom)
        order = np.argsort(law, kind="stable")
        behind = np.zeros(len(law), bool)
        parts = np.split(order, np.cumsum(np.bincount(law, minlength=len(chances)))[:-1])
        for frame, rows in zip(self.frames, parts, strict=True):
            u[rows] = placed = frame.placed(u[rows])
            behind[rows] = frame.angles.any() and frame.behind(placed)
        return u, law, behind

    def log_densities(self, u: np.ndarray) -> np.ndarray:
        """By law and point. They need few digits, and float32 has far faster logarithms."""
        dim, freedom = u.shape[1], self.frames[0].freedom
        norm = math.lgamma((dim + freedom) / 2) - math.lgamma(freedom / 2)
        norm -= dim / 2 * math.log(np.pi * freedom)
        u = np.asfortranarray(u)  # NumPy is slow along short rows.
        logs = np.empty((len(self.frames), len(u)), np.float32)
        for row, frame in zip(logs, self.frames, strict=True):
            z = frame.inverse.T @ frame.offset(u).T
            row[:] = np.einsum("ij,ij->j", z, z)
            row[:] = float(norm - frame.log_volume) - (dim + freedom) / 2 * np.log(
                1 + row / freedom
            )
        return logs

    def log_density(self, by_law: np.ndarray) -> np.ndarray:
        """Of the whole, from the `log_densities`."""
        top = by_law.max(axis=0)
        return top + np.log(self.chances().astype(np.float32) @ np.exp(by_law - top), dtype=float)

    def likeliest_well(self, by_law: np.ndarray) -> np.ndarray:
        """For each point, from the `log_densities`."""
        first = np.flatnonzero(self.temperature == 0)
        return np.argmax(by_law[first] + np.log(self.chances()[first, None]), axis=0)

    def fitted(self, u: np.ndarray, by_law: np.ndarray, weights: np.ndarray) -> "Mixture":
        """After one step of EM, on points whose weights at each temperature sum to 1."""
        frames, log_mass = list(self.frames), self.log_mass.copy()
        for number, own in enumerate(weights):
            laws = np.flatnonzero((self.temperature == number) & (log_mass > np.log(_MATTERS)))
            shares = by_law[laws] + log_mass[laws, None]
            shares = np.exp(shares - shares.max(axis=0))
            shares *= own / shares.sum(axis=0)
            trust = 1 / (1 + _PRIOR_SAMPLES * (own @ own))
            log_mass[laws] = np.log(
                trust * shares.sum(axis=1) + (1 - trust) * np.exp(log_mass[laws])
            )
            for law, share in zip(laws, shares, strict=True):
                rows = np.flatnonzero(share > _NEGLIGIBLE * share.mean())
                frames[law] = _moved(frames[law], u[rows], share[rows] / share.sum())
        return self._replace(frames=frames, log_mass=log_mass)

    def extended(self, new: list[Frame], weights: np.ndarray) -> "Mixture":
        """With laws at some draws that weigh too much at the map's temperature (Raftery and Bao,
        2010). So a curved basin gets several."""
        return Mixture(
            [*self.frames[:-1], *new, self.frames[-1]],
            np.append(self.temperature, np.zeros(len(new), int)),
            np.append(self.log_mass, np.log(np.minimum(weights, _MOST_NEW))),
        )


def log_sum(logs: np.ndarray, axis: int = -1) -> np.ndarray:
    """The log of a sum of exponentials."""
    top = logs.max(axis=axis, keepdims=True)
    return np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis)


def _scaled(frame: Frame, scale: float) -> Frame:
    log_volume = frame.log_volume + len(frame.centre) * np.log(scale)
    return frame._replace(
        axes=frame.axes * scale, inverse=frame.inverse / scale, log_volume=log_volume
    )


def _moved(frame: Frame, u: np.ndarray, weights: np.ndarray) -> Frame:
    """Towards the moments of some points."""
    z, dim = frame.standardised(u), u.shape[1]
    trust = weights.sum() / (1 + (_PRIOR_SAMPLES + dim**2) * (weights @ weights))
    mean = trust * weights @ z
    moments = trust * (z.T * weights) @ z + (1 - trust) * np.eye(dim)
    root = np.linalg.cholesky(moments - np.outer(mean, mean))
    return frame_of(frame.placed(mean), root.T @ frame.axes, frame.angles)
