"""How sites depend on each other, cut out of the model's jaxpr."""

import collections
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.extend.core import ClosedJaxpr, Literal, jaxpr_as_fun
from jax.interpreters.partial_eval import dce_jaxpr

from jaxelm.compat import captured
from jaxelm.models._posterior.model import Model, Values, log_prob, samples, traced, unwrapped

_LOCATED = (dist.Normal, dist.StudentT, dist.Cauchy, dist.Laplace, dist.Logistic, dist.Gumbel)
_RESHAPES = ("reshape", "squeeze", "broadcast_in_dim", "convert_element_type", "copy", "copy_p")
_REORDERS = ("gather", "transpose")
_AFFINE = ("mul", "div", "add", "sub")


class Formula(NamedTuple):
    """A pytree that the model computes from some sites."""

    program: ClosedJaxpr
    needs: tuple[str, ...]
    structure: Any

    def __call__(self, values: Values) -> Any:
        """At their values."""
        pairs = zip(self.needs, self.program.in_avals, strict=True)
        leaves = jaxpr_as_fun(self.program)(*(jnp.asarray(values[n], a.dtype) for n, a in pairs))
        return jax.tree.unflatten(self.structure, leaves)


class Step(NamedTuple):
    """One affine operation on a site's entries."""

    name: str
    operand: Formula
    shape: tuple[int, ...]
    """Of the result."""
    second: bool
    """Whether the site is the second argument."""
    exponential: bool
    """Whether the operand is one."""


class Formulas:
    """Those of one model, in the floating-point mode that is current."""

    def __init__(self, model: Model, example: Values) -> None:
        """`example` has the shape and the type of each latent site."""
        self._structures: dict[tuple[str, str], Any] = {}
        self._names = sorted(example)

        def outputs(values: Values) -> dict[tuple[str, str], list[Any]]:
            found = {}
            for name, site in samples(traced(model, values)).items():
                found[name, "density"] = log_prob(site)
                if name in example:
                    found[name, "support"] = site["fn"].support
                    found[name, "loc"], found[name, "scale"] = _spread(unwrapped(site["fn"]))
            self._structures = {key: jax.tree.structure(tree) for key, tree in found.items()}
            return {key: jax.tree.leaves(tree) for key, tree in found.items()}

        closed, shapes = jax.make_jaxpr(outputs, return_shape=True)(example)
        self._jaxpr, self._constants = closed.jaxpr, captured.copied(closed.consts)
        self._outputs = jax.tree.unflatten(jax.tree.structure(shapes), self._jaxpr.outvars)
        self._makers = {var: eqn for eqn in self._jaxpr.eqns for var in eqn.outvars}
        self._known: dict[tuple[str, str], Formula | None] = {}

    def of(self, name: str, what: str) -> Formula | None:
        """A site's "support"; or the "loc" or the "scale" of its prior in its link's coordinates,
        if its family has one."""
        if (key := (name, what)) not in self._known:
            wanted = what == "support" or self._outputs[key]
            self._known[key] = (
                self._cut(self._outputs[key], self._structures[key]) if wanted else None
            )
        return self._known[key]

    def steps(self, name: str) -> list[Step]:
        """What is done to a site, as in `mu + tau * z`, before any density but its own sees it."""
        others = (v for k, v in self._outputs.items() if k[1] == "density" and k[0] != name)
        users = self._users([atom for atoms in others for atom in atoms])
        var = self._jaxpr.invars[self._names.index(name)]
        steps, size, in_order = [], var.aval.size, True
        while len(users[var]) == 1:
            eqn, place = users[var][0]
            kind, result = eqn.primitive.name, eqn.outvars[0]
            if kind in _AFFINE and not (kind == "div" and place):
                other = eqn.invars[1 - place]
                in_order &= result.aval.size == size
                if not (in_order or other.aval.size == 1):
                    break
                maker = None if isinstance(other, Literal) else self._makers.get(other)
                exponential = maker is not None and maker.primitive.name == "exp"
                shape = result.aval.shape if in_order else ()
                operand = self._cut([other], jax.tree.structure(0))
                steps.append(Step(kind, operand, shape, bool(place), exponential))
            elif kind in _RESHAPES + _REORDERS and not place:
                in_order &= kind in _RESHAPES and result.aval.size == size
            else:
                break
            var = result
        return steps

    def _users(self, atoms: list[Any]) -> dict[Any, list[tuple[Any, int]]]:
        """For each variable, the equations that use it on the way to these, and in which place."""
        users = collections.defaultdict(list)
        live = {atom for atom in atoms if not isinstance(atom, Literal)}
        for eqn in reversed(self._jaxpr.eqns):
            for place, atom in enumerate(eqn.invars) if live.intersection(eqn.outvars) else ():
                if not isinstance(atom, Literal):
                    users[atom].append((eqn, place))
                    live.add(atom)
        return users

    def _cut(self, atoms: list[Any], structure: Any) -> Formula:
        whole = self._jaxpr.replace(outvars=atoms, effects=set())
        whole = whole.replace(eqns=[eqn for eqn in whole.eqns if not eqn.effects])
        jaxpr, used = dce_jaxpr(whole, [True] * len(atoms))
        needs = tuple(name for name, wanted in zip(self._names, used, strict=True) if wanted)
        return Formula(ClosedJaxpr(jaxpr, self._constants), needs, structure)


def affine(steps: list[Step], values: Values, shape: tuple[int, ...]) -> tuple[Any, Any]:
    """The offset and the factor that some steps come to, for a site of this shape."""
    offset: Any = 0.0
    factor: Any = 1.0
    for step in steps:
        operand = step.operand(values)
        if step.shape:
            operand = jnp.broadcast_to(operand, step.shape).reshape(shape)
        else:
            operand = jnp.reshape(operand, ())
        if step.name in ("mul", "div"):
            operand = operand if step.name == "mul" else 1 / operand
            offset, factor = offset * operand, factor * operand
        elif step.name == "sub" and step.second:
            offset, factor = operand - offset, -factor
        else:
            offset = offset + (operand if step.name == "add" else -operand)
    return offset, factor


def _spread(family: Any) -> tuple[Any, Any]:
    """Where it is centred and how wide it is, roughly, in the coordinates of its support."""
    if isinstance(family, (*_LOCATED, dist.SoftLaplace, dist.LogNormal)):
        return family.loc, family.scale
    if isinstance(family, dist.MultivariateNormal | dist.MultivariateStudentT):
        return family.loc, jnp.diagonal(family.scale_tril, axis1=-2, axis2=-1)
    if isinstance(family, dist.GaussianRandomWalk):
        return None, jnp.expand_dims(family.scale, -1)
    if isinstance(family, dist.ZeroSumNormal):
        return 0.0, jnp.reshape(family.scale, jnp.shape(family.scale) + (1,) * family.event_dim)
    if isinstance(family, dist.Gamma):
        return jnp.log(family.concentration / family.rate), family.concentration**-0.5
    if isinstance(family, dist.Beta):
        a, b = family.concentration1, family.concentration0
        return jnp.log(a / b), jnp.sqrt(1 / a + 1 / b)
    return None, None
