"""Compiled kernels in memory, shared by all problems that have the same traces. Those that see no
energy are shared by all problems on one kind of space.

Kernels are compiled ahead of time and held only here, so that dropping a library frees its code.
"""

import collections
import functools
import hashlib
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jaxlib
import numpy as np

from jaxelm.compat import xla
from jaxelm.engine.runtime import cache

MOST_LIBRARIES = 16
"""Libraries that are kept. Each takes up to some 40 MB and 700 of a process's 65,000 memory
mappings."""
MOST_KERNELS = 96
"""In a library: a few shapes of each kernel."""

_Code = Future[jax.stages.Compiled]


class Lowering(NamedTuple):
    """A kernel that is ready to be compiled."""

    lowered: jax.stages.Lowered
    hasty: bool


class Library:
    """The kernels of one program."""

    def __init__(self, name: str | None) -> None:
        self._name = name
        """What tells the program apart on disk, or None if its code cannot go there."""
        self._kernels: collections.OrderedDict[Hashable, _Code] = collections.OrderedDict()
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self._kernels)

    def get(
        self, signature: Hashable, devices: Sequence[Any], lower: Callable[[], Lowering]
    ) -> _Code:
        """A kernel's code: from memory, or else loading or compiling in another thread.

        It is traced in this one, since tracing there would hold up all Python.
        """
        with self._lock:
            if signature not in self._kernels:
                self._kernels[signature] = self._obtain(signature, devices, lower)
                if len(self._kernels) > MOST_KERNELS:
                    self._kernels.popitem(last=False)
            self._kernels.move_to_end(signature)
            return self._kernels[signature]

    def _obtain(
        self, signature: Hashable, devices: Sequence[Any], lower: Callable[[], Lowering]
    ) -> _Code:
        key = None
        # XLA cannot serialise again what has come out of JAX's own cache.
        if self._name is not None and not jax.config.values["jax_compilation_cache_dir"]:
            text = repr((self._name, signature, xla.machine(devices)))
            key = hashlib.sha256(text.encode()).hexdigest()
            if (stored := cache.read(key)) is not None:
                return _compilers().submit(_load, stored, devices, lower, key)
        return _compilers().submit(_compile, lower(), key)


_LIBRARIES: collections.OrderedDict[str, Library] = collections.OrderedDict()
_LOCK = threading.RLock()


def library_for(digest: str | None, structure: str) -> Library:
    """The library of some traces on arguments of this structure. It is dropped when too many others
    have been used since. Traces without a digest get one of their own."""
    if digest is None:
        return Library(None)
    text = repr((digest, structure, _versions(), configuration()))
    name = hashlib.sha256(text.encode()).hexdigest()
    with _LOCK:
        library = _LIBRARIES.setdefault(name, Library(name))
        _LIBRARIES.move_to_end(name)
        while len(_LIBRARIES) > MOST_LIBRARIES:
            _LIBRARIES.popitem(last=False)
    return library


def _load(
    stored: bytes, devices: Sequence[Any], lower: Callable[[], Lowering], key: str
) -> jax.stages.Compiled:
    with jax.enable_x64(True):
        return cache.load(stored, devices) or _compile(lower(), key)


def _compile(lowering: Lowering, key: str | None) -> jax.stages.Compiled:
    with jax.enable_x64(True):
        code = lowering.lowered.compile(xla.compiler_options(lowering.hasty))
    if key is not None:
        cache.store(key, code)
    return code


@functools.cache
def _compilers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="jaxelm compiler")


@functools.cache
def source() -> str:
    """A digest of the package's own."""
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parents[2].rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _versions() -> str:
    """Of all that makes a kernel."""
    return repr((source(), jax.__version__, jaxlib.__version__, np.__version__))


def configuration() -> str:
    """JAX's and XLA's settings."""
    return repr((sorted(jax.config.values.items()), os.environ.get("XLA_FLAGS")))


def shapes_of(tree: Any) -> Hashable:
    """All that compiled code depends on, of some arguments."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)


def described(tree: Any) -> str:
    """The same as text, which is alike in every process."""
    return repr(shapes_of(tree))
