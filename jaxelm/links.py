"""Maps from free coordinates onto the supports of probability distributions.

A stored map names its links, so they are part of the archive's format and must not change. Each
function serves NumPy and JAX arrays, with any leading axes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Interval(NamedTuple):
    """Entries above `low` by a logarithm, and if `high` is given too, below that by a logit."""

    low: Any
    high: Any = None

    def free_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Of the coordinates, for values of this shape."""
        return shape

    def value(self, u: Any) -> Any:
        """At some coordinates."""
        xp, low = u.__array_namespace__(), np.asarray(self.low)
        if self.high is None:
            return low + xp.exp(u)
        return low + (self.high - low) * xp.exp(-xp.logaddexp(0.0, -u))

    def coords(self, x: Any) -> Any:
        """The inverse of `value`."""
        xp = x.__array_namespace__()
        above = xp.log(x - np.asarray(self.low))
        return above if self.high is None else above - xp.log(np.asarray(self.high) - x)

    def log_jacobian(self, x: Any) -> Any:
        """Of `value`, summed over one point."""
        xp, low = x.__array_namespace__(), np.asarray(self.low)
        if self.high is None:
            return xp.log(x - low).sum()
        return xp.log((x - low) * (np.asarray(self.high) - x) / (self.high - low)).sum()


class Below(NamedTuple):
    """Entries below `high`, by the logarithm of the gap."""

    high: Any

    def free_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Of the coordinates, for values of this shape."""
        return shape

    def value(self, u: Any) -> Any:
        """At some coordinates."""
        return np.asarray(self.high) - u.__array_namespace__().exp(u)

    def coords(self, x: Any) -> Any:
        """The inverse of `value`."""
        return x.__array_namespace__().log(np.asarray(self.high) - x)

    def log_jacobian(self, x: Any) -> Any:
        """Of `value`, summed over one point."""
        return self.coords(x).sum()


class Ordered(NamedTuple):
    """Ascending vectors, by the logarithms of their gaps. If `positive`, the first is one too."""

    positive: bool

    def free_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Of the coordinates, for values of this shape."""
        return shape

    def value(self, u: Any) -> Any:
        """At some coordinates."""
        xp, plain = u.__array_namespace__(), int(not self.positive)
        return xp.concatenate([u[..., :plain], xp.exp(u[..., plain:])], axis=-1).cumsum(axis=-1)

    def coords(self, x: Any) -> Any:
        """The inverse of `value`."""
        xp, plain = x.__array_namespace__(), int(not self.positive)
        gaps = xp.diff(x, prepend=0.0)
        return xp.concatenate([gaps[..., :plain], xp.log(gaps[..., plain:])], axis=-1)

    def log_jacobian(self, x: Any) -> Any:
        """Of `value`, summed over one point."""
        return self.coords(x)[..., int(not self.positive) :].sum()


class Shares(NamedTuple):
    """Probability vectors of `n` entries, by their log ratios to the last."""

    n: int

    def free_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Of the coordinates, for values of this shape."""
        return (*shape[:-1], self.n - 1)

    def value(self, u: Any) -> Any:
        """At some coordinates."""
        logs = u @ np.eye(self.n - 1, self.n)
        odds = u.__array_namespace__().exp(logs - logs.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def coords(self, x: Any) -> Any:
        """The inverse of `value`."""
        return x.__array_namespace__().log(x[..., :-1] / x[..., -1:])

    def log_jacobian(self, x: Any) -> Any:
        """Of `value`, summed over one point. Measure is that of all entries but one."""
        return x.__array_namespace__().log(x).sum()


class Cholesky(NamedTuple):
    """Lower triangular `n` by `n` factors, with the logarithms of their diagonals.

    Those of a `correlation` matrix have rows of length 1, and each coordinate is the inverse sinh
    of an entry over its row's diagonal. If `squared`, the value is the matrix and not its factor.
    """

    n: int
    correlation: bool
    squared: bool

    def free_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Of the coordinates, for values of this shape."""
        return (*shape[:-2], len(self._free[0]))

    def value(self, u: Any) -> Any:
        """At some coordinates."""
        xp, eye = u.__array_namespace__(), np.eye(self.n)
        places = np.zeros((self.n, self.n), int)
        places[self._free] = np.arange(u.shape[-1])
        entries = u[..., places]
        if self.correlation:
            rows = xp.tril(xp.sinh(entries), -1) + eye
            factor = rows / xp.sqrt(xp.sum(rows**2, axis=-1, keepdims=True))
        else:
            factor = xp.tril(entries, -1) + xp.exp(entries * eye) * eye
        return factor @ factor.mT if self.squared else factor

    def coords(self, x: Any) -> Any:
        """The inverse of `value`."""
        xp, eye = x.__array_namespace__(), np.eye(self.n)
        factor, diagonal = self._factor(x)
        if self.correlation:
            return xp.arcsinh(factor / diagonal[..., None])[..., *self._free]
        return (factor * (1 - eye) + xp.log(diagonal)[..., None] * eye)[..., *self._free]

    def log_jacobian(self, x: Any) -> Any:
        """Of `value`, summed over one point. Measure is that of the free entries."""
        xp, row = x.__array_namespace__(), np.arange(self.n)
        factor, diagonal = self._factor(x)
        if self.correlation:
            powers = row + 2 + self.squared * (self.n - 1 - row)
            rest = xp.log1p((factor / diagonal[..., None])[..., *self._free] ** 2).sum() / 2
        else:
            powers = 1 + self.squared * (self.n - row)
            rest = self.squared * diagonal.size * np.log(2)
        return xp.sum(powers * xp.log(diagonal)) + rest

    @property
    def _free(self) -> tuple[np.ndarray, np.ndarray]:
        return np.tril_indices(self.n, -self.correlation)

    def _factor(self, x: Any) -> tuple[Any, Any]:
        factor = x.__array_namespace__().linalg.cholesky(x) if self.squared else x
        return factor, factor.diagonal(axis1=-2, axis2=-1)


Link = Interval | Below | Ordered | Shares | Cholesky
_BY_NAME: dict[str, Any] = {
    "interval": Interval,
    "below": Below,
    "ordered": Ordered,
    "shares": Shares,
    "cholesky": Cholesky,
}


class Translated(dict[str, Any]):
    """The layout of points that only a model can turn into its "sites". A stored map holds a table
    in the model's place."""

    def __init__(self, layout: dict[str, Any], sites: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__(layout)
        self.sites = sites
        """From rows of flat points, those of their sites."""


def as_stored(link: Link) -> dict[str, Any]:
    """As JSON. Its fields must be plain numbers and lists."""
    name = next(name for name, kind in _BY_NAME.items() if isinstance(link, kind))
    return {"name": name, **link._asdict()}


def link_from(stored: dict[str, Any]) -> Link:
    """The inverse of `as_stored`."""
    return _BY_NAME[stored["name"]](**{k: v for k, v in stored.items() if k != "name"})
