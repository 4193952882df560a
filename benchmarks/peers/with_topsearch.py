"""TopSearch at its best settings."""

import energies
import job
import numpy as np
from topsearch.data.coordinates import StandardCoordinates
from topsearch.data.kinetic_transition_network import KineticTransitionNetwork
from topsearch.global_optimisation.basin_hopping import BasinHopping
from topsearch.global_optimisation.perturbations import StandardPerturbation
from topsearch.potentials.potential import Potential
from topsearch.sampling.exploration import NetworkSampling
from topsearch.similarity.similarity import StandardSimilarity
from topsearch.transition_states.hybrid_eigenvector_following import HybridEigenvectorFollowing
from topsearch.transition_states.nudged_elastic_band import NudgedElasticBand


def surface(name):
    function, low, high = energies.SURFACES[name]

    class Surface(Potential):
        def function(self, position):
            return function(position)[0]

        def gradient(self, position, displacement=0):
            return function(position)[1]

        def function_gradient(self, position):
            return function(position)

    potential, unit, found = Surface(), np.max(high - low) / 1000, KineticTransitionNetwork()
    coords = StandardCoordinates(len(low), list(zip(low, high, strict=True)))
    same = StandardSimilarity(0.01, 0.01, proportional_distance=True)
    hopping = BasinHopping(
        found, potential, same, StandardPerturbation(1.0, proportional_distance=True)
    )
    following = HybridEigenvectorFollowing(
        potential, 1e-4, 75, unit, max_uphill_step_size=10 * unit, positive_eigenvalue_step=unit
    )
    band = NudgedElasticBand(potential, 0.1 / unit**2, 0.1 / unit, 12, 1e-2)
    sampling = NetworkSampling(found, coords, hopping, following, band, same)
    sampling.get_minima(coords, 100 if name == "muller_brown" else 5000, 1e-6, 1e4)
    sampling.get_transition_states("ClosestEnumeration", 8)
    minima = range(found.n_minima)
    return {
        "energies": [float(found.get_minimum_energy(k)) for k in minima],
        "points": [found.get_minimum_coords(k).tolist() for k in minima],
        "passes": [[int(a), int(b), float(found.get_ts_energy(a, b))] for a, b in found.G.edges()],
    }


if __name__ == "__main__":
    job.main(globals())
