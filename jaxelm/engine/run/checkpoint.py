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

from jaxelm.engine.database import identity
from jaxelm.engine.local.pilot import Pilot
from jaxelm.engine.run import fields, preparation, sequel, snapshot, version_1, version_3
from jaxelm.engine.run.settings import Settings
from jaxelm.engine.run.state import Knowledge
from jaxelm.engine.runtime import library, processes
from jaxelm.engine.runtime.budget import Budget
from jaxelm.engine.runtime.program import Program
from jaxelm.landscape.internal import check_target, open_archive, write_archive
from jaxelm.problem import HOOKS
from jaxelm.spaces.geometry import Geometry

FORMAT, VERSION = "jaxelm checkpoint", 4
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
        self._tuning: tuple[Any, dict[int, np.ndarray]] | None = None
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

    def read(self, program: Program, settings: Settings) -> Knowledge | None:
        """What the file knows, if there is one. That of another problem or settings is refused."""
        if not self.path.exists():
            return None

        def opened(header: dict[str, Any], archive: Any) -> Any:
            if header["version"] == 2:
                raise ValueError("no release wrote version 2")
            stored = version_1.migrated(archive) if header["version"] == 1 else dict(archive)
            return header, stored, fields.opening(stored)

        header, stored, (theirs, region, pilot) = open_archive(self.path, FORMAT, VERSION, opened)
        self._verify(program, fields.section(stored, "problem"), pilot, theirs, settings)
        if region is not None:
            program.move_to(program.geometry.within(region.corners))
        known = Knowledge(settings, preparation.open_database(program, settings, pilot), region)
        if header["version"] < VERSION:
            stored = version_3.migrated(stored, lambda x: identity.sketch(program.fingerprint(x)))
        fields.restore(known, stored)
        claims = sequel.claims_of(known.database.edges.network())
        if fault := sequel.contradiction(program, pilot.rule, claims):
            raise self._foreign(fault)
        if header.get("code") == library.source():
            arrays = {int(k): stored[f"tuning.{k}"] for k in fields.section(stored, "tuning")}
            self._tuning = (header["tuning"], arrays)
        return known

    def tuning(self, live: dict[str, Any]) -> dict[str, Any] | None:
        """Once: that of the searches, if this very code wrote the file that was read."""
        stored, self._tuning = self._tuning, None
        return stored and snapshot.decode(*stored, live)

    def due(self, budget: Budget) -> bool:
        """Whether it is time to write again. The first process decides for all."""
        return bool(processes.meet(np.array(time.monotonic() >= self._due), budget)[0])

    def write(self, known: Knowledge, tuning: dict[str, Any], live: dict[str, Any]) -> None:
        """Replace the file. If that fails the run goes on, and the last file stays whole."""
        began, program = time.monotonic(), known.database.local.program
        try:
            if jax.process_index() == 0:
                coded, arrays = snapshot.encode(tuning, live)
                header = {"format": FORMAT, "version": VERSION, "code": library.source()}
                stored = fields.encode(known) | {f"tuning.{k}": a for k, a in enumerate(arrays)}
                stored |= {f"problem.{name}": value for name, value in _described(program).items()}
                write_archive(self.path, header | {"tuning": coded}, stored, False)
        except OSError as error:
            warnings.warn(
                f"The checkpoint {self.path} could not be written ({error.strerror or error}). "
                "Any earlier one is intact, and the run goes on. Free some space.",
                stacklevel=2,
            )
        now = time.monotonic()
        self._due = now + max(
            (now - began) / _WRITING, min(program.budget.elapsed / 10, _LONGEST_WAIT)
        )

    def _foreign(self, fault: str) -> ValueError:
        return ValueError(
            f"{self.path} is the checkpoint of another problem: {fault}. Give a new path, or "
            "delete that file to start afresh."
        )

    def _verify(
        self,
        program: Program,
        problem: dict[str, Any],
        pilot: Pilot,
        theirs: Settings,
        ours: Settings,
    ) -> None:
        described = _described(program)
        same = (
            described["described"] == problem["described"]
            and described["bounds"].shape == problem["bounds"].shape
            and np.allclose(described["bounds"], problem["bounds"], 1e-12, 0)
            and np.allclose(
                program.evaluate(pilot.starts), pilot.energies, 1e-11, 100 * pilot.rule.noise
            )
        )
        if not same:
            raise self._foreign("the energy, data, space or hooks differ")
        for name, value in dataclasses.asdict(ours).items():
            if (stored := getattr(theirs, name)) != value:
                raise ValueError(
                    f"{self.path} was made with {name}={stored}, not {value}. Resume it with "
                    "that, or give a new path."
                )


def _described(program: Program) -> dict[str, Any]:
    """What tells problems apart, beyond their energies at the pilot's points."""
    hooks, geometry = program.hooks, Geometry(program.problem.space)
    names = [name for name in (*HOOKS, "starts") if getattr(hooks, name)]
    bounds = [np.ravel(leaf)[:_COMPARED_BOUNDS] for leaf in jax.tree.leaves(geometry)]
    described = json.dumps([geometry.layout(), names, len(hooks.proposals)])
    return {"described": described, "bounds": np.concatenate(bounds)}
