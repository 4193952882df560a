import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxelm
from jaxelm import models
from reference import hard, jobs, oracles
from tests.graphs import random_graph

FIXTURE = Path(__file__).parents[1] / "fixtures" / "muller_brown_v1.npz"


def rewrite(path, change):
    with np.load(FIXTURE) as archive:
        arrays = dict(archive)
    change(arrays)
    np.savez(path, **arrays)
    return path


def test_version_1_opens_whole():
    landscape, truth = jaxelm.load(FIXTURE), oracles.MULLER_BROWN
    np.testing.assert_allclose(landscape.barriers(), truth.barriers, atol=1e-5)
    np.testing.assert_allclose(landscape.mass, truth.mass, atol=0.05)
    np.testing.assert_allclose(landscape.volume, truth.volume, atol=0.05)
    assert landscape.converged
    assert np.isnan([landscape.log_z, landscape.heat_capacity_error]).all()
    assert not landscape.report.mass_converged
    assert jaxelm.locate(models.muller_brown(), landscape, truth.points).tolist() == [0, 1, 2]


def test_version_2_opens_whole():
    landscape, case = jaxelm.load(FIXTURE.with_name("wide_box_v2.npz")), hard.wide_box(500)
    assert hard.is_right(case, landscape)
    assert landscape.converged
    assert 0 < landscape.report.unseen_share < 0.01
    assert jaxelm.locate(case.problem, landscape, [[-0.1, 3], [0.2, 0]]).tolist() == [0, 1]


def test_a_weighed_map_of_version_2_opens_whole():
    landscape = jaxelm.load(FIXTURE.with_name("far_wells_v2.npz"))
    assert landscape.report.mass_converged
    np.testing.assert_allclose(landscape.mass, [0.7, 0.3], atol=0.01)
    assert landscape.log_z == pytest.approx(0, abs=0.02)
    assert landscape.at_temperature(2).heat_capacity == pytest.approx(1, abs=0.3)


def test_version_3_opens_whole():
    landscape = jaxelm.load(FIXTURE.with_name("muller_brown_without_barriers_v3.npz"))
    np.testing.assert_allclose(landscape.energies, oracles.MULLER_BROWN.energies, atol=1e-5)
    np.testing.assert_allclose(landscape.mass, oracles.MULLER_BROWN.mass, atol=0.02)
    assert landscape.converged
    assert landscape.report.mass_converged
    assert "barriers, which were not sought" in str(landscape.lowest(2))


def test_hiding_basins_of_a_released_map_leaves_the_other_volumes_alone():
    landscape = jaxelm.load(FIXTURE.with_name("rastrigin_v1.npz"))
    np.testing.assert_array_equal(landscape.lowest(5).volume, landscape.volume[:5])
    np.testing.assert_array_equal(landscape.lowest(5).volume_error, landscape.volume_error[:5])


def test_round_trip(tmp_path):
    before = jaxelm.load(FIXTURE).simplify(10).at_temperature(7)
    before.save(tmp_path / "no suffix")
    after = jaxelm.load(tmp_path / "no suffix")
    for name in ("energies", "minima", "mass", "mass_error", "volume", "volume_error"):
        np.testing.assert_array_equal(getattr(after, name), getattr(before, name))
    assert after.report == before.report


def test_loading_needs_no_jax():
    code = f"import sys, jaxelm; str(jaxelm.load({str(FIXTURE)!r})); print(sorted(sys.modules))"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not any(f"'{name}'" in loaded.stdout for name in ("jax", "matplotlib", "typer"))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "map.npz"
    random_graph(0, 4)[0].save(path)

    def fail(file, **_):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez_compressed", fail)
    with pytest.raises(OSError, match="No space"):
        random_graph(1, 9)[0].save(path)
    assert len(jaxelm.load(path)) == 4
    assert list(tmp_path.iterdir()) == [path]


def test_foreign_and_newer_files_are_named(tmp_path):
    np.savez(tmp_path / "other.npz", x=[1])
    (tmp_path / "text.npz").write_text("1,2,3")
    for name in ("other.npz", "text.npz"):
        with pytest.raises(ValueError, match="not a jaxelm map"):
            jaxelm.load(tmp_path / name)

    def newer(arrays):
        arrays["header"] = json.dumps(json.loads(str(arrays["header"])) | {"version": 99})

    with pytest.raises(ValueError, match="Upgrade jaxelm"):
        jaxelm.load(rewrite(tmp_path / "newer.npz", newer))


@pytest.mark.parametrize("owner", [np.array([0, 1, 7]), np.array([{}, {}, {}])])
def test_inconsistent_or_pickled_tables_are_refused(tmp_path, owner):
    with pytest.raises(ValueError, match="damaged"):
        jaxelm.load(rewrite(tmp_path / "map.npz", lambda arrays: arrays.update(owner=owner)))


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_damage_gives_a_clear_error_or_the_same_map(tmp_path_factory, share, truncate):
    content, path = bytearray(FIXTURE.read_bytes()), tmp_path_factory.mktemp("damage") / "map.npz"
    place = int(share * len(content))
    content[place] ^= 0x55
    path.write_bytes(content[:place] if truncate else content)
    try:
        outcome = repr(jaxelm.load(path))
    except ValueError as error:
        outcome = str(error)
    assert (
        outcome == repr(jaxelm.load(FIXTURE)) or "damaged" in outcome or "not a jaxelm" in outcome
    )


def test_a_coarse_map_of_version_3_opens_whole():
    """The camel's highest pair of minima is 0.125 deep."""
    landscape = jaxelm.load(FIXTURE.with_name("coarse_camel_v3.npz"))
    np.testing.assert_allclose(landscape.energies, np.sort(oracles.CAMEL.energies)[:4], atol=1e-5)
    assert (landscape.report.min_depth, landscape.converged) == (0.5, True)
    assert "To do: Explore with weigh=True" in str(landscape)


def test_atoms_around_a_minimum_of_version_3_open_whole(tmp_path):
    landscape = jaxelm.load(FIXTURE.with_name("adatom_around_v3.npz"))
    climbs = landscape.transitions.energies - landscape.energies[0]
    assert climbs.min() == pytest.approx(0.3745, abs=2e-3)
    assert "all that is out of reach" in str(landscape)
    jaxelm.formats.write_xyz(landscape, tmp_path / "a.xyz")
    atoms = jaxelm.formats.read_xyz(tmp_path / "a.xyz")
    assert list(atoms.species) == ["Al"] * 12 + ["Au"] and atoms.cells is not None


def test_a_posterior_of_version_3_opens_whole():
    landscape = jaxelm.load(FIXTURE.with_name("schools_v3.npz"))
    assert landscape.log_z == pytest.approx(jobs.LOG_Z["eight_schools"], abs=0.05)
    assert landscape.minima["z"].shape == (1, 8)
    tau = next(line.split() for line in str(landscape).splitlines() if line.split()[0] == "tau")
    assert float(tau[1]) == pytest.approx(3.6, abs=0.3)
