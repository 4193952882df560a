"""A run's whole state in one file. The format is in docs/archive.md."""

import contextlib
import dataclasses
import json
import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxelm.engine.local import local_for
from jaxelm.engine.local.rules import make_rule
from jaxelm.engine.run import fields, version_1, version_2
from jaxelm.engine.run.settings import Settings
from jaxelm.engine.run.state import Identity, RunState
from jaxelm.engine.runtime import processes
from jaxelm.engine.runtime.clock import Clock
from jaxelm.engine.runtime.program import Program
from jaxelm.landscape.internal import check_target, open_archive, write_archive
from jaxelm.problem import HOOKS
from jaxelm.spaces.geometry import Geometry

FORMAT, VERSION = "jaxelm checkpoint", 3
_LONGEST_WAIT = 60.0
"""Seconds between two writes, unless they are slow."""
_WRITING = 1 / 20
"""The share of the time that writing may take."""
_COMPARED_BOUNDS = 4096


class Checkpoint:
    """The file of one call."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._due = 0.0
        check_target(self.path)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs off the file. The system lets go of it when a process dies."""
        if jax.process_index() > 0:
            yield
            return
        import filelock  # Slow to import.

        target = self.path.resolve()
        path = target.with_name(f".{target.name[:200]}.lock")
        lock = filelock.FileLock(path, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise ValueError(
                f"Another run is using the checkpoint {self.path}. Wait for it to end, or give "
                "this run a path of its own."
            ) from None
        except OSError:  # Where no lock can be written, nor can a checkpoint; `write` says so.
            pass
        try:
            yield
        finally:
            if lock.is_locked:
                with contextlib.suppress(OSError):
                    path.unlink()
                lock.release()

    def read(self, program: Program, settings: Settings) -> RunState | None:
        """The stored state, if there is a file. That of another problem or settings is refused."""
        if not self.path.exists():
            return None
        gaussian_dim = local_for(program, make_rule(1.0, 1.0, 0.0)).gaussian_dim

        def decode(header: dict[str, Any], archive: Any) -> RunState:
            if header["version"] == 1:
                archive = version_1.migrated(archive, gaussian_dim)
            if header["version"] <= 2:
                archive = version_2.migrated(archive)
            return fields.decode(archive)

        state = open_archive(self.path, FORMAT, VERSION, decode)
        self._verify(state, program, settings)
        return state

    def due(self, clock: Clock) -> bool:
        """Whether it is time to write again. The first process decides for all."""
        return bool(processes.meet(np.array(time.monotonic() >= self._due), clock)[0])

    def write(self, state: RunState, elapsed: float) -> None:
        """Replace the file. If that fails the run goes on, and the last file stays whole."""
        began = time.monotonic()
        try:
            if jax.process_index() == 0:
                header = {"format": FORMAT, "version": VERSION}
                write_archive(self.path, header, fields.encode(state), False)
        except OSError as error:
            warnings.warn(
                f"The checkpoint {self.path} could not be written ({error.strerror or error}). "
                "Any earlier one is intact, and the run goes on. Free some space.",
                stacklevel=2,
            )
        now = time.monotonic()
        self._due = now + max((now - began) / _WRITING, min(elapsed / 10, _LONGEST_WAIT))

    def _verify(self, state: RunState, program: Program, settings: Settings) -> None:
        ours, theirs, pilot = identity(program), state.identity, state.pilot
        same = (
            ours.described == theirs.described
            and ours.bounds.shape == theirs.bounds.shape
            and np.allclose(ours.bounds, theirs.bounds, 1e-12, 0)
            and np.allclose(
                program.evaluate(pilot.starts), pilot.energies, 1e-11, 100 * pilot.rule.noise
            )
        )
        if not same:
            raise ValueError(
                f"{self.path} is the checkpoint of another problem: the energy, data, space or "
                "hooks differ. Give a new path, or delete that file to start afresh."
            )
        for name, value in dataclasses.asdict(settings).items():
            if (stored := getattr(state.settings, name)) != value:
                raise ValueError(
                    f"{self.path} was made with {name}={stored}, not {value}. Resume it with "
                    "that, or give a new path."
                )


def identity(program: Program) -> Identity:
    """Of a program's problem."""
    hooks, geometry = program.hooks, Geometry(program.problem.space)
    names = [name for name in (*HOOKS, "starts") if getattr(hooks, name)]
    bounds = [np.ravel(leaf)[:_COMPARED_BOUNDS] for leaf in jax.tree.leaves(geometry)]
    described = json.dumps([geometry.layout(), names, len(hooks.proposals)])
    return Identity(described, np.concatenate(bounds))
