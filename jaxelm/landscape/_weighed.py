"""The verdict on a map's masses, at its temperature."""

import dataclasses

from jaxelm.landscape._record import Record

_NEARLY = 0.99
"""The mass is infinite at the critical temperature itself, which is only known roughly."""


def is_infinite(temperature: float, critical: float) -> bool:
    """Whether the mass is, given the temperature from which it seemed so."""
    return temperature >= _NEARLY * critical


def judged(record: Record, advice: str = "") -> Record:
    """The record with `mass_converged` and its note. `advice` says how to get more samples."""
    thermal, temperature = record.thermal, record.temperature
    settled = thermal is not None and thermal.settled(temperature)
    if is_infinite(temperature, record.critical):
        settled, advice = False, ""
        note = (
            f"are undefined: at temperature {temperature:g} the total mass is infinite, since far "
            "from the minima the energy grows too slowly or not at all. Add a prior or a penalty "
            "that grows with every parameter, or map a spaces.Box."
        )
    elif thermal is None and not len(record.census.node):
        note = "are unknown: no samples were drawn."
    elif thermal is None:
        note = "are unsettled: they come from the search's chains alone, and may be far off."
    elif thermal.exact:
        note = "and log Z are exact."
    elif settled:
        note = "and log Z are settled, for the basins that were met: two estimates agree."
    elif not thermal.covers(temperature):
        note = f"are unsettled: {out_of_range(record)}"
    else:
        note = "and log Z are unsettled, and may be further off than their errors say."
    note = f"Masses {note} {'' if settled else advice}".strip()
    others = [other for k, other in enumerate(record.report.notes) if k != record.mass_note]
    report = dataclasses.replace(record.report, mass_converged=settled, notes=(*others, note))
    return record._replace(report=report, mass_note=len(others))


def out_of_range(record: Record) -> str:
    """Why nothing is known at the record's temperature, and what to do."""
    assert record.thermal is not None
    return (
        f"the samples cover temperatures from {record.thermal.coldest:.4g} to "
        f"{record.thermal.hottest:.4g}. Explore with temperature={record.temperature:g}, and "
        "this map as start_from."
    )
