"""Kicks from the known minima. They find neighbours that few samples would ever fall into."""

import numpy as np

from jaxelm.engine.registry import Registry
from jaxelm.engine.stationary import place
from jaxelm.kernels import batches

_ESCAPES, _SPREAD = 0.6, 8.0


class Scouts:
    """Starting points, whose distance is tuned so that most leave the basin they came from."""

    saved = ("log_length",)

    def __init__(self, registry: Registry) -> None:
        self.registry, self.log_length = registry, float(np.log(0.1))

    def draw(
        self, rng: np.random.Generator, listed: np.ndarray, witnesses: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Points, and the node that each was kicked from.

        Low minima are favoured, and so are those that few groups of chains have met, since small
        basins tend to lie together.
        """
        device, dim = self.registry.device, self.registry.device.space._dim
        low, rare = (4 + np.arange(len(listed))) ** -0.75, (2.0 + witnesses) ** -3
        ranks = rng.choice(len(listed), count, p=0.3 * low / low.sum() + 0.7 * rare / rare.sum())
        nodes, which = np.unique(listed[ranks], return_inverse=True)
        u = device.map(batches.coordinates, self.registry.nodes.x[nodes])[0][which]
        # From one coordinate to all of them.
        order = rng.random((count, dim))
        moved = order <= np.maximum(order.min(axis=1), dim ** -rng.uniform(0, 1.5, count))[:, None]
        kick = rng.normal(size=(count, dim)) * moved
        length = np.exp(self.log_length) * _SPREAD ** rng.random(count)
        u += kick * (length / np.linalg.norm(kick, axis=1))[:, None]
        return place(device, u), nodes[which]

    def tune(self, escaped: np.ndarray) -> None:
        """Learn from whether some kicks left their basins."""
        change = (_ESCAPES * len(escaped) - escaped.sum()) / (len(escaped) + 30)
        self.log_length = float(np.clip(self.log_length + change, np.log(1e-3), np.log(0.5)))
