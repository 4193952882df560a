"""The union of several maps' networks, made without their problem."""

import numpy as np

from jaxelm.landscape._network import STRICT, Network, lowest_forest
from jaxelm.landscape._record import Record
from jaxelm.landscape._tree import Forest


def unite(records: list[Record], window: float) -> tuple[Network, list[np.ndarray]]:
    """The network, and for each map the new number of each node.

    Minima are one if their energies lie within `window` and their features within their radius.
    """
    from scipy.spatial import cKDTree

    parts = [record.network for record in records]
    plain = (part._replace(tops=part.points[:0], settled=part.all_settled()) for part in parts)
    columns = zip(*plain, strict=True)
    every = Network._make(map(np.concatenate, columns))
    if np.any(every.shapes != STRICT):
        raise ValueError(
            "Some minima have flat or sharp bottoms, which only their energy can tell apart. "
            "Give the problem."
        )
    starts = np.cumsum([0] + [len(part.energies) for part in parts])
    count, source = starts[-1], np.repeat(np.arange(len(parts)), np.diff(starts))
    forest = Forest(count)
    for a, near in enumerate(cKDTree(every.features).query_ball_point(every.features, every.radii)):
        for b in near:
            if source[a] != source[b] and abs(every.energies[a] - every.energies[b]) <= window:
                forest.join(a, b)
    roots, number = np.unique([forest.root(node) for node in range(count)], return_inverse=True)
    order = np.argsort(every.energies[roots], kind="stable")
    kept, number = roots[order], np.argsort(order)[number]

    ends = number[np.concatenate([part.ends + at for part, at in zip(parts, starts, strict=False)])]
    edges, heights = lowest_forest(
        every.energies[kept], ends, every.heights, window * ~every.verified
    )
    routes = [part.route(edge) for part in parts for edge in range(len(part.ends))]
    network = Network._make(
        [
            *(column[kept] for column in every[:5]),
            *(ends[edges], heights, every.verified[edges]),
            np.cumsum([0] + [len(routes[edge]) for edge in edges]),
            np.concatenate([every.points[:0], *(routes[edge] for edge in edges)]),
            every.tops,
            every.settled[edges],
        ]
    )
    return network, np.split(number, starts[1:-1])
