"""How much work suits the devices, and whether it fits in their memory."""

import os
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from jaxelm.spaces._base import whole_number

_TEAM = 384
"""The most chains that share two queues on a CPU. More would fall out of its cache."""
_FEWEST = 64
"""Chains, by default: several in each group, so that a group spans the ladder."""
_WIDER = 32
"""How many times larger batches are on an accelerator."""


def use_all_cores(cores: int | None = None) -> int:
    """Make each CPU core, or only so many, a JAX device, so that `explore` uses them all.

    Call it before any JAX operation. Returns the number of CPU devices.
    """
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _cgroup("cpu.max")
    usable = min(usable or 1, -(-quota[0] // quota[1])) if len(quota) == 2 else usable or 1
    count = usable if cores is None else whole_number(cores, "cores")
    try:
        jax.config.update("jax_num_cpu_devices", count)
    except RuntimeError:
        if len(jax.local_devices(backend="cpu")) != count:
            raise RuntimeError(
                "JAX has started already, so its devices are fixed. Restart Python or the "
                "notebook's kernel, and call jaxelm.use_all_cores() first."
            ) from None
    return count


def power_of_two(value: float, low: int, high: int) -> int:
    """The power of two nearest to a value, within limits."""
    return int(np.clip(2 ** np.round(np.log2(max(value, 1))), low, high))


def batch_size(cost: int, discrete: bool) -> int:
    """Points per batch, for an energy that computes `cost` array elements."""
    wide = 1 if jax.default_backend() == "cpu" else _WIDER
    lanes = power_of_two(wide * (4e6 if discrete else 5e5) / cost, 8, 512 * wide)
    while lanes > 1 and 32 * lanes * cost > memory() / 2:
        lanes //= 2
    require(32 * cost, "One evaluation of the energy", "Use less data, or a smaller model.")
    return lanes


class Teams(NamedTuple):
    """The chains in teams of `2 * lanes`. Each device works through its own teams in turn."""

    number: int
    lanes: int


def form_teams(chains: int | None, lanes: int) -> Teams:
    """Teams for about so many chains, or for as many as suit the devices."""
    devices, processes = jax.device_count(), jax.process_count()
    largest = min(2 * lanes, _TEAM * (1 if jax.default_backend() == "cpu" else _WIDER))
    if chains is None:  # Each chain must also have time to forget its start.
        size = min(largest, max(_FEWEST, 2 * largest // devices))
        return Teams(-(-min(_FEWEST, 4 * size) // (size * devices)) * devices, size // 2)
    unit = devices if chains >= 4 * devices else processes
    number = -(-chains // (largest * unit)) * unit
    return Teams(number, max(1, chains // (2 * number)))


def memory() -> float:
    """The bytes that one device may use."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit
    return host_memory() / jax.local_device_count()


def host_memory() -> float:
    """The bytes that this process may use."""
    known = hasattr(os, "sysconf") and "SC_PHYS_PAGES" in os.sysconf_names
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if known else np.inf
    return min([physical, *_cgroup("memory.max")])


def require(size: float, what: str, remedy: str) -> None:
    """Refuse at once what cannot fit."""
    limit = min(host_memory(), memory() * jax.local_device_count())
    if size > limit:
        raise MemoryError(
            f"{what} would need about {size / 2**30:,.0f} GB, but there are {limit / 2**30:,.0f}. "
            f"{remedy}"
        )


def _cgroup(name: str) -> list[int]:
    """The numbers of a container's limit."""
    try:
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):
        return []
