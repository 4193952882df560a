"""Make do with whatever JAX can derive from an energy.

The kernels batch the energy, take its gradient in reverse mode and differentiate that forwards. A
`lax.while_loop` has only forward derivatives, a `custom_vjp` often has only a first, and a callback
may not batch. Each is made up for here or, for second derivatives, in `kernels.queries`.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import sequential_vmap

from jaxelm.engine.runtime.traces import Trace, equations

Function = Callable[[Any, Any, Array], Any]
"""Of the geometry, the data and a flat point."""

AWKWARD = ("while", "custom_vjp", "callback")
"""A trace that names none of these needs no help."""
_REFUSALS = (TypeError, ValueError, NotImplementedError)
"""What JAX raises for a transformation that it cannot make."""


class Usable(NamedTuple):
    """An energy that the kernels can batch and, in a continuous space, take the gradient of."""

    energy: Function
    twice_differentiable: bool


def made_usable(energy: Function, geometry: Any, data: Any) -> Usable:
    """The energy itself, or the same with a gradient or a batching rule of ours."""
    x = np.zeros(geometry.size, geometry.dtype)

    def refusal(function: Function) -> Exception | None:
        try:
            jax.eval_shape(function, geometry, data, x)
        except _REFUSALS as error:
            return error
        return None

    if geometry.discrete:
        return Usable(sequential_vmap(energy) if refusal(_batched(energy)) else energy, False)
    slope: Function = jax.value_and_grad(energy, argnums=2)
    if error := refusal(slope):
        slope = partial(_forwards, energy)
        if refusal(slope):
            raise TypeError(
                f"JAX gives the energy no gradient: {str(error).splitlines()[0]}\nGive any "
                "callback a derivative with jax.custom_vjp or jax.custom_jvp, or write it in "
                "jax.numpy. Do not use a custom_vjp and a lax.while_loop together: give the loop "
                "a rule too, or a fixed length."
            ) from error
    if refusal(_batched(slope)) or refusal(_batched(energy)):
        return Usable(_with_slope(sequential_vmap(energy), sequential_vmap(slope)), False)
    if error:
        energy = _with_slope(energy, slope)
    return Usable(energy, refusal(_batched(partial(_curvature, energy))) is None)


def slopes_of(energy: Function) -> Function:
    """Its values and gradients at rows of points. The kernels that call it share one trace."""

    def widened(geometry: Any, data: Any, x: Array) -> Array:
        return jax.lax.convert_element_type(energy(geometry, data, x), jnp.float64)

    return jax.jit(jax.vmap(jax.value_and_grad(widened, 2), (None, None, 0)), inline=True)


def require_wide_callbacks(energy: Trace) -> None:
    """JAX runs callbacks on threads of its own, which heed only its global setting of 64 bits."""
    calls: Any = (e for e in equations(energy.program) if e.primitive.name == "pure_callback")
    if not any(result.aval.dtype == np.float64 for call in calls for result in call.outvars):
        return
    with ThreadPoolExecutor(1) as elsewhere:
        if not elsewhere.submit(getattr, jax.config, "jax_enable_x64").result():
            raise ValueError(
                "The energy has a pure_callback, whose numbers JAX would round to float32. Call "
                'jax.config.update("jax_enable_x64", True) first.'
            )


def _batched(function: Function) -> Function:
    return lambda geometry, data, x: jax.vmap(partial(function, geometry, data))(x[None])


def _forwards(energy: Function, geometry: Any, data: Any, x: Array) -> tuple[Array, Array]:
    def along(direction: Array) -> tuple[Array, Array]:
        return jax.jvp(partial(energy, geometry, data), (x,), (direction,))

    return jax.vmap(along, out_axes=(None, 0))(jnp.eye(x.size))


def _curvature(energy: Function, geometry: Any, data: Any, x: Array) -> Array:
    product = jax.linearize(jax.value_and_grad(partial(energy, geometry, data)), x)[1]
    return jax.vmap(product)(x[None])


def _with_slope(energy: Function, slope: Function) -> Function:
    """The energy, with the gradient that `slope` gives. Only the point is differentiated by."""
    wrapped = jax.custom_jvp(energy)

    def rule(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
        value, gradient = slope(*primals)
        return value, (gradient @ tangents[-1]).astype(value.dtype)

    wrapped.defjvp(rule)
    return wrapped
