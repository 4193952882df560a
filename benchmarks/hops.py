"""Calculations for the barrier of one hop, beside ASE's climbing-image band.

python -m benchmarks.hops

The true barrier is that of a band that is converged far more closely.
"""

import time

import jaxelm
from benchmarks.tables import table
from reference import hops

FORCE, TIGHT = 0.05, 0.002
"""In eV per angstrom. The first is that of ASE's tutorials."""


def ours(case):
    """The saddle above the first minimum, the calculations, and whether its top is verified."""
    before, after, calculator = case()
    route = jaxelm.connect(jaxelm.models.from_ase(before), before.positions, after.positions)
    barrier = route.energies[route.saddles].max() - route.energies[route.minima[0]]
    return barrier, len(calculator.calls), route.verified


def compared(name):
    case = getattr(hops, name)
    true, began = hops.elastic_band(case, TIGHT)[0], time.perf_counter()
    barrier, calls, verified = ours(case)
    between = time.perf_counter()
    theirs, their_calls = hops.elastic_band(case, FORCE)
    return {
        "case": name,
        "barrier": true,
        "off by, meV": 1000 * (barrier - true),
        "verified": verified,
        "calls": calls,
        "seconds": between - began,
        "the band's, meV": 1000 * (theirs - true),
        "its calls": their_calls,
        "its seconds": time.perf_counter() - between,
    }


if __name__ == "__main__":
    print(table([compared(case.__name__) for case in hops.CASES]))
