"""CPU time spent in the chains' rounds, host work included, as opposed to refinement."""

import time

from jaxelm.engine.sampler import Sampler


def time_rounds():
    """From now on, append each round's CPU-seconds to the list that is returned."""
    one_round, seconds = Sampler.round, []

    def timed_round(*args):
        began = time.process_time()
        crossings = one_round(*args)
        seconds.append(time.process_time() - began)
        return crossings

    Sampler.round = timed_round
    return seconds
