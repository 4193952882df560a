"""The verdict on a map's masses, at its temperature."""

import dataclasses
import math

from jaxelm.landscape._record import Record

_NEARLY = 0.99
"""The mass is infinite at the critical temperature itself, which is only known roughly."""


def too_hot(temperature: float, critical: float) -> bool:
    """For weighing, given the temperature from which the mass seemed infinite."""
    return temperature >= _NEARLY * critical


def is_infinite(record: Record) -> bool:
    """Whether its mass is."""
    return record.region is not None and too_hot(record.temperature, record.critical)


def is_uniform(record: Record) -> bool:
    """Whether it is infinitely hot, so that masses are volumes. Exact sums need no such rule."""
    exact = record.thermal is not None and record.thermal.exact
    return record.temperature == math.inf and bool(record.descent) and not exact


def judged(record: Record, advice: str = "") -> Record:
    """The record with `mass_converged` and its note. `advice` says how to get more samples."""
    thermal, temperature = record.thermal, record.temperature
    settled = thermal is not None and thermal.settled(temperature)
    if is_infinite(record):
        settled = False
        advice = "Add a prior or a penalty that grows with every parameter, or map a spaces.Box."
        note = (
            f"are undefined: at temperature {temperature:g} the total mass is infinite, since far "
            "from the minima the energy grows too slowly or not at all."
        )
    elif is_uniform(record):
        settled, advice = False, ""
        note = "are the volumes, since the temperature is infinite. Those have no verdict."
    elif thermal is None and not len(record.census.node):
        note = "are unknown: no samples were drawn."
    elif thermal is None:
        note = "are unsettled: they come from the search's chains alone, and may be far off."
    elif thermal.exact:
        note = "and log Z are exact."
    elif settled:
        note = "and log Z are settled, for the basins that were met: two estimates agree."
    elif not thermal.covers(temperature):
        note, advice = f"are unsettled: {_covered(record)}", _again(record)
    else:
        note = "and log Z are unsettled, and may be further off than their errors say."
    advice = "" if settled else advice
    note = f"Masses {note} {advice}".strip()
    others = [other for k, other in enumerate(record.report.notes) if k != record.mass_note]
    report = dataclasses.replace(record.report, mass_converged=settled, notes=(*others, note))
    return record._replace(report=report, mass_note=len(others), mass_advice=advice)


def out_of_range(record: Record) -> str:
    """Why nothing is known at the record's temperature, and what to do."""
    return f"{_covered(record)} {_again(record)}"


def _covered(record: Record) -> str:
    assert record.thermal is not None
    coldest, hottest = record.thermal.coldest, record.thermal.hottest
    return f"the samples cover temperatures from {coldest:.4g} to {hottest:.4g}."


def _again(record: Record) -> str:
    return f"Explore with temperature={record.temperature:g}, and this map as start_from."
