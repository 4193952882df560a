"""Before a run: see that it fits, and begin to compile."""

import jax
import numpy as np

from jaxelm.engine import hardware, stationary
from jaxelm.engine.descents import Ends, make_rule
from jaxelm.engine.device import Device
from jaxelm.engine.pilot import Pilot
from jaxelm.engine.registry import Registry
from jaxelm.engine.sampler import Sampler
from jaxelm.engine.settings import Settings

_REHEARSED: set[int] = set()
"""Making the stand-ins takes a moment, which a second run can spare."""


def require_memory(device: Device, settings: Settings, teams: hardware.Teams) -> None:
    """A chain keeps some 25 points, in a few copies; and each minimum some 20."""
    count, point = 2 * teams.number * teams.lanes, device.reference.nbytes
    hardware.require(count * (100 * point + 4000), f"{count:,} chains", "Lower chains.")
    minima = settings.listed(device.space)
    hardware.require(minima * (20 * point + 4000), f"{minima:,} minima", "Lower max_minima.")


def rehearse(device: Device, settings: Settings, teams: hardware.Teams, walks: bool) -> None:
    """Compile the two largest kernels in other threads, with stand-ins for what is not known."""
    shapes = tuple(np.shape(leaf) for leaf in jax.tree.leaves(device.objective))
    key = hash((device.hooks, shapes, teams, settings.precision, settings.max_minima, walks))
    if key in _REHEARSED:
        return
    _REHEARSED.add(key)
    rule, x = make_rule(1.0, 1.0, device.epsilon), device.reference[None]
    pilot = Pilot(rule, 1.0, 1.0, x, Ends(x, np.zeros(1), np.zeros(1, int)))
    if walks:
        Sampler(Registry(device, rule, 1), pilot, settings, teams).rehearse()
    if not (device.space._discrete or device.blocking):  # It would run beside the pilot.
        stationary.rehearse(device, rule)
