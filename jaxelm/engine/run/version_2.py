"""Read a checkpoint of version 2 as the fields of version 3, which only adds some."""

from collections.abc import Mapping

import numpy as np

from jaxelm.engine.local.rules import UNSCALED
from jaxelm.kernels.bins import STRAIGHT
from jaxelm.kernels.chains import GROUPS


def migrated(archive: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The run keeps its descent and its ladder. No minimum has been searched out of yet.

    Saddles off the tree were stored without their points, so they are forgotten and found anew.
    """
    added: dict[str, object] = {f"descent.{name}": value for name, value in UNSCALED.items()}
    added |= {"ladder.bend": STRAIGHT, "census_ladder.bend": STRAIGHT}
    for column in ("ends", "heights", "verified", "waypoints"):
        added[f"found.{column}"] = archive[f"transitions.{column}"][:0]
    added["found.offsets"] = [0]
    if "leads.frontier" in archive:
        for column in ("keys", "features", "ends", "heights"):
            added[f"saddles.{column}"] = archive[f"saddles.{column}"][:0]
        added["closure.overspent"] = 0.0
        added["closure.surprises"] = 0
        added["closure.quiet"] = np.zeros(0, int)
        added["closure.sighted"] = np.zeros((0, GROUPS), bool)
    if "verdict.whole" in archive:
        added["verdict.proof"] = False
    return {**archive, **{name: np.asarray(value) for name, value in added.items()}}
