"""Keys for `jax.random` that are cheap to compile.

On CPU every use of JAX's default generator becomes a loop of its own, and those loops took most
of the time to compile a round. This one is SplitMix64 (Steele, Lea and Flood, 2014) used as a
counter: a few integer operations that fuse into whatever consumes them. It needs 64-bit mode.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.random import define_prng_impl
from jax.typing import ArrayLike

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SPLIT = np.uint64(0xD1B54A32D192ED03)
"""The strides of the counter: for draws, and for new keys."""


def make_key(words: ArrayLike) -> Array:
    """Keys from pairs of 32-bit words, along the last axis."""
    return jax.random.wrap_key_data(jnp.asarray(words), impl=_IMPLEMENTATION)


def normal(key: Array, shape: tuple[int, ...]) -> Array:
    """Normal draws with the digits of a float32. They take a third of the time to make."""
    return jax.random.normal(key, shape, jnp.float32).astype(float)


def mix(z: Array) -> Array:
    """Scramble 64-bit words, one to one."""
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)


def _stream(key: Array, counter: Array, stride: np.uint64) -> Array:
    state = key[0].astype(jnp.uint64) << 32 | key[1].astype(jnp.uint64)
    return mix(state + (counter.astype(jnp.uint64) + 1) * stride)


def _counter(shape: tuple[int, ...]) -> Array:
    return jnp.arange(math.prod(shape), dtype=jnp.uint64).reshape(shape)


def _words(state: Array) -> Array:
    return (state[..., None] >> np.array([32, 0], np.uint64)).astype(jnp.uint32)


_IMPLEMENTATION = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _words(mix(seed.astype(jnp.uint64))),
    split=lambda key, shape: _words(_stream(key, _counter(shape), _SPLIT)),
    fold_in=lambda key, data: _words(_stream(key, ~jnp.uint64(data) - 1, _SPLIT)),
    random_bits=lambda key, width, shape: _stream(key, _counter(shape), _GOLDEN).astype(
        f"uint{width}"
    ),
    name="jaxelm_splitmix64",
    tag="smx",
)
