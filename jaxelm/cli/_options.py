"""Groups of options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

Json = Annotated[bool, Option("--json", help="Print one JSON object in place of text.")]
Force = Annotated[bool, Option("--force", help="Replace the file if it exists.")]


@dataclasses.dataclass
class Running:
    """For every command that explores."""

    max_time: Annotated[float | None, Option(help="Seconds to spend at most. [default: 60]")] = None
    max_steps: Annotated[int | None, Option(help="Steps to take at most; this is repeatable.")] = (
        None
    )
    max_evaluations: Annotated[int | None, Option(help="Of the energy, at most.")] = None
    seed: Annotated[int, Option(help="Seed of the chains.")] = 0
    checkpoint: Annotated[Path | None, Option(help="File to keep the run in, and resume from.")] = (
        None
    )
    out: Annotated[str | None, Option(help="Name for the three files, or their folder/.")] = None
    as_json: Json = False
    temperature: Annotated[float, Option(help="Defines the basins' mass.")] = 1.0
    weigh: Annotated[bool, Option(help="Settle the masses and the evidence.")] = True
    barriers: Annotated[bool, Option(help="Seek the barriers between the minima.")] = True
    transitions: Annotated[bool, Option(help="Seek all saddles among the minima, for rates.")] = (
        False
    )
    max_minima: Annotated[int, Option(help="List this many of the lowest minima.")] = 2000
    min_depth: Annotated[float, Option(help="Map only the basins that are this deep.")] = 0.0
    chains: Annotated[int | None, Option(help="How many chains run at once.")] = None
    cores: Annotated[int | None, Option(help="CPU cores to use. [default: all]")] = None


@dataclasses.dataclass
class Reading:
    """For every command that reads a table."""

    columns: Annotated[str | None, Option(help="Names or numbers to use, between commas.")] = None
    header: Annotated[bool | None, Option(help="Whether the first full row has names.")] = None
    delimiter: Annotated[str | None, Option(help="One character, 'tab' or 'space'.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,")] = None
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None
    encoding: Annotated[str | None, Option(help="Of a text file, such as cp1250.")] = None


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of a command's dataclass arguments as options of its own."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        n: p.annotation for n, p in own.items() if p.annotation in (Running, Reading)
    }
    parameters = [p for name, p in own.items() if name not in groups]
    for group in groups.values():
        parameters += inspect.signature(group).parameters.values()

    @functools.wraps(command)
    def call(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(*(given.pop(field.name) for field in dataclasses.fields(group)))
        command(**given)

    flat = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in parameters]
    call.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {p.name: p.annotation for p in flat}
    return call
