"""One versioned `.npz` of plain arrays and a JSON header. The format is in docs/archive.md."""

import contextlib
import dataclasses
import json
import os
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from jaxelm.landscape._census import Census
from jaxelm.landscape._kept import Laws, Points
from jaxelm.landscape._network import Network
from jaxelm.landscape._record import Record, Trace, layout_size, unflatten
from jaxelm.landscape._report import Report
from jaxelm.landscape._sites import table_of, with_table
from jaxelm.landscape._stationary import Extent, Saddles, Stationary, Wells
from jaxelm.landscape._thermal import Thermal

FORMAT, VERSION = "jaxelm landscape", 3
MOST_UNPACKED = 2**33
_REMEDIES = {
    FORMAT: "Give a file written by Landscape.save.",
    "jaxelm checkpoint": "Give the checkpoint a path of its own.",
}
_TABLES: dict[str, Any] = {"network": Network, "census": Census, "uniform": Census, "trace": Trace}
_SETTINGS = ("layout", "descent", "temperature", "max_energy", "cutoff")
_LATER = (
    *("critical", "finite_volume", "barriers", "mass_note", "runs", "masses", "pinned", "sites"),
    *("around", "advice", "mass_advice"),
)
"""Settings that a file may lack."""
_KEPT: dict[str, Any] = {"points": Points, "laws": Laws}
_THERMAL = ("coldest", "hottest", "log_size", "mixed", "exact", "undecided")
_DAMAGE = (
    *(ValueError, KeyError, TypeError, IndexError, EOFError, OSError, RuntimeError, MemoryError),
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
)


def write(record: Record, path: str | os.PathLike[str]) -> None:
    """Save a map."""
    header = {"format": FORMAT, "version": VERSION, "report": dataclasses.asdict(record.report)}
    header |= {name: getattr(record, name) for name in _SETTINGS + _LATER}
    arrays: dict[str, Any] = {"owner": record.owner}
    for table in _TABLES:
        arrays |= _columns(table, getattr(record, table))
    if (thermal := record.thermal) is not None:
        header["thermal"] = {name: getattr(thermal, name) for name in _THERMAL}
        arrays |= _columns("thermal", thermal.cells)
        arrays["thermal.groups"] = thermal.groups
        for name in _KEPT:
            arrays |= _columns(name, kept) if (kept := getattr(thermal, name)) else {}
    if "sites" in record.layout:
        arrays["sites"] = table_of(record)
    if (stationary := record.stationary) is not None:
        header["extent"] = stationary.extent.value
        arrays |= _columns("wells", stationary.wells) | _columns("saddles", stationary.saddles)
    write_archive(path, header, arrays, True)


def read(path: str | os.PathLike[str]) -> Record:
    """Read and check a map."""
    return open_archive(path, FORMAT, VERSION, _record)


def check_target(path: str | os.PathLike[str]) -> None:
    """Refuse a path that no file can be written to."""
    target = Path(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {target}: create the folder {target.parent} first.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot save {target}, which is a folder. Give a file's name.")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write beside the target and rename, so that a failure leaves any old file whole."""
    check_target(path)
    target = Path(path)
    # One name per target, so that a killed writer's draft is gone after the next write.
    draft = target.with_name(f".{target.name[:200]}.part")
    try:
        draft.unlink(missing_ok=True)
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_archive(
    path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, Any], compress: bool
) -> None:
    """Write a header and some arrays."""
    save = np.savez_compressed if compress else np.savez
    with replacing(path) as file:
        save(file, header=np.array(json.dumps(header)), **arrays)


def open_archive(
    path: str | os.PathLike[str], kind: str, version: int, decode: Callable[[Any, Any], Any]
) -> Any:
    """`decode(header, arrays)` of an archive of this kind. Nothing in it is ever executed."""
    with open(path, "rb") as file:
        header: dict[str, Any] = {}
        start, size = file.read(2), 0
        if not start:
            raise _damaged(path, "it is empty")
        file.seek(0)
        try:
            if start == b"PK":
                with np.load(file, allow_pickle=False) as archive:
                    size = sum(member.file_size for member in archive.zip.infolist())
                    header = _header(archive) if size <= MOST_UNPACKED else {}
                    if header.get("format") == kind and header["version"] <= version:
                        return decode(header, archive)
        except _DAMAGE as error:
            raise _damaged(path, str(error)) from None
    if size > MOST_UNPACKED:
        raise ValueError(
            f"{path} would unpack to {size / 2**30:,.0f} GB, and the limit is "
            f"{MOST_UNPACKED >> 30} GB. It may be damaged; copy or save it again."
        )
    if header.get("format") != kind:
        other = f", but a {header['format']}" if header else ""
        raise ValueError(
            f"{path} is not a {kind.replace('landscape', 'map')}{other}. {_REMEDIES[kind]}"
        )
    raise ValueError(
        f"{path} has format version {header['version']}, which is newer than this jaxelm reads "
        f"({version}). Upgrade jaxelm to open it."
    )


def _damaged(path: Any, cause: str) -> ValueError:
    return ValueError(f"{path} is truncated or damaged ({cause}). Copy or save it again.")


def _header(archive: Any) -> dict[str, Any]:
    text = str(archive["header"]) if "header" in archive else ""
    return json.loads(text) if any(f'"format": "{kind}"' in text for kind in _REMEDIES) else {}


def _columns(name: str, table: Any) -> dict[str, np.ndarray]:
    return {f"{name}.{column}": array for column, array in table._asdict().items()}


def _table(name: str, kind: Any, archive: Any) -> Any:
    """The inverse of `_columns`. A column with a default may be missing."""
    return kind(**{c: archive[f"{name}.{c}"] for c in kind._fields if f"{name}.{c}" in archive})


def _record(header: dict[str, Any], archive: Any) -> Record:
    tables = {name: _table(name, kind, archive) for name, kind in _TABLES.items()}
    if "thermal" in header:
        cells = _table("thermal", Census, archive)
        held = [name for name, kind in _KEPT.items() if f"{name}.{kind._fields[0]}" in archive]
        kept = {name: _table(name, _KEPT[name], archive) for name in held}
        tables["thermal"] = Thermal(cells, archive["thermal.groups"], **header["thermal"], **kept)
    if "extent" in header:
        wells, saddles = _table("wells", Wells, archive), _table("saddles", Saddles, archive)
        tables["stationary"] = Stationary(wells, saddles, Extent(header["extent"]))
    notes = tuple(header["report"]["notes"])
    report = Report(**header["report"] | {"notes": notes})
    if header["version"] == 1 and report.converged and not len(tables["trace"].steps):
        report = dataclasses.replace(report, mass_converged=True)  # It was enumerated.
    if "proven" not in header["report"]:
        enumerated = header["version"] == 1 and report.mass_converged
        report = dataclasses.replace(report, proven=enumerated or report.unseen_share == 0)
    settings = {name: header[name] for name in _SETTINGS}
    if header["version"] < 3:
        about_masses = (k for k, note in enumerate(notes) if note.startswith("Masses"))
        settings["mass_note"] = next(about_masses, None)
        settings["runs"] = _runs_in(tables["census"])
    settings |= {name: header[name] for name in _LATER if name in header}
    settings |= {name: tuple(settings.get(name, ())) for name in ("runs", "masses", "sites")}
    record = Record(owner=archive["owner"], report=report, **tables, **settings)
    if not _consistent(record):
        raise ValueError("its tables contradict each other")
    if "sites" in record.layout:
        record = with_table(record, archive["sites"])
    unflatten(record.layout, record.network.points[:1])
    return record


def _runs_in(census: Census) -> list[str]:
    """For a map that does not name them. Merging leaves each group's energies as they are."""
    groups = (census.energy[census.group == group] for group in np.unique(census.group))
    return [f"{zlib.crc32(energies.tobytes()):08x}" for energies in groups]


def _consistent(record: Record) -> bool:
    network, thermal, nodes = record.network, record.thermal, len(record.owner)
    edges, width = len(network.heights), layout_size(record.layout)

    def indices(array: np.ndarray, low: int, stop: int) -> bool:
        return array.dtype.kind == "i" and bool(np.all((array >= low) & (array < stop)))

    def fitting(wells: Wells, saddles: Saddles) -> bool:
        count = len(saddles.energies)
        columns = [(2,), (), (width,), network.features.shape[1:], (), ()]
        return (
            [column.shape for column in saddles] == [(count, *shape) for shape in columns]
            and {column.shape for column in wells} == {(len(wells.node),)}
            and indices(saddles.ends, 0, nodes)
            and indices(wells.node, 0, nodes)
        )

    def sampled(points: Points) -> bool:
        rows = {len(column) for column in points}
        return len(rows) == 1 and points.x.shape[1:] == (width,) and indices(points.node, -1, nodes)

    return bool(
        network.energies.shape
        == network.shapes.shape
        == network.radii.shape
        == record.owner.shape
        == (nodes,)
        and network.points.shape == (nodes, width)
        and network.features.ndim == 2
        and len(network.features) == nodes
        and network.ends.shape == (edges, 2)
        and network.verified.shape == (edges,)
        and network.settled.shape in ((0,), (edges,))
        and network.offsets.shape == (edges + 1,)
        and network.waypoints.shape == (network.offsets[-1], width)
        and (not len(network.tops) or network.tops.shape == (edges, width))
        and indices(network.ends, 0, nodes)
        and indices(record.owner, -1, nodes)
        and all(
            len({column.shape for column in census}) == 1
            and indices(census.node, -1, nodes)
            and indices(census.group, 0, 2**16)
            for census in (record.census, record.uniform, *(thermal or ())[:1])
        )
        and 3 * len(record.masses) in (0, width)
        and len(record.trace.probes) == len(record.trace.probe_energies)
        and (not len(record.trace.probes) or record.trace.probes.shape[1:] == (width,))
        and (thermal is None or indices(thermal.cells.group, 0, len(thermal.groups)))
        and (not (thermal and thermal.points) or sampled(thermal.points))
        and (record.stationary is None or fitting(*record.stationary[:2]))
        and np.any(record.owner == np.arange(nodes))
        and np.all(np.diff(network.energies) >= 0)
        and np.all(np.diff(network.heights) >= 0)
    )
