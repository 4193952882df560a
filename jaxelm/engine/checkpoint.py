"""A run's whole state in one file. The format is in docs/archive.md.

Each part of a run lists the attributes that it needs back in `saved`.
"""

import dataclasses
import json
import math
import time
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxelm.engine import descents, leads, passes, pilot, registry, tally, verdict
from jaxelm.engine.device import Device
from jaxelm.engine.hardware import Teams
from jaxelm.kernels import bins, descent, moves, wang_landau
from jaxelm.landscape import _archive
from jaxelm.landscape._census import Census
from jaxelm.problem import HOOKS

FORMAT, VERSION = "jaxelm checkpoint", 1
_RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(descents.Ends, leads.Leads, passes.Pass, pilot.Pilot, registry.Nodes, verdict.Verdict),
        *(bins.Ladder, bins.Index, descent.Rule, descent.Descent, descent.Memory, moves.Anchors),
        *(moves.Proposal, wang_landau.Chains, tally.Block, Census, Teams),
    )
}
_CONTAINERS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, dict, Counter)}
_LONGEST_WAIT = 60.0


class Checkpoint:
    """The file of one call."""

    def __init__(self, path: Any) -> None:
        self.path, self._due = Path(path), 0.0
        _archive.check_target(self.path)

    def read(self) -> dict[str, Any]:
        """The saved state, which is empty if there is no file yet."""
        if not self.path.exists():
            return {}

        def decode(header: dict[str, Any], archive: Any) -> Any:
            return _decode(json.loads(archive["state"].tobytes()), archive["bytes"])

        return _archive.open_archive(self.path, FORMAT, VERSION, decode)

    @property
    def due(self) -> bool:
        """Whether it is time to write again."""
        return time.monotonic() >= self._due

    def write(self, state: dict[str, Any], elapsed: float) -> None:
        """Replace the file. If that fails the run goes on, and the last file stays whole."""
        began, blob = time.monotonic(), bytearray()
        try:
            if jax.process_index() == 0:
                text = json.dumps(_encode(state, blob), separators=(",", ":")).encode()
                arrays = {
                    "state": np.frombuffer(text, np.uint8),
                    "bytes": np.frombuffer(blob, np.uint8),
                }
                _archive.write_archive(
                    self.path, {"format": FORMAT, "version": VERSION}, arrays, False
                )
        except OSError as error:
            warnings.warn(
                f"The checkpoint {self.path} could not be written ({error.strerror or error}). "
                "Any earlier one is intact, and the run goes on. Free some space.",
                stacklevel=2,
            )
        now = time.monotonic()
        self._due = now + max(20 * (now - began), min(elapsed / 10, _LONGEST_WAIT))


def identity(device: Device) -> dict[str, Any]:
    """What tells problems apart, beyond their energies at the pilot's points."""
    hooks = device.hooks
    names = [n for n in (*HOOKS, "starts") if getattr(hooks, n)]
    bounds = np.concatenate([np.ravel(leaf)[:4096] for leaf in jax.tree.leaves(device.space)])
    described = json.dumps([device.space._layout(), names, len(hooks.proposals)])
    return {"described": described, "bounds": bounds}


def verify(path: Path, state: dict[str, Any], device: Device, settings: Any) -> None:
    """Refuse the checkpoint of another problem, or of other settings."""
    ours, theirs, first = identity(device), state["problem"], state["pilot"]
    same = (
        ours["described"] == theirs["described"] and ours["bounds"].shape == theirs["bounds"].shape
    )
    same = same and np.allclose(ours["bounds"], theirs["bounds"], 1e-12, 0)
    noise = 100 * float(first.rule.noise)
    if not same or not np.allclose(device.evaluate(first.starts), state["energies"], 1e-11, noise):
        raise ValueError(
            f"{path} is the checkpoint of another problem: the energy, data, space or hooks "
            "differ. Give a new path, or delete that file to start afresh."
        )
    for name, value in dataclasses.asdict(settings).items():
        if name != "temperature" and state["settings"][name] != value:
            raise ValueError(
                f"{path} was made with {name}={state['settings'][name]}, not {value}. Resume it "
                "with that, or give a new path."
            )


def capture(part: Any) -> dict[str, Any]:
    """The saved attributes of one part of a run."""
    return {name: getattr(part, name) for name in part.saved}


def restore(part: Any, state: dict[str, Any]) -> None:
    """The inverse of `capture`."""
    for name in part.saved:
        setattr(part, name, state[name])


def _encode(value: Any, blob: bytearray) -> Any:
    """As JSON, in which a list is `[kind, ...]`. Arrays go into `blob`."""
    kind = type(value).__name__
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    if isinstance(value, np.random.Generator):
        return ["generator", value.bit_generator.state]
    if kind in _RECORDS:
        fields = vars(value) if dataclasses.is_dataclass(value) else value._asdict()
        return [kind, {name: _encode(part, blob) for name, part in fields.items()}]
    if kind in _CONTAINERS:
        parts = [x for pair in value.items() for x in pair] if isinstance(value, dict) else value
        return [kind, *(_encode(part, blob) for part in parts)]
    array, start = np.asarray(value), len(blob)
    blob += array.tobytes()
    return [
        "scalar" if isinstance(value, np.generic) else "array",
        array.dtype.str,
        start,
        *array.shape,
    ]


def _decode(code: Any, blob: np.ndarray) -> Any:
    if not isinstance(code, list):
        return code
    kind, *rest = code
    if kind in ("array", "scalar"):
        dtype, start, *shape = rest
        array = np.frombuffer(blob.data, dtype, math.prod(shape), start).reshape(shape).copy()
        return array[()] if kind == "scalar" else array
    if kind == "bytes":
        return bytes.fromhex(rest[0])
    if kind == "generator":
        rng = np.random.default_rng(0)
        rng.bit_generator.state = rest[0]
        return rng
    if kind in _RECORDS:
        return _RECORDS[kind](**{name: _decode(part, blob) for name, part in rest[0].items()})
    parts: Any = [_decode(part, blob) for part in rest]
    if kind in ("dict", "Counter"):
        parts = dict(zip(parts[::2], parts[1::2], strict=True))
    return _CONTAINERS[kind](parts)
