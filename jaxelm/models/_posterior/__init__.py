"""The posterior of a probabilistic model, as a problem.

`model` runs it, and `prior` draws from it. `supports` gives each site its own coordinates, and
`coordinates` ties those of some sites to others, by `formulas` read from the model's trace and with
constants from `fitting`. `enumeration` sums out discrete sites, and `renumbering` finds a mixture's
symmetry. docs/methods.md gives the reasons.
"""

from jaxelm.models._posterior.entry import from_numpyro, from_pymc

__all__ = ["from_numpyro", "from_pymc"]
