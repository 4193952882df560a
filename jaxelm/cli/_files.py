"""Where the commands write, and what they do when they cannot."""

import contextlib
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

SUFFIXES = (".npz", ".png", ".html")
_TRIAL_BYTES = 2**16


def names_folder(out: str | None) -> bool:
    """Whether `--out` ends as only a folder's name does."""
    return out is not None and out.endswith(("/", os.sep))


def folder_for(out: str | None) -> Path:
    """The folder that `--out` means, made if need be. One that takes no file is refused."""
    folder = Path(out or "")
    if not (names_folder(out) or folder.is_dir()):
        folder = folder.parent
        if not folder.is_dir():
            raise ValueError(
                f"cannot write in {folder.resolve()}. Give --out an existing folder, or end it "
                "with / to make one."
            )
    with writing(folder.resolve()):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(_TRIAL_BYTES))
            trial.flush()
            os.fsync(trial.fileno())
    return folder


def target(out: str | None, name: str, suffix: str, force: bool) -> Path:
    """The one file that a command is to write. No other is replaced unasked."""
    if out is None or names_folder(out):
        return Path(free_stem(folder_for(out) / name, (suffix,)) + suffix)
    path = Path(out if Path(out).suffix else out + suffix)
    folder_for(str(path))
    if os.path.lexists(path) and not force:
        raise FileExistsError(f"{path} exists. Give another --out, or --force to replace it.")
    return path


def free_stem(out: Path, suffixes: tuple[str, ...] = SUFFIXES) -> str:
    """The name, with the first number after it that leaves earlier results alone."""
    stem = str(out.with_suffix("") if out.suffix in suffixes else out)
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(s for s in stems if not any(os.path.lexists(s + end) for end in suffixes))


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Give a failure of the system the place and a remedy."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        remedy = "Make room or allow writing there, or give another --out."
        raise OSError(f"cannot write {path}: {error.strerror}. {remedy}") from None


class Results:
    """The files of a map that took work. A failure waits until the map has been reported."""

    def __init__(self) -> None:
        self.written: list[str] = []
        self._failures: list[OSError] = []
        self._fate = ""

    def write(self, path: Path, writer: Callable[[Path], object]) -> bool:
        """Returns whether it could."""
        try:
            with writing(path):
                writer(path)
        except OSError as error:
            self._failures.append(error)
            return False
        self.written.append(str(path))
        return True

    def save(self, landscape: Any, path: Path) -> None:
        """There, or else in the working, the temporary or the home folder."""
        if self.write(path, landscape.save):
            return
        self._fate = " The map could not be saved anywhere."
        for folder in (Path.cwd, tempfile.gettempdir, Path.home):
            with contextlib.suppress(OSError, RuntimeError):  # There may be no such folder.
                spare = Path(free_stem(Path(folder(), path.name)) + ".npz")
                if self.write(spare, landscape.save):
                    self._fate = f" The map was saved as {spare} instead."
                    return

    def check(self) -> None:
        """Raise the first failure."""
        if self._failures:
            raise OSError(f"{self._failures[0]}{self._fate}")
