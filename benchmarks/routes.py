"""`connect` on known barriers, and between trained ReLU networks beside two usual paths.

python -m benchmarks.routes

Every run is a new process, with the default budget.
"""

import json
import time

from benchmarks import routes
from benchmarks.timing import isolated, peak_megabytes


def _connected(problem, a, b, samples):
    import jaxelm
    from reference.routes import dense_top

    began = time.perf_counter()
    route = jaxelm.connect(problem, a, b)
    row = {"seconds": round(time.perf_counter() - began), "peak MB": round(peak_megabytes())}
    excess = dense_top(problem, route, samples) - route.barrier
    return row | {"barrier": route.barrier, "verified": route.verified, "dense excess": excess}


def muller_brown():
    from jaxelm import models
    from reference.oracles import MULLER_BROWN

    row = _connected(models.muller_brown(), *MULLER_BROWN.points[:2], 1000)
    return row | {"off by": row["barrier"] - MULLER_BROWN.barriers[0, 1]}


def double_wells(dim, flips, rotated):
    from reference.routes import double_wells

    problem, a, b, barrier = double_wells(dim, flips, rotated=rotated)
    row = _connected(problem, a, b, 200)
    return row | {"off by": row["barrier"] - barrier}


def relu(library):
    import jaxelm
    from reference import networks

    make, data = getattr(networks, f"with_{library}"), networks.digits()
    first, loss, axes = make(0)
    a, b = (networks.trained(model, loss, data) for model in (first, make(1)[0]))
    row = _connected(jaxelm.Problem(loss, jaxelm.spaces.like(a), data), a, b, 200)
    return row | {
        "ends": [float(loss(model, data)) for model in (a, b)],
        "straight": networks.straight_line(a, b, loss, data),
        "matched": networks.straight_line(a, b, loss, data, axes),
        "Bezier": networks.bezier(a, b, loss, data),
    }


if __name__ == "__main__":
    for function, *arguments in [
        (routes.muller_brown,),
        (routes.double_wells, 8, 8, True),
        (routes.double_wells, 1000, 8, True),
        (routes.double_wells, 100_000, 3, False),
        (routes.relu, "equinox"),
        (routes.relu, "flax"),
    ]:
        print(function.__name__, *arguments, json.dumps(isolated(function, *arguments)), flush=True)
