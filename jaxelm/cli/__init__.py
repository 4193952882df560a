"""The `jaxelm` command."""

from pathlib import Path
from typing import Annotated

import typer

__all__ = ["main"]

_app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@_app.callback()
def _root() -> None:
    """Energy Landscape Maps: minima, barrier trees, basin mass and volume."""


@_app.command()
def demo(
    out: Annotated[
        Path, typer.Option(help="Name of the files to write, less .png and .npz.")
    ] = Path("jaxelm-demo"),
    max_time: Annotated[float | None, typer.Option(help="Seconds to spend at most.")] = None,
    seed: Annotated[int, typer.Option(help="Seed of the chains.")] = 0,
) -> None:
    """Map a mixture of three Gaussians on the Iris data, and write a picture and the map."""
    from jaxelm.cli import _demo  # Imported late, so that --help answers at once.

    _demo.run(out, max_time, seed)


def main() -> None:
    """Run the command, and turn bad input into one line on standard error."""
    try:
        _app(prog_name="jaxelm")
    except (ValueError, OSError) as error:
        raise SystemExit(f"jaxelm: {error}") from None
