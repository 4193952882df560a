"""Run the scoreboard, or some long studies by name, and write results.json and results.md.

python -m benchmarks [--out results] [STUDY ...]

Each study also gets a plot. Those that are not named keep their earlier results in that folder.
"""

import argparse
import json
import os
import platform
from importlib import metadata
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

from benchmarks import peers, race, scaling
from benchmarks.scoreboard import scoreboard
from benchmarks.tables import table

SECTIONS = {
    function.__name__: function
    for function in (
        *(scoreboard, race.surfaces, race.iris, race.clusters, scaling.chains, scaling.devices),
        *(scaling.dimension, scaling.data, scaling.minima, scaling.memory, scaling.kills),
        *(scaling.host, scaling.million, scaling.closures, scaling.budgets),
    )
}
_BARS = {
    "surfaces": "wall",
    "iris": "median wall",
    "clusters": "minima",
    "devices": "steps/s overall",
    "host": "host share",
    "budgets": "seconds",
}


def setting():
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    names = [line.split(":")[1].strip() for line in info.splitlines() if "model name" in line]
    return {
        "processor": names[0] if names else platform.processor(),
        "cores": os.cpu_count(),
        "device": jax.devices()[0].device_kind,
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in ("jaxelm", "jax", "numpy", "scipy")},
        "peers": ", ".join(packages[0] for _, packages in peers.PEERS.values()),
    }


def draw(section, rows, path):
    figure, (first, *others) = Figure(figsize=(9, 4), layout="constrained"), rows[0]
    if section in _BARS:
        names = [
            ", ".join(str(row[n]) for n in ("case", "method", "seed", "devices") if n in row)
            for row in rows
        ]
        ax = figure.subplots()
        ax.barh(
            names[::-1],
            [row[_BARS[section]] for row in rows[::-1]],
            log=section in ("surfaces", "iris"),
        )
        ax.set_xlabel(_BARS[section])
    else:
        for ax, name in zip(figure.subplots(1, len(others), squeeze=False)[0], others, strict=True):
            ax.plot([row[first] for row in rows], [row[name] for row in rows], "o-")
            scale = "linear" if section in ("memory", "closures") else "log"
            ax.set(xlabel=first, ylabel=name, xscale=scale)
            ax.update_datalim([(rows[0][first], 0)])
            ax.autoscale_view()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=["scoreboard"], help=" ".join(SECTIONS))
    parser.add_argument("--out", type=Path, default=Path("results"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    file = arguments.out / "results.json"
    for section in arguments.sections:
        rows = list(SECTIONS[section]())
        print(f"{section}\n\n{table(rows)}\n", flush=True)
        results = json.loads(file.read_text()) if file.exists() else {}
        results |= {"setting": [setting()], section: rows}
        file.write_text(json.dumps(results, indent=1, default=np.generic.item))
        pages = (f"## {name}\n\n{table(part)}\n" for name, part in results.items())
        file.with_suffix(".md").write_text("\n".join(pages))
        if len(rows) > 1 and section != "scoreboard":
            draw(section, rows, arguments.out / f"{section}.png")


if __name__ == "__main__":
    main()
