"""Solve a reversible chain's equations without subtracting, so that stiffness costs no digit.

Nodes are eliminated as by Grassmann, Taksar and Heyman (1985): a diagonal entry is always the sum
of what leaves its node. Sparse rounds come first, and what is left is solved as a dense matrix.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxelm.landscape import _multilevel

_FEW, _MOST_DENSE = 200, 4000
"""Nodes that are solved densely at once, and when sparse rounds have stopped paying."""
_CROWDED = 0.02
"""They have, once this share of all pairs is linked."""
_MOST_LINKS = 3_000_000
"""That elimination may add."""
_FAINT = 1e-30
"""New links that are weaker than this share of the weakest given one are dropped. They could change
no digit, and would soon be subnormal numbers, which are slow."""
_LEAST_PROGRESS = 0.003
"""The share of the nodes that a round has to take."""


class Chain(NamedTuple):
    """The equations `x[a] * (links[a].sum() + exits[a]) = loads[a] + links[a] @ x`.

    Nothing is negative, and an exit can be reached from every node.
    """

    links: Any
    """Sparse and symmetric, with no diagonal."""
    exits: np.ndarray
    loads: np.ndarray


class _Round(NamedTuple):
    """`x[gone] = own + shares @ x[~gone]`."""

    gone: np.ndarray
    own: np.ndarray
    shares: Any


def solve(chain: Chain, size: float) -> np.ndarray:
    """The chain's `x`. Where elimination would fill the memory, an iteration takes over, and then
    values below `size` have only the absolute accuracy of that."""
    rng = np.random.default_rng(0)
    rounds: list[_Round] = []
    strengths = np.append(chain.links.data, chain.exits[chain.exits > 0])
    faint = _FAINT * strengths.min(initial=1.0) / strengths.max(initial=1.0)
    sparsest, most_links = (0, chain), chain.links.nnz + _MOST_LINKS
    while (count := len(chain.exits)) > _FEW:
        if count <= _MOST_DENSE and chain.links.nnz > _CROWDED * count**2:
            break
        gone = _unlinked(chain.links, rng)
        added = np.sum(np.diff(chain.links.indptr)[gone].astype(float) ** 2)
        if gone.mean() < _LEAST_PROGRESS or chain.links.nnz + added > most_links:
            break
        chain, latest = _without(chain, gone, faint)
        rounds.append(latest)
        if chain.links.nnz <= sparsest[1].links.nnz:
            sparsest = (len(rounds), chain)
    if count <= _MOST_DENSE:
        x = _densely(chain.links.toarray(), chain.exits, chain.loads[:, None], faint)[:, 0]
    else:
        del rounds[sparsest[0] :]
        x = _multilevel.solve(*sparsest[1], size)
    for gone, own, shares in reversed(rounds):
        kept, x = x, np.empty(len(gone))
        x[~gone], x[gone] = kept, own + shares @ kept
    return x


def _unlinked(links: Any, rng: np.random.Generator) -> np.ndarray:
    """Nodes with few links, and none to each other."""
    degree = np.diff(links.indptr)
    rank = degree + rng.random(len(degree))
    least = np.full(len(degree), np.inf)
    least[degree > 0] = np.minimum.reduceat(rank[links.indices], links.indptr[:-1][degree > 0])
    return (rank < least) & (degree <= np.median(degree))


def _without(chain: Chain, gone: np.ndarray, faint: float) -> tuple[Chain, _Round]:
    """What flowed into some unlinked nodes goes straight on."""
    kept = ~gone
    outward = chain.links[gone][:, kept]
    total = outward.sum(axis=1) + chain.exits[gone]
    shares = sparse.diags_array(1 / total) @ outward
    shares.data[shares.data < faint] = 0
    shares.eliminate_zeros()
    inward, own = outward.T.tocsr(), chain.loads[gone] / total
    links = chain.links[kept][:, kept] + inward @ shares
    links.data[links.indices == np.repeat(np.arange(links.shape[0]), np.diff(links.indptr))] = 0
    links.eliminate_zeros()
    exits = chain.exits[kept] + inward @ (chain.exits[gone] / total)
    return Chain(links, exits, chain.loads[kept] + inward @ own), _Round(gone, own, shares)


def _densely(links: np.ndarray, exits: np.ndarray, loads: np.ndarray, faint: float) -> np.ndarray:
    """For each column of loads, by halves. The diagonal is never read."""
    if len(exits) <= 1:
        return loads / exits[:, None]
    half = len(exits) // 2
    across, rest = links[:half, half:], len(exits) - half
    first = _densely(
        links[:half, :half],
        exits[:half] + across.sum(axis=1),
        np.column_stack([across, exits[:half], loads[:half]]),
        faint,
    )
    first[:, :rest] *= first[:, :rest] >= faint
    onward = links[half:, :half] @ first
    second = _densely(
        links[half:, half:] + onward[:, :rest],
        exits[half:] + onward[:, rest],
        loads[half:] + onward[:, rest + 1 :],
        faint,
    )
    return np.vstack([first[:, rest + 1 :] + first[:, :rest] @ second, second])
