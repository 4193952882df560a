"""Kicks from the known minima. They find neighbours that few samples would ever fall into."""

import numpy as np

from jaxelm.engine.device import Device
from jaxelm.engine.registry import Registry
from jaxelm.engine.stationary import place
from jaxelm.kernels import batches

LENGTHS = np.geomspace(0.02, 1.28, 7)
_MEMORY = 4000


class Scouts:
    """Starting points. Each way to kick is used as far as it leads to seldom met minima.

    The ways are a random step of each of the `LENGTHS`, and then the problem's own proposals.
    """

    saved = ("_tries", "_finds")

    def __init__(self, registry: Registry) -> None:
        self.registry, self._ways = registry, len(LENGTHS) + len(registry.device.hooks.proposals)
        self._tries, self._finds = np.zeros((2, self._ways + 1))
        """By way, and last for all other moves."""

    def choose_proposals(self, rng: np.random.Generator, batches: int) -> np.ndarray:
        """For each batch of kicks, the number of the problem's proposal that makes it, or -1."""
        if self._ways == len(LENGTHS):
            return np.full(batches, -1)
        rates = self._rates()[:-1]
        best = np.append(rates[: len(LENGTHS)].max(), rates[len(LENGTHS) :])
        return rng.choice(len(best), batches, p=_chances(best)) - 1

    def draw(
        self, rng: np.random.Generator, listed: np.ndarray, witnesses: np.ndarray, own: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Points, and for each a code of its node and its way. Those with an `own` proposal
        are left at their minimum, for the device to move.

        Low minima are favoured, and so are those that few groups of chains have met, since small
        basins tend to lie together.
        """
        low, rare, count = (4 + np.arange(len(listed))) ** -0.75, (2.0 + witnesses) ** -3, len(own)
        nodes = rng.choice(listed, count, p=0.3 * low / low.sum() + 0.7 * rare / rare.sum())
        sizes = rng.choice(len(LENGTHS), count, p=_chances(self._rates()[: len(LENGTHS)]))
        length = LENGTHS[sizes] * 2 ** rng.uniform(-0.5, 0.5, count)
        x, plain = self.registry.nodes.x[nodes], own < 0
        x[plain] = kicked(self.registry.device, x[plain], length[plain], rng)
        return x, nodes * self._ways + np.where(plain, sizes, len(LENGTHS) + own)

    def origins(self, codes: np.ndarray) -> np.ndarray:
        """The nodes that some kicks came from."""
        return self.registry.roots(codes // self._ways)

    def learn(self, codes: np.ndarray, worth: np.ndarray) -> None:
        """Take in what some descents' finds were worth. Other moves have a negative code."""
        ways = np.where(codes < 0, self._ways, codes % self._ways)
        fade = _MEMORY / (_MEMORY + len(codes))
        self._tries = fade * self._tries + np.bincount(ways, minlength=len(self._tries))
        self._finds = fade * self._finds + np.bincount(ways, worth, len(self._tries))

    def advantage(self) -> float:
        """How many times more a good kick finds than another move."""
        rates = self._rates()
        return float(np.sort(rates[:-1])[-2] / rates[-1])

    def _rates(self) -> np.ndarray:
        usual = (self._finds.sum() + 0.1) / (self._tries.sum() + 1)
        return (self._finds + 1) / (self._tries + 1 / usual)


def _chances(rates: np.ndarray) -> np.ndarray:
    return 0.85 * rates**2 / np.sum(rates**2) + 0.15 / len(rates)


def kicked(
    device: Device, x: np.ndarray, length: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each point moved so far in the smooth chart, along anything from one coordinate to all."""
    u = device.map(batches.coordinates, x)[0]
    order, share = rng.random(u.shape), u.shape[1] ** -rng.uniform(0, 1.5, len(u))
    kick = rng.normal(size=u.shape) * (order <= np.maximum(order.min(axis=1), share)[:, None])
    return place(device, u + kick * (length / np.linalg.norm(kick, axis=1))[:, None])
