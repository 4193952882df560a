"""A round's tallies, read on the host."""

from typing import Any, NamedTuple

import numpy as np

from jaxelm.engine.database.guesses import Guesses
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.runtime.rows import take
from jaxelm.kernels.bins import LEVELS
from jaxelm.kernels.chains import FIRST_STRAY
from jaxelm.kernels.tallies import (
    ABOVE,
    BLIND,
    DRAWN,
    FLAGS,
    MOVE_COLUMNS,
    POOLED,
    TAGS,
    Tallies,
    decode,
)


class Moves(NamedTuple):
    """The `MOVE_COLUMNS`. Each is by kind of move, by whether it had a target, and by level."""

    steps: np.ndarray
    accepted: np.ndarray
    descents: np.ndarray
    evaluations: np.ndarray
    tried: np.ndarray
    taken: np.ndarray
    nonfinite: np.ndarray


class Places(NamedTuple):
    """Cells of the census."""

    label: np.ndarray
    group: np.ndarray
    band: np.ndarray
    number: np.ndarray
    rise: np.ndarray
    """The mean energy above the ledger's floor."""
    pooled: np.ndarray


class Finds(NamedTuple):
    """Cells of descents that ended alike; see the ledger's flags."""

    label: np.ndarray
    group: np.ndarray
    way: np.ndarray
    tag: np.ndarray
    number: np.ndarray
    blind: np.ndarray
    drawn: np.ndarray
    above: np.ndarray


class Harvest(NamedTuple):
    """What all devices have seen. A stray's label counts down from FIRST_STRAY, by its number."""

    ticks: int
    places: Places
    finds: Finds
    strays: Ends
    stray_numbers: np.ndarray
    """For each row of each device's table, the number of its stray."""
    crossings: Guesses
    moves: Moves
    flux: np.ndarray
    samples: np.ndarray
    sample_energies: np.ndarray
    sample_groups: np.ndarray


def read(tallies: Tallies, devices: int) -> Harvest:
    """From the tallies of some devices, one after another."""
    host: Any = tallies
    occupied = host.stray_keys != 0
    numbers = np.cumsum(occupied) - 1

    def labels(label: np.ndarray, rows: np.ndarray, table: np.ndarray) -> np.ndarray:
        """A stray is labelled by its row in its own device's table."""
        label = label.astype(int)
        stray = np.flatnonzero(label <= FIRST_STRAY)
        first = rows[stray] // (len(table) // devices) * (len(numbers) // devices)
        label[stray] = FIRST_STRAY - numbers[first + FIRST_STRAY - label[stray]]
        return label

    rows = np.flatnonzero(host.keys)
    cells = decode(host.keys[rows])
    count, total = take(host.sums, rows).T
    columns = (labels(cells.label, rows, host.keys), cells.group, cells.detail // FLAGS, count)
    pooled = cells.detail & POOLED > 0
    places = take(Places(*columns, total / count, pooled), np.flatnonzero(~cells.find))
    label, group, rest, number, detail = take((*columns, cells.detail), np.flatnonzero(cells.find))
    flags = (detail & flag > 0 for flag in (BLIND, DRAWN, ABOVE))
    finds = Finds._make([label, group, *np.divmod(rest, TAGS), number, *flags])

    x, facts = take((host.strays.points, host.strays.facts), np.flatnonzero(occupied))
    strays = Ends(x, facts[:, 0], facts[:, 1].astype(int))

    rows = np.flatnonzero(host.crossings.merit)
    segments, facts = take((host.crossings.points, host.crossings.facts), rows)
    pairs = np.column_stack([labels(side, rows, host.crossings.merit) for side in facts.T[:2]])
    crossings = Guesses(pairs, segments, facts[:, 2], facts[:, 3].astype(int))

    moves = host.moves.reshape(devices, -1, 2, LEVELS, len(MOVE_COLUMNS)).sum(axis=0)
    x, facts = take((host.samples, host.sample_facts), host.sample_facts[:, 1] > 0)
    return Harvest(
        ticks=int(host.counts.reshape(devices, -1)[:, 1].sum()),
        places=places,
        finds=finds,
        strays=strays,
        stray_numbers=np.where(occupied, numbers, -1),
        crossings=crossings,
        moves=Moves(*np.moveaxis(moves, -1, 0)),
        flux=host.flux.reshape(devices, LEVELS, LEVELS).sum(axis=0),
        samples=x,
        sample_energies=facts[:, 0],
        sample_groups=facts[:, 1].astype(int) - 1,
    )
