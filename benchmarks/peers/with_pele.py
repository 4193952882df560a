"""pele at its best settings. It is only called, and is no dependency."""

import logging
import time

import energies
import job
import numpy as np
from pele.basinhopping import BasinHopping
from pele.landscape import ConnectManager, LocalConnect
from pele.optimize import lbfgs_cpp
from pele.potentials import BasePotential
from pele.storage import Database, Minimum
from pele.systems import LJCluster
from pele.takestep import RandomDisplacement
from pele.utils.optim_compatibility import OptimDBConverter


class Potential(BasePotential):
    """With a quadratic wall outside the box."""

    def __init__(self, function, low=(), high=()):
        self.function, self.low, self.high = function, low, high
        self.calls = 0
        self.sides = np.column_stack([low, high]).tolist()

    def getEnergyGradient(self, x):
        self.calls += 1
        energy, gradient = self.function(x)
        for value, (low, high) in zip(x.tolist(), self.sides, strict=False):
            if not low <= value <= high:
                beyond = x - np.minimum(np.maximum(x, self.low), self.high)
                return energy + 10 * beyond @ beyond, gradient + 20 * beyond
        return energy, gradient

    def getEnergy(self, x):
        return self.getEnergyGradient(x)[0]


def network(database):
    place = {minimum.id(): k for k, minimum in enumerate(database.minima())}
    return {
        "energies": [minimum.energy for minimum in database.minima()],
        "points": [np.ravel(minimum.coords).tolist() for minimum in database.minima()],
        "passes": [
            [place[ts.minimum1.id()], place[ts.minimum2.id()], ts.energy]
            for ts in database.transition_states()
        ],
    }


def surface(name):
    function, low, high = energies.SURFACES[name]
    potential, unit = Potential(function, low, high), float(np.max(high - low)) / 1000

    minima, passes = {}, []

    def number(energy, x):  # pele's own database would take most of the time.
        cell = tuple(round(value / unit / 2) for value in x.tolist())
        return minima.setdefault(cell, (len(minima), energy, x.copy()))[0]

    def quench(x):
        return lbfgs_cpp(x, potential, maxstep=10 * unit, tol=1e-4)

    step = RandomDisplacement(stepsize=500 * unit)
    options = {"temperature": 1e4, "quench": quench, "outstream": None, "insert_rejected": True}
    hopping = BasinHopping((low + high) / 2 + unit, potential, step, storage=number, **options)
    hopping.run(100 if name == "muller_brown" else 5000)

    connect = LocalConnect(
        potential,
        lambda a, b: (np.linalg.norm(a - b), a, b),
        tsSearchParams={"max_uphill_step": 10 * unit, "orthogZeroEigs": None, "verbosity": 0},
        NEBparams={
            "image_density": 0.1 / unit,
            "max_images": 12,
            "k": 0.1 / unit**2,
            "iter_density": 3,
        },
        pushoff_params={"stepmin": unit, "quench": quench},
        verbosity=0,
    )
    known = [Minimum(e, x) for _, e, x in minima.values() if np.all((low < x) & (x < high))]
    for k, minimum in enumerate(known):
        minimum._id = k
    points = np.array([minimum.coords for minimum in known])
    near = np.argsort(np.linalg.norm(points[:, None] - points, axis=2), axis=1)[:, 1:9]
    for a, b in sorted({tuple(sorted((a, b))) for a, row in enumerate(near) for b in row}):
        for saddle, *sides in connect.connect(known[a], known[b]).new_transition_states:
            passes.append([*(number(side.energy, side.coords) for side in sides), saddle.energy])
    _, levels, points = zip(*minima.values(), strict=True)
    found = {"energies": levels, "points": np.array(points).tolist(), "passes": passes}
    return found | {"evaluations": potential.calls}


def iris(seed, seconds, *wanted):
    rng, missing, potential = (
        np.random.default_rng(int(seed)),
        set(map(float, wanted)),
        Potential(energies.iris),
    )
    descents, began = 0, time.perf_counter()
    while missing and time.perf_counter() - began < float(seconds):
        end = lbfgs_cpp(
            energies.iris_start(rng), potential, tol=4e-3, M=100, maxstep=2.0, nsteps=3000
        )
        missing, descents = {e for e in missing if abs(e - end.energy) > 3e-3}, descents + 1
    return {"missing": len(missing), "descents": descents, "evaluations": potential.calls}


def joined_cluster(seed, seconds):
    """It ends as soon as it has joined the lowest 50 of the minima that three seconds find."""
    return cluster(seed, seconds, 3, False)


def cluster(seed, seconds, searching=None, lowering=True):
    """Half of the time for bare restarts and basin hopping, half for joining the lowest 50."""
    rng, system, began = np.random.default_rng(int(seed)), LJCluster(13), time.perf_counter()
    potential, found, x = system.get_potential(), {}, None
    while time.perf_counter() - began < (searching or float(seconds) / 2):
        hop = x is not None and rng.random() < 0.5
        start = x + rng.uniform(-0.35, 0.35, 39) if hop else rng.uniform(-1.4, 1.4, 39)
        end = lbfgs_cpp(start, potential, tol=1e-6)
        if end.success and end.energy < -34:
            x = found.setdefault(round(end.energy, 6), end.coords)
    levels = np.array(sorted(found))
    levels = levels[np.diff(levels, prepend=-np.inf) > 1.5e-6]
    database = system.create_database()
    lowest = [database.addMinimum(energy, found[energy]) for energy in levels[:50]]
    for minimum in lowest[1:]:
        if time.perf_counter() - began < float(seconds):
            system.get_double_ended_connect(minimum, lowest[0], database, verbosity=0).connect()
    manager = ConnectManager(database, strategy="untrap", verbosity=0)
    while lowering and time.perf_counter() - began < float(seconds):
        try:
            pair = manager.get_connect_job()
        except manager.NoMoreConnectionsError:
            break
        system.get_double_ended_connect(*pair, database, fresh_connect=True, verbosity=0).connect()
    return network(database) | {"minima": len(levels)}


def hopping(atoms, goal, seeds, seconds):
    """Seconds and gradients until basin hopping gets below an energy or its time is up, by seed."""
    atoms, runs = int(atoms), []
    potential = LJCluster(atoms).get_potential()

    def quench(x):
        end = lbfgs_cpp(x, potential, tol=1e-4, M=4, maxstep=0.4)
        gradients.append(end.nfev)
        return end

    for seed in range(int(seeds)):
        np.random.seed(seed)  # noqa: NPY002
        began, gradients, lowest = time.perf_counter(), [], np.inf
        while lowest > float(goal) and time.perf_counter() - began < float(seconds):
            # Restarts free it from the wrong funnel.
            start = np.random.uniform(-1, 1, 3 * atoms) * 0.5 * atoms ** (1 / 3)  # noqa: NPY002
            step = RandomDisplacement(stepsize=0.4)
            options = {"temperature": 0.8, "quench": quench, "outstream": None}
            walk = BasinHopping(start, potential, step, **options)
            for _ in range(300):
                walk.run(1)
                if (lowest := walk.result.energy) <= float(goal):
                    break
        runs.append([time.perf_counter() - began, sum(gradients)])
    return {"runs": runs}


def read(folder):
    database = Database()
    files = {"mindata": f"{folder}/min.data", "tsdata": f"{folder}/ts.data"}
    OptimDBConverter(database, assert_coords=False, **files).convert_no_coords()
    return network(database) | {"points": None}


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    job.main(globals())
