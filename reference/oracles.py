"""True answers, obtained without the package: NumPy, SciPy and brute force."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import integrate, ndimage, optimize, sparse, special, stats


class Truth(NamedTuple):
    points: np.ndarray
    energies: np.ndarray
    barriers: np.ndarray
    mass: np.ndarray | None = None
    volume: np.ndarray | None = None


def minimax(weights):
    """All lowest path tops in a dense graph, by Floyd and Warshall's method."""
    weights = np.array(weights, float)
    for k in range(len(weights)):
        weights = np.minimum(weights, np.maximum(weights[:, [k]], weights[[k]]))
    return weights


def extrema(f, low, high):
    """Places of the minima of a function of one variable, and of the ridges around them."""
    grid = np.linspace(low, high, 20000)
    values = f(grid)

    def refine(sign):
        inner = sign * values[1:-1]
        found = 1 + np.flatnonzero((inner < sign * values[:-2]) & (inner <= sign * values[2:]))
        options = {"method": "bounded", "options": {"xatol": 1e-12}}
        return [
            optimize.minimize_scalar(
                lambda x: sign * f(x), bounds=grid[[i - 1, i + 1]], **options
            ).x
            for i in found
        ]

    minima = [low] * int(values[0] < values[1]) + refine(1) + [high] * int(values[-1] < values[-2])
    return np.array(minima), np.array([low, *refine(-1), high])


def separable(functions, low, high, temperature=1.0):
    """The exact map of a sum of functions of one coordinate each."""
    axes = [extrema(f, low, high) for f in functions]
    cells = np.array(list(itertools.product(*(range(len(minima)) for minima, _ in axes))))
    points = np.column_stack(
        [minima[cell] for (minima, _), cell in zip(axes, cells.T, strict=True)]
    )
    energies = sum(f(x) for f, x in zip(functions, points.T, strict=True))
    weights = np.where(np.eye(len(cells)), energies, np.inf)
    steps = np.abs(cells[:, None] - cells)
    mass, volume = np.ones(len(cells)), np.ones(len(cells))
    for axis, (f, (minima, edges)) in enumerate(zip(functions, axes, strict=True)):
        i, j = np.nonzero((steps.sum(axis=2) == 1) & (steps[..., axis] == 1))
        ridge = edges[np.maximum(cells[i, axis], cells[j, axis])]
        weights[i, j] = energies[i] - f(points[i, axis]) + f(ridge)
        floor = f(minima).min()
        parts = [
            integrate.quad(
                lambda x, f=f, floor=floor: np.exp((floor - f(x)) / temperature), a, b, points=[m]
            )[0]
            for a, b, m in zip(edges, edges[1:], minima, strict=False)
        ]
        mass *= np.array(parts)[cells[:, axis]] / sum(parts)
        volume *= np.diff(edges)[cells[:, axis]] / (high - low)
    return Truth(points, energies, minimax(weights), mass, volume)


def rastrigin(dim):
    return separable([lambda x: x**2 + 2 * (1 - np.cos(np.pi * x))] * dim, -3, 3)


def schwefel(dim):
    return separable([lambda x: 418.9829 - x * np.sin(np.sqrt(np.abs(x)))] * dim, -500, 500)


def rotated_wells(dim):
    """Tilted double wells along rotated axes: the rotation, the tilts, and the map."""
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(dim, dim)))[0]
    tilts = np.linspace(0.05, 0.4, dim) ** 1.1
    truth = separable([lambda y, t=t: (y**2 - 1) ** 2 + t * y for t in tilts], -2, 2)
    return rotation, tilts, Truth(truth.points @ rotation, truth.energies, truth.barriers)


def _listed(points, energies, passes, mass, volume):
    weights = np.where(np.eye(len(energies)), energies, np.inf)
    for i, j, height in passes:
        weights[i, j] = weights[j, i] = height
    return Truth(*map(np.array, (points, energies, minimax(weights), mass, volume)))


# By Newton's method and by quadrature over the basins of gradient flow; mass at T = 20 and T = 1.
MULLER_BROWN = _listed(
    [[-0.558224, 1.441726], [0.623499, 0.028038], [-0.050011, 0.466694]],
    [-146.699517, -108.166724, -80.767818],
    [(0, 2, -40.664844), (1, 2, -72.248940)],
    [0.8055, 0.1293, 0.0652],
    [0.429, 0.219, 0.352],
)
CAMEL = _listed(
    np.kron([[0.089842, -0.712656], [1.703607, -0.796084], [1.607105, 0.568651]], [[1], [-1]]),
    np.repeat([-1.031628, -0.215464, 2.104250], 2),
    [(0, 1, 0), (0, 2, 0.543719), (1, 3, 0.543719), (0, 4, 2.229357), (1, 5, 2.229357)],
    np.repeat([0.3965, 0.0946, 0.0089], 2),
    np.repeat([0.200, 0.175, 0.124], 2),
)

# From 20,000 starts of EM, and from relaxed paths between those minima.
IRIS_ENERGIES = [
    *(203.449163, 204.414400, 205.999779, 206.316117, 206.326119),
    *(209.731927, 209.863193, 209.899207, 209.981269, 211.153195),
]
IRIS_BOUNDS = {
    (0, 1): 204.653,
    (0, 2): 208.174,
    (2, 4): 206.524,
    (2, 3): 206.873,
    (0, 7): 210.120,
    (0, 5): 210.613,
    (0, 6): 211.206,
}


def grid_minima(values):
    """Indices of the points of a grid that are lower than all their neighbours."""
    return np.argwhere(values == ndimage.minimum_filter(values, 3, mode="nearest"))


def grid_barrier(values, a, b):
    """The lowest water level at which two points of a grid are joined."""
    low, high = max(values[*a], values[*b]), values.max()
    for _ in range(40):
        level = (low + high) / 2
        lakes = ndimage.label(values <= level, np.ones((3, 3)))[0]
        low, high = (low, level) if lakes[*a] == lakes[*b] else (level, high)
    return high


def match(truth, points):
    """For each point, the nearest true minimum."""
    return np.argmin(np.linalg.norm(points[:, None] - truth.points, axis=2), axis=1)


def mixture_energy(
    data, weights, means, covariances, labels=None, alpha=2, kappa=0.01, strength=0.5
):
    """The energy of a Gaussian mixture, straight from its definition."""
    count, dim = means.shape
    scale = np.atleast_2d(np.cov(data.T, bias=True)) * count ** (-2 / dim)
    logs = [
        stats.multivariate_normal(m, c).logpdf(data)
        for m, c in zip(means, covariances, strict=True)
    ]
    logs = np.array(logs).T + np.log(weights)
    terms = special.logsumexp(logs, axis=1)
    if labels is not None:
        terms = np.where(labels >= 0, logs[np.arange(len(data)), labels], terms)
    energy = -terms.sum() - (alpha - 1) * np.log(weights).sum()
    for mean, covariance in zip(means - data.mean(axis=0), covariances, strict=True):
        precision = np.linalg.inv(covariance)
        energy += strength / 2 * (np.linalg.slogdet(covariance)[1] + np.trace(scale @ precision))
        energy += kappa / 2 * mean @ precision @ mean
    return energy


def mixture_em(data, weights, means, covariances, iterations):
    """EM with the default prior, for a batch of mixtures. Also returns their last energies."""
    count, dim = means.shape[1:]
    center, scale = (
        data.mean(axis=0),
        np.atleast_2d(np.cov(data.T, bias=True)) * count ** (-2 / dim),
    )
    for _ in range(iterations):
        offsets, precisions = data - means[:, :, None], np.linalg.inv(covariances)
        log_dets, away = np.linalg.slogdet(covariances)[1], (means - center)[:, :, None]
        logs = np.log(weights) - (log_dets + dim * np.log(2 * np.pi)) / 2
        logs = logs[..., None] - np.sum(offsets @ precisions * offsets, axis=-1) / 2
        totals = special.logsumexp(logs, axis=1, keepdims=True)
        prior = log_dets + np.sum((scale + 0.02 * away.mT @ away) * precisions, axis=(2, 3))
        energies = np.sum(prior / 4 - np.log(weights), axis=1) - totals.sum(axis=(1, 2))
        shares = np.exp(logs - totals)
        sizes = shares.sum(axis=2)
        weights = (sizes + 1) / (len(data) + count)
        means = (shares @ data + 0.01 * center) / (sizes[..., None] + 0.01)
        offsets, away = data - means[:, :, None], (means - center)[:, :, None]
        scatter = (offsets * shares[..., None]).mT @ offsets + 0.5 * scale + 0.01 * away.mT @ away
        covariances = scatter / (sizes[..., None, None] + 0.5)
    return weights, means, covariances, energies


def two_gaussians_by_quadrature(data, reach, variances, power=21, draws=8000):
    """For two components on a line: the energy that EM reaches from posterior quadrature nodes."""
    cube = stats.qmc.Sobol(5, seed=0).random_base2(power)
    weights = np.column_stack([cube[:, 0], 1 - cube[:, 0]])
    means = data.mean() + reach * (2 * cube[:, 1:3] - 1)
    spreads = variances[0] * (variances[1] / variances[0]) ** cube[:, 3:]
    prior = (np.log(spreads) + (data.var() / 4 + 0.02 * (means - data.mean()) ** 2) / spreads) / 4
    logs = np.sum(np.log(weights * spreads) - prior, axis=1)
    for z in data:
        density = weights * np.exp(-((z - means) ** 2) / spreads / 2) / np.sqrt(spreads)
        logs += np.log(density.sum(axis=1) + 1e-300)
    nodes = np.searchsorted(np.cumsum(special.softmax(logs)), (np.arange(draws) + 0.5) / draws)
    start = weights[nodes], means[nodes, :, None], spreads[nodes, :, None, None]
    return mixture_em(data[:, None], *start, 300)[3]


def enumerate_bits(energies, temperature=1.0):
    """The map of a function of n bits, given as a table: by loops, one state at a time.

    Returns the states of each minimum, the barriers, and the masses under best-neighbour descent.
    The masses hold only if there are no ties.
    """
    n, order = int(np.log2(len(energies))), np.argsort(energies, kind="stable")
    around = np.arange(len(energies))[:, None] ^ (1 << np.arange(n))
    lowest = energies[around].min(axis=1)
    rows, columns = np.nonzero(np.abs(energies[around] - energies[:, None]) < 1e-9)
    level = sparse.coo_array((rows * 0 + 1, (rows, around[rows, columns])), [len(energies)] * 2)
    plateau = sparse.csgraph.connected_components(level)[1]
    bottom = np.bincount(plateau, lowest < energies - 1e-9)[plateau] == 0
    names = list(dict.fromkeys(plateau[order][bottom[order]]))
    minima = [np.flatnonzero(plateau == name) for name in names]

    barriers = np.where(np.eye(len(minima)), [energies[m[0]] for m in minima], np.inf)
    members, parent, parts = {m[0]: [k] for k, m in enumerate(minima)}, {}, len(minima)

    def root(state):
        while parent[state] != state:
            parent[state] = state = parent[parent[state]]
        return state

    for state in order.tolist():
        parent[state] = state
        for other in around[state].tolist():
            if other in parent and (a := root(state)) != (b := root(other)):
                first, second, parent[a] = members.pop(a, []), members.get(b, []), b
                members[b] = second + first
                if first and second:
                    barriers[np.ix_(first, second)] = barriers[np.ix_(second, first)] = energies[
                        state
                    ]
                    parts -= 1
        if parts == 1:
            break

    best = around[np.arange(len(energies)), energies[around].argmin(axis=1)]
    sink = np.where(lowest < energies - 1e-9, best, np.arange(len(energies)))
    for _ in range(8):
        sink = sink[sink]
    mass = np.bincount(plateau[sink], special.softmax(-energies / temperature), len(energies))
    return minima, barriers, mass[names]


def all_bits(n):
    return (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(np.int8)


def glass(n, seed, ties=False):
    """Couplings of a Sherrington-Kirkpatrick glass, or of a sparse one with values -1 and +1."""
    rng = np.random.default_rng(seed)
    upper = rng.normal(size=(n, n)) / np.sqrt(n)
    if ties:
        upper = np.sign(upper) * (rng.random((n, n)) < 0.3)
    return np.triu(upper, 1) + np.triu(upper, 1).T


def glass_energies(couplings, field=0.0):
    spins = 2.0 * all_bits(len(couplings)) - 1
    return -np.sum(spins * (spins @ couplings / 2 + field), axis=1)
