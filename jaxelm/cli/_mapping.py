"""The commands that make a map."""

import csv
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import jaxelm
from jaxelm.cli import _files, _output, _script
from jaxelm.cli._options import Reading, Running, grouped

TableFile = Annotated[Path, Argument(help="CSV, TSV, a whitespace table, .npy or a workbook.")]
Components = Annotated[int, Option("-k", "--components", help="How many components.")]
_FEW_VALUES = 5
_DEMO_SECONDS = 300
"""At most. On a small machine, weighing its 44 dimensions takes more than the usual minute."""


@grouped
def gmm(
    file: TableFile,
    components: Components,
    reading: Reading,
    running: Running,
    labels: Annotated[
        str | None, Option(help="A column of known classes; blank if unknown.")
    ] = None,
) -> None:
    """Map a mixture of Gaussians on a table's columns of numbers."""
    table, read = _read(file, reading, running, labels=labels)
    if table.labels is not None:
        if len(table.classes) > components:
            raise ValueError(f"{labels!r} has {len(table.classes)} classes. Give -k at least that.")
        read.append(f"{sum(table.labels >= 0):,} rows have a label, from {list(table.classes)}.")
    for name, column in zip(table.columns, table.values.T, strict=True):
        if (count := len(set(column))) == 1:
            raise ValueError(f"Column {name!r} is constant. Choose the others with --columns.")
        if count <= _FEW_VALUES < len(column) / 4:
            read.append(
                f"Column {name!r} has only {count} different values, which components will cling "
                "to. If it is no measurement, choose the others with --columns."
            )
    problem = jaxelm.models.gaussian_mixture(table, components, labels=table.labels)
    _map(problem, file, read, running, {"data": table.values, "names": table.columns})


@grouped
def bernoulli(
    file: TableFile,
    components: Components,
    reading: Reading,
    running: Running,
    noise: Annotated[float, Option(help="The chance that a bit differs from its template.")] = 0.1,
) -> None:
    """Map a mixture of binary templates on a table of 0 and 1, one sample a row."""
    table, read = _read(file, reading, running)
    for name, column in zip(table.columns, table.values.T, strict=True):
        if strays := set(column.tolist()) - {0, 1}:
            raise ValueError(
                f"Column {name!r} holds {min(strays):g}, but samples must be 0 or 1. Threshold "
                "it, or choose the others with --columns."
            )
    steps = max(10, components)
    problem = jaxelm.models.bernoulli_mixture(table, components, noise=noise, resolution=steps)
    _map(problem, file, read, running)


@grouped
def bicluster(
    file: TableFile,
    reading: Reading,
    running: Running,
    alpha: Annotated[float, Option(help="How much a large block is favoured.")] = 0.1,
) -> None:
    """Map the coherent blocks of a matrix of counts."""
    table, read = _read(file, reading, running, missing="refuse")
    problem = jaxelm.models.bicluster(table, alpha=alpha)
    _map(problem, file, read, running, remarks=lambda landscape: _blocks(table, landscape))


@grouped
def grammar(
    file: Annotated[Path, Argument(help="CoNLL-U, or one sentence of tags a line.")],
    running: Running,
    max_length: Annotated[int, Option(help="Leave out sentences of more words.")] = 10,
    punctuation: Annotated[bool, Option(help="Keep the punctuation.")] = False,
    concentration: Annotated[float, Option(help="Of the Dirichlet prior.")] = 2.0,
    sided: Annotated[bool, Option(help="Let left and right dependents differ.")] = False,
) -> None:
    """Map a dependency grammar on sentences of tags."""
    _prepare(running)
    corpus = jaxelm.formats.read_corpus(file, punctuation=punctuation, max_length=max_length)
    size = f"{len(corpus):,} sentences and {sum(map(len, corpus)):,} words"
    read = [f"Read {size} from {file}, {'with' if punctuation else 'without'} punctuation."]
    read += [f"Tags, in the order of the arrays: {list(corpus.tags)}.", *corpus.notes]

    def accuracies(landscape: Any) -> list[str]:
        if corpus.heads is None:
            return []
        shares = jaxelm.models.attachment_accuracy(landscape.lowest(10), corpus)
        return [f"Attachment accuracy, from the lowest up: {', '.join(f'{s:.3f}' for s in shares)}"]

    problem = jaxelm.models.dependency_grammar(corpus, concentration=concentration, sided=sided)
    _map(problem, file, read, running, remarks=accuracies)


@grouped
def run(
    target: Annotated[str, Argument(metavar="FILE.py:NAME")],
    running: Running,
    box: Annotated[str | None, Option(help="Bounds for a bare energy, as in -3:3,0:1.")] = None,
) -> None:
    """Map your own Problem. NAME may also be a function that returns one, or a bare energy."""
    _prepare(running)
    problem, file = _script.load_problem(target, box), _script.parts_of(target)[0]
    with _script.blaming(file):
        _map(problem, Path(file), [f"Read {target}, on {problem.space!r:.200}."], running)


@grouped
def demo(running: Running) -> None:
    """Map a mixture of three Gaussians on the Iris data, until its masses are settled."""
    running.out = running.out or "jaxelm-demo"
    budgeted = any((running.max_time, running.max_steps, running.max_evaluations))
    more: dict[str, Any] = (
        {} if budgeted or not running.weigh else {"max_time": _DEMO_SECONDS, "callback": _settled}
    )
    _prepare(running)
    data, read = jaxelm.models.iris()[0], ["Iris: 150 flowers, 4 measurements, 3 Gaussians."]
    names = [f"{part} {way} (cm)" for part in ("Sepal", "Petal") for way in ("length", "width")]
    mixture = {"data": data, "names": names, "columns": (2, 3)}
    _map(jaxelm.models.gaussian_mixture(data, 3), Path("Iris"), read, running, mixture, **more)


COMMANDS = (gmm, bernoulli, bicluster, grammar, run, demo)


def _settled(landscape: Any) -> bool:
    return bool(landscape.converged and landscape.report.mass_converged)


def _prepare(running: Running) -> None:
    _files.folder_for(running.out)
    try:
        jaxelm.use_all_cores(running.cores)
    except RuntimeError:  # Called from a program that has started JAX, whose choice stands.
        return


def _read(file: Path, reading: Reading, running: Running, **options: Any) -> tuple[Any, list[str]]:
    _prepare(running)
    options |= vars(reading)
    options["columns"] = next(csv.reader([reading.columns])) if reading.columns else None
    blanks: dict[Any, str] = {"tab": "\t", "\\t": "\t", "space": " "}
    options["delimiter"] = blanks.get(reading.delimiter, reading.delimiter)
    table = jaxelm.formats.read_table(file, **options)
    return table, _output.in_flags(f"Read {file}: {table}").split("\n")


def _blocks(table: Any, landscape: Any) -> list[str]:
    sides = {"rows": table.row_names, "columns": table.columns}
    minima = landscape.lowest(3).minima
    return [
        f"Minimum {i}: "
        + " by ".join(
            f"{side} {[n for n, bit in zip(names, minima[side][i], strict=True) if bit]}"
            for side, names in sides.items()
        )
        for i in range(len(minima["rows"]))
    ]


def _map(
    problem: Any,
    source: Path,
    read: list[str],
    running: Running,
    mixture: _output.Mixture | None = None,
    remarks: Callable[[Any], list[str]] = lambda _: [],
    **more: Any,
) -> None:
    """Say what was read, explore, save, draw and report."""
    from jaxelm.formats.internal import PACKED

    print(*read, sep="\n", flush=True, file=sys.stderr if running.as_json else sys.stdout)
    options = {k: v for k, v in vars(running).items() if k not in ("out", "as_json", "cores")}
    landscape, out = jaxelm.explore(problem, **options | more), Path(running.out or "")
    inside = out.is_dir() or _files.names_folder(running.out)
    name = (source.with_suffix("") if source.suffix.lower() in PACKED else source).stem
    stem = _files.free_stem(out / f"{name}-map" if inside else out)
    archive, picture, page = (Path(stem + suffix) for suffix in _files.SUFFIXES)
    results, title = _files.Results(), source.name
    results.save(landscape, archive)
    results.write(
        picture,
        lambda path: _output.draw(landscape, path, title, mixture, lowest=30, circles="mass"),
    )
    results.write(page, jaxelm.plot.interactive(landscape, title=title, **mixture or {}).save)
    facts = {"read": read, "remarks": remarks(landscape), "files": results.written}
    _output.report(landscape, running.as_json, 10, **facts)
    results.check()
