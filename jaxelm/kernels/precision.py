"""A problem's functions in float32, for the chains' descents."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import jaxpr_as_fun

from jaxelm.kernels.objective import Objective


def in_float32(objective: Objective) -> Objective:
    """The same objective, but computing in float32. Points stay float64 between calls."""
    hooks = objective.hooks
    given = {name: getattr(hooks, name) for name in ("energy", "descent", "changes")}
    narrowed: Any = {name: _narrowed(function) for name, function in given.items() if function}
    hooks = dataclasses.replace(hooks, identity=(*hooks.identity, "float32"), **narrowed)
    return dataclasses.replace(objective, hooks=hooks)


def _narrowed(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        args = jax.tree.map(_to_32_bits, args)
        shapes = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), args)
        # Traced in 32-bit mode, or the function's own constants would promote it all to float64.
        with jax.enable_x64(False), jax.default_matmul_precision("highest"):
            program, result = jax.make_jaxpr(lambda *a: function(*a), return_shape=True)(*shapes)
        return jax.tree.unflatten(
            jax.tree.structure(result), jaxpr_as_fun(program)(*jax.tree.leaves(args))
        )

    return call


def _to_32_bits(leaf: Any) -> Any:
    leaf = jnp.asarray(leaf)
    wide = leaf.dtype.kind in "fiu" and leaf.dtype.itemsize == 8
    return leaf.astype(f"{leaf.dtype.kind}4") if wide else leaf
