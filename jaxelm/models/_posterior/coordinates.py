"""The coordinates of a model's sites, some of which depend on other sites.

A hierarchy's effects have a funnel when centred, and a thin curved valley when not, unless the data
happen to suit the form. So each is standardised by a Gaussian for it given the other sites. That is
its prior times one fixed Gaussian that stands for the data (Kleppe, 2019). Any such change leaves Z
as it is, so the constants need only be rough.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import biject_to, constraints

from jaxelm import links
from jaxelm.models._posterior import supports
from jaxelm.models._posterior.formulas import Formula, Formulas, Step, affine
from jaxelm.models._posterior.model import Masked, Model, Values, in_words
from jaxelm.models._posterior.prior import Site
from jaxelm.spaces import Real, Space, Torus

_STANDARD_SCALE = 1.5
_LEAST_SHARE, _LEAST_LINKED = 1e-7, 1e-3
"""The least scale that values resolve: as a share of the centre, or in a link's coordinates. There
the densities subtract log-gamma functions of its inverse square."""


class Data(NamedTuple):
    """The Gaussian that stands for the data, on `offset + factor * u` for a site's coordinates."""

    mean: Any
    precision: Any
    powers: Any
    """It is multiplied by the model's positive scalars to these. So a noise has -2."""


class Law(NamedTuple):
    """Of a site, given the others."""

    loc: Any
    """None if the prior's depends on what comes later, as in a random walk."""
    scale: Any
    offset: Any
    factor: Any
    logs: Any
    """Of the model's positive scalars."""

    def pull(self, data: Data) -> Any:
        """Of the data on its coordinates, for each unit by which they are missed."""
        return data.precision * np.e ** (self.logs @ data.powers) * self.factor

    def given(self, data: Data) -> tuple[Any, Any]:
        """The mean and the deviation of its coordinates."""
        shrinkage = 1 / (1 + self.pull(data) * self.factor * self.scale**2)
        deviation = self.scale * shrinkage**0.5
        if self.loc is None:
            return data.mean, deviation
        pull = self.pull(data) * (data.mean - self.offset)
        return shrinkage * self.loc + deviation**2 * pull, deviation

    def shift(self, data: Data) -> Any:
        """That mean less `loc`, without the rounding of their difference."""
        miss = data.mean - self.offset - self.factor * self.loc
        return self.given(data)[1] ** 2 * self.pull(data) * miss


class Coordinates:
    """A point's `parts` are the values of most sites, and real arrays for the `moved` ones."""

    def __init__(self, model: Model, sites: dict[str, Site], readable: bool) -> None:
        """Formulas are used only if the model is `readable` in 64-bit mode."""
        self._model, self._every = model, sites
        self._formulas: dict[bool, Formulas] = {}
        self._chains: dict[tuple[bool, str], list[Step]] = {}
        self.sites = {name: site for name, site in sites.items() if not site.support.is_discrete}
        self.links, foreign = {}, []
        for name, site in self.sites.items():
            kind, low, high = site.support, site.low[0], site.high[0]
            if site.tied:
                foreign.append(name)
            elif kind is not constraints.circular and not supports.is_real(kind, low, high):
                if (link := supports.link_of(kind, site.values.shape[1:], low, high)) is None:
                    foreign.append(name)
                else:
                    self.links[name] = link
        self._foreign = foreign
        """The sites that go through NumPyro's own transforms."""
        hopeful = [name for name in self.sites if readable and self._is_effect(name)]
        self._waiting = [name for name in self.sites if name in hopeful or name in foreign]
        for name in foreign:
            if not (readable and self._usable(name, self.formulas.of(name, "support"))):
                raise ValueError(
                    f"The bounds of the site {name!r} depend on a discrete site or on its own "
                    "entries. Sample it on fixed bounds, and rescale it in the model."
                )
        positive = (n for n, link in self.links.items() if link == links.Interval(0.0))
        self.scalars = [n for n in positive if n not in self._waiting and not self._free_shape(n)]
        self.data = {
            name: self._no_data(name)
            for name in hopeful
            if self._usable(name, self.formulas.of(name, "scale")) and self.parents(name)
        }
        """For the sites that are standardised."""
        self.moved = [name for name in self.sites if name in self.data or name in foreign]

    @property
    def formulas(self) -> Formulas:
        """For the current mode."""
        if (mode := _in_64_bits()) not in self._formulas:
            example = {name: example_of(site) for name, site in self._every.items()}
            self._formulas[mode] = Formulas(self._model, example)
        return self._formulas[mode]

    def spaces(self) -> dict[str, Space]:
        """Of the parts."""

        def space(name: str, site: Site) -> Space:
            if name in self.data:
                return Real(self._free_shape(name), 0, _STANDARD_SCALE)
            if site.support is constraints.circular:
                return Torus(np.full(site.values.shape[1:], -np.pi), np.pi)
            draws = site.free if name in self._foreign else site.values
            return supports.space_around(draws, self.links.get(name))

        return {name: space(name, site) for name, site in self.sites.items()}

    def values(self, parts: Values, data: dict[str, Data] | None = None) -> Values:
        """Of one point."""
        values, data = dict(parts), data or self._fresh_data()
        for name in self.moved:
            u = parts[name]
            if name in data:
                mean, deviation = self.law(name, values).given(data[name])
                u = mean + deviation * u
            values[name] = self._transforms(name, values)[0](u)
        return values

    def parts(self, values: Values) -> Values:
        """The inverse of `values`."""
        parts, data = dict(values), self._fresh_data()
        for name in self.moved:
            parts[name] = self._transforms(name, values)[1](values[name])
            if name in self.data:
                mean, deviation = self.law(name, values).given(data[name])
                parts[name] = (parts[name] - mean) / deviation
        return parts

    def energy(
        self,
        log_density: Callable[[Values], Array],
        parts: Values,
        data: dict[str, Data] | None = None,
    ) -> Array:
        """Minus the log density of the parts' coordinates, from that of the values.

        Deep in a funnel, rounding leaves nothing of an effect's deviation from its centre. Its
        prior is then taken as the Gaussian of its law, at the deviation that the parts still hold.
        """
        data = data or self._fresh_data()
        values, logs, resolved = self.values(parts, data), {}, {}
        for name, link in self.links.items():
            logs[name] = link.log_jacobian(values[name])
        for name in self._foreign:
            transform = self._foreign_transform(name, values)
            u = transform.inv(values[name]) if name in data else parts[name]
            logs[name] = jnp.sum(transform.log_abs_det_jacobian(u, values[name]))
        total: Any = 0.0
        for name in data:
            law = self.law(name, values)
            deviation = law.given(data[name])[1]
            total += jnp.sum(jnp.log(deviation))
            if law.loc is not None and name not in self._foreign:
                least = _LEAST_LINKED if name in self.links else _LEAST_SHARE * jnp.abs(law.loc)
                resolved[name] = jnp.any(law.scale >= least)
                gap = law.shift(data[name]) + deviation * parts[name]
                gaussian = jnp.sum(jax.scipy.stats.norm.logpdf(gap, 0, law.scale))
                logs[name] = jnp.where(resolved[name], logs.get(name, 0.0), gaussian)
        with Masked(resolved):
            return -(log_density(values) + total + sum(logs.values()))

    def law(self, name: str, values: Values) -> Law:
        """From the values of the sites that come before it."""
        loc, scale = (self.formulas.of(name, what) for what in ("loc", "scale"))
        assert scale is not None
        located = loc is not None and self._usable(name, loc)
        line = affine(self._chain(name), values, self._free_shape(name))
        logs = jnp.log(jnp.array([values[scalar] for scalar in self.scalars], float))
        return Law(loc(values) if loc and located else None, scale(values), *line, logs)

    def notes(self, centring: dict[str, float]) -> list[str]:
        """What was chosen, given the share of each site's precision that is from the data."""
        notes = []
        for name, share in centring.items():
            form = "not" if share < 0.2 else "partly" if share < 0.8 else "nearly"
            parents = in_words(self.parents(name))
            notes.append(
                f"The coordinates of {name} are {form} centred: it is standardised given {parents}."
            )
        if tied := [name for name in self._foreign if self.sites[name].tied]:
            notes.append(f"The coordinates of {in_words(tied)} follow their bounds.")
        return notes

    def _no_data(self, name: str) -> Data:
        shape = self._free_shape(name)
        return Data(np.zeros(shape), np.zeros(shape), np.zeros(len(self.scalars)))

    def _fresh_data(self) -> dict[str, Data]:
        """JAX would keep an array in the mode of the first trace that captured it."""
        return jax.tree.map(np.copy, self.data)

    def _is_effect(self, name: str) -> bool:
        """Whether its prior's scale depends on other sites, or it is multiplied by one."""
        scale = self.formulas.of(name, "scale")
        return scale is not None and bool(scale.needs or self._steps(name))

    def _steps(self, name: str) -> list[Step]:
        """If it is a real array that is written in the non-centred form."""
        site, loc = self.sites[name], self.formulas.of(name, "loc")
        real = name not in self.links and name not in self._foreign
        if not (real and site.values[0].size > 1 and loc is not None and not loc.needs):
            return []
        if (key := (_in_64_bits(), name)) not in self._chains:
            steps = self.formulas.steps(name)
            factors = [step for step in steps if step.name in ("mul", "div") and step.operand.needs]
            scaled = factors and all(map(self._is_scale, factors))
            self._chains[key] = steps if scaled else []
        return self._chains[key]

    def _is_scale(self, step: Step) -> bool:
        return step.exponential or any((self._every[n].low >= 0).all() for n in step.operand.needs)

    def _chain(self, name: str) -> list[Step]:
        """The steps, as far as their operands are known before the site is."""
        steps = self._steps(name)
        usable = [self._usable(name, step.operand) for step in steps]
        return steps[: [*usable, False].index(False)]

    def _usable(self, name: str, formula: Formula | None) -> bool:
        later = self._waiting[self._waiting.index(name) :]
        return formula is not None and all(
            n in self.sites and n not in later for n in formula.needs
        )

    def parents(self, name: str) -> list[str]:
        """The sites that set its spread."""
        scales = [step.operand for step in self._chain(name) if step.name in ("mul", "div")]
        needs = {n for f in (*scales, self.formulas.of(name, "scale")) if f for n in f.needs}
        return [site for site in self.sites if site in needs]

    def _free_shape(self, name: str) -> tuple[int, ...]:
        site = self.sites[name]
        return (site.free if name in self._foreign else site.values).shape[1:]

    def _transforms(self, name: str, values: Values) -> tuple[Callable[..., Any], ...]:
        """From a site's own coordinates to its values, and back."""
        if name in self._foreign:
            transform = self._foreign_transform(name, values)
            return transform, transform.inv
        link = self.links.get(name)
        return (jnp.asarray, jnp.asarray) if link is None else (link.value, link.coords)

    def _foreign_transform(self, name: str, values: Values) -> Any:
        support = self.formulas.of(name, "support")
        assert support is not None
        return biject_to(support(values))


def _in_64_bits() -> bool:
    return jax.dtypes.canonicalize_dtype(float) == np.float64


def example_of(site: Site) -> jax.ShapeDtypeStruct:
    """Its shape, and its type in the current mode."""
    dtype = jax.dtypes.canonicalize_dtype(int if site.support.is_discrete else float)
    return jax.ShapeDtypeStruct(site.values.shape[1:], dtype)
