"""The cores and the memory that this process may use."""

import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

import jax

from jaxelm.arguments import whole_number

CGROUPS = Path("/sys/fs/cgroup")
PROCESS = Path("/proc/self")
MEMBERSHIP = PROCESS / "cgroup"


def use_all_cores(cores: int | None = None) -> int:
    """Make each CPU core, or only so many, a JAX device, so that `explore` uses them all.

    Call it before any JAX operation. Returns the number of CPU devices.
    """
    count = usable_cores() if cores is None else whole_number(cores, "cores")
    try:
        jax.config.update("jax_num_cpu_devices", count)
    except RuntimeError:
        if len(jax.local_devices(backend="cpu")) != count:
            raise RuntimeError(
                "JAX has started already, so its devices are fixed. Restart Python or the "
                "notebook's kernel, and call jaxelm.use_all_cores() first."
            ) from None
    return count


def usable_cores() -> int:
    """The cores that this process may run on, or its quota of them if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for folder in _control_groups("cpu"):
        version_1 = _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        for quota in (_numbers(folder / "cpu.max"), version_1):
            if len(quota) == 2 and min(quota) > 0:
                limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


@functools.cache
def host_memory() -> float:
    """The bytes that this process may use."""
    known = hasattr(os, "sysconf") and "SC_PHYS_PAGES" in os.sysconf_names
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if known else math.inf]
    for folder in _control_groups("memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return min(limits)


def address_room() -> float:
    """The bytes that are left under `ulimit -v` and `ulimit -d`, as Linux tells them."""
    room = [math.inf]
    for limit, size in (("address space", "VmSize"), ("data size", "VmData")):
        if most := re.search(rf"Max {limit}\s+(\d+)", _text(PROCESS / "limits")):
            used = re.search(rf"{size}:\s+(\d+)", _text(PROCESS / "status"))
            room.append(int(most[1]) - 2**10 * int(used[1] if used else 0))
    return min(room)


def device_memory() -> float:
    """The bytes that one device may use."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit
    return host_memory() / jax.local_device_count()


def require(size: float, what: str, remedy: str) -> None:
    """Refuse at once what cannot fit."""
    limit = min(host_memory(), address_room(), device_memory() * jax.local_device_count())
    if size > limit:
        raise MemoryError(
            f"{what} would need about {size / 2**30:,.1f} GB, but this process may use "
            f"{limit / 2**30:,.1f}. {remedy}"
        )


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control groups and of their parents, in versions 1 and 2."""
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = CGROUPS / controller if controllers else CGROUPS
            inner = Path(group.lstrip("/"))
            yield from (mount / folder for folder in (inner, *inner.parents))


def _numbers(file: Path) -> list[int]:
    """The numbers of a limit, and none if it is "max" or is not there."""
    words = _text(file).split()
    return [] if "max" in words else [int(word) for word in words]


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
