"""Kicks from the known minima. They find neighbours that few samples would ever fall into."""

import numpy as np

from jaxelm.engine.device import Device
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
        low, rare = (4 + np.arange(len(listed))) ** -0.75, (2.0 + witnesses) ** -3
        ranks = rng.choice(len(listed), count, p=0.3 * low / low.sum() + 0.7 * rare / rare.sum())
        length = np.exp(self.log_length) * _SPREAD ** rng.random(count)
        x = self.registry.nodes.x[listed[ranks]]
        return kicked(self.registry.device, x, length, rng), listed[ranks]

    def tune(self, escaped: np.ndarray) -> None:
        """Learn from whether some kicks left their basins."""
        change = (_ESCAPES * len(escaped) - escaped.sum()) / (len(escaped) + 30)
        self.log_length = float(np.clip(self.log_length + change, np.log(1e-3), np.log(0.5)))


def kicked(
    device: Device, x: np.ndarray, length: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each point moved so far in the smooth chart, along anything from one coordinate to all."""
    u = device.map(batches.coordinates, x)[0]
    order, share = rng.random(u.shape), u.shape[1] ** -rng.uniform(0, 1.5, len(u))
    kick = rng.normal(size=u.shape) * (order <= np.maximum(order.min(axis=1), share)[:, None])
    return place(device, u + kick * (length / np.linalg.norm(kick, axis=1))[:, None])
