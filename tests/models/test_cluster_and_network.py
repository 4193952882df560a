import jax
import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group
from sklearn.metrics import log_loss

import jaxelm
from jaxelm import models
from jaxelm.engine.local import polishing
from jaxelm.engine.local.interface import FAILED
from reference import clusters
from reference.cases import dense_top, explore

RNG = np.random.default_rng(0)
INPUTS = RNG.uniform(-2, 2, (30, 2))


@pytest.mark.slow
def test_seven_atoms_have_four_minima_however_they_are_placed():
    problem, rng = models.lennard_jones(7), np.random.default_rng(0)
    found = explore(problem, max_steps=2000)
    np.testing.assert_allclose(
        found.energies, [-16.505384, -15.935043, -15.593211, -15.533060], atol=1e-6
    )
    np.testing.assert_allclose(
        found.barriers()[0, 1:], [-15.444734, -15.319864, -15.283421], atol=1e-6
    )
    for x, energy in zip(found.minima, found.energies, strict=True):
        assert 4 * np.sum(pdist(x) ** -12 - pdist(x) ** -6) == pytest.approx(energy)
    moved = [rng.permutation(x) @ ortho_group.rvs(3, random_state=rng) + 9 for x in found.minima]
    assert jaxelm.locate(problem, found, np.array(moved)).tolist() == [0, 1, 2, 3]
    assert dense_top(problem, jaxelm.path(problem, found, 3, 1)) < found.barrier(3, 1) + 1e-5
    slopes = jaxelm.sensitivity(problem, found)
    np.testing.assert_allclose(slopes.energies["epsilon"], found.energies)
    assert abs(slopes.barrier(0, 1)["sigma"]) < 1e-4


@pytest.mark.parametrize("atoms", [5, 20])
def test_the_energy_of_few_and_of_many_atoms_has_its_derivatives(atoms):
    rng = np.random.default_rng(0)
    x = np.indices((3, 3, 3)).reshape(3, -1).T[:atoms] * 1.1 + rng.normal(0, 0.05, (atoms, 3))
    problem = models.lennard_jones(atoms)
    true, gradient = clusters.lennard_jones(x.ravel())

    def energy(flat, sigma):
        return problem.energy(flat.reshape(-1, 3), {"epsilon": 3.0, "sigma": sigma})

    with jax.enable_x64(True):
        value, slopes = jax.jit(jax.value_and_grad(energy, (0, 1)))(2 * x.ravel(), 2.0)
        hessian = jax.jit(jax.hessian(energy))(2 * x.ravel(), 2.0)
    np.testing.assert_allclose([value, slopes[1]], [3 * true, -1.5 * x.ravel() @ gradient])
    np.testing.assert_allclose(slopes[0], 1.5 * gradient)
    curvatures = 0.75 * clusters.curvatures(x.ravel())[0]
    np.testing.assert_allclose(np.linalg.eigvalsh(hessian), curvatures, atol=1e-4)


def test_relocating_an_atom_is_reversible():
    """A Metropolis step must leave a Gaussian cloud as it is. Without the ratio, it does not."""
    problem, count = models.lennard_jones(4), 100_000
    rng = np.random.default_rng(0)
    x = 0.7 * rng.normal(size=(count, 4, 3))
    with jax.enable_x64(True):
        move = jax.jit(jax.vmap(problem.proposals[0], (0, 0, None)))
        y, ratio = map(
            np.asarray, move(jax.random.split(jax.random.key(0), count), x, problem.data)
        )
    assert (np.any(x != y, axis=2).sum(axis=1) == 1).all()

    def features(points):
        gaps = np.linalg.norm(points[:, :, None] - points[:, None], axis=-1)[..., None]
        return np.sum(gaps < [0.9, 1.1, 1.3, 1.8], axis=(1, 2))

    gain = np.sum(x**2 - y**2, axis=(1, 2)) / (2 * 0.7**2) + rng.exponential(size=count)
    for log_ratio, fair in ((ratio, True), (0, False)):
        drift = (features(y) - features(x))[gain + log_ratio > 0]
        assert len(drift) > count / 20
        assert (np.abs(drift.sum(axis=0)) < 4 * np.linalg.norm(drift, axis=0)).all() == fair


def scrambled(layers, rng):
    """The same function, from renumbered and flipped units."""
    layers = [dict(layer) for layer in layers]
    for layer, following in zip(layers, layers[1:], strict=False):  # noqa: RUF007
        units = layer["biases"].shape[-1]
        order, signs = rng.permutation(units), rng.choice([-1, 1], units)
        layer |= {name: part[..., order] * signs for name, part in layer.items()}
        following["weights"] = following["weights"][..., order, :] * signs[:, None]
    return layers


def test_a_deep_classifier_has_its_loss_and_its_symmetry():
    classes, rng = np.arange(30) % 3, np.random.default_rng(1)
    problem = models.neural_network(INPUTS, classes, (4, 3), weight_decay=0.2, loss="cross-entropy")
    shapes = [(2, 4), (4, 3), (3, 3)]
    net = [{"weights": rng.normal(size=s), "biases": rng.normal(size=s[1])} for s in shapes]
    logits = INPUTS
    for k, layer in enumerate(net):
        logits = (np.tanh(logits) if k else logits) @ layer["weights"] + layer["biases"]
    loss = log_loss(classes, np.exp(logits) / np.exp(logits).sum(axis=1)[:, None], normalize=False)
    loss += 0.1 * sum(np.sum(part**2) for layer in net for part in layer.values())
    batch = [{name: part[None] for name, part in layer.items()} for layer in scrambled(net, rng)]
    assert jaxelm.evaluate(problem, batch)[0] == pytest.approx(loss)
    np.testing.assert_allclose(models.network_outputs(batch, INPUTS)[0], logits)
    back = problem.symmetry(scrambled(net, rng), net, problem.data)
    for ours, true in zip(back, net, strict=True):
        np.testing.assert_allclose(ours["weights"], true["weights"], atol=1e-6)


@pytest.mark.slow(ci=True)
def test_equivalent_networks_are_one_minimum():
    problem = models.neural_network(INPUTS, np.sin(2 * INPUTS[:, 0]) * INPUTS[:, 1], 2)
    found = explore(problem, max_steps=1)
    assert len(found) > 1
    assert pdist(models.network_outputs(found.minima, INPUTS)[..., 0]).min() > 1e-3
    images = scrambled(found.minima, np.random.default_rng(2))
    assert jaxelm.locate(problem, found, images).tolist() == list(range(len(found)))


def test_a_deep_relu_network_is_aligned_by_renumbering_alone():
    problem = models.neural_network(INPUTS, INPUTS[:, 0], (4, 3), activation="relu")
    rng = np.random.default_rng(0)
    layers = [
        {name: rng.normal(size=s) / 2 for name, s in one.items()} for one in problem.space.shape
    ]
    x = INPUTS
    for k, layer in enumerate(layers):
        x = (np.maximum(x, 0) if k else x) @ layer["weights"] + layer["biases"]
    np.testing.assert_allclose(models.network_outputs(layers, INPUTS, activation="relu"), x)

    image = [dict(layer) for layer in layers]
    for k, order in enumerate(([2, 0, 3, 1], [1, 2, 0])):
        image[k] = {name: part[..., order] for name, part in image[k].items()}
        image[k + 1]["weights"] = image[k + 1]["weights"][order]
    route = jaxelm.connect(problem, layers, image)
    decay = 0.05 * sum(np.sum(part**2) for layer in layers for part in layer.values())
    np.testing.assert_allclose(route.energies, np.sum((x[:, 0] - INPUTS[:, 0]) ** 2) / 2 + decay)
    assert np.ptp(route.points[1]["weights"], axis=0).max() == 0


def test_ends_that_are_no_minima_are_listed_as_unverified(monkeypatch, tmp_path):
    polish = polishing.polish

    def failing(*arguments):
        minima, site = polish(*arguments)
        return minima._replace(shape=0 * minima.shape + FAILED), site

    monkeypatch.setattr(polishing, "polish", failing)
    monkeypatch.setattr(polishing, "polish_hastily", lambda local, x: failing(local, x, None))
    explore(models.camel()).save(tmp_path / "map.npz")
    found = jaxelm.load(tmp_path / "map.npz")
    assert not found.converged
    assert not found.verified(0, 0)
    assert "unverified" in str(found).splitlines()[0]
    assert "No kink was found" in " ".join(found.report.notes)
    assert found.energies[0] == pytest.approx(-1.031628, abs=1e-5)
    assert found.plot()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": "step"}, "activation must be"),
        ({"targets": np.zeros(3)}, "30 rows and targets has 3"),
        ({"weight_decay": 0}, "must be positive"),
        ({"loss": "cross-entropy"}, "Number the classes"),
    ],
)
def test_bad_networks_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        models.neural_network(**{"inputs": INPUTS, "targets": INPUTS[:, 0]} | options)


@pytest.mark.parametrize("unit", [1.0, 3e-10])
def test_only_like_atoms_are_renumbered_in_any_unit(unit):
    problem = models.cluster(clusters.mixture(unit * np.array([1, 1.2, 1, 1, 1.2])), list("ABAAB"))
    assert problem.space.radius[0, 0] == pytest.approx(1.25 * 5 ** (1 / 3) * 1.1 * unit, rel=0.15)
    rng = np.random.default_rng(0)
    x, turn = unit * rng.normal(size=(5, 3)), np.linalg.qr(rng.normal(size=(3, 3)))[0]
    like, unlike = x[[2, 4, 3, 0, 1]] @ turn + unit, x[[1, 0, 2, 3, 4]]
    with jax.enable_x64(True):
        align, marks = jax.jit(problem.symmetry), jax.jit(problem.invariants)
        np.testing.assert_allclose(align(like, x), x, atol=1e-9 * unit)
        assert problem.energy(align(unlike, x)) == pytest.approx(problem.energy(unlike))
        np.testing.assert_allclose(marks(like), marks(x))
        assert np.abs(marks(unlike) - marks(x)).max() > 0.01 * unit


def test_a_cluster_needs_names_and_a_bond():
    with pytest.raises(ValueError, match="a name for each"):
        models.cluster(clusters.morse, "Ar7")
    with pytest.raises(ValueError, match="does not bind"):
        models.cluster(lambda x: (1 / clusters.distances(x)).sum(), ["e"] * 4)


@pytest.mark.slow
def test_seven_morse_atoms_have_four_minima_with_known_point_groups():
    problem = models.cluster(clusters.morse, ["M"] * 7)
    found = jaxelm.explore(problem, max_steps=20_000, weigh=False, progress=False)
    assert found.energies[0] == pytest.approx(-16.207580, abs=1e-6)
    assert found.symmetry_order.tolist() == [20, 6, 6, 2]
    curvatures = jaxelm.normal_modes(problem, found.minima).curvatures[:, 6:]
    np.testing.assert_allclose(found.log_product, np.log(curvatures).sum(axis=1), atol=1e-4)


@pytest.mark.slow
def test_a_mixture_in_metres_has_the_minima_of_a_multistart():
    diameters = np.array([1, 1, 1, 1, 1, 1.2])
    problem = models.cluster(clusters.mixture(3e-10 * diameters), list("AAAAAB"))
    found = jaxelm.explore(problem, max_steps=20_000, weigh=False, progress=False)
    np.testing.assert_allclose(found.energies, clusters.multistart(diameters, 150), atol=1e-6)
    assert found.symmetry_order[0] == 8
