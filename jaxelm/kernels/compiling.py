"""`jax.jit` with settings that suit many small operations on a CPU."""

import functools
from collections.abc import Callable
from typing import Any

import jax

# Together these halve the time to compile at no cost in speed. Splitting small operations
# across threads only burns CPU time.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_backend_optimization_level": 1,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, so that importing the package starts no backend."""
    compiled = functools.cache(lambda: jax.jit(function, compiler_options=_options()))

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        return compiled()(*args)

    return call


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
