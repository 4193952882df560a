"""The commands for maps that exist already."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import jaxelm
from jaxelm.cli import _files, _output, _script
from jaxelm.cli._options import Force, Json

Map = Annotated[
    Path, Argument(help="A saved map, a PATHSAMPLE or TopSearch folder, or `barriers` output.")
]
Depth = Annotated[float, Option(help="Leave out shallower basins.")]
Lowest = Annotated[int | None, Option(help="Keep only so many of the lowest minima.")]
_FORMATS = {".csv": "csv", ".json": "json", ".npz": "npz", ".graphml": "graphml", "": "pathsample"}
_FORMATS |= dict.fromkeys((".nwk", ".newick", ".tree"), "newick")


def show(
    source: Map,
    lowest: Annotated[int, Option(help="How many minima to print.")] = 10,
    min_depth: Depth = 0.0,
    report: Annotated[bool, Option("--report", help="Add the reasons and the difficulty.")] = False,
    as_json: Json = False,
) -> None:
    """Print a map's lowest and heaviest minima, and its verdict."""
    landscape = _open(source, min_depth)
    remarks = str(landscape.difficulty).split("\n")[1:] if report or as_json else []
    if report and not as_json:
        remarks = ["", *map(_output.in_flags, landscape.report.notes), *remarks]
    _output.report(landscape, as_json, lowest, remarks=remarks)


def plot(
    source: Map,
    out: Annotated[str | None, Option(help="A .png, .pdf, .svg or interactive .html file.")] = None,
    lowest: Lowest = None,
    min_depth: Depth = 0.0,
    circles: Annotated[str | None, Option(help="Show 'mass' or 'volume' as areas.")] = None,
    color: Annotated[str | None, Option(help="Show 'mass' or 'volume' as colours.")] = None,
    style: Annotated[str, Option(help="'square' or 'disconnectivity'.")] = "square",
    levels: Annotated[float | None, Option(help="Join at levels so far apart.")] = None,
    max_energy: Annotated[float | None, Option(help="Cut the axis here.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Draw a map's tree."""
    name = source.resolve().name
    path = _files.target(out, f"{Path(name).stem}-tree", ".png", force)
    interactive = path.suffix.lower() in (".html", ".htm")
    landscape = _open(source, min_depth, lowest if interactive else None)
    with _files.writing(path):
        if interactive:
            jaxelm.plot.interactive(landscape, title=name).save(path)
        else:
            look = {"style": style, "levels": levels, "max_energy": max_energy, "color": color}
            _output.draw(landscape, path, name, None, lowest=lowest, circles=circles, **look)
    _wrote(path, as_json)


def export(
    source: Map,
    out: Annotated[str, Option(help="A .csv, .json, .nwk, .graphml or .npz file, or a folder.")],
    kind: Annotated[
        str | None, Option("--format", help="By default from --out; a folder is 'pathsample'.")
    ] = None,
    lowest: Lowest = None,
    min_depth: Depth = 0.0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a map as CSV, JSON, Newick, GraphML, PATHSAMPLE or jaxelm's own archive."""
    kind = kind or _FORMATS.get("" if _files.names_folder(out) else Path(out).suffix.lower())
    if kind is None or kind not in _FORMATS.values():
        raise ValueError(f"Give a --format from {sorted(set(_FORMATS.values()))}.")
    if kind == "pathsample":
        path = Path(out)
        _files.folder_for(out)
    else:
        suffix = next(suffix for suffix in _FORMATS if _FORMATS[suffix] == kind)
        path = _files.target(out, source.resolve().stem, suffix * _files.names_folder(out), force)
    landscape = _open(source, min_depth, lowest)
    with _files.writing(path):
        _export(landscape, kind, path, force)
    _wrote(path, as_json)


def merge(
    sources: Annotated[
        list[Path], Argument(help="Saved maps of one problem, from different seeds.")
    ],
    out: Annotated[str | None, Option(help="The .npz file to write.")] = None,
    problem: Annotated[
        str | None, Option(metavar="FILE.py:NAME", help="Needed only if minima are flat or sharp.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Make one map of independent runs."""
    path, results = _files.target(out, "merged", ".npz", force), _files.Results()
    known = None if problem is None else _script.load_problem(problem, None)
    landscape = jaxelm.merge(known, [jaxelm.load(source) for source in sources])
    results.save(landscape, path)
    _output.report(landscape, as_json, files=results.written)
    results.check()


def rates(
    folder: Annotated[Path, Argument(help="A PATHSAMPLE database, with min.A and min.B.")],
    temperature: Annotated[float, Option(help="In the units of the energy.")] = 1.0,
    as_json: Json = False,
) -> None:
    """Print the mean first-passage times between two sets of minima, from harmonic rates."""
    from jaxelm.formats.internal import beside, read_set
    from jaxelm.landscape.internal import plain

    landscape = jaxelm.formats.read_pathsample(folder)
    files = {name: beside(folder, f"min.{name}") for name in "AB"}
    # The sets are often left with their plain names.
    files = {n: file if file.exists() else file.with_name(f"min.{n}") for n, file in files.items()}
    sets = {name: read_set(file, landscape) for name, file in files.items()}
    if shared := set(sets["A"]) & set(sets["B"]):
        line = landscape.minima["id"][min(shared)]
        raise ValueError(f"Minimum {line} is in both min.A and min.B. Leave it out of one.")
    chain = jaxelm.kinetics(landscape, temperature)
    shares = {name: chain.occupation[sorted(set(minima))].sum() for name, minima in sets.items()}
    times = {f"{a} to {b}": chain.first_passage(sets[a], sets[b]) for a, b in ("AB", "BA")}
    if as_json:
        passages = {way: plain(time) for way, time in times.items()}
        print(json.dumps({"temperature": temperature, "occupation": shares, "time": passages}))
        return
    print(chain)
    for name, share in shares.items():
        print(f"Occupation of {name}: {share:.6g}")
    for way, time in times.items():
        print(f"{way}: mean first-passage time {time:.10e}, and its inverse {1 / time:.10e}")


COMMANDS = (show, plot, export, merge, rates)


def _open(source: Path, min_depth: float, lowest: int | None = None) -> Any:
    from jaxelm import formats
    from jaxelm.formats.internal import is_topsearch, names_database

    if not source.exists():
        raise FileNotFoundError(f"There is no file or folder {source}. Check its name.")
    if source.is_dir() or (names_database(source) and source.suffix != ".npz"):
        other = is_topsearch(source)
        landscape = (formats.read_topsearch if other else formats.read_pathsample)(source)
    else:
        with source.open("rb") as file:
            packed = file.read(2) == b"PK" or source.suffix == ".npz"
        landscape = jaxelm.load(source) if packed else formats.read_barriers(source)
    landscape = landscape.simplify(min_depth) if min_depth else landscape
    return landscape if lowest is None else landscape.lowest(lowest)


def _export(landscape: Any, kind: str, path: Path, force: bool) -> None:
    from jaxelm import formats
    from jaxelm.landscape.internal import replacing

    if kind == "pathsample":
        formats.write_pathsample(landscape, path, overwrite=force)
    elif kind == "npz":
        landscape.save(path)
    elif kind == "graphml":
        graph = formats.to_networkx(landscape, parallel=True)
        import networkx  # Only now, since to_networkx explains its absence.

        with replacing(path) as file:
            networkx.write_graphml(graph, file)
    else:
        with replacing(path) as file:
            file.write(getattr(formats, f"to_{kind}")(landscape).encode())


def _wrote(out: Path, as_json: bool) -> None:
    print(json.dumps({"files": [str(out)]}) if as_json else f"Wrote {out}")
