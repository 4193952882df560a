"""What is mapped is the user's function as it is now. The oracle is their own plain call of it."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jax.experimental.ode import odeint

import jaxelm
from jaxelm import models, spaces
from reference import cases

SQUARE = spaces.Box([-3, -3], [3, 3])
POINTS = np.array([[0.25, 0.75], [-1.5, 0.5], [2.0, -0.125]])


def plainly(energy, points=POINTS, *data):
    return np.array([energy(jnp.array(point), *data) for point in points], float)


def assert_same_function(energy):
    found = jaxelm.evaluate(jaxelm.Problem(energy, SQUARE), POINTS)
    np.testing.assert_allclose(found, plainly(energy), rtol=2e-5)


def assert_same_curvature(energy):
    found = jaxelm.normal_modes(jaxelm.Problem(energy, SQUARE), POINTS[:1]).curvatures[0]
    hessian = jax.jit(jax.jacrev(jax.grad(energy)))(jnp.array(POINTS[0]))
    np.testing.assert_allclose(found, np.linalg.eigvalsh(hessian), rtol=1e-3, atol=1e-4)


class Settings:
    centre = 1.0


@pytest.mark.parametrize(
    ("held", "read", "edit"),
    [
        ({"centre": 1.0}, lambda held: held["centre"], lambda held: held.update(centre=2.0)),
        (Settings(), lambda held: held.centre, lambda held: setattr(held, "centre", 2.0)),
        (np.ones(2), lambda held: held, lambda held: held.fill(2)),
        ([np.negative], lambda held: held[-1](-1.0), lambda held: held.append(lambda _: 2.0)),
    ],
)
def test_every_call_sees_what_was_edited_before_it(held, read, edit):
    problem = jaxelm.Problem(lambda x: jnp.sum((x - read(held)) ** 2), SQUARE)
    assert jaxelm.evaluate(problem, [[0, 0]]) == 2
    edit(held)
    assert jaxelm.evaluate(problem, [[0, 0]]) == 8
    np.testing.assert_allclose(jaxelm.descend(problem, [[0, 0]]), 2)


def with_rule(centre):
    square = jax.custom_jvp(lambda x: jnp.sum((x - centre) ** 2))
    square.defjvps(lambda change, _, x: 2 * (x - centre) @ change)
    return square


@pytest.mark.parametrize(
    "make",
    [
        lambda centre: lambda x: jnp.sum((x - centre) ** 2),
        lambda centre: lambda x: jax.lax.map(lambda _: jnp.sum((x - centre) ** 2), x)[0],
        lambda centre: lambda x: jax.jit(lambda x: jnp.sum((x - centre) ** 2))(x),
        lambda centre: lambda x: with_rule(centre)(x),
    ],
)
def test_an_array_that_is_edited_in_place_poisons_no_stored_code(make):
    centre = np.ones(2)
    jaxelm.evaluate(jaxelm.Problem(make(centre), SQUARE), [[0, 0]])
    assert make(centre)(jnp.zeros(2)) == 2
    centre[:] = [-2, 0.5]
    np.testing.assert_allclose(
        jaxelm.descend(jaxelm.Problem(make(centre), SQUARE), [[0, 0]]), [centre]
    )
    np.testing.assert_allclose(
        jaxelm.descend(jaxelm.Problem(make(np.ones(2)), SQUARE), [[0, 0]]), 1
    )


@pytest.mark.parametrize("space", [spaces.Bits(4), spaces.Categorical(3, shape=4)])
@pytest.mark.parametrize("method", ["sequential", "broadcast_all"])
def test_a_callback_is_looked_up_anew(space, method):
    host = {}

    def energy(x):
        return jax.pure_callback(host["function"], jnp.float32(0), x, vmap_method=method)

    problem = jaxelm.Problem(energy, space)
    for factor in (1, 2):
        host["function"] = lambda x, factor=factor: np.float32(factor * np.sum(x, axis=-1))
        assert jaxelm.evaluate(problem, [[1, 0, 1, 1]]) == 3 * factor


def test_a_callback_with_a_rule_maps_in_32_bit_mode():
    def outside(function, like, x):
        return jax.pure_callback(function, like, x, vmap_method="sequential")

    @jax.custom_jvp
    def energy(x):
        return outside(lambda x: np.sum((np.asarray(x) - 0.5) ** 2), x[0], x)

    energy.defjvps(lambda change, _, x: outside(lambda x: 2 * (np.asarray(x) - 0.5), x, x) @ change)
    found = jaxelm.descend(jaxelm.Problem(energy, SQUARE), [[2, -1]])
    np.testing.assert_allclose(found, 0.5, atol=1e-3)


KEY = jax.random.key(0)


@pytest.mark.parametrize(
    "energy",
    [
        lambda x: x @ jax.random.normal(KEY, (2, 2)) @ x,
        lambda x: x @ x + 1e-3 * jax.random.uniform(jax.random.PRNGKey(3)),
        lambda x: jnp.sum(x * jax.random.randint(KEY, (2,), 0, 1000)) + 0.5,
        lambda x: jnp.sum(jax.random.bernoulli(KEY, 0.5, (50, 2)) * x**2),
        lambda x: jnp.sum(jax.random.gamma(KEY, 2.0, (2,)) * x**2),
        lambda x: jnp.sum(x**2 * ((jnp.arange(5, 7) * 1103515245 + 12345) % 1000)),
    ],
)
def test_fixed_keys_and_hashes_give_the_users_numbers(energy):
    assert_same_function(energy)


def test_the_exact_map_of_couplings_from_a_fixed_key():
    def energy(s):
        return s @ jax.random.normal(jax.random.key(0), (8, 8)) @ s

    with jax.default_matmul_precision("highest"):  # A GPU would take TF32.
        lowest = jax.vmap(energy)(jnp.array(list(itertools.product([-1, 1], repeat=8)))).min()
    found = jaxelm.exact(jaxelm.Problem(energy, spaces.Spins(8)))
    assert found.energies[0] == pytest.approx(float(lowest), abs=1e-4)


def test_a_key_in_64_bit_mode_gives_that_modes_numbers():
    with jax.enable_x64(True):
        assert_same_function(lambda x: x @ jax.random.normal(KEY, (2, 2)) @ x)


@pytest.mark.parametrize("jitted", ["before", "itself", "as the body of a loop"])
def test_jit_and_the_package_leave_each_other_whole(jitted):
    centre = np.array([0.1, 0.2]) + len(jitted)

    def body(_, carry):
        return carry[0], jnp.sum((carry[0] - centre) ** 2)

    def plain(x):
        return jnp.sum((x - centre) ** 2)

    looped = jitted.startswith("as")
    energy = (lambda x: jax.lax.fori_loop(0, 1, body, (x, x[0]))[1]) if looped else plain
    energy = jax.jit(plain) if jitted == "itself" else energy
    slope, true = jax.jit(jax.grad(energy)), np.sum((POINTS - centre) ** 2, axis=1)
    if jitted == "before":
        slope(jnp.ones(2))
    for _ in range(2):
        found = jaxelm.evaluate(jaxelm.Problem(energy, SQUARE), POINTS)
        np.testing.assert_allclose(found, true, rtol=1e-14)
        np.testing.assert_allclose(slope(jnp.zeros(2)), -2 * centre, rtol=1e-6)


def test_a_jitted_part_is_mapped_as_the_user_still_runs_it():
    scale = [1.0]
    energy = jax.jit(lambda x: scale[0] * x @ x)
    plainly(energy)
    scale[0] = 3.0
    assert_same_function(energy)


START, TIMES, KERNEL = jnp.array([1.0, 0.0]), jnp.linspace(0, 1, 5), jnp.array([[[0.5, -1.0]]])


@pytest.mark.parametrize(
    "energy",
    [
        lambda x: jnp.sum(odeint(lambda y, t, x: -x * y, START, TIMES, x) ** 2),
        lambda x: jax.lax.scan(lambda y, t: (jnp.tanh(y + t * x), None), START, TIMES)[0].sum(),
        lambda x: jax.lax.cond(x[0] > 0, lambda: jax.nn.softplus(x @ x), lambda: START[0]),
        lambda x: jnp.sum(jax.lax.conv(jnp.sin(x)[None, None], KERNEL, (1,), "SAME") ** 2),
        lambda x: jax.lax.mul(jnp.linalg.solve(jnp.outer(x, x) + jnp.eye(2), x), START).sum(),
    ],
)
def test_whatever_runs_with_float32_constants_maps(energy):
    assert_same_function(energy)
    assert_same_curvature(energy)


@pytest.mark.parametrize("narrow", [jnp.float32, jnp.bfloat16, jnp.float16, jnp.complex64])
def test_a_narrow_term_is_computed_in_64_bits(narrow):
    def energy(x):
        return 1000 + jnp.sum(2 * (1 - jnp.cos(jnp.pi * x.astype(narrow)))).real + x @ x

    shifts = np.array([[0, 0], [1e-9, 0]])
    found = np.diff(jaxelm.evaluate(jaxelm.Problem(energy, SQUARE), 0.5 + shifts)) / 1e-9
    assert found == pytest.approx(2 * np.pi + 1, rel=2e-3)


def test_a_float32_term_leaves_nine_smooth_minima():
    def energy(x):
        return 1000 + jnp.sum(2 * (1 - jnp.cos(jnp.pi * x.astype(jnp.float32)))) + x @ x

    found = cases.explore(jaxelm.Problem(energy, SQUARE), max_steps=20_000)
    assert (len(found), found.converged) == (9, True)


def test_constants_keep_the_digits_that_float32_would_lose():
    times = 1.7e9 + np.arange(10.0)
    problem = jaxelm.Problem(lambda x: jnp.sum((jnp.asarray(times) - 1.7e9 - x[0]) ** 2), SQUARE)
    assert jaxelm.evaluate(problem, [[0, 0]]) == 285


@pytest.mark.parametrize(
    "trap",
    [
        lambda x: jnp.where(x @ x > 25, jnp.sqrt(x @ x - 25), 0),
        lambda x: jnp.where(x[0] > 5, (x[0] - 5) ** 1.5, 0),
        lambda x: jnp.linalg.norm(jnp.maximum(x - 4, 0) * x),
        lambda x: jnp.where(x[0] > 4, jnp.arccos(4 / x[0] + 9), 0),
    ],
)
def test_a_nan_gradient_is_named_with_its_point(trap):
    problem = jaxelm.Problem(lambda x: (x[0] ** 2 - 1) ** 2 + x[1] ** 2 + trap(x), SQUARE)
    with pytest.raises(ValueError, match=r"gradient is NaN at the point \[ ?-?\d"):
        cases.explore(problem)


def test_a_nan_gradient_on_high_ground_is_named_in_the_report():
    problem = jaxelm.Problem(lambda x: x @ x + jnp.where(x[0] > 4, jnp.sqrt(2.5 - x[0]), 0), SQUARE)
    found = cases.explore(problem, max_steps=2000)
    assert found.energies == pytest.approx([0], abs=1e-9)
    assert "gradient is NaN at the point" in str(found.report)


@pytest.mark.parametrize("by_keyword", [False, True])
def test_a_models_dict_keeps_its_order(by_keyword):
    def model(columns, y):
        b = numpyro.sample("b", dist.Normal(0, 5).expand([2]))
        numpyro.sample("y", dist.Normal(b @ jnp.stack(list(columns.values())), 0.1), obs=y)

    weight, age = np.random.default_rng(0).normal(size=(2, 20))
    given = {"columns": {"weight": weight, "age": age}, "y": 2 * weight}
    arguments, keywords = ((), given) if by_keyword else (given.values(), {})
    problem = models.from_numpyro(model, *arguments, **keywords)
    assert jaxelm.evaluate(problem, {"b": 2 * np.eye(2)}).argmin() == 0


@pytest.mark.parametrize("term", [lambda: 0, lambda: 0 * jax.random.normal(KEY)])
def test_data_and_pytrees_keep_the_order_of_their_dicts(term):
    def first(tree):
        return next(iter(tree.values()))

    data = [{"z": {"y": 3.0, "a": 5.0}, "b": {"c": 7.0}}]
    problem = jaxelm.Problem(lambda x, data: x[0] * first(first(data[0])) + term(), SQUARE, data)
    assert jaxelm.evaluate(problem, [[1, 0]]) == 3
    layers = {"input": np.ones(1), "hidden": np.ones(1)}
    problem = jaxelm.Problem(lambda layers: first(layers)[0] + term(), spaces.like(layers))
    assert jaxelm.evaluate(problem, {"input": np.array([[2.0]]), "hidden": np.array([[9.0]])}) == 2


@pytest.mark.parametrize(("how", "size"), [("layer", 4), ("kernel", 4), ("thrice", 4), ("not", 8)])
def test_shared_parameters_stay_tied(how, size):
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)  # It fails with some jax.

    def layer():
        return nnx.Linear(2, 2, use_bias=False, rngs=nnx.Rngs(0))

    class Model(nnx.Module):
        def __init__(self, how):
            self.first, self.second = layer(), layer()
            if how in ("layer", "thrice"):
                self.second = self.first
            if how == "kernel":
                self.second.kernel = self.first.kernel
            if how == "thrice":
                self.third = self.first

    space = spaces.like(Model(how))
    drawn = space.sample(KEY)
    assert sum(map(np.prod, space.shape.values())) == size
    assert np.array_equal(drawn.first.kernel[...], drawn.second.kernel[...]) == (size == 4)


def test_an_array_that_a_plain_pytree_holds_twice_is_two_parameters():
    zeros = jnp.zeros(3)
    assert len(spaces.like({"a": zeros, "b": zeros}).shape) == 2


MASKED = np.ma.masked_array([[1.0, 2.0], [1e6, 0.0], [3.0, 1.0]], [[0, 0], [1, 0], [0, 0]])


@pytest.mark.parametrize(
    "call",
    [
        lambda: jaxelm.Problem(lambda x, data: x[0], SQUARE, {"y": MASKED}),
        lambda: jaxelm.Problem(jnp.sum, SQUARE, starts=MASKED),
        lambda: models.gaussian_mixture(MASKED, 2),
        lambda: models.from_numpyro(lambda y: None, MASKED),
    ],
)
def test_masked_entries_are_refused(call):
    with pytest.raises(ValueError, match="masked entries"):
        call()
