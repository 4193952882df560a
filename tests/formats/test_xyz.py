import numpy as np
import pytest

from jaxelm import formats

WATER = "3\nwater, 25 °C\nO 0 0 0.1\nH 0 0.75 -0.5\nH 0 -0.75 -0.5\n"
POINTS = [[0, 0, 0.1], [0, 0.75, -0.5], [0, -0.75, -0.5]]


def test_what_is_written_is_read_exactly(tmp_path):
    points, path = np.random.default_rng(0).normal(size=(4, 3, 3)), tmp_path / "a.xyz"
    formats.write_xyz(points, path, species=["Xe", "Ar", "Xe"], energies=[-1.5, 0, 1, 2])
    read = formats.read_xyz(path)
    np.testing.assert_array_equal(read.points, points)
    assert (read.species, read.comments[0]) == (("Xe", "Ar", "Xe"), "energy=-1.5")
    with pytest.raises(FileExistsError):
        formats.write_xyz(points, path)
    with pytest.raises(ValueError, match="without spaces"):
        formats.write_xyz(points, path, species="A r", overwrite=True)
    formats.write_xyz(points[0], path, overwrite=True)
    np.testing.assert_array_equal(formats.read_xyz(path).points, points[:1])


@pytest.mark.parametrize(
    "raw",
    [
        WATER.encode("utf-16"),
        WATER.replace("\n", "\r\n").encode("cp1252"),
        WATER.replace(" ", "\t").strip().encode("utf-8-sig"),
        WATER.replace("0.75", "7.5D-01").replace("-0.5", "-0.5 9 9 9").encode(),
        WATER.replace("water", "Properties=species:S:1:pos:R:3").encode(),
        f"\n{WATER}\n3\n\nH 0 0.75 -0.5\nH 0 -0.75 -0.5\nO 0 0 0.1\n\n".encode(),
    ],
)
def test_files_as_people_save_them(raw, tmp_path):
    (tmp_path / "a.xyz").write_bytes(raw)
    read = formats.read_xyz(tmp_path / "a.xyz")
    assert read.species == ("O", "H", "H")
    assert read.points[0].tolist() == read.points[-1].tolist() == POINTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (WATER.replace("water, 25 °C\n", ""), "line 1: .*lacks the line of comment"),
        (WATER.replace("3", "2"), "line 5: expected a number of atoms"),
        (WATER.replace("0.1", "0,1"), "line 3: expected a name and three numbers"),
        (WATER + WATER.replace("O", "S"), "line 6: .*other atoms"),
        (WATER.replace("water", "Properties=species:S:1:forces:R:3"), "plain XYZ"),
        (WATER.replace("O 0", "O 8.0 0"), "line 3: 4 numbers follow the name"),
        (WATER.replace("water", 'Lattice="5 0 0"'), "line 2: Lattice needs nine"),
    ],
)
def test_a_bad_file_is_refused_at_its_line(text, message, tmp_path):
    (tmp_path / "a.xyz").write_text(text, "utf-8")
    with pytest.raises(ValueError, match=message):
        formats.read_xyz(tmp_path / "a.xyz")


def test_columns_are_found_by_their_properties_and_the_cell_is_kept(tmp_path):
    comment = 'Lattice="5 0 0 1 6 0 0 0 7" Properties=id:I:1:species:S:1:q:R:1:pos:R:3 pbc="T T F"'
    (tmp_path / "a.xyz").write_text(f"2\n{comment}\n1 Ar 18 0 0 0.1\n2 Xe 54 0 0 3.9\n")
    read = formats.read_xyz(tmp_path / "a.xyz")
    formats.write_xyz(read, tmp_path / "b.xyz", species=read.species)
    for one in (read, formats.read_xyz(tmp_path / "b.xyz")):
        assert (one.species, one.periodic) == (("Ar", "Xe"), (True, True, False))
        assert one.points.tolist() == [[[0, 0, 0.1], [0, 0, 3.9]]]
        assert one.cells.tolist() == [[[5, 0, 0], [1, 6, 0], [0, 0, 7]]]


def test_what_was_read_is_written_with_its_species_and_its_cell(tmp_path):
    comment = 'Lattice="4 0 0 1 4 0 0 0 9" pbc="T T F"'
    (tmp_path / "a.xyz").write_text(f"2\n{comment}\nNa 0 0 0\nCl 1 2 3\n")
    read = formats.read_xyz(tmp_path / "a.xyz")
    formats.write_xyz(read, tmp_path / "b.xyz")
    formats.write_xyz(read.points, tmp_path / "c.xyz", cell=np.diag([4, 4, 0]))
    again, given = (formats.read_xyz(tmp_path / f"{name}.xyz") for name in "bc")
    assert (again.species, again.periodic) == (("Na", "Cl"), (True, True, False))
    assert (again.cells.tolist(), given.periodic) == (read.cells.tolist(), again.periodic)
