"""Heat capacity and basin masses against temperature."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator
from numpy.typing import ArrayLike

from jaxelm.arguments import whole_number
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import view
from jaxelm.plot._style import INK, axes, distinct_colors

_POINTS = 40
_WIDEST = 10.0
"""By default temperatures lie within this factor of the map's."""
_NARROW = 6
"""A range of this ratio gets more ticks."""
_HARMONIC_NAMES = ("Harmonic heat capacity,\nwithout vibrations", "Harmonic mass")


def thermodynamics(
    landscape: Landscape,
    ax: Sequence[Axes] | None = None,
    *,
    temperatures: ArrayLike | None = None,
    basins: int = 6,
) -> np.ndarray:
    """Two panels against temperature: the heat capacity, and the masses of the heaviest `basins`.

    Bands are two standard errors, and lines are dotted where the figures are unsettled. By default
    the temperatures are those that the samples cover. A PATHSAMPLE database gives harmonic figures,
    and needs `temperatures`. Takes and returns two `Axes`.
    """
    coldest, hottest = landscape.temperature_range
    harmonic = view(landscape).mass_caveat == "harmonic"
    if harmonic and temperatures is None:
        raise ValueError("An imported map has no range of temperature. Give temperatures.")
    if np.isnan(coldest) and not harmonic:
        raise ValueError("This map was not weighed. Explore again with a larger budget.")
    if temperatures is None:
        own = landscape.temperature
        low, high = np.clip([own / _WIDEST, own * _WIDEST], coldest, hottest)
        temperatures = np.geomspace(low, high, _POINTS).clip(low, high)
    grid = np.sort(np.ravel(temperatures))
    maps = [landscape.at_temperature(temperature) for temperature in grid]
    heat = np.array([(one.heat_capacity, one.heat_capacity_error) for one in maps]).T
    mass = np.array([(one.mass, one.mass_error) for one in maps]).T
    settled = np.array([one.report.mass_converged or harmonic for one in maps])
    heaviest = np.argsort(-mass[:, 0].max(axis=1))[: whole_number(basins, "basins")]

    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(2, figsize=(6.4, 5.6), sharex=True, layout="constrained")[1]
    if np.size(ax) != 2:  # type: ignore[arg-type]
        raise ValueError("thermodynamics draws on two Axes, such as those of plt.subplots(2).")
    panels = np.array([axes(panel) for panel in np.ravel(ax)])  # type: ignore[arg-type]

    def curve(panel: Axes, figure: np.ndarray, color: object, label: str | None = None) -> None:
        value, error = figure
        style: dict = {"color": color}
        panel.fill_between(grid, value - 2 * error, value + 2 * error, alpha=0.2, lw=0, **style)
        panel.plot(grid, value, ":", **style)
        panel.plot(grid, np.where(settled, value, np.nan), label=label, **style)

    curve(panels[0], heat, INK)
    for k, color in zip(np.sort(heaviest), distinct_colors(len(heaviest)), strict=True):
        curve(panels[1], mass[k], color, f"minimum {k}")
    if not settled.all():
        panels[1].plot([], [], ":", color=INK, label="unsettled")
    names = _HARMONIC_NAMES if harmonic else ("Heat capacity", "Mass")
    panels[0].set(xscale="log", ylabel=names[0], ylim=(0, None))
    panels[1].set(xscale="log", xlabel="Temperature", ylabel=names[1], ylim=(0, None))
    for panel in panels:
        steps = (1, 2, 5) if grid[-1] > _NARROW * grid[0] else range(1, 10)
        panel.xaxis.set_major_locator(LogLocator(subs=steps))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter("")
    panels[1].legend(frameon=False, fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
    return panels
