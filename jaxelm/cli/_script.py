"""A problem from a user's Python file."""

import contextlib
import inspect
import runpy
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def parts_of(target: str) -> tuple[str, str]:
    """The file and the name, which is "problem" by default."""
    file, colon, name = target.rpartition(":")
    return (file, name) if colon and name.isidentifier() else (target, "problem")


def load_problem(target: str, box: str | None) -> Any:
    """The problem that `FILE.py:NAME` stands for."""

    from jaxelm import Problem, spaces

    file, name = parts_of(target)
    if not Path(file).is_file():
        raise FileNotFoundError(f"There is no file {file}. Give FILE.py:NAME.")
    sys.path.insert(0, str(Path(file).resolve().parent))
    with blaming(file), contextlib.redirect_stdout(sys.stderr):
        names = runpy.run_path(file)
        found = names.get(name)
        if callable(found) and _needs_nothing(found):
            found = found()
    if name not in names:
        known = [k for k, v in names.items() if isinstance(v, Problem) or inspect.isfunction(v)]
        raise ValueError(f"{file} defines no {name!r}. After the colon, name one of {known}.")
    if isinstance(found, Problem):
        return found
    space = names.get("space") if box is None else spaces.Box(*_bounds(box))
    if not callable(found) or space is None:
        raise ValueError(
            f"{name} must be a Problem, a function that returns one, or an energy. For an energy, "
            "define `space` in the file, or give --box."
        )
    return Problem(found, space)


@contextlib.contextmanager
def blaming(file: str) -> Iterator[None]:
    """Turn an error that arose in the user's file into one that names the line."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == file]
        lines += [error.lineno] if isinstance(error, SyntaxError) else []
        if not lines:
            raise
        raise ValueError(f"{file}, line {lines[-1]}: {type(error).__name__}: {error}") from None


def _needs_nothing(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return True


def _bounds(box: str) -> tuple[Any, Any]:
    try:
        low, high = zip(*(map(float, side.split(":")) for side in box.split(",")), strict=True)
    except ValueError:
        raise ValueError(
            f"--box takes LOW:HIGH for each coordinate, as in -3:3,0:1; got {box!r}."
        ) from None
    return low, high
