"""Compiled code on disk, from one process to the next.

Whoever can write to the cache can run code as its user, so it is used only while that user alone
can. Whatever else goes wrong with it only costs the time to compile again.
"""

import contextlib
import hashlib
import os
import pickle
import random
import stat
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax.experimental import serialize_executable

from jaxelm.compat import lapack, xla

SETTING = "JAXELM_CACHE"
"""The environment variable that names the cache's folder, or is "off"."""
MOST_BYTES = 2**29
"""Beyond this, the entries that have gone unused for longest are removed."""
_TRIMS = 64
"""On average, while that many bytes are written."""
_SUFFIX = ".kernel"
_SEAL_BYTES = 32


def folder() -> Path | None:
    """The cache's own folder, unless it is turned off, cannot be made or is not private."""
    setting = os.environ.get(SETTING, "")
    if setting.lower() == "off":
        return None
    try:
        home = Path(setting).expanduser() if setting else platformdirs.user_cache_path("jaxelm")
        path = home / "compiled"
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return path if _private(path.stat()) else None
    except (OSError, RuntimeError):
        return None


def read(key: str) -> bytes | None:
    """What was stored under a key, if it is there and whole."""
    if (home := folder()) is None:
        return None
    path = home / (key + _SUFFIX)
    try:
        with path.open("rb") as file:
            if not _private(os.fstat(file.fileno())):
                return None
            seal = file.read(_SEAL_BYTES)
            body = file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return body if seal == _seal(key, body) else None


def load(body: bytes, devices: Sequence[Any]) -> jax.stages.Compiled | None:
    """The code that was `read`, unless XLA refuses it."""
    binary, inputs, outputs = pickle.loads(zlib.decompress(body))
    lapack.load_routines(binary)
    try:
        return serialize_executable.deserialize_and_load(
            xla.without_false_alarm(binary), inputs, outputs, execution_devices=devices
        )
    except jax.errors.JaxRuntimeError:
        return None


def store(key: str, code: jax.stages.Compiled) -> None:
    """Keep some code. It must not have run yet, since XLA cannot serialise a sort that has."""
    if (home := folder()) is None:
        return
    with contextlib.suppress(OSError, ValueError, NotImplementedError, jax.errors.JaxRuntimeError):
        body = zlib.compress(pickle.dumps(serialize_executable.serialize(code)), 1)
        # Other processes may read or write at any moment, so an entry appears whole.
        handle, draft = tempfile.mkstemp(_SUFFIX, "draft-", home)
        with os.fdopen(handle, "wb") as file:
            file.write(_seal(key, body) + body)
        os.replace(draft, home / (key + _SUFFIX))
        # Trimming looks at every entry, so a lot decides when it is done.
        if random.SystemRandom().random() * MOST_BYTES < _TRIMS * len(body):
            _trim(home)


def _private(status: os.stat_result) -> bool:
    if not hasattr(os, "getuid"):  # On Windows a user's own folders are closed to others.
        return True
    return status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _seal(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + body).digest()


def _trim(home: Path) -> None:
    entries = [(path.stat(), path) for path in home.glob(f"*{_SUFFIX}")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)
