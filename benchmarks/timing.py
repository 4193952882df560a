"""Measurements that the benchmarks share."""

import contextlib
import importlib
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path


def peak_megabytes():
    """On Linux, `ru_maxrss` would begin at the peak of the process that started this one."""
    with contextlib.suppress(OSError):
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    unit = 1 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def time_calls(owner, name, clock=time.process_time):
    """From now on, append the seconds of each call of a method to the list that is returned."""
    method, seconds = getattr(owner, name), []

    def timed(*args, **options):
        began = clock()
        result = method(*args, **options)
        seconds.append(clock() - began)
        return result

    setattr(owner, name, timed)
    return seconds


@contextlib.contextmanager
def watching(owner, name, look):
    """Call `look(self)` after each call of a method."""
    method = getattr(owner, name)

    def watched(self, *args):
        result = method(self, *args)
        look(self)
        return result

    setattr(owner, name, watched)
    try:
        yield
    finally:
        setattr(owner, name, method)


def command(function, *arguments, cores=None):
    """The command that calls a function in a new process, with a device on each of some cores."""
    job = json.dumps([function.__module__, function.__name__, cores, arguments])
    return [sys.executable, "-m", "benchmarks.timing", job]


def isolated(function, *arguments, cores=None):
    """Its result, with nothing compiled beforehand."""
    clean = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
    output = subprocess.check_output(command(function, *arguments, cores=cores), env=clean)
    return json.loads(output.splitlines()[-1])


if __name__ == "__main__":
    module, name, cores, arguments = json.loads(sys.argv[1])
    os.environ["BENCHMARK_BEGAN"] = str(time.time())
    if cores:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
        importlib.import_module("jaxelm").use_all_cores(cores)
    print(json.dumps(getattr(importlib.import_module(module), name)(*arguments), default=float))
