"""A map's harmonic free energies, as a map of their own."""

import numpy as np

from jaxelm.landscape import _harmonic
from jaxelm.landscape._imported import from_graph
from jaxelm.landscape._kinetics import kinetics
from jaxelm.landscape._landscape import Landscape, only


def free_energies(landscape: Landscape, temperature: float) -> Landscape:
    """Each of its points is the number of that minimum in the original.

    A step takes `T / (2 pi) exp(-rise / T)`, over all the saddles between two minima together.
    """
    chain, view = kinetics(landscape, temperature), landscape._view
    weights = _harmonic.log_weights(view.record, temperature)
    nodes = np.flatnonzero(np.isfinite(weights))
    pairs, pair = np.unique(np.sort(chain._ends, axis=1), axis=0, return_inverse=True)
    flows = np.full(len(pairs), -np.inf)
    np.logaddexp.at(flows, pair.ravel(), chain._flows + np.log(2 * np.pi / temperature))
    bottom = view.record.network.energies[0]
    numbers = np.where(np.isin(nodes, view.nodes), view.labels[nodes], -1)
    free = from_graph(
        bottom - temperature * weights[nodes],
        numbers[:, None],
        {"shape": [], "dtype": "int64"},
        np.searchsorted(nodes, pairs),
        bottom - temperature * flows,
        wells=np.tile([0, 1], (len(nodes), 1)),
    )
    return only(free, np.flatnonzero(free.minima >= 0)).at_temperature(temperature)
