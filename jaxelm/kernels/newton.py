"""Trust-region Newton steps towards a minimum or a saddle. They finish every search for either.

They are taken in the space's smooth chart, where bounds need no special care. Above `DENSE`
dimensions the Hessian is seen only through its products with a Krylov basis, one for each tick.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.kernels import curvature, rows
from jaxelm.kernels.curvature import difference, without
from jaxelm.kernels.descent import Rule
from jaxelm.kernels.flow import RESOLUTION
from jaxelm.kernels.queries import PRODUCTS, SLOPES, VALUES
from jaxelm.kernels.steps import Question, Step

DENSE = 96
"""Up to this many dimensions the whole Hessian is formed."""
_KRYLOV = 48
"""Hessian-vector products in a step, above that."""
_LONGEST = 0.1
"""The largest trust radius, in the smooth chart."""
_LEAST_RADIUS = 1e-11
"""Zoomed. A search whose trust radius shrinks below this is stuck."""

Values = TypeVar("Values", Array, np.ndarray)
"""Searches pass between the device and the host."""


class Search(NamedTuple, Generic[Values]):
    """One search under way."""

    x: Values
    mode: Values
    """The direction to climb, in the smooth chart."""
    radius: Values


class Site(NamedTuple, Generic[Values]):
    """The energy's second-order expansion at a point, in the smooth chart."""

    coords: Values
    energy: Values
    curvatures: Values
    """Ascending."""
    axes: Values
    """One row per curvature."""
    promise: Values
    """How much energy separates the point from the stationary point of the expansion."""
    slopes: Values
    """Along the axes."""


class _State(NamedTuple):
    search: Search
    site: Site
    """Its coordinates are the search's, and the rest follows once the products are in."""
    move: Array
    """Along the site's axes."""
    live: Array
    resting: Array
    clock: Array
    """The steps so far, and the products of this one. When it has them all, it tries its move."""
    krylov: tuple[Array, ...]
    """The basis, its images and the gradient."""


def flat_below(curvatures: Any, tolerance: Any) -> Any:
    """Curvatures smaller than this cannot be told from zero. Serves NumPy and JAX arrays."""
    return 1e-13 * abs(curvatures).max(axis=-1, keepdims=True) + 1e3 * tolerance


def noise_near(rule: Rule, energy: Any, curvatures: Any) -> Any:
    """The rounding of the energy near a stationary point, with what that of its coordinates adds.
    Serves NumPy and JAX arrays."""
    return rule.noise * rule.stretch(energy) + abs(curvatures).sum(axis=-1) * (4 * RESOLUTION) ** 2


@dataclass
class Newton(Step):
    """Goes downhill along every axis or, if `climb`, uphill along the one nearest to the mode,
    until the expansion promises nothing more. With one step, it only expands."""

    rule: Rule
    climb: Array
    steps: Array
    queries = (PRODUCTS, VALUES)
    light = True
    fractions = np.array([1.0, 0.3, 0.08, 0.01])
    """Shares of a step that are tried at once. The longest that does as foretold is taken."""
    retreat = 1.5
    """If none does, the trust radius is so many times the shortest."""

    @property
    def _dense(self) -> bool:
        return self.domain.geometry.dim <= DENSE

    @property
    def _products(self) -> int:
        """Ticks for one expansion."""
        return 1 if self._dense else _KRYLOV

    def begin(self, real: Array, search: Search) -> _State:
        """See `Step`."""
        u = jax.vmap(self.domain.geometry.charts().smooth.coords)(search.x)
        count, dim = u.shape
        number, along = jnp.zeros(count), jnp.zeros((count, dim if self._dense else _KRYLOV))
        axes = jnp.zeros((*along.shape, dim))
        krylov = () if self._dense else (self._extended(u, axes, search.mode, 0), axes, 0 * u)
        site = Site(u, number, along, axes, number, along)
        return _State(search, site, along, real, jnp.zeros_like(real), jnp.zeros(2, int), krylov)

    def pending(self, state: _State) -> Array:
        """See `Step`."""
        return state.live.any()

    def ask(self, state: _State) -> tuple[Question, Question]:
        """Products, and then the energies along the move."""
        trying, u = state.clock[1] == self._products, state.site.coords
        vectors, short = self._vectors(state), difference(self.rule.zoom)
        points = self._trials(state).reshape(-1, self.domain.geometry.size)
        return (
            curvature.ask_products(self.domain, state.live & ~trying, u, vectors, short),
            Question(jnp.repeat(state.live & trying, len(self.fractions)), (points,)),
        )

    def tell(self, state: _State, products: Any, values: Any) -> _State:
        """See `Step`."""
        trying = state.clock[1] == self._products
        return jax.lax.cond(
            trying, lambda: self._moved(state, values[0]), lambda: self._expanded(state, products)
        )

    def end(self, state: _State) -> tuple[Array, Site, Array]:
        """The points, their expansions, and whether each is stationary and of the right kind."""
        return state.search.x, state.site, state.resting

    def _vectors(self, state: _State) -> Array:
        if self._dense:
            return jnp.broadcast_to(jnp.eye(state.move.shape[1]), state.site.axes.shape)
        return jax.lax.dynamic_slice_in_dim(state.krylov[0], state.clock[1], 1, axis=1)

    def _trials(self, state: _State) -> Array:
        way = jnp.sum(state.move[..., None] * state.site.axes, axis=1)
        u = state.site.coords[:, None] + self.fractions[:, None] * way[:, None]
        return jax.vmap(jax.vmap(self.domain.geometry.charts().smooth.point))(u)

    def _extended(self, u: Array, basis: Array, v: Array, row: Any) -> Array:
        """Krylov bases with one more row each. No zero mode enters them."""
        spare = jnp.sin((row + 1.0) * np.arange(1, u.shape[1] + 1) ** 1.5)

        def extend(u: Array, basis: Array, v: Array) -> Array:
            zero_modes = curvature.zero_basis(self.domain, u)
            v = v / (jnp.linalg.norm(v) + 1e-300) + 1e-10 * spare
            for _ in range(2):
                v = without(basis, without(zero_modes, v))
                v /= jnp.linalg.norm(v)
            return basis.at[row].set(v, mode="drop")

        return jax.vmap(extend)(u, basis, v)

    def _expanded(self, state: _State, answer: Any) -> _State:
        u, row = state.site.coords, state.clock[1]
        energy, gradient, images = curvature.told_products(
            self.domain, u, self._vectors(state), difference(self.rule.zoom), answer
        )
        state = state._replace(clock=state.clock + np.array([0, 1]))
        if self._dense:
            curvatures, vectors = _eigh(state.live, jax.vmap(self._stiffened)(u, images))
            return self._aimed(state, energy, gradient, curvatures, vectors.mT)

        # Two interleaved sequences: the mode's gives the lowest axis, and the gradient's the step.
        images = state.krylov[1].at[:, row].set(images[:, 0])
        basis = self._extended(
            u, state.krylov[0], jnp.where(row == 0, gradient, images[:, row - 1]), row + 1
        )
        state = state._replace(krylov=(basis, images, gradient))

        def aimed() -> _State:
            curvatures, vectors = _eigh(state.live, basis @ images.mT)
            return self._aimed(state, energy, gradient, curvatures, vectors.mT @ basis)

        return jax.lax.cond(row + 1 == _KRYLOV, aimed, lambda: state)

    def _stiffened(self, u: Array, hessian: Array) -> Array:
        """With any zero modes made stiff, so that no step is taken along them."""
        if not (basis := curvature.zero_basis(self.domain, u)).size:
            return hessian
        stiffness = 3 * jnp.linalg.norm(hessian) / np.sqrt(len(u))
        return without(basis, without(basis, hessian).T) + stiffness * basis.T @ basis

    def _aimed(self, old: _State, energy: Array, gradient: Array, *expansion: Array) -> _State:
        """With the expansion complete: end there, or choose a move."""
        site, mode, move = jax.vmap(self._aim)(
            old.search, old.site.coords, energy, gradient, *expansion
        )
        noise, flat = noise_near(self.rule, energy, site.curvatures), self._flat(site)
        falling = jnp.sum(site.curvatures < -flat, axis=1)
        right_kind = (falling <= self.climb) & (~self.climb | (site.curvatures[:, 0] <= flat[:, 0]))
        resting = (site.promise <= noise) & right_kind & jnp.isfinite(energy)
        # A minimum gets one step beyond the energy's resolution, which pins its position.
        finished = resting & (old.resting | self.climb | (site.promise <= 1e-6 * noise))
        site, resting = rows.choose(old.live, (site, resting), (old.site, old.resting))
        return old._replace(
            search=old.search._replace(mode=mode),
            site=site,
            move=move,
            live=old.live & ~finished & jnp.isfinite(energy) & (old.clock[0] + 1 < self.steps),
            resting=resting,
        )

    def _flat(self, site: Site) -> Array:
        tolerance = self.rule.tolerance * self.rule.stretch(site.energy)
        return flat_below(site.curvatures, tolerance[..., None])

    def _aim(
        self,
        search: Search,
        u: Array,
        energy: Array,
        gradient: Array,
        curvatures: Array,
        axes: Array,
    ) -> tuple[Site, Array, Array]:
        slopes = jnp.sum(axes * gradient, axis=1)
        site = Site(u, energy, curvatures, axes, energy, slopes)
        noise, flat = noise_near(self.rule, energy, curvatures), self._flat(site)
        overlap = jnp.abs(jnp.sum(axes * search.mode, axis=1))
        followed = jnp.argmax(
            overlap + 2 * (curvatures < -flat) - 2 * (jnp.abs(curvatures) <= flat)
        )
        sense = jnp.where(self.climb & (jnp.arange(len(curvatures)) == followed), 1.0, -1.0)
        stiffness = jnp.maximum(jnp.abs(curvatures), 1e-6 * flat)
        sizes = jnp.abs(slopes) / jnp.hypot(stiffness, slopes / search.radius)
        sizes *= (jnp.abs(slopes) * search.radius > noise) | (stiffness > flat)
        # Where the curvature has the wrong sign, leave even if the slope vanishes.
        sizes = jnp.where(sense * curvatures > flat, jnp.maximum(sizes, 0.1 * search.radius), sizes)
        move = sense * jnp.where(slopes < 0, -sizes, sizes)
        move *= jnp.minimum(1, search.radius / jnp.linalg.norm(move))
        promise = jnp.sum(slopes * (slopes / jnp.maximum(stiffness, flat))) / 2
        return site._replace(promise=promise), axes[followed], move

    def _moved(self, old: _State, energies: Array) -> _State:
        energies = energies.reshape(len(old.live), -1)
        search = jax.vmap(self._move)(old.search, old.site, old.move, self._trials(old), energies)
        live = old.live & (search.radius > jnp.maximum(_LEAST_RADIUS * self.rule.zoom, RESOLUTION))
        u = jax.vmap(self.domain.geometry.charts().smooth.coords)(search.x)
        search, u = rows.choose(live, (search, u), (old.search, old.site.coords))
        krylov = old.krylov
        if krylov:
            krylov = (self._extended(u, jnp.zeros_like(krylov[0]), search.mode, 0), *krylov[1:])
        clock = jnp.array([old.clock[0] + 1, 0])
        return _State(
            search, old.site._replace(coords=u), old.move, live, old.resting, clock, krylov
        )

    def _move(
        self, search: Search, site: Site, move: Array, points: Array, energies: Array
    ) -> Search:
        moves, changes = self.fractions[:, None] * move, energies - site.energy
        noise = noise_near(self.rule, site.energy, site.curvatures)
        terms = moves * (site.slopes + site.curvatures * moves / 2)
        foreseen = jnp.abs(changes - terms.sum(axis=1)) <= 0.3 * jnp.abs(terms).sum(axis=1) + noise
        fine = jnp.where(self.climb, foreseen, changes <= 0.1 * terms.sum(axis=1) + noise)
        fine &= jnp.isfinite(energies)
        best = jnp.argmax(fine)
        length = jnp.linalg.norm(moves[jnp.where(fine.any(), best, -1)])
        radius = jnp.where(fine[0], jnp.maximum(search.radius, 2 * length), self.retreat * length)
        x = jnp.where(fine.any(), points[best], search.x)
        return Search(x, search.mode, jnp.minimum(radius, _LONGEST))


class ThriftyNewton(Newton):
    """Tries one step at a time. A foreign energy then has its gradient there for the next."""

    fractions = np.ones(1)
    retreat = 0.3


class RoughNewton(Newton):
    """With products from central differences of the gradient, which spares compiling exact ones."""

    queries = (SLOPES, VALUES)

    def ask(self, state: _State) -> tuple[Question, Question]:
        """See `Step`."""
        (wanted, (x, v)), energies = super().ask(state)
        each = len(x) // len(state.live)
        wanted = jnp.concatenate([wanted[::each], wanted, wanted])
        return Question(wanted, (jnp.concatenate([x[::each], x + v, x - v]),)), energies

    def tell(self, state: _State, products: Any, values: Any) -> _State:
        """See `Step`."""
        count, (energy, gradient) = len(state.live), products
        ahead, behind = jnp.split(gradient[count:], 2)
        here = (jnp.repeat(a[:count], len(ahead) // count, axis=0) for a in (energy, gradient))
        return super().tell(state, (*here, (ahead - behind) / 2), values)


def _eigh(wanted: Array, matrices: Array) -> tuple[Array, Array]:
    """A CPU takes them one at a time anyway, and so skips those that are not wanted."""

    def singly(matrices: Array) -> tuple[Array, Array]:
        _, order, count = rows.gathered(wanted, len(wanted))

        def solve(k: Array, done: tuple[Array, Array]) -> tuple[Array, Array]:
            update = partial(jax.lax.dynamic_update_index_in_dim, index=order[k], axis=0)
            return jax.tree.map(update, done, tuple(jnp.linalg.eigh(matrices[order[k]])))

        return jax.lax.fori_loop(0, count, solve, (0 * matrices[..., 0], 0 * matrices))

    return jax.lax.platform_dependent(
        matrices, cpu=singly, default=lambda matrices: tuple(jnp.linalg.eigh(matrices))
    )
