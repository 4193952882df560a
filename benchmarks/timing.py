"""Measurements that the benchmarks share."""

import resource
import sys
import time

from jaxelm.engine.sampler import Sampler


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def time_rounds():
    """From now on, append each round of the chains' CPU-seconds to the list that is returned."""
    one_round, seconds = Sampler.round, []

    def timed_round(*args):
        began = time.process_time()
        crossings = one_round(*args)
        seconds.append(time.process_time() - began)
        return crossings

    Sampler.round = timed_round
    return seconds
