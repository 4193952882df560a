"""Quadratic unconstrained binary optimisation."""

from collections.abc import Mapping
from typing import Any

from jaxelm.models._checks import numbers
from jaxelm.models._ising import on_bits, square
from jaxelm.problem import Problem
from jaxelm.spaces import Bits
from jaxelm.spaces.geometry import NamedBits


def qubo(coefficients: Any, offset: float = 0.0) -> Problem:
    """The energy `x' Q x + offset` of bits. The entries on both sides of the diagonal count.

    If the variables have labels, points are dicts by label. Labels of mixed types become text, and
    so do all in a map that is saved and loaded.

    Args:
        coefficients: `Q` as a matrix, dense or from `scipy.sparse`; or with labels, as a dict such
            as `{("a", "a"): -1, ("a", "b"): 2}`, a data frame, or dimod's `BinaryQuadraticModel`.
        offset: is added to every energy, beside a model's own.
    """
    from scipy import sparse  # Slow to import.

    offset, labels = float(numbers(offset, "offset")), None
    if hasattr(coefficients, "to_qubo"):
        labels = tuple(coefficients.variables)
        coefficients, own = coefficients.to_qubo()
        offset += float(own)
    if isinstance(coefficients, Mapping):
        if odd := [key for key in coefficients if not (isinstance(key, tuple) and len(key) == 2)]:
            raise ValueError(
                f"The keys of coefficients must be pairs of labels, got {odd[0]!r}. Write a linear "
                "term as (label, label)."
            )
        labels = labels or tuple(dict.fromkeys(label for pair in coefficients for label in pair))
        number = {label: k for k, label in enumerate(labels)}
        places = [[number[pair[side]] for pair in coefficients] for side in (0, 1)]
        values = numbers(list(coefficients.values()), "coefficients")
        coefficients = sparse.coo_array((values, places), (len(labels),) * 2)
    elif hasattr(coefficients, "columns"):
        labels = tuple(coefficients.columns)
        if set(coefficients.index) != set(labels):
            raise ValueError(
                "The rows and the columns of coefficients must have the same labels. Set its "
                "index, or give coefficients.to_numpy()."
            )
        coefficients = coefficients.loc[list(labels)]
    if labels and len({*map(str, labels)}) < len(labels):
        raise ValueError("Two labels of coefficients read alike as text. Rename one.")
    matrix = square(coefficients, "coefficients")
    if labels:
        try:
            sorted(labels)
        except TypeError:  # JAX sorts the keys of a dict.
            labels = tuple(map(str, labels))
    return on_bits(NamedBits(labels) if labels else Bits(matrix.shape[0]), matrix, offset)
