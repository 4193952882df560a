"""Batch sizes, from an energy's counted cost and the devices' memory."""

from typing import NamedTuple

import jax
import numpy as np

from jaxelm.engine.runtime import limits

BYTES_PER_ELEMENT = 32
"""Memory for each element that an evaluation computes: its value, and a gradient's."""
_CPU_BATCH, _CPU_DISCRETE_BATCH = 5e5, 4e6
"""Elements in a batch that a core's cache still serves. Discrete ones are mostly bytes."""
_CPU_LARGEST_BATCH = 4e7
"""Elements in a batch, beyond which a call would take too long to watch the clock."""
_CPU_LANES = (8, 512)
_WIDTHS = (8, 64, 512)
"""A step is compiled for few widths, so that a changed energy seldom needs another."""
_BLOCKS = 8
"""In a batch of lanes, unless they would be narrower than the fewest lanes."""
_GROWTH = 8
"""Between the widths that an accelerator uses."""
_STEPS_PER_CHAIN = 1000
"""By default there are more than the usual chains only if each can make so many. They must forget
their starts."""
_CPU_DEFAULT_CHAINS = 384
"""On each of up to two cores. With more, each has too few steps to forget its start."""
_FEW = 5
"""With so few coordinates a tick costs less than its calls. So batches are of the greatest width,
and there may be four times as many chains."""
_CPU_BENCH = 8
"""About the most batches on a bench. Devices meet after each, so it pays to make them long, until
they fall out of a core's cache."""
_FEWEST_TURNS = 4
"""In a sweep of benches that are longer than a batch. Each turn makes only one kind of move."""
_ACCELERATOR_BATCH = 5e8
"""Elements in a batch: enough to hide the launch of each operation."""
_ACCELERATOR_LANES = (8, 2**14)
_EVALUATIONS_PER_LANE = 2000
"""Under a limit on them, lanes are so few that each can make so many."""
_FEWEST_CHAINS = 64
"""By default: several in each group, so that a group spans the ladder."""


class Batches(NamedTuple):
    """Points in a batch, for one energy."""

    lanes: int
    """That suit its cost on a CPU. Samples and searches take their sizes from this on any device,
    so that no map depends on the device."""
    width: int
    """Of compiled code: no fewer than that."""
    block: int
    """That a CPU evaluates together."""
    chains: int
    """The most by default, for one core."""
    device: int
    """That fill this device."""

    def suiting(self, rows: int, count: int) -> int:
        """The rows of a batch for a CPU, or on an accelerator as many more as `count` can use."""
        most = rows * self.device // self.width
        while rows < min(count, most):
            rows = min(_GROWTH * rows, most)
        return rows


class Layout(NamedTuple):
    """Where chains are. Each device has `benches` of `rows` chains, and one for each lane."""

    devices: int
    """Over all processes."""
    benches: int
    rows: int
    lanes: int

    @property
    def chains(self) -> int:
        """On all devices."""
        return self.devices * (self.benches * self.rows + self.lanes)

    @property
    def turn(self) -> int:
        """The steps in one turn, in which each device works off one bench."""
        return self.devices * self.rows

    @property
    def sweep(self) -> int:
        """The turns in which about half of the chains make a step."""
        return (self.benches + 1) // 2


def on_cpu() -> bool:
    """Whether kernels run on the host's own cores."""
    return jax.default_backend() == "cpu"


def power_of_two(value: float, low: int, high: int) -> int:
    """The power of two nearest to a value, within limits."""
    return int(np.clip(2 ** np.round(np.log2(max(value, 1))), low, high))


def batches_for(cost: int, size: int, discrete: bool, evaluations: float = np.inf) -> Batches:
    """For an energy that computes `cost` array elements, of points of some `size`; and for a call
    that may make so many `evaluations`."""
    limits.require(
        BYTES_PER_ELEMENT * cost,
        "One evaluation of the energy",
        "Use less data, or a smaller model.",
    )
    lanes = power_of_two((_CPU_DISCRETE_BATCH if discrete else _CPU_BATCH) / cost, *_CPU_LANES)
    lanes = min(power_of_two(_CPU_LARGEST_BATCH / cost, 1, lanes), _fitting(cost))
    most = power_of_two(evaluations / _EVALUATIONS_PER_LANE, 2, max(_ACCELERATOR_LANES))
    lanes = min(lanes, most)
    # Discrete kernels hold the energy, and so are compiled for each anyway.
    exact = discrete or lanes < min(_WIDTHS)
    width = lanes if exact else min(width for width in _WIDTHS if width >= lanes)
    brief = max(_WIDTHS) * cost <= _CPU_LARGEST_BATCH and max(_WIDTHS) <= most
    if few := size <= _FEW and brief and not discrete:
        width = max(_WIDTHS)
    filling = min(
        power_of_two(_ACCELERATOR_BATCH / cost, *_ACCELERATOR_LANES), _fitting(cost), most
    )
    block = max(lanes // _BLOCKS, min(lanes, min(_CPU_LANES)))
    chains = _CPU_DEFAULT_CHAINS * (4 if few else 1)
    return Batches(
        lanes,
        width,
        block,
        min(4 * width if few else 2 * width, chains),
        width if on_cpu() else max(width, filling),
    )


def lay_out(
    chains: int | None, batches: Batches, cost: int, local_devices: int, steps: float = np.inf
) -> Layout:
    """A layout for about so many chains, or for as many as suit the devices and the steps.

    On a CPU benches take turns, which keeps the work in the cache. On an accelerator all chains
    run side by side, as far as its memory allows.
    """
    processes = jax.process_count()
    devices, batch = local_devices * processes, batches.width
    most_lanes = max(batch, batches.chains // 2) if on_cpu() else _fitting(cost)
    if chains is None:
        chains = _default_chains(batches, devices, steps)
    if chains < 4 * devices:
        devices = processes
    half = max(1, chains // (2 * devices))
    longest = min(half // _FEWEST_TURNS, _CPU_BENCH * batch) if on_cpu() else 0
    sweep = -(-half // max(most_lanes, longest))
    lanes = min(half // sweep, most_lanes)
    benched = 2 * half - lanes
    rows = benched // (2 * sweep - 1)
    return Layout(devices, benched // rows, rows, lanes)


def _default_chains(batches: Batches, devices: int, steps: float) -> int:
    batch = batches.width
    usual = min(batches.chains, _CPU_DEFAULT_CHAINS) * min(devices, 2)
    most = batches.chains * min(devices, 2) if on_cpu() else 2 * batches.device * devices
    fewest = min(_FEWEST_CHAINS, 8 * batch)
    chains = max(fewest, usual, devices * min(2 * batch, _FEWEST_CHAINS))
    while 2 * chains <= min(most, steps / _STEPS_PER_CHAIN):
        chains *= 2
    return chains


def _fitting(cost: int) -> int:
    """The largest power of two of evaluations that fits in a quarter of a device's memory."""
    room = min(limits.device_memory() / (4 * BYTES_PER_ELEMENT * cost), 2**30)
    return 2 ** int(np.log2(max(room, 1)))
