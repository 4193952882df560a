"""Find the renumberings of a model's components that leave its energy alone."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import constraints

from jaxelm import links
from jaxelm.models._posterior.coordinates import Coordinates, Data
from jaxelm.models._posterior.fitting import Fit, Surface
from jaxelm.models._posterior.model import Values
from jaxelm.models._relabel import best_order

_MOST_COMPONENTS, _MOST_TRIED = 12, 2**11
"""The second is of the sets of axes, for each number of components."""
_POINTS = 8
_ROUNDING = 1e-10
"""As a share of an energy."""
_APART = 1e-2
"""Of the region's scale. Components that a fit leaves closer are one."""


class Axis(NamedTuple):
    """Of a site, with an entry for each component."""

    site: str
    number: int | None
    """None stands for a probability, whose two entries are itself and the rest."""


class Group(NamedTuple):
    """Axes that are renumbered together."""

    size: int
    axes: tuple[Axis, ...]

    @property
    def sites(self) -> list[str]:
        """Their names."""
        return list(dict.fromkeys(axis.site for axis in self.axes))

    def renumbered(self, values: Values, order: Any) -> Values:
        """With the component `order[k]` in place `k`."""
        values = dict(values)
        for site, number in self.axes:
            value = values[site]
            if number is None:
                values[site] = value + order[0] * (1 - 2 * value)
            else:
                values[site] = value.__array_namespace__().take(value, order, axis=number)
        return values


def candidates(coordinates: Coordinates, surface: Surface) -> list[Group]:
    """The least sets of axes whose renumbering leaves the energy alone, at a generic point."""
    by_size: dict[int, list[Axis]] = {}
    shapes = coordinates.spaces()
    for name, site in coordinates.sites.items():
        link, shape = coordinates.links.get(name), site.values.shape[1:]
        if shapes[name].shape == shape and not isinstance(link, links.Ordered | links.Cholesky):
            for number, size in enumerate(shape):
                by_size.setdefault(size, []).append(Axis(name, number))
        if link == links.Interval(0.0, 1.0) and not shape and name not in coordinates.moved:
            by_size.setdefault(2, []).append(Axis(name, None))
    sizes = [size for size in by_size if 1 < size <= _MOST_COMPONENTS]
    if not any(axis.number is not None for size in sizes for axis in by_size[size]):
        return []
    x = min(surface.starts(_POINTS), key=lambda x: np.nan_to_num(surface.energy(x), nan=np.inf))
    found: list[Group] = []
    for size in sizes:
        for axes in itertools.islice(_subsets(by_size[size]), _MOST_TRIED):
            fresh = not any(set(axes) & set(group.axes) for group in found)
            if fresh and _holds(Group(size, axes), surface, x):
                found.append(Group(size, axes))
    return found


def confirmed(groups: list[Group], surface: Surface, fit: Fit) -> list[Group]:
    """Those that hold near a minimum too, and that move it. Others would only cost time."""
    geometry = surface.geometry
    parts, unit = geometry.unravel(fit.x), geometry.directions(geometry.unit)

    def moves(group: Group) -> bool:
        order = np.roll(np.arange(group.size), 1)
        step = geometry.directions(geometry.ravel(group.renumbered(parts, order), xp=np) - fit.x)
        apart = (np.abs(step[name]) > _APART * unit[name] / 6 for name in group.sites)
        fitted = (np.ptp(fit.data[name].mean) for name in group.sites if name in fit.data)
        return any(map(np.any, apart)) or any(fitted)

    near = 0.9 * fit.x + 0.1 * surface.starts(1)[0]
    return [group for group in groups if moves(group) and _holds(group, surface, near)]


def tied(groups: list[Group], data: dict[str, Data]) -> dict[str, Data]:
    """The same for all components, so that the coordinates keep the symmetry."""
    data = dict(data)
    for site, number in (axis for group in groups for axis in group.axes):
        if site in data:
            mean, precision = (0 * a + a.mean(axis=number, keepdims=True) for a in data[site][:2])
            data[site] = Data(mean, precision, data[site].powers)
    return data


def shuffled(groups: list[Group], seed: Any, values: Values) -> Values:
    """Renumbered at random."""
    for number, group in enumerate(groups):
        key = jax.random.fold_in(jax.random.key(seed), number)
        values = group.renumbered(values, jax.random.permutation(key, group.size))
    return values


def symmetry(groups: list[Group], coordinates: Coordinates) -> Callable[[Values, Values], Values]:
    """A problem's hook. Components are compared in units of their priors' spread."""

    def features(values: Values, axis: Axis, group: Group) -> Any:
        value, link = values[axis.site], coordinates.links.get(axis.site)
        if axis.number is None:
            return jnp.stack([jnp.log(value), jnp.log1p(-value)])[:, None]
        if isinstance(link, links.Shares):
            u = jnp.log(value)
        elif coordinates.sites[axis.site].support is constraints.circular:
            u = jnp.stack([jnp.cos(value), jnp.sin(value)], axis=-1)
        else:
            u = value if link is None else link.coords(value)
            u = u / units[axis.site]
        u = jnp.moveaxis(u, axis.number, 0)
        twice = [a.number or 0 for a in group.axes if a.site == axis.site and a != axis]
        for number in twice[:1]:  # As in a matrix of transitions.
            u = jnp.diagonal(u, axis1=0, axis2=number + (number < axis.number)).T
        return jnp.nan_to_num(u.reshape(group.size, -1), posinf=1e3, neginf=-1e3)

    def nearest(values: Values, reference: Values) -> Values:
        for group in groups:
            ours, theirs = (
                jnp.hstack([features(point, axis, group) for axis in group.axes])
                for point in (values, reference)
            )
            cost = jnp.sum((theirs[:, None] - ours) ** 2, axis=-1)
            values = group.renumbered(values, best_order(cost))
        return values

    units = {name: _spread(coordinates, name) for group in groups for name in group.sites}
    return nearest


def _spread(coordinates: Coordinates, name: str) -> float:
    site = coordinates.sites[name]
    u = np.nan_to_num(site.free if name in coordinates.links else site.values)
    return float(np.subtract(*np.quantile(u, [0.75, 0.25]))) or 1.0


def _subsets(axes: list[Axis]) -> Iterator[tuple[Axis, ...]]:
    for count in range(1, len(axes) + 1):
        for subset in itertools.combinations(axes, count):
            if any(axis.number is not None for axis in subset):
                yield subset


def _holds(group: Group, surface: Surface, x: np.ndarray) -> bool:
    """A swap and a rotation generate all renumberings."""
    geometry, energy, every = surface.geometry, surface.energy(x), np.arange(group.size)
    for order in (np.append([1, 0], every[2:]), np.roll(every, 1)):
        image = geometry.ravel(group.renumbered(geometry.unravel(x), order), xp=np)
        if not abs(surface.energy(image) - energy) <= _ROUNDING * (1 + abs(energy)):
            return False
    return True
