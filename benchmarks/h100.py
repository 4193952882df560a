"""Compile every kernel for an NVIDIA H100, on a machine that has no card, in 12 minutes.

python -m benchmarks.h100

It needs Python 3.12 or later, and JAX's CUDA plugin with NVIDIA's compiler:

    pip install . jax==0.11.2 jax-cuda13-plugin==0.11.2 jax-cuda13-pjrt==0.11.2
    pip install --no-deps "nvidia-cuda-nvcc==13.0.*" "nvidia-nvvm==13.0.*"
"""

import collections
import os
from pathlib import Path


def main():
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax
    from jax.experimental import topologies

    from jaxelm.compat import xla
    from reference import accelerator

    card = Path(__file__).with_suffix(".txtpb").read_text()
    topology = topologies.get_topology_desc("h100", "cuda", target_config=card, topology="1x1x1")
    sharding = xla.single_device_sharding(topology.devices[0])
    compiled = collections.Counter()

    def compile_for_card(jitted, arguments):
        placed = jax.tree.map(lambda shape: shape.update(sharding=sharding), arguments)
        jax.jit(jitted.__wrapped__, out_shardings=sharding).lower(*placed).compile()
        compiled[jitted.__name__] += 1

    with accelerator.as_an_h100(compile_for_card):
        accelerator.tour()
    print(f"{compiled.total()} kernels compiled for an H100: {', '.join(sorted(compiled))}")


if __name__ == "__main__":
    main()
