"""`jax.jit` with settings that suit many small operations on a CPU, on one device or several."""

import contextlib
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

_CPU_OPTIONS: dict[str, Any] = {
    # Together these halve the time to compile at no cost in speed.
    "xla_cpu_use_fusion_emitters": False,
    "xla_backend_optimization_level": 1,
    # Handing small operations from thread to thread only burns CPU time.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}


class Kernel:
    """A function that compiles on first call, so that importing the package starts no backend."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled = functools.cache(lambda: jax.jit(function, compiler_options=_options()))
        self._sharded: dict[Any, Kernel] = {}
        self._rehearsal: threading.Thread | None = None

    def __call__(self, *args: Any) -> Any:
        if (thread := self._rehearsal) is not None:
            thread.join()
            self._rehearsal = None
        return self._compiled()(*self._placed(args))

    def over(self, devices: Sequence[Any]) -> "Kernel":
        """The same on several devices. Arguments after the first two are split by rows."""
        if len(devices) == 1:
            return self
        if (key := tuple(devices)) not in self._sharded:
            self._sharded[key] = _Sharded(self._function, devices)
        return self._sharded[key]

    def rehearse(self, *args: Any) -> None:
        """Trace now, and compile in another thread. Tracing there would hold up all Python."""
        args = self._placed(args)

        def call() -> None:
            # Whatever goes wrong here goes wrong again in the real call, where it can be seen.
            with jax.enable_x64(True), contextlib.suppress(Exception):
                jax.block_until_ready(self._compiled()(*args))

        self._compiled().lower(*args)
        self._rehearsal = threading.Thread(target=call, name="jaxelm compiler")
        self._rehearsal.start()

    def _placed(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return args


class _Sharded(Kernel):
    """Its first argument is copied to the devices only when it changes, since that is slow."""

    def __init__(self, function: Callable[..., Any], devices: Sequence[Any]) -> None:
        mesh = Mesh(np.array(devices), ("rows",), axis_types=(AxisType.Auto,))

        def split(*args: Any) -> Any:
            rows = PartitionSpec("rows")
            specs = (PartitionSpec(),) * 2 + (rows,) * (len(args) - 2)
            sharded = jax.shard_map(
                function, mesh=mesh, in_specs=specs, out_specs=rows, check_vma=False
            )
            return sharded(*args)

        super().__init__(split)
        self._everywhere = NamedSharding(mesh, PartitionSpec())
        self._copied: tuple[Any, Any] = (None, None)

    def _placed(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if (copied := self._copied)[0] is not args[0]:
            self._copied = copied = (args[0], jax.device_put(args[0], self._everywhere))
        return (copied[1], *args[1:])


kernel = Kernel


@functools.cache
def _options() -> dict[str, Any]:
    """Those of the options that this version of XLA knows."""
    if jax.default_backend() != "cpu":
        return {}
    nothing, known = jax.jit(lambda: None).lower(), {}
    for name, value in _CPU_OPTIONS.items():
        try:
            nothing.compile({name: value})
            known[name] = value
        except jax.errors.JaxRuntimeError:
            pass
    return known
