"""Wrong hooks are refused, and energies with awkward derivatives are mapped."""

import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm import spaces
from jaxelm.engine.run import progress
from jaxelm.engine.runtime.budget import Budget
from reference import hard
from reference.cases import explore


def flipped(x, reference):
    return jnp.where(x @ reference < 0, -x, x)


def unmoved(x, reference):
    return x


WRONG = {
    "symmetry changes the energy": {"symmetry": flipped},
    "invariants equates different energies": {"symmetry": unmoved, "invariants": jnp.abs},
    "zero_modes is not flat": {"symmetry": unmoved, "zero_modes": lambda x: jnp.eye(2)[1:]},
    "descent climbs": {"descent": lambda x: 0.9 * x},
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_hook_is_named_with_its_point(fault):
    with pytest.raises(ValueError, match=rf"{fault}.* at the point \["):
        explore(hard.boxed(hard.tilted, 2, 2, **WRONG[fault]), max_steps=1)


def test_a_wide_box_does_not_hide_a_false_symmetry():
    with pytest.raises(ValueError, match="symmetry changes the energy"):
        explore(hard.boxed(hard.tilted, 1e5, 2, symmetry=flipped), max_steps=1)


@pytest.mark.parametrize("run", [explore, jaxelm.exact])
def test_changes_of_half_the_size_are_refused(run):
    field = np.arange(1.0, 6)
    problem = jaxelm.Problem(lambda s: s @ field, spaces.Spins(5), changes=lambda s: -s * field)
    with pytest.raises(ValueError, match=r"changes disagrees.* at the point \["):
        run(problem)


def slope(x):
    return np.array([4 * x[0] * (x[0] ** 2 - 1) + 0.2, 2 * x[1]])


def called_back(function, shape):
    return lambda x: jax.pure_callback(function, jax.ShapeDtypeStruct(shape, x.dtype), x)


def with_rule(function, gradient):
    energy = jax.custom_vjp(function)
    energy.defvjp(lambda x: (energy(x), x), lambda x, weight: (weight * gradient(x),))
    return energy


def looped(x):
    """The tilted well, as the cube root of its cube by Newton's method."""
    cube = (hard.tilted(x) + 2) ** 3

    def unfinished(root):
        return jnp.abs(root**3 - cube) > 1e-14 * cube

    def step(root):
        return (2 * root + cube / root**2) / 3

    return step(jax.lax.while_loop(unfinished, step, cube)) - 2


AWKWARD = {
    "custom_vjp": with_rule(hard.tilted, jax.grad(hard.tilted)),
    "while_loop": looped,
    "callback": with_rule(
        called_back(lambda x: hard.tilted(np.asarray(x)), ()),
        called_back(lambda x: slope(np.asarray(x)), (2,)),
    ),
}


@pytest.mark.parametrize(
    "name",
    ["custom_vjp", *(pytest.param(n, marks=pytest.mark.slow) for n in ("while_loop", "callback"))],
)
def test_any_gradient_will_do(name, request):
    if name == "callback":
        with pytest.raises(ValueError, match="jax_enable_x64"):
            explore(hard.boxed(AWKWARD[name], 2, 2))
        jax.config.update("jax_enable_x64", True)
        request.addfinalizer(lambda: jax.config.update("jax_enable_x64", False))
    landscape = explore(hard.boxed(AWKWARD[name], 2, 2), max_steps=600, chains=16)
    assert hard.is_right(hard.case("box 3"), landscape)
    assert landscape.verified(0, 1)


def test_an_energy_without_a_gradient_is_told_what_to_change():
    with pytest.raises(TypeError, match=r"(?s)no gradient.*custom_vjp"):
        explore(hard.boxed(called_back(hard.tilted, ()), 2, 2))


@pytest.mark.slow
def test_hooks_may_draw_from_poisson():
    def start(key):
        return jnp.minimum(jax.random.poisson(key, 1.0, (2,)), 3) - 1.5

    def proposal(key, x):
        counts = jax.random.poisson(key, 2.0, (2, 2))
        return x + 0.3 * (counts[0] - counts[1]), 0.0

    problem = hard.boxed(hard.tilted, 2, 2, starts=start, proposals=[proposal])
    assert hard.is_right(hard.case("box 3"), explore(problem, max_steps=5000))


def test_the_bar_says_what_it_waits_for(monkeypatch):
    said = threading.Event()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(
        progress.tqdm,
        "set_description_str",
        lambda _, text: "for the energy" in text and said.set(),
    )
    monkeypatch.setattr(progress, "TICK", 0.01)
    budget = Budget()
    budget.checked_at -= 2 * progress.SUSPICIOUS
    with progress.showing_progress(True, budget):
        assert not said.wait(0.1), "it is only compiling"
        budget.calling = True
        assert said.wait(60)
