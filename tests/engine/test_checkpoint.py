import errno
import json
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import jaxelm
from jaxelm import engine, models
from jaxelm.engine.run import checkpoint, fields, snapshot
from reference import cases, oracles
from reference.cases import contents, explore

FIXTURE = Path(__file__).parents[1] / "fixtures" / "camel_checkpoint_v1.npz"
MADE_WITH = {"chains": 16, "max_minima": 16, "weigh": False}
GLASS = np.triu(np.random.default_rng(0).normal(size=(24, 24)), 1)
PROBLEMS = {
    "continuous": (models.camel, 6000),
    "discrete": (lambda: models.ising(GLASS + GLASS.T), 3000),
}


@pytest.mark.parametrize("kind", PROBLEMS)
@pytest.mark.slow(ci=True)
def test_a_run_resumed_from_any_checkpoint_gives_the_same_bits(kind, tmp_path, monkeypatch):
    problem, options = PROBLEMS[kind][0](), {"max_steps": PROBLEMS[kind][1], "chains": 64}
    options |= {"weigh": True}
    true, write, copies = contents(explore(problem, **options)), checkpoint.Checkpoint.write, []

    def keep(file, *args):
        write(file, *args)
        copies.append(shutil.copy(file.path, tmp_path / f"copy {len(copies)}"))

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "due", lambda *_: True)
        patch.setattr(checkpoint.Checkpoint, "write", keep)
        assert contents(explore(problem, checkpoint=tmp_path / "run", **options)) == true
    assert len(copies) > 10
    for copy in copies[:: len(copies) // 8] + copies[-1:]:
        assert contents(explore(problem, checkpoint=copy, **options)) == true


@pytest.mark.slow
def test_a_released_checkpoint_is_extended_to_the_right_map(tmp_path):
    path = shutil.copy(FIXTURE, tmp_path)
    stored = explore(models.camel(), max_steps=200, checkpoint=path, **MADE_WITH)
    assert (stored.report.steps, stored.converged) == (200, False)
    longer = explore(models.camel(), max_steps=20_000, checkpoint=path, **MADE_WITH)
    wrong, error = cases.errors(oracles.CAMEL, longer)
    assert (wrong, longer.converged) == (0, True)
    assert np.abs(error).max() < 1e-5


def test_the_wrong_file_is_refused_and_left_alone(tmp_path):
    path = Path(shutil.copy(FIXTURE, tmp_path))
    camel = models.camel()
    tilted = jaxelm.Problem(lambda x: camel.energy(x) + 1e-6 * x[0], camel.space)
    for problem in (models.muller_brown(), tilted):
        with pytest.raises(ValueError, match="another problem"):
            explore(problem, checkpoint=path, **MADE_WITH)
    with pytest.raises(ValueError, match="seed=0, not 1"):
        explore(camel, seed=1, checkpoint=path, **MADE_WITH)
    with pytest.raises(ValueError, match="not a jaxelm map, but a jaxelm checkpoint"):
        jaxelm.load(path)
    assert path.read_bytes() == FIXTURE.read_bytes()
    path.write_text("my notes")
    with pytest.raises(ValueError, match="path of its own"):
        explore(camel, checkpoint=path)
    assert path.read_text() == "my notes"


def test_a_full_disk_spoils_neither_the_file_nor_the_run(tmp_path, monkeypatch):
    def fail(file, **_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    path = Path(shutil.copy(FIXTURE, tmp_path))
    monkeypatch.setattr(np, "savez", fail)
    with pytest.warns(UserWarning, match="No space left"):
        assert (
            explore(models.camel(), max_steps=400, checkpoint=path, **MADE_WITH).report.steps == 400
        )
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [FIXTURE.read_bytes()]


RELEASED = {
    "rastrigin": (lambda: models.rastrigin(2), {"max_minima": 16, "max_steps": 3000}),
    "mixture": (
        lambda: models.gaussian_mixture(cases.THREE_CLUMPS, 2),
        {"max_minima": 16, "max_steps": 2000},
    ),
    "glass": (PROBLEMS["discrete"][0], {"max_minima": 32, "max_steps": 2000}),
}


@pytest.mark.parametrize("name", RELEASED)
@pytest.mark.slow
def test_a_checkpoint_of_version_1_gives_its_map_and_goes_on(name, tmp_path):
    problem, options = RELEASED[name][0](), RELEASED[name][1] | {"chains": 32}
    path = shutil.copy(FIXTURE.with_name(f"{name}_checkpoint_v1.npz"), tmp_path)
    released = jaxelm.load(FIXTURE.with_name(f"{name}_v1.npz"))
    real = round(released.report.evaluations * released.report.useful)  # It counted idle rows too.
    for _ in ("from version 1", "from the newest version"):
        same = explore(problem, checkpoint=path, **options)
        stored = vars(released.report)
        assert 0 < same.report.evaluations - real < 1000  # Each call checks that it is its problem.
        for name in stored.keys() - {"notes", "seconds", "unseen_share", "evaluations"}:
            np.testing.assert_equal(getattr(same.report, name), stored[name])
        np.testing.assert_array_equal(same.barriers(), released.barriers())
        for figure in ("mass", "mass_error", "volume", "volume_error"):
            np.testing.assert_allclose(
                getattr(same, figure), getattr(released, figure), 1e-9, 1e-12
            )

    longer = explore(problem, checkpoint=path, **options | {"max_steps": 12_000})
    assert longer.converged
    places = jaxelm.locate(problem, longer, released.lowest(3).minima)
    assert np.all(longer.barriers()[np.ix_(places, places)] <= released.barriers(3) + 1e-9)
    if name == "rastrigin":
        assert cases.is_right(oracles.rastrigin(2), longer)


@pytest.mark.parametrize("version", [3, 4])
def test_a_stored_checkpoint_goes_on_to_the_right_map(version, tmp_path):
    path = shutil.copy(FIXTURE.with_name(f"camel_checkpoint_v{version}.npz"), tmp_path)
    assert explore(models.camel(), max_steps=400, checkpoint=path, **MADE_WITH).report.steps == 400
    longer = explore(models.camel(), max_steps=20_000, checkpoint=path, **MADE_WITH)
    assert longer.converged
    assert cases.is_right(oracles.CAMEL, longer)


@pytest.mark.parametrize("kind", PROBLEMS)
def test_without_its_tuning_a_checkpoint_still_has_all_that_it_knew(kind, tmp_path, monkeypatch):
    problem, path = PROBLEMS[kind][0](), tmp_path / "run"
    options = {"max_steps": 2000, "chains": 64, "checkpoint": path}
    first = explore(problem, weigh=True, **options)
    known = {name: array for name, array in np.load(path).items() if "tuning" not in name}
    monkeypatch.setattr(checkpoint, "library", types.SimpleNamespace(source=lambda: "a later one"))
    monkeypatch.setattr(snapshot, "decode", None)
    assert contents(explore(problem, **options))[1] == contents(first)[1]
    assert np.isfinite(first.log_z)
    for name in known.keys() - {"header", "run.seconds", "admission.slow_work"}:
        np.testing.assert_array_equal(np.load(path)[name], known[name], name)


def test_tuning_keeps_what_is_shared_and_names_only_the_packages_classes():
    rng, live = np.random.default_rng(0), {"live": object()}
    state = {"a": [rng, rng, live["live"]], "b": fields.Ends(np.arange(3), np.float32(2), None)}
    coded, arrays = snapshot.encode(state, live)
    back = snapshot.decode(json.loads(json.dumps(coded)), arrays, live)
    assert back["a"][0] is back["a"][1]
    assert (back["a"][0].random(), back["a"][2]) == (rng.random(), live["live"])
    assert repr(back["b"]) == repr(state["b"])
    with pytest.raises(ValueError, match="Popen"):
        snapshot.decode(["subprocess:Popen", None], arrays, live)


def test_a_second_live_run_on_a_checkpoint_is_refused(tmp_path):
    path, refusals = tmp_path / "run", []
    (tmp_path / "link").symlink_to(path)
    other = f"import jaxelm; jaxelm.explore(jaxelm.models.camel(), checkpoint={str(path)!r})"

    def intrude(_):
        if not refusals:
            with pytest.raises(ValueError, match="Another run is using"):
                explore(models.camel(), checkpoint=tmp_path / "link", **MADE_WITH)
            refusals.append(
                subprocess.run([sys.executable, "-c", other], capture_output=True).stderr
            )

    first = engine.observe(models.camel(), intrude, max_steps=400, checkpoint=path, **MADE_WITH)[0]
    assert b"Another run is using" in refusals[0]
    assert contents(
        explore(models.camel(), max_steps=400, checkpoint=path, **MADE_WITH)
    ) == contents(first)


def test_a_stored_coarse_checkpoint_keeps_its_basins(tmp_path):
    path = shutil.copy(FIXTURE.with_name("coarse_camel_checkpoint_v4.npz"), tmp_path)
    found = explore(models.camel(), min_depth=0.5, max_steps=1, checkpoint=path)
    stored = jaxelm.load(FIXTURE.with_name("coarse_camel_v3.npz"))
    np.testing.assert_allclose(found.barriers(), stored.barriers(), atol=1e-9)
    assert (found.report.steps, found.converged) == (stored.report.steps, True)
