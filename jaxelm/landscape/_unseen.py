"""How large a basin could be, and yet be missing from a map."""

import numpy as np

from jaxelm.landscape._census import Census

RISK = 0.05
_HALVINGS = 60


def blind_descents(uniform: Census) -> int:
    """How many descents began at independent uniform points."""
    return round(np.exp(uniform.log_volume).sum())


def unseen_share(uniform: Census, listed: np.ndarray) -> float:
    """With 95% confidence, no basin but those of the `listed` nodes takes more of such descents.

    At most 1/p basins have a share above p, and each is met k times or fewer in n descents with a
    probability below exp(-n KL(k/n, p)). The bound is the p at which the product is 5%, where k is
    the most hits of any unlisted basin. Descents that reached no known minimum may all be one's.
    """
    count = blind_descents(uniform)
    hits = np.bincount(uniform.node + 1, np.exp(uniform.log_volume), listed.max(initial=0) + 2)
    hits[listed + 1] = 0
    seen = round(hits[0] + hits[1:].max(initial=0)) / count if count else 1.0
    low = seen
    high = 1.0
    for _ in range(_HALVINGS):
        share = (low + high) / 2
        if share < 1 and count * _divergence(seen, share) > -np.log(RISK * share):
            high = share
        else:
            low = share
    return high


def unseen_in_words(share: float, count: int) -> str:
    """The bound as one sentence."""
    if share >= 1:
        return "Too few descents from random points were made to say how large a missed basin is."
    return (
        "A basin could still be missing. With 95% confidence, no unlisted one takes more than "
        f"{rounded_up(100 * share)}% of descents from random points ({count:,} were made)."
    )


def _divergence(seen: float, share: float) -> float:
    """Kullback and Leibler's, between two coins."""
    heads = seen * np.log(seen / share) if seen else 0.0
    return heads + (1 - seen) * np.log((1 - seen) / (1 - share))


def rounded_up(value: float) -> str:
    """To two digits."""
    unit = 10 ** (np.floor(np.log10(value)) - 1)
    return np.format_float_positional(np.ceil(value / unit) * unit, 2, fractional=False, trim="-")
