"""Kicks from the known minima. They find neighbours that few samples would ever fall into."""

import dataclasses

import numpy as np

SIZES = 7
_SHORTEST, _LONGEST = 0.014, 1.8
"""Random kicks come in so many sizes between these lengths, in the smooth chart. The shortest is
zoomed."""
WITNESSED = 4
"""A minimum that so many groups have met is sought no further."""
_MEMORY = 4000
"""Descents after which a way's record counts half."""
_EVEN = 0.15
"""The share of kicks that is spread evenly over the ways, whatever they find."""
_RARE = 0.7
"""The share of kicks that start from seldom met minima, and not from low ones."""


@dataclasses.dataclass
class Scouts:
    """Each way to kick is used as far as it leads to seldom met minima.

    Way 0 stands for all other moves. Then come a random step of each of the `SIZES`, and then
    the problem's own proposals.
    """

    tries: np.ndarray
    finds: np.ndarray

    @classmethod
    def begin(cls, proposals: int) -> "Scouts":
        """With no record."""
        return cls(*np.zeros((2, 1 + SIZES + proposals)))

    def choose_proposals(self, rng: np.random.Generator, turns: int) -> np.ndarray:
        """For each turn of kicks, the number of the problem's proposal that makes it, or -1."""
        random, own = np.split(self._rates()[1:], [SIZES])
        best = np.append(random.max(), own)
        return rng.choice(len(best), turns, p=_chances(best)) - 1

    def draw(
        self, rng: np.random.Generator, witnesses: np.ndarray, count: int, zoom: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Ranks of minima to kick from, with the way and the length of a random step from each.

        Low minima are favoured, and so are those that few groups of chains have met, since small
        basins tend to lie together.
        """
        low = (4 + np.arange(len(witnesses))) ** -0.75
        rare = (2.0 + witnesses) ** -3
        chances = (1 - _RARE) * low / low.sum() + _RARE * rare / rare.sum()
        ranks = rng.choice(len(witnesses), count, p=chances)
        sizes = rng.choice(SIZES, count, p=_chances(self._rates()[1 : 1 + SIZES]))
        share = (sizes + rng.random(count)) / SIZES
        return ranks, 1 + sizes, (_SHORTEST * zoom) ** (1 - share) * _LONGEST**share

    def learn(self, ways: np.ndarray, counts: np.ndarray, worth: np.ndarray) -> None:
        """Take in so many descents by each of some ways, and what each one's find was worth."""
        fade = _MEMORY / (_MEMORY + counts.sum())
        self.tries = fade * self.tries + np.bincount(ways, counts, len(self.tries))
        self.finds = fade * self.finds + np.bincount(ways, counts * worth, len(self.tries))

    def chance(self, witnesses: np.ndarray, thrift: float) -> float:
        """Of kicks among the moves: high while some minima have been met so seldom that others may
        be missing, and the more so the more a good kick finds than another move. `thrift` is how
        many times shorter its descent is."""
        if not len(witnesses):
            return 0.0
        rates = self._rates()
        random, own = np.split(rates[1:], [SIZES])
        advantage = thrift * own.max(initial=np.sort(random)[-2]) / rates[0]
        return 0.05 if witnesses.min() >= WITNESSED else float(np.clip(advantage**2 / 2, 0.1, 3.0))

    def _rates(self) -> np.ndarray:
        usual = (self.finds.sum() + 0.1) / (self.tries.sum() + 1)
        return (self.finds + 1) / (self.tries + 1 / usual)


def worth(witnesses: np.ndarray) -> np.ndarray:
    """Of finding each listed minimum: more the lower it lies, and nothing once it is well met."""
    return (witnesses < WITNESSED) / (1 + np.arange(len(witnesses)) / 10) ** 0.3


def _chances(rates: np.ndarray) -> np.ndarray:
    return (1 - _EVEN) * rates**2 / np.sum(rates**2) + _EVEN / len(rates)
