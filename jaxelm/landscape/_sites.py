"""The sites of a model's points, without the model."""

import functools
from typing import Any

import numpy as np

from jaxelm.landscape._record import Record
from jaxelm.links import Translated


def table_of(record: Record) -> np.ndarray:
    """The sites of every point that the map can show."""
    assert isinstance(record.layout, Translated)
    return record.layout.sites(_shown(record))


def with_table(record: Record, table: np.ndarray) -> Record:
    """With a layout that looks its points up there."""
    if len(shown := _shown(record)) != len(table):
        raise ValueError("its sites do not fit its points")
    return record._replace(layout=Translated(record.layout, _Lookup(shown, table)))


def common_layout(records: list[Record]) -> dict[str, Any]:
    """That of some maps of one problem, for the points of them all."""
    if "sites" not in records[0].layout:
        return records[0].layout
    points, table = (np.concatenate(list(map(read, records))) for read in (_shown, table_of))
    return Translated(records[0].layout, _Lookup(points, table))


def _shown(record: Record) -> np.ndarray:
    network, kept = record.network, record.thermal and record.thermal.points
    rows = [network.points, network.waypoints, network.tops, record.trace.samples]
    rows += [kept.x] if kept else []
    rows += [record.stationary.saddles.points] if record.stationary else []
    return np.concatenate([part for part in rows if len(part)])


class _Lookup:
    def __init__(self, points: np.ndarray, table: np.ndarray) -> None:
        self._points, self._table = points, np.vstack([table, np.full_like(table[:1], np.nan)])

    @functools.cached_property
    def _rows(self) -> dict[bytes, int]:
        return {x.tobytes(): row for row, x in enumerate(self._points)}

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """A point that the map does not hold is unknown."""
        return self._table[[self._rows.get(point.tobytes(), -1) for point in x]]
