"""A map as Newick, CSV, JSON, a data frame or a graph. `labels` is one text for each minimum."""

import csv
import dataclasses
import io
import json
import re
from typing import Any

import numpy as np

from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import checked_labels, columns, named_parts, plain, view

_TOTALS = [
    name + suffix for name in ("log_z", "mean_energy", "heat_capacity") for suffix in ("", "_error")
]


def to_newick(landscape: Landscape, *, labels: Any = None) -> str:
    """The tree, with differences of energy as branch lengths. Leaves are numbered by default.

    Parts with no known path between them hang from the root without a length.
    """
    texts, tree = checked_labels(labels, len(landscape)), view(landscape).tree
    subtrees: list[Any] = [_quoted(texts.get(k, str(k))) for k in range(len(landscape))]
    tops, apart = landscape.energies.tolist(), []
    for elder, younger, edge in tree.joins():
        if np.isinf(height := float(tree.heights[edge])):
            apart.append(younger)
            continue
        a, b = ([subtrees[k], f":{height - tops[k]!r}"] for k in (elder, younger))
        subtrees[elder], tops[elder] = ["(", a, ",", b, ")"], height
    whole = ["(", subtrees[0], [[",", subtrees[k]] for k in apart], ")"] if apart else subtrees[0]
    pieces, waiting = [], [";\n", whole]
    while waiting:  # Trees are too deep for recursion.
        if isinstance(piece := waiting.pop(), str):
            pieces.append(piece)
        else:
            waiting.extend(reversed(piece))
    return "".join(pieces)


def _quoted(text: str) -> str:
    text = re.sub(r"[\r\n]+", " ", text)
    return text if re.fullmatch(r"[A-Za-z0-9.]+", text) else "'" + text.replace("'", "''") + "'"


def to_csv(landscape: Landscape, *, labels: Any = None) -> str:
    """A row for each minimum: its energy, its join to a lower one, its basin and its coordinates.

    What is not known is left empty. Text that a spreadsheet would run gets an apostrophe before it.
    """
    table = _with_coordinates(landscape, labels)
    text = io.StringIO()
    rows = [table, *zip(*table.values(), strict=True)]
    csv.writer(text).writerows([map(_inert, row) for row in rows])
    return text.getvalue()


def to_frame(landscape: Landscape, *, labels: Any = None) -> Any:
    """A `pandas.DataFrame` with the columns of `to_csv`, and the minimum's number as its index.

    What is not known is missing. It needs the `pandas` extra.
    """
    try:
        import pandas
    except ImportError:
        raise ImportError("This needs pandas. Install it, or jaxelm's `pandas` extra.") from None
    reals = ("energy", "barrier", "mass", "mass_error", "volume", "volume_error")
    kinds = dict.fromkeys(reals, "float64") | {"joins": "Int64", "verified": "boolean"}
    return pandas.DataFrame(_with_coordinates(landscape, labels)).astype(kinds).set_index("minimum")


def _with_coordinates(landscape: Landscape, labels: Any) -> dict[str, list[Any]]:
    table = columns(landscape, labels)
    for name, part in named_parts(view(landscape).parts).items():
        for place in np.ndindex(part.shape[1:]):
            title = f"{name}{list(place) if place else ''}"
            table[f"point.{title}" if title in table else title] = plain(part[:, *place])
    return table


def _inert(cell: Any) -> Any:
    runs = isinstance(cell, str) and re.match(r"\s*[-=+@]|[\t\r]", cell)
    return f"'{cell}" if runs else cell


def to_json(landscape: Landscape, *, labels: Any = None) -> str:
    """Strict JSON with the `report`, the `temperature`, `log_z` and its derivatives, and `minima`
    that have the fields of `to_csv` and a `point`. What is infinite or not known is null."""
    return json.dumps(as_dict(landscape, labels), allow_nan=False) + "\n"


def as_dict(landscape: Landscape, labels: Any = None) -> dict[str, Any]:
    """What `to_json` writes."""
    table, parts = columns(landscape, labels), named_parts(view(landscape).parts)
    points = [
        dict(zip(parts, row, strict=True)) for row in zip(*map(plain, parts.values()), strict=True)
    ]
    table["point"] = points
    report = {name: plain(value) for name, value in dataclasses.asdict(landscape.report).items()}
    coldest, hottest = landscape.temperature_range
    covered = coldest <= landscape.temperature <= hottest
    return {
        "report": report | {"whole": bool(landscape.report.up_to == np.inf)},
        "temperature": plain(landscape.temperature),
        **{name: plain(getattr(landscape, name)) if covered else None for name in _TOTALS},
        "minima": [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)],
    }


def to_networkx(landscape: Landscape, *, labels: Any = None, parallel: bool = False) -> Any:
    """A `networkx.Graph`: a node for each minimum, and an edge with the `barrier` of the lowest
    transition state between each pair. With `parallel`, a `MultiGraph` of them all, loops too.

    Both have `log_product` and `symmetry_order` where those are known. A barrier whose path leads
    through minima that are not listed gets an edge of its own.
    """
    try:
        import networkx
    except ImportError:
        raise ImportError("This needs networkx. Install it, or jaxelm's `graph` extra.") from None
    graph = networkx.MultiGraph() if parallel else networkx.Graph()
    table = columns(landscape, labels)
    for name in ("minimum", "joins", "barrier", "verified"):
        del table[name]
    table |= _harmonic(landscape.log_product, landscape.symmetry_order)
    graph.add_nodes_from(enumerate(_known(table)))
    passes = view(landscape).exported()
    if not parallel:  # A later edge replaces an earlier one.
        passes = passes.take(np.argsort(-passes.energies))
        passes = passes.take(passes.ends[:, 0] != passes.ends[:, 1])
    table = {"barrier": plain(passes.energies), "verified": plain(passes.verified)}
    table |= _harmonic(passes.log_product, passes.order)
    graph.add_edges_from(zip(*passes.ends.T.tolist(), _known(table), strict=True))
    return graph


def _harmonic(log_product: np.ndarray, order: np.ndarray) -> dict[str, list[Any]]:
    return {
        "log_product": plain(log_product),
        "symmetry_order": [k or None for k in order.tolist()],
    }


def _known(table: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Its rows, without what is None."""
    return [
        {name: value for name, value in zip(table, row, strict=True) if value is not None}
        for row in zip(*table.values(), strict=True)
    ]
