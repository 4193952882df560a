"""What a problem's functions cost, in array elements computed. No clock disturbs that measure."""

import math
from collections.abc import Mapping
from typing import Any

import jax
from jax.extend.core import jaxprs_in_params

from jaxelm.problem import Problem
from jaxelm.spaces.geometry import Geometry

_STEP_COST, _GRADIENT_STEP_COST = 10, 60
"""Elements that a step of a descent computes for each coordinate, beside the energy."""
_PRODUCT_WIDTH = 16
"""Terms of a matrix product that cost as much as one other element."""


def of_a_step(jaxprs: Mapping[str, Any], problem: Problem) -> tuple[int, float]:
    """For one step of a descent; and the share of that for the energy after one discrete move."""
    geometry = Geometry(problem.space)
    shared = len(jax.tree.leaves((geometry, problem.data)))
    costs = {name: _cost(jaxpr, jaxpr.invars[shared:]) for name, jaxpr in jaxprs.items()}
    if not geometry.discrete:
        each = _STEP_COST if problem.descent else _GRADIENT_STEP_COST
        return costs["energy"] + geometry.size * each, 1.0
    move = costs["energy"]
    if problem.incremental:
        move = costs["incremental update"] + costs["incremental energy"]
    neighbours = (move + geometry.size) * len(geometry.lattice.sites)
    neighbours = costs.get("incremental changes", costs.get("changes", neighbours))
    step = (costs["energy"] if problem.descent else move) + neighbours + geometry.size * _STEP_COST
    return step, min(move / step, 1.0)


def _cost(jaxpr: Any, inputs: Any) -> int:
    """The work that depends on some inputs. The rest is done once for a whole batch."""
    total = 0
    varying = set(map(id, inputs))
    for equation in jaxpr.eqns:
        if varying.isdisjoint(map(id, equation.invars)):
            continue
        varying.update(map(id, equation.outvars))
        inner = sum(_cost(sub, sub.invars) for sub in jaxprs_in_params(equation.params))
        size = sum(getattr(var.aval, "size", 1) for var in equation.outvars)
        if "dot_general" in equation.primitive.name:
            axes = equation.params["dimension_numbers"][0][0]
            terms = math.prod(equation.invars[0].aval.shape[axis] for axis in axes)
            size *= 1 + terms // _PRODUCT_WIDTH
        total += inner * equation.params.get("length", 1) or size
    return total
