"""Matrices with planted biclusters, and how a map compares with what was planted."""

import numpy as np

from jaxelm.arguments import whole_number
from jaxelm.landscape import Landscape

Planted = dict[str, np.ndarray]


def sample_biclusters(
    biclusters: int = 2,
    *,
    size: int = 10,
    overlap: float = 0.0,
    noise: float = 0.02,
    total: int = 1000,
    seed: int = 0,
) -> tuple[np.ndarray, Planted]:
    """Draw a square matrix of counts with rank-one blocks planted in it.

    Two biclusters are a block and its transpose. The matrix has `biclusters * size + 1` rows
    whatever the overlap. Returns the counts, and the blocks as a batch of points.

    Args:
        biclusters: how many blocks.
        size: the rows, and the columns, of each.
        overlap: the share of its rows and columns that each has in common with the others.
        noise: the share of the counts that fall evenly on all cells.
        total: the sum of the counts.
        seed: of the draw.
    """
    count, size = whole_number(biclusters, "biclusters", 2), whole_number(size, "size")
    for name, share in (("overlap", overlap), ("noise", noise)):
        if not 0 <= share <= 1:
            raise ValueError(f"{name} must be a share from 0 to 1, got {share}.")
    rng, common, side = np.random.default_rng(seed), round(overlap * size), count * size + 1
    index = np.arange(side)
    rows = (index < common) | (
        (index // size == np.arange(count)[:, None]) & (index % size >= common)
    )
    columns = np.roll(rows, -1, axis=0)
    u, v = rng.uniform(1, 2, (2, count, side)) * [rows, columns]
    if count == 2:
        u[1], v[1] = v[0], u[0]
    blocks = (u / u.sum(axis=1, keepdims=True)).T @ (v / v.sum(axis=1, keepdims=True)) / count
    chances = (1 - noise) * blocks + noise / side**2
    counts = rng.multinomial(whole_number(total, "total"), chances.ravel() / chances.sum())
    return counts.reshape(side, side), {"rows": rows.astype(int), "columns": columns.astype(int)}


def bicluster_kinds(landscape: Landscape, planted: Planted) -> np.ndarray:
    """For each minimum: "true", "empty", "maximal" or "other". Pass it as a tree's `color`.

    A maximal bicluster covers every planted block.
    """
    found, true = (
        np.hstack([blocks["rows"], blocks["columns"]]) for blocks in (landscape.minima, planted)
    )
    empty = ~(landscape.minima["rows"].any(axis=1) & landscape.minima["columns"].any(axis=1))
    tests = [
        (found[:, None] == true).all(axis=2).any(axis=1),
        empty,
        (found >= true.max(axis=0)).all(axis=1),
    ]
    return np.select(tests, ["true", "empty", "maximal"], "other")


def bicluster_regime(landscape: Landscape, planted: Planted) -> str:
    """The region of the thesis's difficulty map that a map lies in.

    "easy" (I): the lowest minimum is a planted block, and there are fewer than six minima.
    "prior dominates" (II): the lowest is not planted, and has more cells than they do.
    "rugged" (III): anything else; parts of the blocks compete with the whole.
    """
    if bicluster_kinds(landscape, planted)[0] == "true":
        return "easy" if len(landscape) < 6 else "rugged"
    found, true = (
        blocks["rows"][0].sum() * blocks["columns"][0].sum()
        for blocks in (landscape.minima, planted)
    )
    return "prior dominates" if found > true else "rugged"
