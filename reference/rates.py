"""Passage times and committors by other means: exact arithmetic, and Langevin dynamics."""

from decimal import Decimal, localcontext

import numpy as np

_DIGITS = 400


def by_exact_arithmetic(minima, states, temperature, source, target):
    """The mean first-passage time and all committors of a connected network.

    Rows of `minima` are energy, log product and order; those of `states` add their two ends. It is
    plain Gaussian elimination, with digits enough for any cancellation.
    """
    count = len(minima)
    with localcontext(prec=_DIGITS):

        def weight(energy, log_product, order):
            exponent = -Decimal(energy) / Decimal(temperature) - Decimal(log_product) / 2
            return exponent.exp() / int(order)

        weights = np.array([weight(*row) for row in minima])
        generator = np.full((count, count), Decimal(0))
        for *saddle, a, b in states:
            flow = weight(*saddle) / Decimal(2 * np.pi)
            for start, end in ((int(a), int(b)), (int(b), int(a))):
                generator[start, end] += flow / weights[start]
                generator[start, start] -= flow / weights[start]

        def solved(fixed, values):
            table = np.column_stack([-generator, [Decimal(int(value)) for value in values]])
            table[fixed, :count] = Decimal(0)
            table[fixed, fixed] = Decimal(1)
            for k in range(count):
                table[k] /= table[k, k]
                others = np.arange(count) != k
                table[others] -= np.outer(table[others, k], table[k])
            return table[:, -1]

        arrived = np.isin(np.arange(count), target)
        time = weights[source] @ solved(target, ~arrived)[source] / weights[source].sum()
        return float(time), solved([*source, *target], arrived).astype(float)


def muller_brown_force(x):
    """Written out, for a batch."""
    height = np.array([-200, -100, -170, 15])
    a, b, c = np.array([[-1, -1, -6.5, 0.7], [0, 0, 11, 0.6], [-10, -10, -6.5, 0.7]])
    u, v = x[:, :1] - [1, 0, -0.5, -1], x[:, 1:] - [0, 0.5, 1.5, 1]
    terms = height * np.exp(a * u * u + b * u * v + c * v * v)
    slopes = (terms * (2 * a * u + b * v), terms * (b * u + 2 * c * v))
    return -np.column_stack([slope.sum(axis=1) for slope in slopes])


def langevin_rates(force, minima, radius, temperature, friction, step, steps, walkers, seed=0):
    """Unit masses, by the BAOAB scheme. A walker belongs to the minimum that it was last within
    `radius` of, and as many start at each. Returns the rates, and the counts behind them."""
    rng, count = np.random.default_rng(seed), len(minima)
    state = np.repeat(np.arange(count), walkers)
    x, kept = minima[state].copy(), np.exp(-friction * step)
    speed = np.sqrt(temperature) * rng.normal(size=x.shape)
    hops, time = np.zeros((count, count)), np.zeros(count)
    for k in range(steps):
        speed += step * force(x)
        x += step / 2 * speed
        speed = kept * speed + np.sqrt(temperature * (1 - kept**2)) * rng.normal(size=x.shape)
        x += step / 2 * speed
        inside = np.sum((x[:, None] - minima) ** 2, axis=-1) < radius**2
        reached = np.where(inside.any(axis=1), inside.argmax(axis=1), state)
        if k * step * friction > 5:  # By then the walkers have warmed up.
            np.add.at(hops, (state[reached != state], reached[reached != state]), 1)
            time += step * np.bincount(state, minlength=count)
        state = reached
    return hops / time[:, None], hops
