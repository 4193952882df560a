"""Every rule holds the true value, by arithmetic with 400 bits, at every point of its intervals."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxelm.proofs import functions, intervals

EDGES = [
    0.0,
    1.0,
    2.0,
    0.5,
    np.pi / 2,
    np.pi,
    1.4616321449683623,
    709.8,
    745.2,
    1e-300,
    1e300,
    5e-324,
]
EDGES += [np.nextafter(1, 0), np.nextafter(1, 2), 1e22, 1e-160, 1e155, np.inf]
NUMBERS = st.one_of(
    st.sampled_from([*EDGES, *np.negative(EDGES)]), st.floats(-40, 40), st.floats(allow_nan=False)
)
PAIRS = (
    st.one_of(
        st.tuples(NUMBERS, NUMBERS),
        NUMBERS.map(lambda x: (x, x)),
        NUMBERS.map(lambda x: (x, x * 1.001)),
    )
    .map(sorted)
    .filter(lambda pair: pair[0] < np.inf and pair[1] > -np.inf)
)
UNKNOWN = np.full((2, 1, 1), np.nan)


def tame(function, limit=1e4):
    """Beyond the limit, mpmath would take very long. No float tells those values apart."""
    return lambda x: function(max(min(x, limit), -limit))


def positive(function):
    return lambda x: function(x) if x > 0 else None


PLAIN = ("log", "log1p", "sin", "cos", "tan", "asin", "acos", "atan", "asinh", "acosh", "atanh")
STEEP = ("exp", "expm1", "sinh", "cosh", "tanh", "erf", "erfc")
TRUE = {
    **{name: getattr(mp, name) for name in PLAIN},
    **{name: tame(getattr(mp, name)) for name in STEEP},
    "logistic": tame(lambda x: 1 / (1 + mp.exp(-x))),
    "sech2": tame(lambda x: mp.sech(x) ** 2),
    "lgamma": positive(mp.loggamma),
    "digamma": positive(mp.digamma),
    "trigamma": positive(lambda x: mp.psi(1, x)),
}
UNARY = {name: (rule, TRUE[name]) for name, rule in functions.FUNCTIONS.items()} | {
    "negative": (intervals.negative, lambda x: -x),
    "absolute": (intervals.absolute, abs),
    "reciprocal": (intervals.reciprocal, lambda x: 1 / x if x else None),
    "floor": (intervals.floor, mp.floor),
    **{f"^{n}": (lambda a, n=n: intervals.power(a, n), lambda x, n=n: x**n) for n in (2, 3, 7, 12)},
    **{
        f"^{p}": (lambda a, p=p: functions.real_power(a, p), lambda x, p=p: x**p if x else None)
        for p in (0.5, -0.5, 0.1, 2.75)
    },
    **{
        f"*{c}": (lambda a, c=c: intervals.scale(a, np.array([[c]])), lambda x, c=c: c * x)
        for c in (0.1, -3e-200, 7e200)
    },
}
BINARY = {
    "add": (intervals.add, lambda x, y: x + y),
    "multiply": (intervals.multiply, lambda x, y: x * y),
    "maximum": (intervals.maximum, max),
    "above": (intervals.above, lambda x, y: int(x > y)),
    "at least": (intervals.above, lambda x, y: int(x >= y)),
    "log_add_exp": (
        functions.log_add_exp,
        lambda x, y: max(x, y) + mp.log1p(tame(mp.exp)(-abs(x - y))),
    ),
    "total": (lambda *both: intervals.total(np.hstack(both), 2), lambda x, y: x + y),
    "linear": (
        lambda *both: intervals.linear(np.hstack(both), np.array([[0.1, -3.7]])),
        lambda x, y: 0.1 * x - 3.7 * y,
    ),
    "blend": (
        lambda a, b: intervals.blend(made((0.1, 0.7)), a, b),
        lambda x, y: [w * x + (1 - mp.mpf(w)) * y for w in (0.1, 0.4, 0.7)],
    ),
    "select": (lambda a, b: intervals.select(made((0, 1)), a, b), lambda x, y: [x, y]),
}


def made(pair):
    return intervals.between(*np.reshape(pair, (2, 1, 1)).astype(float))


def points(pair):
    """The finite ends, and any of the places within at which some function turns or breaks."""
    low, high = map(mp.mpf, np.clip(pair, -1.7e308, 1.7e308))
    with mp.workprec(400):
        turns = [mp.pi / 2 * (mp.ceil(2 * low / mp.pi) + k) for k in range(4)]
        inner = [*turns, 0, 1, -1, 1.4616321449683623, (low + high) / 2]
        return [mp.mpf(x) for x in (low, high, *inner) if low <= x <= high]


def check(rule, true, *pairs):
    with np.errstate(all="ignore"):
        minus_low, high = rule(*map(made, pairs)).ravel()
    assert np.isnan(minus_low) == np.isnan(high)
    if np.isnan(high):
        return
    with mp.workprec(400):
        for place in itertools.product(*map(points, pairs)):
            values = true(*place)
            if values is None:  # A pole, or beyond the domain. Only the edge of an interval may be.
                assert place[0] == 0
                continue
            for value in values if isinstance(values, list) else [values]:
                assert mp.im(value) == 0
                assert -minus_low <= mp.re(value) <= high


@pytest.mark.parametrize("name", UNARY)
@given(PAIRS)
def test_a_function_holds_its_values(name, pair):
    check(*UNARY[name], pair)


@pytest.mark.parametrize("name", BINARY)
@given(PAIRS, PAIRS)
def test_an_operation_holds_its_values(name, first, second):
    check(*BINARY[name], first, second)


@pytest.mark.parametrize("name", UNARY)
def test_a_function_is_tight_at_a_point_and_keeps_what_is_undefined(name):
    rule, true = UNARY[name]
    x = 1.3 if name == "acosh" else 0.6
    with np.errstate(all="ignore"):
        assert np.isnan(rule(UNKNOWN.copy())).all()
        np.testing.assert_allclose(rule(made((x, x))).ravel() * [-1, 1], float(true(x)), 1e-10)


@pytest.mark.parametrize("name", BINARY)
def test_an_operation_keeps_what_is_undefined(name):
    with np.errstate(all="ignore"):
        results = [
            BINARY[name][0](*pair) for pair in itertools.permutations([UNKNOWN, made((0, 0))])
        ]
    expected = made((0, 1)) if BINARY[name][0] is intervals.above else UNKNOWN
    np.testing.assert_array_equal(results, [expected] * 2)


def test_a_switch_hides_the_branch_that_is_not_taken_and_has_no_derivative_where_undecided():
    one, no, yes, maybe = made((1, 1)), made((0, 0)), made((1, 1)), made((0, 1))
    for rule in (intervals.select, intervals.branch):
        np.testing.assert_array_equal([rule(yes, one, UNKNOWN), rule(no, UNKNOWN, one)], [one] * 2)
    assert np.isnan(intervals.branch(maybe, one, one)).all()
    truths = [intervals.opposite(truth) for truth in (no, yes, maybe)]
    np.testing.assert_array_equal(truths, [yes, no, maybe])
    finite = [intervals.finite(a) for a in (one, made((1, np.inf)), UNKNOWN)]
    np.testing.assert_array_equal(finite, [yes, maybe, maybe])
    levels = [intervals.level(made(pair))[1, 0, 0] for pair in [(0.2, 0.9), (0.2, 1), (1, 1.5)]]
    np.testing.assert_array_equal(levels, [0, np.nan, np.nan])
