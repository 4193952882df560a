"""codac paves the zeros of a gradient, with its centred contractor. It proves no uniqueness, and
does not tell minima from saddles.

python with_codac.py SURFACE
"""

import json
import math
import sys
import time

import codac

WIDTH = 1e-6
"""Of the boxes that it ends with, as a share of the space."""


def muller_brown(x, y):
    terms = [
        (-200, -1, 0, -10, 1, 0),
        (-100, -1, 0, -10, 0, 0.5),
        (-170, -6.5, 11, -6.5, -0.5, 1.5),
        (15, 0.7, 0.6, 0.7, -1, 1),
    ]
    slopes = []
    for height, a, b, c, x0, y0 in terms:
        u, v = x - x0, y - y0
        bump = height * codac.exp(a * codac.sqr(u) + b * u * v + c * codac.sqr(v))
        slopes.append((bump * (2 * a * u + b * v), bump * (b * u + 2 * c * v)))
    return [sum(parts[1:], parts[0]) for parts in zip(*slopes, strict=True)]


def himmelblau(x, y):
    first, second = codac.sqr(x) + y - 11, x + codac.sqr(y) - 7
    return [4 * x * first + 2 * second + 1, 2 * first + 4 * y * second]


def rastrigin(*x):
    return [2 * y + 20 * math.pi * codac.sin(2 * math.pi * y) for y in x]


SURFACES = {
    "muller_brown": (muller_brown, [[-1.5, 1.2], [-0.5, 2]]),
    "himmelblau": (himmelblau, [[-500, 500]] * 2),
    "rastrigin": (rastrigin, [[-2.12, 2.12]] * 4),
}

if __name__ == "__main__":
    gradient, sides = SURFACES[sys.argv[1]]
    began, x = time.perf_counter(), codac.VectorVar(len(sides))
    function = codac.AnalyticFunction([x], codac.vec(*gradient(*(x[k] for k in range(len(sides))))))
    contractor = codac.CtcInverse(function, codac.IntervalVector([[0, 0]] * len(sides)))
    space = codac.IntervalVector(sides)
    paving = codac.pave(space, contractor, WIDTH * space.max_diam())
    seconds = time.perf_counter() - began
    left = len(paving.boxes(codac.PavingOut.outer))
    waiting, boxes = [paving.tree()], 0
    while waiting:
        node, boxes = waiting.pop(), boxes + 1
        waiting += [] if node.is_leaf() else [node.left(), node.right()]
    print(json.dumps({"seconds": seconds, "boxes": boxes, "left": left}))
