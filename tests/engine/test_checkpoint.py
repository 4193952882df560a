import errno
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxelm
from jaxelm import models
from jaxelm.engine import checkpoint
from tests import cases, oracles
from tests.cases import explore

FIXTURE = Path(__file__).parents[1] / "fixtures" / "camel_checkpoint_v1.npz"
MADE_WITH = {"chains": 16, "max_minima": 16}
GLASS = np.triu(np.random.default_rng(0).normal(size=(24, 24)), 1)
PROBLEMS = {
    "continuous": (models.camel, 6000),
    "discrete": (lambda: models.ising(GLASS + GLASS.T), 3000),
}


def contents(landscape):
    """Everything in a map but the time that it took."""
    record = landscape._record
    report = {name: value for name, value in vars(record.report).items() if name != "seconds"}
    return repr(report), [
        np.asarray(a).tobytes() for a in jax.tree.leaves(record._replace(report=0))
    ]


@pytest.mark.parametrize("kind", PROBLEMS)
def test_a_run_resumed_from_any_checkpoint_gives_the_same_bits(kind, tmp_path, monkeypatch):
    problem, options = PROBLEMS[kind][0](), {"max_steps": PROBLEMS[kind][1], "chains": 64}
    true, write, copies = contents(explore(problem, **options)), checkpoint.Checkpoint.write, []

    def keep(file, *args):
        write(file, *args)
        copies.append(shutil.copy(file.path, tmp_path / f"copy {len(copies)}"))

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "due", True)
        patch.setattr(checkpoint.Checkpoint, "write", keep)
        assert contents(explore(problem, checkpoint=tmp_path / "run", **options)) == true
    assert len(copies) > 10
    for copy in copies[::3] + copies[-1:]:
        assert contents(explore(problem, checkpoint=copy, **options)) == true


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
