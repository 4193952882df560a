"""Discrete states on the host: their identity, their neighbours, and lines between them."""

import itertools

import numpy as np

from jaxelm.engine.device import Device
from jaxelm.kernels import batches


def hashes(x: np.ndarray) -> np.ndarray:
    """64 well-mixed bits for each state."""
    raw = np.ascontiguousarray(x).view(np.uint8)
    words = np.zeros((len(raw), -(-raw.shape[1] // 8)), np.uint64)
    words.view(np.uint8)[:, : raw.shape[1]] = raw
    keys = np.random.default_rng(0).integers(2**64, size=(2, words.shape[1]), dtype=np.uint64) | 1
    words ^= words >> 29
    words *= keys[0]
    words ^= words >> 32
    return words @ keys[1]


def changes(device: Device, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each state's energy, and the change that each move makes to it."""
    return device.map(batches.changes, x, work=1)


def moved(device: Device, x: np.ndarray, move: np.ndarray) -> np.ndarray:
    """Each state after its move, which must be allowed."""
    lattice, x, rows = device.space._lattice, x.copy(), np.arange(len(x))[:, None]
    sites = lattice.sites[move]
    x[rows, sites] = lattice.factors[move] * x[rows, sites] + lattice.offsets[move]
    return x


def filled(device: Device, waypoints: np.ndarray) -> np.ndarray:
    """A path of single moves through some states, changing coordinates in their order."""
    legs = [device.space._line(a, b)[1:] for a, b in itertools.pairwise(waypoints)]
    return np.concatenate([waypoints[:1], *legs])


def line_tops(device: Device, a: np.ndarray, b: np.ndarray, few: int = 0) -> np.ndarray:
    """The highest energy on the path that `filled` takes from each `a` to its `b`.

    With `few`, only about that many of its states are looked at.
    """
    tops, chunk = [np.zeros(0)], max(1, 2**24 // a.shape[1] ** 2)
    for at in range(0, len(a), chunk):
        lines = list(map(device.space._line, a[at : at + chunk], b[at : at + chunk]))
        lines = [line[:: len(line) // few + 1] for line in lines] if few else lines
        first = np.cumsum([0] + [len(line) for line in lines[:-1]])
        tops.append(np.maximum.reduceat(device.evaluate(np.concatenate(lines)), first))
    return np.concatenate(tops)
