"""Measurements that the benchmarks share."""

import contextlib
import importlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def peak_megabytes():
    """On Linux, `ru_maxrss` would begin at the peak of the process that started this one."""
    with contextlib.suppress(OSError):
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    unit = 1 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def watched(problem, decide=lambda status: None, **options):
    """A map, and all that its run showed on the way. `decide` may end the run."""
    from jaxelm import engine  # Not before a new process has chosen its devices.

    seen = []

    def note(status):
        seen.append(status._replace(landscape=None))
        return decide(status)

    return engine.observe(problem, note, **options)[0], seen


def resident():
    """This process's megabytes and memory mappings now, on Linux."""
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    mappings = len(Path("/proc/self/maps").read_text().splitlines())
    return {"resident MB": pages * os.sysconf("SC_PAGE_SIZE") / 2**20, "mappings": mappings}


def command(function, *arguments, cores=None):
    """The command that calls a function in a new process, with a device on each of some cores."""
    job = json.dumps([function.__module__, function.__name__, cores, arguments])
    return [sys.executable, "-m", "benchmarks.timing", job]


def isolated(function, *arguments, cores=None, **variables):
    """Its result, with an empty cache of compiled code unless `JAXELM_CACHE` is given."""
    with tempfile.TemporaryDirectory() as cache:
        clean = {
            name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name
        }
        environment = clean | {"JAXELM_CACHE": cache} | variables
        output = subprocess.check_output(
            command(function, *arguments, cores=cores), env=environment
        )
    return json.loads(output.splitlines()[-1])


def side_by_side(function, jobs):
    """Its result for each job's arguments: `isolated`, each on a core of its own."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []

    def run(number):
        if cores:  # This pins the thread, and so the process that it starts.
            os.sched_setaffinity(0, [cores[number % len(cores)]])
        return isolated(function, *jobs[number], cores=1)

    with ThreadPoolExecutor(max(len(cores), 1)) as pool:
        return list(pool.map(run, range(len(jobs))))


if __name__ == "__main__":
    module, name, cores, arguments = json.loads(sys.argv[1])
    os.environ["BENCHMARK_BEGAN"] = str(time.time())
    if cores:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
        importlib.import_module("jaxelm").use_all_cores(cores)
    print(json.dumps(getattr(importlib.import_module(module), name)(*arguments), default=float))
