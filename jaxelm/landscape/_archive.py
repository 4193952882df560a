"""One versioned `.npz` of plain arrays and a JSON header. The format is in docs/archive.md."""

import dataclasses
import json
import os
import tokenize
import uuid
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from jaxelm.landscape._census import Census
from jaxelm.landscape._network import Network
from jaxelm.landscape._record import Record, Trace, layout_size, unflatten
from jaxelm.landscape._report import Report

FORMAT, VERSION = "jaxelm landscape", 1
_TABLES: dict[str, Any] = {"network": Network, "census": Census, "uniform": Census, "trace": Trace}
_SETTINGS = ("layout", "descent", "temperature", "max_energy", "cutoff")
_DAMAGE = (
    *(ValueError, KeyError, TypeError, IndexError, EOFError, OSError, RuntimeError, MemoryError),
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
)


def write(record: Record, path: str | os.PathLike[str]) -> None:
    """Write beside the target and rename, so that a failure leaves any old file whole."""
    header = {"format": FORMAT, "version": VERSION, "report": dataclasses.asdict(record.report)}
    header |= {name: getattr(record, name) for name in _SETTINGS}
    arrays: dict[str, Any] = {"header": np.array(json.dumps(header)), "owner": record.owner}
    for table in _TABLES:
        arrays |= {f"{table}.{k}": v for k, v in getattr(record, table)._asdict().items()}
    target = Path(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {target}: create the folder {target.parent} first.")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            np.savez_compressed(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> Record:
    """Read and check an archive. Nothing in it is ever executed."""
    foreign = ValueError(f"{path} is not a jaxelm map. Give a file written by Landscape.save.")
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise foreign if file.tell() == 2 else _damaged(path, "it is empty")
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as archive:
                header = _header(archive)
                if header is not None and header["version"] <= VERSION:
                    return _record(header, archive)
        except _DAMAGE as error:
            raise _damaged(path, str(error)) from None
    if header is None:
        raise foreign
    raise ValueError(
        f"{path} has format version {header['version']}, which is newer than this jaxelm reads "
        f"({VERSION}). Upgrade jaxelm to open it."
    )


def _damaged(path: Any, cause: str) -> ValueError:
    return ValueError(f"{path} is truncated or damaged ({cause}). Copy or save it again.")


def _header(archive: Any) -> dict[str, Any] | None:
    text = str(archive["header"]) if "header" in archive else ""
    return json.loads(text) if f'"format": "{FORMAT}"' in text else None


def _record(header: dict[str, Any], archive: Any) -> Record:
    tables = {
        table: kind(*(archive[f"{table}.{name}"] for name in kind._fields))
        for table, kind in _TABLES.items()
    }
    report = Report(**header["report"] | {"notes": tuple(header["report"]["notes"])})
    settings = {name: header[name] for name in _SETTINGS}
    record = Record(owner=archive["owner"], report=report, **tables, **settings)
    network, nodes = record.network, len(record.owner)
    edges, width = len(network.heights), layout_size(record.layout)

    def indices(array: np.ndarray, low: int, stop: int) -> bool:
        return array.dtype.kind == "i" and bool(np.all((array >= low) & (array < stop)))

    consistent = (
        network.energies.shape
        == network.shapes.shape
        == network.radii.shape
        == record.owner.shape
        == (nodes,)
        and network.points.shape == (nodes, width)
        and network.ends.shape == (edges, 2)
        and network.verified.shape == (edges,)
        and network.offsets.shape == (edges + 1,)
        and network.waypoints.shape == (network.offsets[-1], width)
        and indices(network.ends, 0, nodes)
        and indices(record.owner, -1, nodes)
        and all(
            len({column.shape for column in census}) == 1
            and indices(census.node, -1, nodes)
            and indices(census.group, 0, 2**16)
            for census in (record.census, record.uniform)
        )
        and np.any(record.owner == np.arange(nodes))
        and np.all(np.diff(network.energies) >= 0)
        and np.all(np.diff(network.heights) >= 0)
    )
    if not consistent:
        raise ValueError("its tables contradict each other")
    unflatten(record.layout, network.points[:1])
    return record
