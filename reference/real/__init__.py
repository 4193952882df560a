"""Problems from the literature, with answers obtained without the package."""

from functools import partial

from reference.real import assignments, fits, molecules, posteriors, surfaces, tutorials


def problems(nist=None):
    """By name, what makes each `Real`. `nist` is a folder of NIST's nonlinear regression files."""
    groups = (surfaces, molecules, posteriors, tutorials, assignments)
    own = {name: make for group in groups for name, make in group.PROBLEMS.items()}
    return own | {name: partial(fits.fit, nist, name) for name in (fits.MODELS if nist else ())}
