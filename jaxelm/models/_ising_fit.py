"""The pairwise maximum-entropy model of binary recordings."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxelm.models._checks import numbers, refuse

MOST_EXACT = 20
"""Units for which every state is summed over."""
_RUNAWAY = 3.5
"""A coupling beyond this is on its way to infinity: it makes an odds ratio of a million."""
_MATCHED = 1e-6
"""The greatest slope of the log likelihood of one sample, at a fit."""
_CHAINS, _SWEEPS = 4000, 60
"""Of the Gibbs sampler that a larger model is judged by. It starts at the recordings."""
_PENALISE = "Record for longer, or give a small penalty such as 0.001."

_Slopes = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray, np.ndarray]]
"""From couplings and field: a loss, and its slopes by each coupling and by the field."""


class _Parameters(NamedTuple):
    couplings: np.ndarray
    field: np.ndarray


class IsingFit(_Parameters):
    """The pair `(couplings, field)` for spins of -1 and +1, so that `ising(*fit)` is its problem.

    Attributes:
        method: "exact" or "pseudo-likelihood".
        accuracy: of the information that independent units miss, the share that the couplings
            explain (Schneidman and others, 2006). It comes out too low unless the recordings visit
            most states, and is NaN beyond 20 units.
        misfit: the total variation between the model's and the recordings' laws of how many units
            are active at once, which the fit does not aim at.
    """

    method: str = ""
    accuracy: float = np.nan
    misfit: float = np.nan

    def __repr__(self) -> str:
        return (
            f"<IsingFit of {len(self.field)} units ({self.method}): accuracy {self.accuracy:.3f}, "
            f"misfit {self.misfit:.3f}>"
        )


def fit_ising(recordings: ArrayLike, *, penalty: float = 0.0) -> IsingFit:
    """The Ising model that makes some binary recordings most likely, at temperature 1.

    Up to 20 units the likelihood is exact. Beyond that it is the pseudo-likelihood.

    Args:
        recordings: a row for each time and a column for each unit, of 0 and 1 or of -1 and +1. The
            columns of a data frame or a `Table` give the units their names in errors.
        penalty: times half the sum of the squared couplings, is taken from the mean log likelihood.
    """
    if not 0 <= penalty < np.inf:
        raise ValueError(f"penalty must be a number of at least 0, got {penalty}.")
    spins = _spins(recordings, penalty)
    units = spins.shape[1]
    exact = units <= MOST_EXACT
    slopes = _likelihood(spins) if exact else _pseudo_likelihood(spins)
    fit = IsingFit(*_minimise(slopes, np.arctanh(spins.mean(axis=0)), penalty))
    fit.method = "exact" if exact else "pseudo-likelihood"
    if exact:
        states = _States(units)
        active = states.active(states.law(*fit)[1])
        fit.accuracy = _accuracy(spins, slopes(*fit)[0])
    else:
        active = _active(_gibbs(spins, *fit))
    fit.misfit = float(np.abs(active - _active(spins)).sum() / 2)
    return fit


def _spins(recordings: Any, penalty: float) -> np.ndarray:
    table = numbers(recordings, "recordings")
    if table.ndim != 2 or not table.size:
        raise ValueError(
            f"recordings needs a row for each time and a column for each unit, got shape "
            f"{table.shape}."
        )
    times, units = table.shape
    if times <= units:
        raise ValueError(
            f"recordings has {times:,} rows for {units:,} columns, so it looks transposed. It "
            "needs a row for each time: pass np.transpose(recordings), or else record for longer."
        )
    off = -1 if np.any(table == -1) else 0
    refuse(
        (table != 1) & (table != off),
        table,
        "recordings",
        "must hold only 0 and 1, or only -1 and +1",
        "Binarise each unit first, for instance at its mean.",
    )
    spins = np.where(table == 1, 1.0, -1.0)
    names = list(getattr(recordings, "columns", range(units)))
    if len(constant := np.flatnonzero(np.ptp(spins, axis=0) == 0)):
        raise ValueError(
            f"Unit {names[constant[0]]!r} never changes, so its field would be infinite. Leave "
            "that column out."
        )
    for a, b in ((1, 1), (1, -1), (-1, -1)) if not penalty else ():
        never = (1.0 * (spins == a).T @ (spins == b) == 0) & ~np.eye(units, dtype=bool)
        if never.any():
            i, j = np.argwhere(never)[0]
            raise ValueError(
                f"Unit {names[i]!r} is never {'on' if a > 0 else 'off'} while {names[j]!r} is "
                f"{'on' if b > 0 else 'off'}, so their coupling would be infinite. {_PENALISE}"
            )
    return spins


def _minimise(slopes: _Slopes, field: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    from scipy import optimize

    units = len(field)
    pairs = np.triu_indices(units, 1)

    def unpacked(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        couplings = np.zeros((units, units))
        couplings[pairs] = vector[units:]
        return couplings + couplings.T, vector[:units]

    def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
        value, by_coupling, by_field = slopes(*unpacked(vector))
        pull = penalty * vector[units:]
        return value + pull @ vector[units:] / 2, np.append(by_field, by_coupling[pairs] + pull)

    start = np.append(field, np.zeros(len(pairs[0])))
    options = {"gtol": _MATCHED / 1000, "ftol": 0, "maxcor": 30}
    result = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    if np.abs(result.jac).max() > _MATCHED or np.abs(result.x[units:]).max(initial=0) > _RUNAWAY:
        raise ValueError(f"These recordings are likeliest at infinite couplings. {_PENALISE}")
    return unpacked(result.x)


class _States:
    """Every state, as a row of one half of the units and a column of the other half."""

    def __init__(self, units: int) -> None:
        self._half = units // 2
        self._rows, self._columns = (
            2.0 * (np.arange(2**n)[:, None] >> np.arange(n) & 1) - 1
            for n in (self._half, units - self._half)
        )

    def law(self, couplings: np.ndarray, field: np.ndarray) -> tuple[float, np.ndarray]:
        """Log Z, and each state's probability."""
        first, second = slice(self._half), slice(self._half, None)
        rows, columns = (
            np.sum(spins * (spins @ couplings[part, part] / 2 + field[part]), axis=1)
            for spins, part in ((self._rows, first), (self._columns, second))
        )
        logs = rows[:, None] + columns + self._rows @ couplings[first, second] @ self._columns.T
        weights = np.exp(logs - logs.max())
        return float(logs.max() + np.log(weights.sum())), weights / weights.sum()

    def moments(self, law: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean products of all pairs of spins, and the mean spins."""
        a, b = self._rows, self._columns
        by_a, by_b, across = law.sum(axis=1), law.sum(axis=0), a.T @ law @ b
        products = np.block([[a.T * by_a @ a, across], [across.T, b.T * by_b @ b]])
        return products, np.append(by_a @ a, by_b @ b)

    def active(self, law: np.ndarray) -> np.ndarray:
        """The law of the number of active units."""
        counts = np.sum(self._rows > 0, axis=1)[:, None] + np.sum(self._columns > 0, axis=1)
        return np.bincount(counts.ravel(), law.ravel())


def _likelihood(spins: np.ndarray) -> _Slopes:
    states = _States(spins.shape[1])
    products, means = spins.T @ spins / len(spins), spins.mean(axis=0)

    def slopes(couplings: np.ndarray, field: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        log_z, law = states.law(couplings, field)
        own_products, own_means = states.moments(law)
        loss = log_z - np.sum(couplings * products) / 2 - field @ means
        return loss, own_products - products, own_means - means

    return slopes


def _pseudo_likelihood(spins: np.ndarray) -> _Slopes:
    """Of each spin given the others (Besag, 1975). Halved, since each coupling enters twice."""
    spins, counts = np.unique(spins, axis=0, return_counts=True)
    weights = counts[:, None] / counts.sum() / 2

    def slopes(couplings: np.ndarray, field: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        pull = spins @ couplings + field
        excess = weights * (np.tanh(pull) - spins)
        by_coupling = spins.T @ excess
        loss = np.sum(weights * np.logaddexp(0, -2 * spins * pull))
        return loss, by_coupling + by_coupling.T, excess.sum(axis=0)

    return slopes


def _gibbs(spins: np.ndarray, couplings: np.ndarray, field: np.ndarray) -> np.ndarray:
    rng, kept = np.random.default_rng(0), []
    chains = rng.choice(spins, _CHAINS)
    for _ in range(_SWEEPS):
        for unit, row in enumerate(couplings):
            up = np.tanh(chains @ row + field[unit]) > rng.uniform(-1, 1, _CHAINS)
            chains[:, unit] = np.where(up, 1, -1)
        kept.append(chains.astype(np.int8))
    return np.vstack(kept[_SWEEPS // 2 :])


def _active(spins: np.ndarray) -> np.ndarray:
    return np.bincount(np.sum(spins > 0, axis=1), minlength=spins.shape[1] + 1) / len(spins)


def _accuracy(spins: np.ndarray, cross_entropy: float) -> float:
    from scipy.stats import entropy

    whole = entropy(np.unique(spins, axis=0, return_counts=True)[1])
    apart = entropy([np.sum(spins > 0, axis=0), np.sum(spins < 0, axis=0)]).sum()
    return float((apart - cross_entropy) / (apart - whole)) if apart > whole + 1e-12 else 1.0
