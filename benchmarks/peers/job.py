"""The entry point that the peers' scripts share."""

import json
import sys
import time

import numpy as np


def main(jobs):
    """Run the job that the command line names, and print its result and its times."""
    np.random.seed(0)  # noqa: NPY002
    wall, cpu = time.perf_counter(), time.process_time()
    result = jobs[sys.argv[1]](*sys.argv[2:])
    times = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    print("\n" + json.dumps(result | times))
