"""Kicks from the known minima. They find neighbours that few samples would ever fall into."""

import numpy as np

from jaxelm.engine.device import Device
from jaxelm.engine.registry import Registry
from jaxelm.engine.stationary import place
from jaxelm.kernels import batches

LENGTHS = np.geomspace(0.02, 1.28, 7)
_MEMORY = 4000


class Scouts:
    """Starting points. Each length of kick is used as far as it leads to seldom met minima."""

    saved = ("_tries", "_finds")

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self._tries, self._finds = np.zeros((2, len(LENGTHS) + 1))
        """By length, and last for all other moves."""

    def draw(
        self, rng: np.random.Generator, listed: np.ndarray, witnesses: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Points, and for each a code of its node and its length.

        Low minima are favoured, and so are those that few groups of chains have met, since small
        basins tend to lie together.
        """
        low, rare = (4 + np.arange(len(listed))) ** -0.75, (2.0 + witnesses) ** -3
        nodes = rng.choice(listed, count, p=0.3 * low / low.sum() + 0.7 * rare / rare.sum())
        chances = self._rates()[:-1] ** 2
        sizes = rng.choice(
            len(LENGTHS), count, p=0.85 * chances / chances.sum() + 0.15 / len(LENGTHS)
        )
        length = LENGTHS[sizes] * 2 ** rng.uniform(-0.5, 0.5, count)
        x = kicked(self.registry.device, self.registry.nodes.x[nodes], length, rng)
        return x, nodes * len(LENGTHS) + sizes

    def origins(self, codes: np.ndarray) -> np.ndarray:
        """The nodes that some kicks came from."""
        return self.registry.roots(codes // len(LENGTHS))

    def learn(self, codes: np.ndarray, worth: np.ndarray) -> None:
        """Take in what some descents' finds were worth. Other moves have a negative code."""
        sizes, fade = (
            np.where(codes < 0, len(LENGTHS), codes % len(LENGTHS)),
            _MEMORY / (_MEMORY + len(codes)),
        )
        self._tries = fade * self._tries + np.bincount(sizes, minlength=len(self._tries))
        self._finds = fade * self._finds + np.bincount(sizes, worth, len(self._tries))

    def advantage(self) -> float:
        """How many times more a good kick finds than another move."""
        rates = self._rates()
        return float(np.sort(rates[:-1])[-2] / rates[-1])

    def _rates(self) -> np.ndarray:
        usual = (self._finds.sum() + 0.1) / (self._tries.sum() + 1)
        return (self._finds + 1) / (self._tries + 1 / usual)


def kicked(
    device: Device, x: np.ndarray, length: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each point moved so far in the smooth chart, along anything from one coordinate to all."""
    u = device.map(batches.coordinates, x)[0]
    order, share = rng.random(u.shape), u.shape[1] ** -rng.uniform(0, 1.5, len(u))
    kick = rng.normal(size=u.shape) * (order <= np.maximum(order.min(axis=1), share)[:, None])
    return place(device, u + kick * (length / np.linalg.norm(kick, axis=1))[:, None])
