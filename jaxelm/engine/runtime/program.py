"""A problem on the devices: NumPy batches of any length in, NumPy out."""

import collections
import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from jaxelm.compat import lapack, xla
from jaxelm.engine.runtime import sizes
from jaxelm.engine.runtime.clock import Clock
from jaxelm.engine.runtime.inspection import inspect
from jaxelm.engine.runtime.library import Library, common_library, library_for
from jaxelm.engine.runtime.rows import take
from jaxelm.kernels import batches, chains, tallies
from jaxelm.kernels.objective import Objective
from jaxelm.problem import Problem
from jaxelm.spaces.geometry import Geometry

Kernel = Callable[..., Any]
"""A function of the objective, of some shared arguments, and then of batches. The code of a
closure lasts only as long as the `Program`."""

_Operands = tuple[list[jax.Array], list[jax.Array] | None, jax.Array]
"""The arrays of the geometry, those of the data, and the reference."""

_GEOMETRIC = {
    batches.confine,
    batches.coordinates,
    batches.draw,
    batches.free_coordinates,
    batches.place,
    chains.relabel,
    tallies.conclude,
}
"""Kernels that call no hook but `symmetry`, `invariants` and `starts`. Problems without those
share their code, whatever their energies are."""
WIDE = 4
"""How many times larger the batches of the cheapest kernels are."""
_BRIEF = 0.02
"""Seconds. One more call of this length cannot matter to a budget."""
_MEAN_OF = 64
"""Points whose mean is the reference, under a continuous symmetry."""


@dataclasses.dataclass
class Meter:
    """What a program has spent."""

    work: float = 0.0
    """Evaluations outside the chains: a measure of effort that no clock disturbs."""
    wasted: float = 0.0
    """Elements computed in idle lanes."""
    device_seconds: float = 0.0
    """In kernels, and in moving their arguments and results."""
    fetched: int = 0
    """Bytes that came to the host."""


class Code(NamedTuple):
    """A kernel that may still be compiling."""

    compiled: Future[jax.stages.Compiled]
    operands: Any

    def ready(self) -> Callable[..., Any]:
        """Wait for it. It then takes the kernel's arguments after the objective."""
        return functools.partial(self.compiled.result(), self.operands)


class Program:
    """Compiles kernels for one problem, and calls them. Create and use it in 64-bit mode."""

    def __init__(self, problem: Problem, clock: Clock | None = None, float32: bool = False) -> None:
        inspection = inspect(problem, float32)
        self.problem = problem
        self.clock = clock or Clock()
        self.meter = Meter()
        self.geometry = Geometry(problem.space)
        self.hooks = inspection.hooks
        self.epsilon = inspection.epsilon
        self.devices = lapack.usable_devices(inspection.blocking)
        """How many of this process's devices it may use at once."""
        self.lanes = sizes.batch_size(self.hooks.cost, self.geometry.discrete)
        """Points in a batch."""
        self.layout = self.lay_out(None)
        """Of the chains. Other descents use it too where they can, to share their code."""

        self.reference = np.zeros(self.geometry.size, self.geometry.dtype)
        """A generic point; see `Objective`."""
        self._parts = (self.geometry, problem.data)
        self._placed: dict[int, _Operands] = {}
        self._library = library_for(inspection, _described(self._parts))
        plain = not (self.hooks.symmetry or self.hooks.invariants or self.hooks.starts)
        self._geometric = common_library(_described(self.geometry)) if plain else None
        self._closures = Library(None)
        self._durations: dict[Kernel, float] = {}
        """Of each kernel's last call. None begins that would end too late."""
        # Images that lie near a mean of many points keep clear of the bounds.
        drawn = self.draw(np.random.default_rng(0), _MEAN_OF if self.hooks.zero_modes else 1)[0]
        self._set_reference(drawn.mean(axis=0) if self.hooks.zero_modes else drawn[0])

    def move_to(self, geometry: Geometry) -> None:
        """Search another region of the space. No code is compiled again, but whatever holds the
        old geometry or a `Code` must be made anew."""
        self.geometry = geometry
        self._parts = (geometry, self.problem.data)
        self._placed = {}

    def lay_out(self, chains: int | None) -> sizes.Layout:
        """A layout for about so many chains."""
        return sizes.lay_out(chains, self.lanes, self.hooks.cost, self.devices)

    @property
    def objective(self) -> Objective:
        """As a kernel gets it."""
        return self._objective(self._operands(1))

    def compile(
        self, kernel: Kernel, shared: Any, batch: Any, devices: int = 1, donate: bool = False
    ) -> Code:
        """Begin to compile a kernel for arguments like these.

        With several devices, each gets the `shared` arguments whole and its own rows of the
        `batch`. With `donate`, the last argument's memory is reused.
        """
        arguments = (*shared, *batch)
        leaves, structure = jax.tree.flatten(arguments)
        closure = "<locals>" in kernel.__qualname__
        name = kernel if closure else f"{kernel.__module__}.{kernel.__qualname__}"

        library = self._closures if closure else self._library
        operands = self._operands(devices)
        if kernel in _GEOMETRIC and self._geometric is not None:
            library = self._geometric
            operands = (operands[0], None, operands[2])

        def call(operands: _Operands, *arguments: Any) -> Any:
            return kernel(self._objective(operands), *arguments)

        def lower() -> jax.stages.Lowered:
            call.__name__ = kernel.__name__
            whole, split = _sharding(devices, False), _sharding(devices, True)
            places = (whole,) * (1 + len(shared)) + (split,) * len(batch)
            function = call
            if devices > 1:
                function = jax.shard_map(
                    call,
                    mesh=split.mesh,
                    in_specs=tuple(place.spec for place in places),
                    out_specs=split.spec,
                    check_vma=False,
                )
            donated = (len(arguments),) * donate
            jitted = jax.jit(
                function, in_shardings=places, out_shardings=split, donate_argnums=donated
            )
            return jitted.lower(*jax.tree.map(_abstract, (operands, *arguments)))

        signature = (name, structure, _shapes(leaves), devices, donate)
        code = library.get(signature, jax.local_devices()[:devices], lower)
        return Code(code, operands)

    def place(self, tree: Any, devices: int = 1, split: bool = False) -> Any:
        """Arrays on the devices: whole on each, or `split` among them by rows."""
        leaves, structure = jax.tree.flatten(tree)
        new = [leaf for leaf in leaves if not isinstance(leaf, jax.Array)]
        with self.on_device():
            placed = iter(jax.device_put(new, _sharding(devices, split)))
        return jax.tree.unflatten(
            structure, [a if isinstance(a, jax.Array) else next(placed) for a in leaves]
        )

    def fetch(self, tree: Any) -> Any:
        """Arrays on the host. They may be read-only."""
        leaves, structure = jax.tree.flatten(tree)
        arrays = [np.asarray(leaf) for leaf in leaves]
        self.meter.fetched += sum(array.nbytes for array in arrays)
        return jax.tree.unflatten(structure, arrays)

    @contextlib.contextmanager
    def on_device(self) -> Iterator[None]:
        """Count the time in this block as the devices'."""
        began = time.perf_counter() - self.meter.device_seconds
        outer, self.clock.calling = self.clock.calling, True
        self.clock.checked_at = time.monotonic()
        try:
            yield
        finally:
            self.clock.calling = outer
            self.meter.device_seconds = time.perf_counter() - began

    def prepare(self, kernel: Kernel, *batch: Any, shared: Any = (), lanes: int = 0) -> Code:
        """Begin to compile what `map` would need. Only the shapes of the batch's rows count."""
        size = (lanes or self.lanes) * self._shards
        like = jax.tree.map(lambda a: jax.ShapeDtypeStruct((size, *a.shape[1:]), a.dtype), batch)
        return self.compile(kernel, shared, like, self._shards)

    def map(
        self, kernel: Kernel, *batch: Any, shared: Any = (), lanes: int = 0, work: float = 0
    ) -> Any:
        """Apply a kernel to every row, in batches of one size so that it compiles once.

        Each row counts as `work` evaluations.
        """
        size = (lanes or self.lanes) * self._shards
        count = len(jax.tree.leaves(batch)[0])
        call = self.prepare(kernel, *batch, shared=shared, lanes=lanes).ready()
        if count == 0:
            batch = jax.tree.map(lambda a: np.zeros((1, *a.shape[1:]), a.dtype), batch)

        def begin(start: int) -> Any:
            rows: Any = slice(start, start + size)
            if start + size > count:
                rows = np.minimum(np.arange(start, start + size), max(count - 1, 0))
            return call(*shared, *take(batch, rows))

        with self.on_device():
            threads = self.devices // self._shards
            in_turn = functools.partial(self._in_turn, kernel, begin)
            results = _side_by_side(in_turn, range(0, max(count, 1), size), threads)
            self.meter.work += work * size * len(results)
            return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)

    def raw_energies(self, x: np.ndarray, work: float = 0.5) -> np.ndarray:
        """Energies as the user's function returns them."""
        return self.map(batches.evaluate, x, lanes=self.wide_lanes, work=work)

    def evaluate(self, x: np.ndarray, work: float = 0.5) -> np.ndarray:
        """Energies of points with any leading axes, and +inf where they are not finite."""
        energies = self.raw_energies(x.reshape(-1, x.shape[-1]), work)
        return np.where(np.isfinite(energies), energies, np.inf).reshape(x.shape[:-1])

    @property
    def wide_lanes(self) -> int:
        """Points in a batch of a kernel that takes no gradient."""
        return WIDE * self.lanes

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Uniform points, and as many of the problem's starting points."""
        return self.map(batches.draw, rng.integers(2**32, size=(count, 2), dtype=np.uint32))

    def confine(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each point lies in the space, and the nearest point that does."""
        return self.map(batches.confine, x)

    def confined(self, x: np.ndarray, name: str) -> np.ndarray:
        """A user's points, which may miss the space by rounding only."""
        inside, projected = self.confine(x)
        if not inside.all():
            raise ValueError(
                f"{name}[{np.argmin(inside)}] lies outside {self.problem.space!r}. "
                "Widen the space, or move the point into it with space.project."
            )
        return projected

    def align(self, x: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """The image of each point that is nearest to its reference."""
        x, reference = np.broadcast_arrays(x, reference)
        if self.hooks.symmetry is None:
            return self.geometry.shift(x, reference)
        flat = (points.reshape(-1, x.shape[-1]) for points in (x, reference))
        lanes = self.lanes // WIDE + 1 if self.hooks.loose else self.wide_lanes
        return self.map(batches.align, *flat, lanes=lanes).reshape(x.shape)

    def fingerprint(self, x: np.ndarray) -> np.ndarray:
        """Features that equivalent points share."""
        if self.hooks.invariants is not None:
            return self.map(batches.fingerprint, x, lanes=self.wide_lanes)
        return self.geometry.embed(self.align(x, self.reference))

    def distance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The distance from each point of `a` to the nearest image of its point in `b`."""
        return self.geometry.length(self.align(b, a) - a)

    @property
    def _shards(self) -> int:
        """The devices that share a batch of `map`. On a CPU threads do, at less cost a call."""
        return 1 if sizes.on_cpu() else self.devices

    def _in_turn(
        self, kernel: Kernel, begin: Callable[[int], Any], jobs: Sequence[int]
    ) -> list[Any]:
        """Each job's result. A brief call is begun before the last one's result is fetched, so
        that the device does not wait for the host in between."""
        results: list[Any] = []
        begun: collections.deque[Any] = collections.deque()
        since = time.perf_counter()
        while len(results) < len(jobs):
            duration = self._durations.get(kernel)
            ahead = 2 if duration is not None and duration < _BRIEF else 1
            for job in jobs[len(results) + len(begun) : len(results) + ahead]:
                self.clock.check(duration or 0.0)
                begun.append(begin(job))
            results.append(self.fetch(begun.popleft()))
            now = time.perf_counter()
            self._durations[kernel] = now - since
            since = now
        return results

    def _set_reference(self, reference: np.ndarray) -> None:
        self.reference = reference
        # Copies, because an array that a 32-bit trace has captured can come back rounded.
        self._placed = {
            devices: (*placed[:2], self.place(reference.copy(), devices))
            for devices, placed in self._placed.items()
        }

    def _operands(self, devices: int) -> _Operands:
        if devices not in self._placed:
            parts = (*map(jax.tree.leaves, self._parts), self.reference)
            self._placed[devices] = self.place(jax.tree.map(np.array, parts), devices)
        return self._placed[devices]

    def _objective(self, operands: _Operands) -> Objective:
        bounds, data, reference = operands
        geometry = jax.tree.unflatten(jax.tree.structure(self.geometry), bounds)
        if data is None:
            return Objective(geometry, None, reference, dataclasses.replace(self.hooks, traces={}))
        data = jax.tree.unflatten(jax.tree.structure(self.problem.data), data)
        return Objective(geometry, data, reference, self.hooks)


def _abstract(leaf: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype)


def _described(tree: Any) -> str:
    leaves, structure = jax.tree.flatten(tree)
    return repr((structure, _shapes(leaves)))


def _shapes(leaves: list[Any]) -> tuple[Any, ...]:
    return tuple((leaf.shape, leaf.dtype) for leaf in leaves)


@functools.cache
def _sharding(devices: int, split: bool) -> Any:
    chosen = jax.local_devices()[:devices]
    if devices == 1:
        return xla.single_device_sharding(chosen[0])
    mesh = Mesh(np.array(chosen), ("rows",), axis_types=(AxisType.Auto,))
    return NamedSharding(mesh, PartitionSpec("rows") if split else PartitionSpec())


def _side_by_side(
    work: Callable[[Sequence[int]], list[Any]], jobs: Sequence[int], threads: int
) -> list[Any]:
    """Each job's result. JAX runs calls from different threads at once, on one device's code."""
    threads = min(len(jobs), threads)
    if threads <= 1:
        return work(jobs)

    def share(first: int) -> list[Any]:
        with jax.enable_x64(True):
            return work(jobs[first::threads])

    others = _callers().map(share, range(1, threads))
    shares = [share(0), *others]
    return [shares[k % threads][k // threads] for k in range(len(jobs))]


@functools.cache
def _callers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(jax.local_device_count(), "jaxelm")
