"""The `jaxelm` command. Whatever is slow to import is imported inside a command."""

import io
import os
import sys
import warnings
from typing import Any

import typer

from jaxelm.cli import _mapping, _saved
from jaxelm.cli._output import in_flags

__all__ = ["main"]

_app = typer.Typer(
    help="Energy Landscape Maps: minima, barrier trees, basin mass and volume.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (*_mapping.COMMANDS, *_saved.COMMANDS):
    _app.command()(_command)


def _complain(message: Any, *_: Any, **__: Any) -> None:
    text = "".join(c if c.isprintable() else " " for c in in_flags(str(message)))
    print(f"jaxelm: {text}", file=sys.stderr)


def main() -> None:
    """Run the command, and turn bad input into one line on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A console may lack the letters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _complain
        try:
            code = _app(sys.argv[1:] or ["--help"], prog_name="jaxelm", standalone_mode=False)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            code = 0
        except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
            _complain(error)
            code = 1
        except Exception as error:  # Typer's usage errors have no public base class.
            if not hasattr(error, "format_message"):
                raise
            _complain(f"{error.format_message()} See --help.")
            code = 2
    if code:
        raise SystemExit(code)
