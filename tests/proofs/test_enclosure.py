"""Bounds on energies as users write them, against JAX's own values and derivatives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import special, stats

from jaxelm.proofs import Bounds, Domain, Energy, Unsupported, floor_outside

RNG = np.random.default_rng(0)
A, DATA = RNG.normal(size=(4, 3)), RNG.normal(size=5)


def steps(x):
    def step(state, row):
        return state + 0.1 * jnp.sin(state[::-1] * row), state @ x

    last, seen = jax.lax.scan(step, x, A, reverse=True)
    return last.sum() + seen @ DATA[:4] + jax.lax.fori_loop(0, 3, lambda k, y: y * x[k], 1.0)


def by_hand(x):
    terms = A @ x - x @ x
    return terms.max() + jnp.log(jnp.sum(jnp.exp(terms - terms.max())))


SMOOTH = {
    "arithmetic": lambda x: (x[0] - x[1] / x[2]) * x.prod() + jnp.sum(x**-3) + jnp.var(x),
    "powers": lambda x: (
        x[0] ** x[1] + 2 ** x[2] + jnp.sum(x ** np.array([0.1, 2, -1.5]) + jnp.sqrt(x))
    ),
    "logarithms": lambda x: jnp.sum(jnp.log1p(x) * jnp.expm1(x) + jnp.log10(x) + jnp.exp2(x)),
    "circular": lambda x: jnp.sum(
        jnp.tan(x) + jnp.arcsin(x) * jnp.arccos(x / 2) + jnp.arctan(A @ x)[:3]
    ),
    "hyperbolic": lambda x: jnp.sum(
        jnp.tanh(x) * jnp.sinh(x)
        + jnp.cosh(x) * jnp.arcsinh(x)
        + jnp.arccosh(x + 1) * jnp.arctanh(x)
    ),
    "special": lambda x: jnp.sum(
        special.erf(x) * special.erfc(x[::-1]) + special.gammaln(x * x[0])
    ),
    "logistic": lambda x: (
        jnp.sum(jax.nn.sigmoid(A @ x) * jax.nn.softplus(A @ x)) + jnp.logaddexp(*x[:2])
    ),
    "logsumexp": lambda x: jax.nn.logsumexp(-((DATA[:, None] - x) ** 2), axis=1).sum(),
    "weighted": lambda x: jax.nn.logsumexp(A @ x, b=np.arange(1.0, 5)),
    "softmax": lambda x: jax.nn.softmax(x) @ jax.nn.log_softmax(x * x[::-1]),
    "by hand": by_hand,
    "matrices": lambda x: jnp.sum(jnp.cos(A @ jnp.outer(x, x) @ A.T)) + x @ A[:3] @ (0.3 * x),
    "batched": lambda x: jnp.einsum("ij,ik,j->", jnp.outer(DATA[:4], x), A, jnp.sin(x)),
    "indexing": lambda x: (
        jnp.roll(x, 1) @ x[np.array([2, 2, 0])]
        + jnp.sum(jnp.diff(jnp.pad(x.at[1].set(x[0] ** 2), 1)) ** 2)
        + jnp.cumsum(jnp.stack([x, x**2]), axis=0).ravel() @ jnp.tile(x, 2)
    ),
    "scan": steps,
    "oddities": lambda x: (
        jnp.sum(x[3:] ** 2)
        + jnp.prod(x[:0] * 2)
        + x @ jax.random.normal(jax.random.key(0), (3,))
        + jnp.abs(np.array([3 + 4j, 1j]))[0] * jnp.concatenate([x[:0], jnp.sin(x)]).sum()
        + jax.checkpoint(jnp.exp)(x[0])
    ),
    "a long sum": lambda x: jnp.log(
        jax.lax.fori_loop(0, 30, lambda k, y: y + y * jnp.exp(-x[0]), jnp.exp(x[1]))
    ),
    "densities": lambda x: (
        -jnp.sum(
            stats.norm.logpdf(DATA, x[0], x[1])
            + stats.t.logpdf(DATA, 3, x[2])
            + stats.gamma.logpdf(x[1], 2 + x[2])
        )
    ),
    "untaken": lambda x: jnp.sum(
        jnp.where(x > 0, x**3, jnp.log(jnp.where(x > 0, 1, -x))) + jnp.abs(x)
    ),
}
SWITCHING = {
    "kinks": lambda x: (
        jnp.abs(x[0] - x[1]) * jnp.maximum(x[2], 0.5) + (x**2).min() + jnp.clip(x[1], 0.4, 0.6)
    ),
    "jumps": lambda x: (
        jnp.where((x[0] > 0.5) & ~(x[1] <= x[2]), x @ x, x[0])
        + jnp.floor(3 * x[1]) * x[2]
        + jax.lax.cond(x[2] < 0.4, jnp.sin, jnp.cos, x[0])
    ),
}


def read(function, dim=3):
    with jax.enable_x64(True):
        return Energy(jax.make_jaxpr(function)(np.zeros(dim)))


@pytest.mark.parametrize("name", [*SMOOTH, *SWITCHING])
def test_bounds_hold_the_energy_and_its_derivatives_and_close_in_on_them(name):
    function, rng = (SMOOTH | SWITCHING)[name], np.random.default_rng(1)
    x = rng.uniform(0.2, 0.8, (200, 3))
    with jax.enable_x64(True):
        orders = (function, jax.grad(function), jax.hessian(function))
        true = jax.jit(jax.vmap(lambda x: [f(x) for f in orders]))(x)
    reach = rng.random((2, *x.shape)) * 10 ** rng.uniform(-6, -1, (len(x), 1))
    energy = read(function)
    wide, thin = energy.over(Bounds(x - reach[0], x + reach[1]), 2), energy.over(Bounds(x, x), 2)
    for value, (low, high), point in zip(map(np.asarray, true), wide, thin, strict=True):
        slack = 1e-12 * (1 + np.abs(value))
        assert not np.any((value < low - slack) | (value > high + slack))
        np.testing.assert_allclose(point, [value] * 2, 1e-9, 1e-9)
    assert np.isfinite(wide[2]).all() == (name in SMOOTH)


def test_a_kink_has_a_gradient_and_a_jump_has_none():
    box = Bounds(np.array([[-1.0, 1]]), np.array([[1.0, 2]]))
    _, gradient, hessian = read(lambda x: jnp.abs(x[0]) + x[1], 2).over(box, 2)
    np.testing.assert_allclose(gradient, [[[-1, 1]], [[1, 1]]])
    assert np.isnan(hessian.low).any()
    for jump in (
        lambda x: x[1] + (x[0] > 0),
        lambda x: jnp.sign(x[0]) * x[1],
        lambda x: jnp.ceil(x[0]),
    ):
        assert np.isnan(read(jump, 2).over(box, 1)[1].low).any()


def test_a_maximum_that_does_not_cancel_keeps_its_kink():
    def energy(x):
        top = jax.lax.stop_gradient(x.max())
        return jnp.log(jnp.exp(x - top).sum()) + 0.5 * top

    x = np.array([[0.3, 0.9]])
    np.testing.assert_allclose(
        read(energy, 2).over(Bounds(x, x), 0)[0], np.log1p(np.exp(-0.6)) + 0.45
    )
    assert np.isnan(read(energy, 2).over(Bounds(x - 1, x + 1), 2)[2].low).any()


def test_a_custom_derivative_is_not_believed():
    @jax.custom_jvp
    def square(x):
        return x * x

    square.defjvp(lambda primals, tangents: (square(*primals), 0 * tangents[0]))
    x = np.array([[3.0]])
    np.testing.assert_allclose(read(lambda x: square(x[0]), 1).over(Bounds(x, x), 1)[1], 6)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: jnp.sort(x)[0], "'sort'"),
        (lambda x: jnp.abs(jnp.fft.fft(x)).sum(), "operation"),
        (lambda x: jnp.real(jnp.exp(1j * x) @ np.array([1j, 2, 3])), "operation"),
        (lambda x: x.astype(jnp.bfloat16).sum().astype(float), "operation"),
        (lambda x: jax.random.normal(jax.random.key(x[0].astype(int))), "operation"),
        (lambda x: jax.pure_callback(np.sum, jax.ShapeDtypeStruct((), float), x), "callback"),
        (lambda x: jnp.linalg.cholesky(jnp.diag(x)).sum(), "'cholesky'"),
        (lambda x: jnp.asarray(DATA)[x[0].astype(int)], "operation"),
        (lambda x: jax.lax.while_loop(lambda y: y < 9, jnp.exp, x[0]), "'while'"),
        (lambda x: jax.lax.fori_loop(0, 10**4, lambda _, y: jnp.sin(y), x[0]), "5,000 operations"),
    ],
)
def test_what_has_no_rule_is_named(function, name):
    with pytest.raises(Unsupported, match=name):
        read(function)


def test_the_floor_outside_a_box():
    domain, sides = (
        Domain(np.array([-3.0, 0]), np.array([4.0, 2]), np.zeros(2, bool)),
        np.ones((2, 2), bool),
    )
    sides[0, 1] = False
    bowl = read(lambda x: (x[0] ** 2 - 1) ** 2 + (x[1] + 1) ** 2 + jnp.sin(x[0] * x[1]), 2)
    assert 7.9 < floor_outside(bowl, domain, sides, 100) < 8.3  # It is 8.2 or so, at (-0.97, 2).
    tilted = read(lambda x: jnp.sum((x**2 - 1) ** 2 + x), 2)
    assert floor_outside(tilted, domain, sides, 100) == pytest.approx(11 - 1.056, abs=0.05)
    assert floor_outside(read(lambda x: x @ x - x[0] ** 4 / 1e6, 2), domain, sides, 0) == -np.inf
