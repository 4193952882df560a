"""The path of steepest descent, by a solver for stiff differential equations."""

import numpy as np

from jaxelm.engine.local.interface import Local
from jaxelm.kernels import batches
from jaxelm.kernels.queries import SLOPES

_ACCURACY, _SPACING = 1e-6, 2e-3
"""Zoomed: the error of a step, and the greatest distance between the points that are kept."""
_SLOWED = 1e-4
"""It ends where the slope has fallen to this share of its greatest."""
_MOST_STEPS = 20_000


def followed(local: Local, x: np.ndarray) -> np.ndarray:
    """Points from one down to near its minimum."""
    from scipy.integrate import LSODA  # Slow to import.

    program, zoom = local.program, local.rule.zoom

    def velocity(_: float, u: np.ndarray) -> np.ndarray:
        u, x = program.map(batches.flow_points, u[None], lanes=1)
        return np.nan_to_num(
            program.map(batches.downhill, u, program.answer(SLOPES, x)[1], lanes=1)[0]
        )

    line = [program.map(batches.coordinates, x[None])[2][0]]
    solver, fastest = (
        LSODA(
            velocity,
            0,
            line[0],
            np.inf,
            rtol=1e-12,
            atol=_ACCURACY * zoom,
            first_step=1e-12 / local.window * _ACCURACY,
        ),
        0.0,
    )
    for _ in range(_MOST_STEPS):
        solver.step()
        length = float(np.linalg.norm(solver.y - line[-1]))
        if solver.status != "running":
            break
        times = np.linspace(solver.t_old, solver.t, 2 + int(length / (_SPACING * zoom)))[1:]
        line.extend(solver.dense_output()(times).T)
        fastest = max(fastest, speed := length / solver.step_size)
        if speed < _SLOWED * fastest:
            break
    return program.map(batches.flow_points, np.array(line))[1]
