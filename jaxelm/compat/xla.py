"""Compiler options that suit many small operations, and what ties compiled code to a machine."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import jax
import jaxlib.version
from jaxlib import xla_client

CPU_OPTIONS: dict[str, Any] = {
    # Together these halve the time to compile at no cost in speed.
    "xla_cpu_use_fusion_emitters": False,
    "xla_backend_optimization_level": 1,
    # Kernels are small, and several compile at once.
    "xla_cpu_parallel_codegen_split_count": 1,
    # Handing small operations from thread to thread only burns CPU time.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
QUIET_FROM = (0, 11, 2)
"""The version of jaxlib from which stored code loads without a false alarm."""


def compiler_options(hasty: bool = False) -> dict[str, Any]:
    """Code that is compiled in haste takes a third of the time for that, and runs slower."""
    known = _known_options()
    return known | {"xla_backend_optimization_level": 0} if hasty and known else known


@functools.cache
def _known_options() -> dict[str, Any]:
    """Those of the options that this version of XLA knows."""
    if jax.default_backend() != "cpu":
        return {}
    nothing = jax.jit(lambda: None).lower()

    def accepted(options: dict[str, Any]) -> bool:
        try:
            nothing.compile(options)
        except jax.errors.JaxRuntimeError:
            return False
        return True

    if accepted(CPU_OPTIONS):
        return CPU_OPTIONS
    return {name: value for name, value in CPU_OPTIONS.items() if accepted({name: value})}


def lowered(jitted: Any, *arguments: Any) -> jax.stages.Lowered:
    """Every kernel is lowered here, so that a check can lower it for another platform too."""
    return jitted.lower(*arguments)


def without_false_alarm(binary: bytes) -> bytes:
    """Serialised code that loads in silence on the `machine` that compiled it.

    For AVX-512, XLA lists two hints to the compiler among the instruction sets that the code
    needs, and then logs that the processor lacks them. Only that list is changed here.
    """
    if jaxlib.version.__version_info__ >= QUIET_FROM:
        return binary

    def unlisted(features: re.Match[bytes]) -> bytes:
        return features[0].replace(b"+avx512", b"-avx512").replace(b"+prefer-", b"-prefer-")

    return re.sub(rb"\+64bit,[\w.,+-]+", unlisted, binary)


def single_device_sharding(device: Any) -> Any:
    """From jax 0.12 on the class is deprecated, and before that the function may be missing."""
    make = getattr(jax.sharding, "make_single_device_sharding", None)
    return (make or jax.sharding.SingleDeviceSharding)(device)


def machine(devices: Sequence[Any]) -> str:
    """The devices with their instruction sets and drivers, as JAX's own cache tells them apart.

    JAX has no public call for this.
    """
    try:
        topology = xla_client.get_topology_for_devices(list(devices)).fingerprint()
    except jax.errors.JaxRuntimeError:  # Not every backend describes itself.
        topology = None
    kinds = [(device.id, device.device_kind) for device in devices]
    return repr((topology, kinds, devices[0].client.platform_version))
