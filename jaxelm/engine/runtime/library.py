"""Compiled kernels in memory, shared by all problems that have the same program.

Kernels are compiled ahead of time and held only here, so that dropping a library frees its code.
"""

import collections
import functools
import hashlib
import os
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np

from jaxelm.compat import xla
from jaxelm.engine.runtime import cache
from jaxelm.engine.runtime.inspection import Inspection, functions_of

MOST_LIBRARIES = 12
"""Libraries that are kept. Each takes some 40 MB and 700 of a process's 65,000 memory mappings."""
MOST_KERNELS = 64
"""In a library: a few shapes of each kernel."""

_Code = Future[jax.stages.Compiled]


class Library:
    """The kernels of one program."""

    def __init__(self, name: str | None) -> None:
        self._name = name
        """What tells the program apart on disk, or None if its code cannot go there."""
        self._kernels: collections.OrderedDict[Hashable, _Code] = collections.OrderedDict()
        self._lock = threading.RLock()
        self.users: dict[int, Any] = {}
        """The energies that have this program, held weakly where that is possible."""

    def get(
        self, signature: Hashable, devices: Sequence[Any], lower: Callable[[], jax.stages.Lowered]
    ) -> _Code:
        """A kernel's code: from memory, from disk, or else compiling in another thread.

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
        self, signature: Hashable, devices: Sequence[Any], lower: Callable[[], jax.stages.Lowered]
    ) -> _Code:
        key = None
        # XLA cannot serialise again what has come out of JAX's own cache.
        if self._name is not None and not jax.config.values["jax_compilation_cache_dir"]:
            described = repr((self._name, signature, xla.machine(devices)))
            key = hashlib.sha256(described.encode()).hexdigest()
            if (stored := cache.load(key, devices)) is not None:
                done: _Code = Future()
                done.set_result(stored)
                return done
        return _compilers().submit(_compile, lower(), key)


_LIBRARIES: collections.OrderedDict[str, Library] = collections.OrderedDict()
_LOCK = threading.RLock()


def library_for(inspection: Inspection, structure: str) -> Library:
    """The library of a program on arguments of this structure.

    It is dropped when the last energy that has the program is gone, or when too many others have
    been used since.
    """
    name = _name(inspection.digest, structure)
    energy = inspection.hooks.energy
    user = id(energy)

    def release(_: Any) -> None:
        with _LOCK:
            if (library := _LIBRARIES.get(name)) is not None:
                library.users.pop(user, None)
                if not library.users:
                    del _LIBRARIES[name]

    with _LOCK:
        library = _recent(name, inspection.portable)
        if not inspection.portable:  # Its digest holds their addresses, which must stay taken.
            library.users[user] = functions_of(inspection.hooks)
        elif type(energy).__weakrefoffset__:
            library.users[user] = weakref.ref(energy, release)
    return library


def common_library(structure: str) -> Library:
    """The library of the kernels that depend only on a geometry of this structure."""
    with _LOCK:
        return _recent(_name("", structure), True)


def _name(digest: str, structure: str) -> str:
    return hashlib.sha256(
        repr((digest, structure, _versions(), _configuration())).encode()
    ).hexdigest()


def _recent(name: str, portable: bool) -> Library:
    library = _LIBRARIES.pop(name, None) or Library(name if portable else None)
    _LIBRARIES[name] = library
    while len(_LIBRARIES) > MOST_LIBRARIES:
        _LIBRARIES.popitem(last=False)
    return library


def _compile(lowered: jax.stages.Lowered, key: str | None) -> jax.stages.Compiled:
    with jax.enable_x64(True):
        code = lowered.compile(xla.compiler_options())
    if key is not None:
        cache.store(key, code)
    return code


@functools.cache
def _compilers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="jaxelm compiler")


@functools.cache
def _versions() -> str:
    """Of all that makes a kernel. The package counts by its source, which an edit may change."""
    source = hashlib.sha256()
    for file in sorted(Path(__file__).parents[2].rglob("*.py")):
        source.update(file.read_bytes())
    return repr((source.hexdigest(), jax.__version__, jaxlib.__version__, np.__version__))


def _configuration() -> str:
    return repr((sorted(jax.config.values.items()), os.environ.get("XLA_FLAGS")))
