"""No result is lost, wherever it is to be written."""

import errno
import io
import os
import sys
import tempfile
from pathlib import Path

import pytest

import jaxelm
from reference import cases

MAPPING = ["gmm t.csv -k 1", "bernoulli t.csv -k 2", "bicluster t.csv", "grammar tags"]
MAPPING += ["run mine.py:f", "demo"]
MERGE = "merge a.npz b.npz"
OTHERS = ["plot a.npz --out place/t." + kind for kind in ("png", "pdf", "svg", "html")]
OTHERS += [
    "export a.npz --out place/t" + end for end in (".csv", ".json", ".nwk", ".graphml", ".npz", "")
]
each_fault = pytest.mark.parametrize("fault", [errno.ENOSPC, errno.EACCES], ids=["full", "locked"])


@pytest.fixture
def explored(command, monkeypatch):
    """Input for every command. `explore` and `merge` return a ready map, and count their calls."""
    calls, found = [], cases.mapped("muller_brown")
    for name in ("explore", "merge"):
        monkeypatch.setattr(jaxelm, name, lambda *_, **__: calls.append(1) or found)
    monkeypatch.setattr(jaxelm.plot, "mixture", lambda *_, **__: None)
    monkeypatch.setattr("jaxelm.plot._page.outlines", lambda *_: None)
    monkeypatch.setattr(jaxelm.cli._mapping, "_blocks", lambda *_: [])
    Path("t.csv").write_text("α,β\n1,0\n0,1\n1,1\n0,0", "utf-8")  # noqa: RUF001
    Path("tags").write_text("a b\nb")
    Path("mine.py").write_text("from jaxelm import models\nf = models.camel()")
    Path("place").mkdir()
    for name in ("a.npz", "b.npz"):
        found.save(name)
    return calls


def fail(monkeypatch, fault, folder, after=0):
    """Let the system refuse the files in a folder, but for the first few. File modes would not stop
    a test that runs as root."""
    real, seen = {"fsync": os.fsync, "open": io.open}, []

    def refuse(name):
        seen.append(name)
        if len(seen) > after:
            raise OSError(fault, os.strerror(fault))

    def opening(file, mode="r", *rest, **options):
        inside = not isinstance(file, int) and Path(file).resolve().is_relative_to(folder)
        if inside and fault == errno.EACCES and "r" not in mode:
            refuse(file)
        opened = real["open"](file, mode, *rest, **options)
        if inside:
            full.add(os.fstat(opened.fileno()).st_ino)
        return opened

    def syncing(descriptor):
        if fault == errno.ENOSPC and os.fstat(descriptor).st_ino in full:
            full.clear()
            refuse(descriptor)

    full, folder = set(), Path(folder).resolve()
    monkeypatch.setattr(io, "open", opening)
    monkeypatch.setattr(os, "fsync", syncing)


@each_fault
@pytest.mark.parametrize("line", [f"{line} --out place/t" for line in [*MAPPING, MERGE]] + OTHERS)
def test_a_bad_place_is_refused_before_any_work(command, explored, monkeypatch, line, fault):
    fail(monkeypatch, fault, "place")
    code, _, error = command(line)
    assert (code, explored, os.listdir("place")) == (1, [], [])
    assert f"place: {os.strerror(fault)}. Make room or allow writing" in error


@each_fault
@pytest.mark.parametrize("line", [*MAPPING, MERGE])
def test_a_map_outlives_a_place_that_fails_later(command, explored, monkeypatch, line, fault):
    monkeypatch.setattr(jaxelm.plot, "tree", lambda *_, **__: None)  # Drawing takes long.
    fail(monkeypatch, fault, "place", after=1)
    code, out, error = command(f"{line} --out place/kept")
    assert (code, os.listdir("place")) == (1, [])
    assert "-146.6995" in out
    assert f"The map was saved as {Path('kept.npz').resolve()} instead" in error
    assert len(jaxelm.load("kept.npz")) == 3


@each_fault
@pytest.mark.parametrize("line", OTHERS)
def test_a_failed_write_leaves_the_old_file(command, explored, monkeypatch, line, fault):
    path = Path(line.split()[-1])
    path = path if path.suffix else path / "min.data"
    path.parent.mkdir(exist_ok=True)
    path.write_text("old")
    fail(monkeypatch, fault, "place", after=1)
    code, _, error = command(f"{line} --force")
    assert (code, path.read_text(), os.listdir(path.parent)) == (1, "old", [path.name])
    assert os.strerror(fault) in error


def test_with_nowhere_to_save_the_result_is_still_printed(command, explored, monkeypatch):
    monkeypatch.setattr(tempfile, "gettempdir", os.getcwd)
    monkeypatch.setattr(Path, "home", Path.cwd)
    fail(monkeypatch, errno.ENOSPC, ".", after=1)
    code, out, error = command("run mine.py:f")
    assert code == 1
    assert "-146.6995" in out
    assert "could not be saved anywhere" in error


def test_a_slash_makes_a_folder(command, explored):
    for line in ("run mine.py:f", MERGE, "plot a.npz", "export a.npz --format csv", "export a.npz"):
        assert command(f"{line} --out new/results/")[0] == 0
    names = "a-tree.png a.csv merged.npz min.data mine-map.html mine-map.npz mine-map.png ts.data"
    assert sorted(os.listdir("new/results")) == names.split()


def test_a_console_without_greek(command, explored, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", console)
        assert command("gmm t.csv -k 1")[0] == 0
    assert rb"\u03b1" in console.buffer.getvalue()
