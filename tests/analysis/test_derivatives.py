import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm import models, plot, spaces
from reference.cases import explore
from tests import graphs

SQUARE = spaces.Box([-2, -2], [2, 2])


def wells(x, data):
    return jnp.sum((x**2 - 1) ** 2 * data["height"] + data["tilt"] * x) + 0.3 * x[0] * x[1]


def tilted(tilt, height=(1.0, 1.3)):
    data = {"tilt": np.array(tilt, float), "height": np.array(height), "count": 3}
    return jaxelm.Problem(wells, SQUARE, data)


def test_sensitivities_match_finite_differences_of_fresh_maps():
    tilt, step = np.array([0.2, 0.05]), np.array([3e-4, -2e-4])
    slopes = jaxelm.sensitivity(tilted(tilt), explore(tilted(tilt), max_steps=4000))
    assert slopes.exact.all()
    assert slopes.energies["count"].tolist() == [0] * 4
    for name in ("tilt", "height"):
        base = {"tilt": tilt, "height": np.array([1.0, 1.3])}
        up, down = (
            explore(tilted(**base | {name: base[name] + s}), max_steps=4000) for s in (step, -step)
        )
        found = [[slopes.barrier(i, j)[name] @ step for j in range(4)] for i in range(4)]
        np.testing.assert_allclose(found, (up.barriers() - down.barriers()) / 2, atol=1e-9)


def test_a_bound_is_flagged_and_data_is_needed():
    problem = tilted([0.2, 0.05])
    record = explore(problem, max_steps=4000)._record
    network = record.network._replace(verified=np.zeros(3, bool))
    slopes = jaxelm.sensitivity(problem, jaxelm.Landscape(record._replace(network=network)))
    assert not slopes.verified(0, 1)
    with pytest.warns(UserWarning, match="only an upper bound"):
        slopes.barrier(0, 1)
    with pytest.raises(ValueError, match="do not fit"):
        jaxelm.sensitivity(problem, graphs.from_graph([0], [], []))


def test_discrete_sensitivities_are_the_states_own():
    couplings, field = np.array([[0, 1.0], [1, 0]]), np.array([0.3, 0.1])
    problem = models.ising(couplings, field)
    slopes = jaxelm.sensitivity(problem, jaxelm.exact(problem))
    np.testing.assert_allclose(slopes.energies["field"], [[-1, -1], [1, 1]])
    np.testing.assert_allclose(slopes.barrier(0, 1)["field"], [-1, 1])


@pytest.mark.slow
def test_iris_sensitivities_match_fresh_maps_of_moved_flowers():
    data, step = models.iris()[0], 1e-4 * np.random.default_rng(0).normal(size=(150, 4))
    problems = [
        models.gaussian_mixture(data + k * step, 3, kappa=0.01 + k * 1e-5) for k in (0, 1, -1)
    ]
    found, up, down = (explore(problem, max_steps=10_000) for problem in problems)
    slopes, true = jaxelm.sensitivity(problems[0], found), (up.barriers(6) - down.barriers(6)) / 2
    ours = [[slopes.barrier(i, j) for j in range(6)] for i in range(6)]
    ours = np.array(
        [[np.sum(s["observations"] * step) + s["kappa"] * 1e-5 for s in row] for row in ours]
    )
    assert np.abs(ours - true).max() < 1e-4 * np.abs(true).max()


def _double_well(x, data):
    return x[0] ** 4 / 4 - data[1] * x[0] ** 2 / 2 + data[0] * x[0] + x[1] ** 2


@pytest.mark.slow
def test_tracking_finds_folds_and_a_pitchfork_where_they_are():
    def follow(data):
        def build(value):
            return jaxelm.Problem(_double_well, SQUARE, np.array(data(value)))

        return jaxelm.track(build, np.linspace(-0.6, 0.6, 9), max_steps=1, progress=False)

    found, fold = follow(lambda tilt: [tilt, 1.0]), 2 / 27**0.5
    events = sorted((e.change, e.kind) for e in found.events)
    assert events == [(c, k) for c in ("appears", "vanishes") for k in ("minimum", "saddle")]
    np.testing.assert_allclose([e.value for e in found.events], [-fold] * 2 + [fold] * 2, atol=1e-6)
    np.testing.assert_allclose([e.energy for e in found.events], 1 / 12, atol=1e-5)
    np.testing.assert_allclose(np.sort(found.energies[:, 4]), [-0.25, -0.25, 0], atol=1e-12)
    assert len(plot.tracks(found).lines) == 3

    found = follow(lambda depth: [0.0, depth - 0.1])
    assert sorted(e.kind for e in found.events if e.change == "appears") == ["minimum", "saddle"]
    np.testing.assert_allclose([e.value for e in found.events], 0.1, atol=1e-3)
