"""The masses of the three-Gaussian mixture on Iris, by a plain Gibbs sampler in NumPy.

python -m reference.iris [SWEEPS]

It shares no code with jaxelm, and takes its data from scikit-learn. It uses no gradient and no
tempering. Samples are labelled by the energy at which EM ends. Half of the chains start from the
species, and half with an empty component.
"""

import sys

import numpy as np
from sklearn.datasets import load_iris

from reference import oracles

DATA, SPECIES = load_iris(return_X_y=True)
UNITS = DATA.std(axis=0)
Y = (DATA - DATA.mean(axis=0)) / UNITS
PRIOR = 0.5 * np.cov(Y.T, bias=True) / np.sqrt(3)
REACH = np.linalg.norm(Y, axis=1).max()
RADIUS, CEILING = 1.1 * REACH, 1.1 * REACH**2
"""The space's bounds on a mean and on a variance. Its least variance has no weight."""
SQUARES = (Y[:, :, None] * Y[:, None]).reshape(len(Y), -1)
CHAINS, BURN_IN, LABELLED = 256, 0.2, 60_000

MASSES = {
    203.449: (0.0364, 0.0007),
    209.899: (0.0292, 0.0007),
    209.981: (0.0948, 0.0012),
    211.153: (0.0770, 0.0010),
    211.420: (0.0264, 0.0007),
    212.126: (0.5891, 0.0020),
    214.318: (0.0285, 0.0007),
    222.734: (0.0387, 0.0008),
}
"""What the default run prints, in a quarter of an hour, for the masses above 0.02: by the minimum's
energy, with the standard error. Its mean energy is 253.20 +- 0.02."""


def memberships(rng, weights, means, covariances):
    precisions = np.linalg.inv(covariances)
    pulled = np.einsum("ckij,ckj->cki", precisions, means)
    logs = np.log(weights) - (np.linalg.slogdet(covariances)[1] + np.sum(pulled * means, -1)) / 2
    logs = logs[..., None] + pulled @ Y.T - precisions.reshape(-1, 3, 16) @ SQUARES.T / 2
    totals = np.exp(logs - logs.max(axis=1, keepdims=True)).cumsum(axis=1)
    labels = np.sum(totals < rng.random((len(logs), 1, len(Y))) * totals[:, -1:], axis=1)
    return (labels[:, None] == np.arange(3)[:, None]) * 1.0


def new_means(rng, members, means, covariances):
    """From their Gaussian law, if that lands in the ball; and then from the ball itself."""
    count = members.sum(axis=-1, keepdims=True) + 0.01
    centres, root = members @ Y / count, np.linalg.cholesky(covariances)
    drawn = centres + (root @ rng.normal(size=(*means.shape, 1)))[..., 0] / np.sqrt(count)
    means = np.where(np.linalg.norm(drawn, axis=-1, keepdims=True) <= RADIUS, drawn, means)
    ball = rng.normal(size=(*means.shape[:2], 6))
    ball = RADIUS * ball[..., :4] / np.linalg.norm(ball, axis=-1, keepdims=True)
    offsets = np.stack([means - centres, ball - centres], axis=-1)
    old, new = np.moveaxis(np.sum(np.linalg.solve(root, offsets) ** 2, axis=-2), -1, 0)
    taken = rng.exponential(size=old.shape) > count[..., 0] * (new - old) / 2
    return np.where(taken[..., None], ball, means)


def new_covariances(rng, members, means, covariances):
    """Their density is |C|^-(n + 1/2)/2 exp(-tr(S / C) / 2), below the ceiling."""
    count, sums = members.sum(axis=-1), members @ Y
    outer = means[..., None] * means[..., None, :]
    cross = sums[..., None] * means[..., None, :]
    scatter = (members @ SQUARES).reshape(covariances.shape) - cross - cross.mT + PRIOR
    root = np.linalg.cholesky(scatter + (count[..., None, None] + 0.01) * outer)

    # An inverse Wishart draw, with more degrees of freedom where it would have too few.
    exact = count - 4.5
    freedom = np.maximum(exact, 4)
    bartlett = np.tril(rng.normal(size=covariances.shape), -1)
    bartlett += np.sqrt(rng.chisquare(freedom[..., None] - np.arange(4)))[..., None] * np.eye(4)
    half = root @ np.linalg.inv(bartlett).mT
    drawn = half @ half.mT
    growth = np.linalg.slogdet(drawn)[1] - np.linalg.slogdet(covariances)[1]
    taken = rng.exponential(size=count.shape) > (exact - freedom) * growth / 2
    taken &= np.linalg.eigvalsh(drawn)[..., -1] <= CEILING
    covariances = np.where(taken[..., None, None], drawn, covariances)
    small = count < 12
    covariances[small] = along_lines(rng, covariances[small], root[small], count[small])
    return covariances


def along_lines(rng, covariances, root, count):
    """Metropolis steps C + t v v'. Sherman and Morrison's formula gives each one's ratio."""
    precision, room = np.linalg.inv(covariances), np.linalg.inv(CEILING * np.eye(4) - covariances)
    for step in range(8):
        v = rng.normal(size=(len(count), 4, 1))
        v = root @ v if step % 2 else v
        pulled, pushed = precision @ v, room @ v
        a, b = (v.mT @ pulled)[:, 0, 0], (v.mT @ pushed)[:, 0, 0]
        log_factor = 0.8 * rng.normal(size=len(count))
        t = np.expm1(log_factor) / a
        relief = t / (1 + t * a) * np.sum((root.mT @ pulled) ** 2, axis=(1, 2))
        log_ratio = (1 - (count + 0.5) / 2) * log_factor + relief / 2
        t *= (t * b < 1) & (rng.exponential(size=len(count)) > -log_ratio)
        covariances = covariances + t[:, None, None] * v * v.mT
        precision = precision - (t / (1 + t * a))[:, None, None] * pulled * pulled.mT
        room = room + (t / (1 - t * b))[:, None, None] * pushed * pushed.mT
    return covariances


def sample(sweeps, rng):
    """Mixtures in the data's units, by sample and chain."""
    labels = np.where(np.arange(CHAINS)[:, None] % 2, SPECIES, np.minimum(SPECIES, 1))
    members = (labels[:, None] == np.arange(3)[:, None]) * 1.0
    means, covariances = np.zeros((CHAINS, 3, 4)), np.tile(0.1 * np.eye(4), (CHAINS, 3, 1, 1))
    kept, period = [], max(1, int((1 - BURN_IN) * sweeps * CHAINS / LABELLED))
    for sweep in range(sweeps):
        weights = rng.gamma(members.sum(axis=-1) + 2)
        weights /= weights.sum(axis=1, keepdims=True)
        means = new_means(rng, members, means, covariances)
        covariances = new_covariances(rng, members, means, covariances)
        members = memberships(rng, weights, means, covariances)
        if sweep >= BURN_IN * sweeps and sweep % period == 0:
            units = np.outer(UNITS, UNITS)
            kept.append((weights, means * UNITS + DATA.mean(axis=0), covariances * units))
    return kept


def ends(mixture):
    """The energy at which EM comes to rest."""
    energies, rows = np.full(CHAINS, np.inf), np.arange(CHAINS)
    while len(rows):
        *mixture, reached = oracles.mixture_em(DATA, *mixture, 20)
        moving = energies[rows] - reached > 1e-7
        energies[rows] = reached
        rows, mixture = rows[moving], [part[moving] for part in mixture]
    return energies


def main(sweeps):
    samples = sample(sweeps, np.random.default_rng(0))
    start = np.array([oracles.mixture_em(DATA, *mixture, 1)[-1] for mixture in samples])
    print(f"mean energy {start.mean():.3f} +- {start.mean(axis=0).std() / CHAINS**0.5:.3f}")
    found = np.round([ends(mixture) for mixture in samples], 3)
    for energy in np.unique(found):
        shares = np.mean(found == energy, axis=0)
        if shares.mean() > 0.003:
            halves = f"halves {shares[::2].mean():.4f}, {shares[1::2].mean():.4f}"
            print(
                f"{energy:.3f}: {shares.mean():.4f} +- {shares.std() / CHAINS**0.5:.4f}; {halves}"
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 60_000)
