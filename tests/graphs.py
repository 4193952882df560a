"""Landscapes made from bare graphs, for testing what needs no energy."""

import dataclasses

import numpy as np

from jaxelm.landscape import Landscape, Report
from jaxelm.landscape._census import Census
from jaxelm.landscape._network import Network
from jaxelm.landscape._record import Record, Trace
from jaxelm.landscape._tree import spanning_edges
from reference.oracles import minimax


def from_graph(energies, ends, heights, verified=True):
    """Every basin gets the same volume. Energies must ascend."""
    energies, heights, count = np.array(energies, float), np.array(heights, float), len(energies)
    ends = np.array(ends, int).reshape(-1, 2)
    edges, zeros = spanning_edges(count, ends, heights), np.zeros(count, int)
    passes = ends[edges], heights[edges], np.broadcast_to(verified, len(ends))[edges]
    routes = np.arange(len(edges) + 1), np.zeros((len(edges), 1))
    network = Network(
        energies,
        np.arange(count)[:, None] * 1.0,
        np.zeros((count, 0)),
        zeros,
        zeros + 0.1,
        *passes,
        *routes,
    )
    nodes = np.tile(np.arange(count), 2)
    census = Census(np.repeat([0, 1], count), nodes, energies[nodes], nodes * 0.0)
    trace = Trace(
        np.zeros(1), np.zeros((1, 2)), np.zeros(1), np.zeros((2, 0, 0)), np.zeros((0, 1)), zeros[:0]
    )
    report = Report(False, -np.inf, 0, 1, 1, 0, 0, 0, 0, 1, 0, 0, ("Made from a graph.",))
    layout, tables = {"shape": [1], "dtype": "float64"}, (census, Census.join([]), trace, report)
    return Landscape(Record(network, np.arange(count), *tables, layout, {}, 1.0, np.inf, np.inf))


def random_graph(seed, count, density=1.2):
    """A landscape with ties, loops, repeated pairs and separate parts, and its true barriers."""
    rng = np.random.default_rng(seed)
    energies = np.sort(rng.integers(0, 8, count)) * 1.0
    ends = rng.integers(count, size=(int(density * count), 2))
    heights = energies[ends].max(axis=1) + rng.integers(1, 5, len(ends))
    weights = np.where(np.eye(count), energies, np.inf)
    for columns in (ends, ends[:, ::-1]):
        np.minimum.at(weights, tuple(columns.T), heights)
    return from_graph(energies, ends, heights), minimax(weights)


def partly_vouched():
    """The lowest two of four minima are. A saddle, a settled bound and a plain one join them."""
    record = from_graph([0, 1, 2, 3], [[0, 1], [0, 2], [0, 3]], [3.5, 4, 5], [1, 0, 0])._record
    flags = dict(zip(("verified", "settled"), np.eye(3, dtype=bool), strict=False))
    return Landscape(
        record._replace(
            network=record.network._replace(**flags),
            report=dataclasses.replace(record.report, converged=True, up_to=1.0),
            descent={"window": 1e-9},
            advice="Wait.",
        )
    )
