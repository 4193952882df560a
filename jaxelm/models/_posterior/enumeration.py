"""Sum out a model's discrete sites, and draw them again.

Both use a sum in which each value of each entry has a log weight, its tilt. The derivatives by the
tilts are the entries' probabilities, and a tilt of minus infinity fixes an entry.
"""

import importlib.util
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.primitives import Messenger

from jaxelm.models._posterior.coordinates import example_of
from jaxelm.models._posterior.model import Keyed, Model, Values, hasty, in_words, log_joint, traced
from jaxelm.models._posterior.prior import Site

_MOST_LISTED = 2**12
"""Joint values of scalar sites, that are summed one by one."""
_NEVER = -1e30
_EARLIER = "_PREV_"
"""NumPyro puts this before the name of a site in `scan`, once for each step that it lies back."""
_CHECKED = 8


class Enumeration:
    """A few scalar sites are summed by `vmap`, which asks nothing of how the model is written. All
    else goes through NumPyro's enumeration."""

    def __init__(self, model: Model, sites: dict[str, Site]) -> None:
        self._model, self._every = model, sites
        self.sites = {name: site for name, site in sites.items() if site.support.is_discrete}
        self._ranges = {name: _range(name, site) for name, site in self.sites.items()}
        scalar = all(site.values.ndim == 1 for site in self.sites.values())
        self._listed = scalar and math.prod(map(len, self._ranges.values())) <= _MOST_LISTED
        self._depth, self._plates = 0, dict.fromkeys(self.sites, 0)
        self._scanned: set[str] = set()
        if not self._listed:
            if importlib.util.find_spec("funsor") is None:
                raise ImportError(
                    f"Summing out {in_words(self.sites)} needs funsor. Install it, or jaxelm's "
                    "`numpyro` extra."
                )
            jax.eval_shape(self._read, {name: example_of(site) for name, site in sites.items()})
            self._check()

    def log_density(self, values: Values, tilts: Values | None = None) -> Array:
        """Of the continuous sites."""
        if not self.sites:
            return log_joint(self._model, values)
        if self._listed:

            def tilted(picks: Values) -> Array:
                chosen = {name: picks[name] + self._ranges[name].start for name in picks}
                extra = sum(tilt[picks[name]] for name, tilt in (tilts or {}).items())
                return log_joint(self._model, values | chosen) + extra

            grids = np.indices(tuple(map(len, self._ranges.values()))).reshape(len(self.sites), -1)
            return jax.nn.logsumexp(jax.vmap(tilted)(dict(zip(self.sites, grids, strict=True))))
        from numpyro.contrib import funsor

        model = funsor.enum(funsor.config_enumerate(self._model), -self._depth - 1)
        with Keyed(), _Tilting(tilts or {}, self._ranges, self._scanned):
            return funsor.log_density(model, (), {}, values)[0]

    def draw(self, seed: Array, values: Values) -> Values:
        """From their joint law, given the continuous sites."""

        def turn(state: tuple[Values, Values], now: tuple[Array, Values]) -> tuple[Any, None]:
            (tilts, picks), (key, due) = state, now
            chances = jax.grad(lambda tilts: self.log_density(values, tilts))(tilts)
            for name, own in zip(tilts, jax.random.split(key, len(tilts)), strict=True):
                pick = jax.random.categorical(own, jnp.log(jnp.maximum(chances[name], 0)))
                picks[name] = jnp.where(due[name], pick, picks[name])
                tilts[name] = jnp.where(due[name][..., None], self._fixing(name, pick), tilts[name])
            return (tilts, picks), None

        shapes = {name: site.values.shape[1:] for name, site in self.sites.items()}
        tilts = {name: jnp.zeros((*shapes[name], len(self._ranges[name]))) for name in shapes}
        picks = {name: jnp.zeros(shape, int) for name, shape in shapes.items()}
        due = self._schedule()
        keys = jax.random.split(jax.random.key(seed), len(next(iter(due.values()))))
        picks = jax.lax.scan(turn, (tilts, picks), (keys, due))[0][1]
        return {name: pick + self._ranges[name].start for name, pick in picks.items()}

    def _schedule(self) -> Values:
        """By site, turn and entry: when it is drawn. The entries of one turn are independent, given
        the earlier ones. A chain is cut in the middle, and then each part likewise."""
        turns: list[tuple[str, Any]] = []
        for name in sorted(self.sites.keys() - self._scanned, key=lambda n: (self._plates[n], n)):
            turns.append((name, ...))
        for length in {len(self.sites[name].values[0]) for name in self._scanned}:
            names = sorted(n for n in self._scanned if len(self.sites[n].values[0]) == length)
            blocks = np.arange(length) // self._history + 1
            levels = [2**k for k in reversed(range(int(blocks.max()).bit_length()))]
            for level, lag, name in itertools.product(levels, range(self._history), names):
                at = (blocks % (2 * level) == level) & (np.arange(length) % self._history == lag)
                turns.append((name, at))
        due = {n: np.zeros((len(turns), *s.values.shape[1:]), bool) for n, s in self.sites.items()}
        for number, (name, entries) in enumerate(turns):
            due[name][number, entries] = True
        return due

    def _fixing(self, name: str, pick: Array) -> Array:
        return jnp.where(pick[..., None] == np.arange(len(self._ranges[name])), 0, _NEVER)

    def _read(self, values: Values) -> None:
        for name, site in traced(self._model, values).items():
            dims = [-frame.dim for frame in site.get("cond_indep_stack", ()) if frame.dim]
            self._depth = max([self._depth, *dims])
            if name in self.sites:
                self._plates[name] = len(dims)
                self._scanned |= {name} if site.get("_control_flow_done") else set()

    def _check(self) -> None:
        """With all entries fixed, the sum must be the plain density. A model that does not
        broadcast as enumeration needs may give another number, and no error."""
        tilting = _Tilting({}, self._ranges, self._scanned)

        def both(values: Values) -> Array:
            picks = {n: values[n].astype(int) for n in self.sites}
            tilts = {n: self._fixing(n, picks[n] - self._ranges[n].start) for n in picks}
            continuous = {name: values[name] for name in values if name not in picks}
            with tilting:
                summed = self.log_density(continuous, tilts)
            return jnp.stack([summed, log_joint(self._model, continuous | picks)])

        compared, cause = hasty(both), "it changes the density"
        try:
            rows = ({n: s.values[k] for n, s in self._every.items()} for k in range(_CHECKED))
            summed, plain = np.array(list(map(compared, rows))).T
            self._history = tilting.history
            known = np.minimum(summed, plain) > _NEVER / 2  # The sum underflows at unlikely values.
            if np.allclose(summed[known], plain[known], 1e-5, 1e-5):
                return
        except (ValueError, TypeError, KeyError, IndexError, AssertionError) as error:
            cause = f"{type(error).__name__}: {error!s:.200}"
        raise ValueError(
            f"NumPyro cannot sum out the discrete {in_words(map(repr, self.sites))} ({cause}). Put "
            "every array of independent entries in a numpyro.plate, observed ones too, and let the "
            "model broadcast over leading axes. Or write it with dist.MixtureSameFamily."
        )


class _Tilting(Messenger):
    """Adds the tilts to the densities of enumerated sites."""

    def __init__(self, tilts: Values, ranges: dict[str, range], scanned: set[str]) -> None:
        super().__init__()
        self._tilts, self._ranges, self._scanned = tilts, ranges, scanned
        self.history = 1
        """The most steps that a site in `scan` has looked back."""

    def process_message(self, message: Values) -> None:
        if message["type"] != "sample":
            return
        lag, name = message["name"].count(_EARLIER), message["name"].replace(_EARLIER, "")
        self.history = max(self.history, lag)
        if name not in self._tilts:
            return
        value, tilt = message["value"], self._tilts[name]
        logs = message["fn"].log_prob(value)
        if name in self._scanned and lag:
            tilt = tilt[self.history - lag]
        elif name in self._scanned:
            tilt = tilt[-len(logs) :]
            tilt = tilt.reshape(len(tilt), *[1] * (logs.ndim - tilt.ndim + 1), *tilt.shape[1:])
        chosen = jnp.asarray(value)[..., None] == np.array(self._ranges[name])
        logs += jnp.where(chosen, tilt, 0).sum(axis=-1)
        message["fn"] = dist.Delta(jnp.broadcast_to(value, logs.shape), logs, validate_args=False)


def _range(name: str, site: Site) -> range:
    low, high = site.low.min(), site.high.max()
    if site.tied or not np.isfinite([low, high]).all():
        raise ValueError(
            f"The site {name!r} is discrete and not observed, and its values are not a fixed, "
            "finite range. If it is data, pass its values. Otherwise truncate it, as a "
            "dist.Categorical."
        )
    return range(int(low), int(high) + 1)
