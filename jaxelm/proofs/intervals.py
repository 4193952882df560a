"""Arithmetic on intervals, rounded outwards.

An interval's first axis holds minus its lower bound and then its upper bound, so that both round
up. Where the result may be undefined, both are NaN. The last two axes are entries and boxes.
"""

import numpy as np

EPSILON = 2.0**-52
TINY, LARGEST = 1e-290, 1e308
"""What underflow may lose, and the bound that stands for whatever has overflowed."""


def between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """With these very bounds."""
    return np.maximum(np.stack([-low, high]), -LARGEST)


def outward(a: np.ndarray, error: float = EPSILON, tiny: np.ndarray | float = TINY) -> np.ndarray:
    """Widen fresh bounds in place, by a relative error and an absolute one."""
    np.maximum(a, -LARGEST, out=a)
    margin = np.abs(a)
    margin *= error
    margin += tiny
    a += margin
    return a


def undefined(a: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Mark some entries in place."""
    np.copyto(a, np.nan, where=where)
    return a


def add(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A sum does not underflow, so a bound of 0 stays."""
    return outward(a + b, tiny=0.0)


def negative(a: np.ndarray) -> np.ndarray:
    """Exact."""
    return a[::-1]


def multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Zero times an infinite bound is left out, since the other products cover it."""
    like, unlike = a * b, -a * b[::-1]
    result = np.empty(like.shape)
    least, most = np.fmin(like, unlike), np.fmax(like, unlike, out=like)
    np.negative(np.fmin(least[0], least[1]), out=result[0])
    np.fmax(most[0], most[1], out=result[1])
    return outward(result)


def scale(a: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """By a column of finite numbers that are not 0. A bound of 0 stays."""
    if factors.min() < 0:
        a = a[::-1] if factors.max() < 0 else np.where(factors < 0, a[::-1], a)
    return outward(a * np.abs(factors), tiny=TINY * (a != 0))


def absolute(a: np.ndarray) -> np.ndarray:
    """Exact."""
    return np.stack([np.minimum(np.minimum(*a), 0), np.maximum(*a)])


def power(a: np.ndarray, exponent: int) -> np.ndarray:
    """To a whole exponent from 2 up."""
    base = a if exponent % 2 else absolute(a)
    size, result, left = np.abs(base), base, exponent - 1
    while left:
        result = result * size if left % 2 else result
        size, left = size * size if left > 1 else size, left // 2
    result = outward(result, exponent * EPSILON)
    return result if exponent % 2 else not_negative(result)


def not_negative(a: np.ndarray) -> np.ndarray:
    """In place, for a result that is known to be so."""
    np.minimum(a[0], 0, out=a[0])
    return a


def reciprocal(a: np.ndarray) -> np.ndarray:
    """It is undefined across 0, and infinite at a bound of 0."""
    result = outward(-1 / np.where(a == 0, -0.0, a)[::-1])
    return undefined(result, (a[0] > 0) & (a[1] > 0) | (a[0] == 0) & (a[1] == 0))


def total(a: np.ndarray, terms: int) -> np.ndarray:
    """The sums of consecutive runs of so many entries."""
    parts = a.reshape(2, -1, terms, a.shape[-1])
    sums = np.maximum(parts, -LARGEST / terms).sum(axis=2)
    return sums + np.abs(parts).sum(axis=2) * (terms * EPSILON)


def linear(a: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The product of a finite matrix with the entries."""
    up, down = np.maximum(matrix, 0), np.maximum(-matrix, 0)
    wild = ~(np.abs(a) < np.sqrt(LARGEST))
    tame = np.where(wild, np.where(a < 0, -np.sqrt(LARGEST), 0), a) if wild.any() else a
    margin = np.abs(tame) * ((matrix.shape[1] + 3) * EPSILON)
    raised = tame + margin
    result = up @ raised + down @ raised[::-1] + TINY
    if wild.any():
        endless = wild & ~(a < 0)
        result[up @ endless + down @ endless[::-1] > 0] = np.inf
        undefined(result, (up + down) @ np.isnan(a[0]) > 0)
    return result


def maximum(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Exact."""
    return np.stack([np.minimum(a[0], b[0]), np.maximum(a[1], b[1])])


# A truth value is [0, 0] or [1, 1], or else [0, 1] where it is undecided.


def above(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Whether the first is the greater. A tie is undecided, however it would be read."""
    return between(1.0 * (-a[0] > b[1]), 1.0 * ~(a[1] < -b[0]))


def finite(a: np.ndarray) -> np.ndarray:
    """It is never decided that an entry is not."""
    return between(1.0 * np.isfinite(a).all(axis=0), np.ones(a.shape[1:]))


def opposite(truth: np.ndarray) -> np.ndarray:
    """Logical negation."""
    return between(1 - truth[1], 1 + truth[0])


def select(truth: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The first where true, the second where false, and else whatever lies between them."""
    return np.where(truth[0] < 0, a, np.where(truth[1] > 0, np.maximum(a, b), b))


def branch(truth: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """As `select`, but undefined where that is undecided. It serves for derivatives at a jump."""
    return np.where(truth[0] < 0, a, np.where(truth[1] > 0, np.nan, b))


def blend(weight: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`weight * a + (1 - weight) * b`, for weights from 0 to 1. It is extreme at their bounds."""
    weights, highest = np.abs(weight)[:, None], np.maximum(a, b)
    terms = (weights * a, (1 - weights) * b)
    mixed = terms[0] + terms[1] + (np.abs(terms[0]) + np.abs(terms[1])) * (3 * EPSILON) + TINY
    return undefined(np.fmin(mixed.max(axis=0), highest), np.isnan(highest[0] + weight[0]))


def floor(a: np.ndarray) -> np.ndarray:
    """Exact."""
    return np.stack([np.ceil(a[0]), np.floor(a[1])])


def level(a: np.ndarray) -> np.ndarray:
    """The derivative of `floor`: 0, but undefined wherever a whole number is within reach."""
    return undefined(np.zeros(a.shape), ~(np.floor(a[1]) < -a[0]))
