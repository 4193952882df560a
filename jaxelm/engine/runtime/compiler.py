"""Compiles kernels for one problem, and moves their arguments and results."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from jaxelm.compat import lapack, xla
from jaxelm.engine.runtime.budget import Budget
from jaxelm.engine.runtime.inspection import Inspection
from jaxelm.engine.runtime.library import Library, Lowering, described, library_for, shapes_of
from jaxelm.kernels.objective import SYMMETRY, Domain, Objective
from jaxelm.problem import Problem
from jaxelm.spaces.geometry import Geometry

Kernel = Callable[..., Any]
"""A function of a `Domain` or an `Objective`, as its annotation says; of some shared arguments; and
then of batches. The code of a closure lasts only as long as the `Compiler`."""

_Operands = tuple[list[jax.Array], list[jax.Array], jax.Array]
"""The arrays of the geometry, those of the data, and the reference."""
_FEW = 8
"""Coordinates."""
_SMALL, _MOST_SMALL = 512, 4096
"""Arrays of up to so many bytes are placed only once, as they often recur; and so many are kept."""


@dataclasses.dataclass
class Meter:
    """How well a program has used its devices."""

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
    budget: Budget
    kept: int | None = None
    """How many of its results are wanted, if not all."""

    def ready(self) -> Callable[..., Any]:
        """Wait for it. It then takes the kernel's arguments after the first."""
        if not self.compiled.done():
            with self.budget.waiting_for_code():
                self.compiled.result()
        call = functools.partial(self.compiled.result(), self.operands)
        return call if self.kept is None else lambda *arguments: call(*arguments)[: self.kept]


class Call(NamedTuple):
    """A function of a domain or an objective, with arguments of the shapes that it will get.

    With several devices, each gets the `shared` ones whole, and its own rows of the `batch`.
    """

    function: Callable[..., Any]
    shared: tuple[Any, ...]
    batch: tuple[Any, ...]
    donate: bool = False
    """Whether the last argument's memory is reused."""
    light: bool = False
    """Whether it is called so seldom that, in few dimensions, it is best compiled in haste."""


class Compiler:
    """Create and use it in 64-bit mode."""

    def __init__(self, problem: Problem, inspection: Inspection, budget: Budget) -> None:
        self.problem = problem
        self.budget = budget
        self.meter = Meter()
        self.geometry = Geometry(problem.space)
        self.reference = np.zeros(self.geometry.size, self.geometry.dtype)
        """A generic point; see `Domain`."""
        self._placed: dict[int, _Operands] = {}
        self.adopt(inspection)

    def adopt(self, inspection: Inspection) -> None:
        """Compile these traces from now on."""
        self.hooks = inspection.hooks
        self.energy_trace = inspection.energy
        self.epsilon = inspection.epsilon
        self.devices = lapack.usable_devices(inspection.blocking)
        """How many of this process's devices it may use at once."""
        self._domain_reads_data = inspection.domain_reads_data
        data = self.problem.data
        self._of_energy = library_for(inspection.digest, described((self.geometry, data)))
        data = data if inspection.domain_reads_data else None
        self._of_domain = library_for(inspection.domain_digest, described((self.geometry, data)))
        self._of_closures = Library(None)
        self.familiar = len(self._of_domain if not self.geometry.discrete else self._of_energy) > 0
        """Whether its steps are likely to be in memory already."""

    def move_to(self, geometry: Geometry) -> None:
        """Search another region of the space. No code is compiled again, but whatever holds the
        old geometry or a `Code` must be made anew."""
        self.geometry = geometry
        self._replace_operands(0, jax.tree.leaves(geometry))

    def refer_to(self, reference: np.ndarray) -> None:
        """Take this generic point."""
        self.reference = reference
        self._replace_operands(2, reference)

    @property
    def objective(self) -> Objective:
        """As a kernel gets it."""
        return self._objective(self._operands(1, False))

    def compile(
        self, kernel: Kernel, shared: Any, batch: Any, devices: int = 1, donate: bool = False
    ) -> Code:
        """Begin to compile a kernel for arguments like these."""
        closure = "<locals>" in kernel.__qualname__
        name = kernel if closure else f"{kernel.__module__}.{kernel.__qualname__}"
        blind = next(iter(kernel.__annotations__.values()), None) is Domain
        signature = (name, shapes_of((shared, batch)), donate)
        call = Call(kernel, tuple(shared), tuple(batch), donate)
        return self.obtain(signature, lambda: call, devices, blind, private=closure)

    def obtain(
        self,
        signature: Hashable,
        call: Callable[[], Call],
        devices: int,
        blind: bool,
        private: bool = False,
    ) -> Code:
        """The code that is filed under a signature. Only if there is none is the `call` made up.

        A `blind` function gets the domain, and any other the objective.
        """
        operands = self._operands(devices, blind)

        @self.budget.waiting_for_code()
        def lower() -> Lowering:
            function, shared, batch, donate, light = call()

            def kernel(operands: _Operands, *arguments: Any) -> Any:
                return function((self._domain if blind else self._objective)(operands), *arguments)

            kernel.__name__ = function.__name__
            whole, split = _sharding(devices, False), _sharding(devices, True)
            places = (whole,) * (1 + len(shared)) + (split,) * len(batch)
            sharded: Any = kernel
            if devices > 1:
                specs = tuple(place.spec for place in places)
                sharded = jax.shard_map(
                    kernel, mesh=split.mesh, in_specs=specs, out_specs=split.spec, check_vma=False
                )
            donated = (len(places) - 1,) * donate
            jitted = jax.jit(
                sharded, in_shardings=places, out_shardings=split, donate_argnums=donated
            )
            hasty = light and self.geometry.size <= _FEW
            return Lowering(xla.lowered(jitted, *abstract((operands, *shared, *batch))), hasty)

        library = self._of_closures if private else self._of_domain if blind else self._of_energy
        code = library.get((signature, devices), jax.local_devices()[:devices], lower)
        return Code(code, operands, self.budget)

    def shapes(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Of what a function of the domain returns."""

        def call(operands: _Operands, *arguments: Any) -> Any:
            return function(self._domain(operands), *arguments)

        return jax.eval_shape(call, *abstract((self._operands(1, True), *arguments)))

    def place(self, tree: Any, devices: int = 1, split: bool = False) -> Any:
        """Arrays on the devices: whole on each, or `split` among them by rows."""
        sharding, (leaves, structure) = _sharding(devices, split), jax.tree.flatten(tree)
        arrays = {k: np.asarray(a) for k, a in enumerate(leaves) if not isinstance(a, jax.Array)}
        large = {k: a for k, a in arrays.items() if a.nbytes > _SMALL}
        with self.on_device():
            placed = jax.device_put(large, sharding) if large else {}
            for k, a in arrays.items():
                leaves[k] = (
                    placed[k] if k in large else _placed(a.tobytes(), a.dtype, a.shape, sharding)
                )
        return jax.tree.unflatten(structure, leaves)

    def fetch(self, tree: Any) -> Any:
        """Arrays on the host. They may be read-only."""
        leaves, structure = jax.tree.flatten(tree)
        arrays = [np.asarray(leaf) for leaf in leaves]
        self.budget.raise_deferred()
        self.meter.fetched += sum(array.nbytes for array in arrays)
        return jax.tree.unflatten(structure, arrays)

    @contextlib.contextmanager
    def on_device(self) -> Iterator[None]:
        """Count the time in this block as the devices'."""
        began = time.perf_counter() - self.meter.device_seconds
        outer, self.budget.calling = self.budget.calling, True
        self.budget.checked_at = time.monotonic()
        try:
            yield
        finally:
            self.budget.calling = outer
            self.meter.device_seconds = time.perf_counter() - began

    def _operands(self, devices: int, blind: bool) -> _Operands:
        if devices not in self._placed:
            parts = (*map(jax.tree.leaves, (self.geometry, self.problem.data)), self.reference)
            self._placed[devices] = self._copied(parts, devices)
        bounds, data, reference = self._placed[devices]
        return bounds, [] if blind and not self._domain_reads_data else data, reference

    def _replace_operands(self, place: int, new: Any) -> None:
        for devices, old in self._placed.items():
            operands: Any = (*old[:place], self._copied(new, devices), *old[place + 1 :])
            self._placed[devices] = operands

    def _copied(self, tree: Any, devices: int) -> Any:
        """An array that a 32-bit trace has captured would come back rounded."""
        return self.place(jax.tree.map(np.array, tree), devices)

    def _domain(self, operands: _Operands) -> Domain:
        bounds, data, reference = operands
        traces = {name: f for name, f in self.hooks.traces.items() if name in SYMMETRY}
        if traces and not self._domain_reads_data:
            data = [jnp.zeros(a.shape, a.dtype) for a in jax.tree.leaves(self.problem.data)]
        given = jax.tree.unflatten(jax.tree.structure(self.problem.data), data) if traces else None
        return Domain(
            jax.tree.unflatten(jax.tree.structure(self.geometry), bounds), given, reference, traces
        )

    def _objective(self, operands: _Operands) -> Objective:
        bounds, data, reference = operands
        geometry = jax.tree.unflatten(jax.tree.structure(self.geometry), bounds)
        given = jax.tree.unflatten(jax.tree.structure(self.problem.data), data)
        return Objective(geometry, given, reference, self.hooks.traces, self.hooks)


def abstract(tree: Any) -> Any:
    """The shapes and types of a pytree's arrays."""
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), tree)


def with_rows(tree: Any, count: int) -> Any:
    """The shapes and types of a batch, if it had so many rows."""
    return jax.tree.map(lambda a: _struct((count, *a.shape[1:]), a.dtype), tree)


_struct = functools.lru_cache(_MOST_SMALL)(jax.ShapeDtypeStruct)


@functools.lru_cache(_MOST_SMALL)
def _placed(content: bytes, dtype: np.dtype, shape: tuple[int, ...], sharding: Any) -> jax.Array:
    return jax.device_put(np.frombuffer(content, dtype).reshape(shape), sharding)


@functools.cache
def _sharding(devices: int, split: bool) -> Any:
    chosen = jax.local_devices()[:devices]
    if devices == 1:
        return xla.single_device_sharding(chosen[0])
    mesh = Mesh(np.array(chosen), ("rows",), axis_types=(AxisType.Auto,))
    return NamedSharding(mesh, PartitionSpec("rows") if split else PartitionSpec())
