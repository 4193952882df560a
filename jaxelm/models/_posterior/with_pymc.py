"""A PyMC model as one of NumPyro's, with PyMC's own densities compiled by its JAX backend."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pymc
import pytensor
from numpyro.distributions import constraints, transforms
from pymc.model.transform.conditioning import remove_value_transforms
from pymc.sampling.jax import get_jaxified_graph
from scipy import special

from jaxelm.models._posterior.model import Model, Values
from jaxelm.models._posterior.prior import draw_count

_STAND_INS: dict[str, Callable[..., Any]] = {
    "NormalRV": dist.Normal,
    "LogNormalRV": dist.LogNormal,
    "CauchyRV": dist.Cauchy,
    "LaplaceRV": dist.Laplace,
    "StudentTRV": dist.StudentT,
    "BetaRV": dist.Beta,
    "GammaRV": lambda shape, scale: dist.Gamma(shape, 1 / scale),
    "MvNormalRV": dist.MultivariateNormal,
}
"""The same families, whose centres and scales are needed for a hierarchy's coordinates."""
_MOST_DRAWS = 128
_SUPPORTS = {
    "NoneType": constraints.real,
    "LogTransform": constraints.positive,
    "LogOddsTransform": constraints.unit_interval,
    "SimplexTransform": constraints.simplex,
    "CircularTransform": constraints.circular,
}


def translated(given: Any) -> tuple[Model, Values]:
    """The model, and draws from its prior."""
    if not isinstance(given, pymc.Model):
        raise TypeError(f"model must be a pymc.Model, got {given!r:.60}.")
    model = remove_value_transforms(given)
    free = {rv.name: model[rv.name] for rv in given.free_RVs}
    if not free:
        raise ValueError("The model has no latent site, so there is nothing to map.")
    inputs = [model.rvs_to_values[rv] for rv in free.values()]
    point = given.initial_point(0)
    middle = dict(zip(free, _evaluated(given, given.free_RVs, point), strict=True))

    def formula(outputs: list[Any]) -> Callable[[Values], Any]:
        """Sites that come later are not needed, and stay where they begin."""
        function = get_jaxified_graph(inputs, model.replace_rvs_by_values(outputs))
        return lambda values: function(*(jnp.asarray((middle | values)[name]) for name in free))

    laws = {
        name: _law(rv, given.rvs_to_transforms[given[name]], middle[name].shape, formula)
        for name, rv in free.items()
    }
    stood_in = [name for name, (_, exact) in laws.items() if exact]
    dense = [rv for rv in model.basic_RVs if rv.name not in stood_in] + model.potentials
    densities = formula(model.logp(dense, jacobian=False, sum=False)) if dense else lambda _: []
    derived = formula(model.deterministics) if model.deterministics else lambda _: []

    excess = sum(map(_excess, free.values()))

    def run() -> None:
        values: Values = {}
        numpyro.factor("(normalisation)", -excess)
        for name, (law, _) in laws.items():
            values[name] = numpyro.sample(name, law(values))
        for rv, logs in zip(dense, densities(values), strict=True):
            if rv in model.observed_RVs:
                nothing = jnp.zeros(logs.shape)
                numpyro.sample(rv.name, dist.Delta(nothing, logs, validate_args=False), obs=nothing)
            else:
                numpyro.factor(f"{rv.name} (density)", logs)
        for variable, value in zip(model.deterministics, derived(values), strict=True):
            numpyro.deterministic(variable.name, value)

    return run, _draws(given, sum(value.size for value in middle.values()))


def _law(
    rv: Any, transform: Any, shape: tuple[int, ...], formula: Callable[..., Any]
) -> tuple[Callable[[Values], Any], bool]:
    """Its distribution, given the earlier sites; and whether that has its density too."""
    op, kind = rv.owner.op, type(transform).__name__
    family = type(op).__name__
    if family in _STAND_INS and kind in _SUPPORTS and _is_default(rv, transform):
        parameters, batch = formula(list(op.dist_params(rv.owner))), shape[: rv.ndim - op.ndim_supp]
        return lambda values: _STAND_INS[family](*parameters(values)).expand(batch), True
    if family == "ZeroSumNormalRV" and kind == "ZeroSumTransform":
        scale, split = formula(list(op.dist_params(rv.owner))[:1]), rv.ndim - op.ndim_supp

        def balanced(values: Values) -> Any:
            scales = jnp.broadcast_to(scale(values)[0], shape)[..., *[0] * op.ndim_supp]
            return dist.ZeroSumNormal(scales, shape[split:])

        return balanced, True
    if (
        family == "RandomWalkRV"
        and type((step := rv.owner.inputs[1].owner).op).__name__ == "NormalRV"
    ):
        scale = formula([step.op.dist_params(step)[1].mean()])
        walk = functools.partial(dist.GaussianRandomWalk, num_steps=shape[-1])
        return lambda values: walk(*scale(values)).expand(shape[:-1]).mask(False), False
    if rv.dtype.startswith(("int", "uint", "bool")):
        ends = _discrete_ends(rv, shape, formula)
        return lambda values: dist.DiscreteUniform(*ends(values)).mask(False), False
    support = _support(rv, transform, formula)
    return lambda values: _flat(support(values), shape), False


def _excess(rv: Any) -> float:
    """By how much its log density is too high. PyMC 5 has the sign of LKJ's constant wrong."""
    if type(rv.owner.op).__name__ != "_LKJCholeskyCovRV":
        return 0.0
    n, eta = (value.eval(mode="FAST_COMPILE").item() for value in rv.owner.inputs[1:3])
    spreads = pymc.Exponential.dist(1.0, shape=n)
    standard = pymc.LKJCholeskyCov.dist(eta=eta, n=n, sd_dist=spreads, compute_corr=False)
    stated = pymc.logp(standard, np.eye(n)[np.tril_indices(n)]).eval(mode="FAST_COMPILE")
    # Lewandowski, Kurowicka and Joe (2009)
    halves = np.arange(1, n) / 2
    constant = np.sum(halves * np.log(np.pi) + special.gammaln(eta + (n - 1) / 2 - halves))
    return float(stated + n + constant - (n - 1) * special.gammaln(eta + (n - 1) / 2))


def _is_default(rv: Any, transform: Any) -> bool:
    scratch, unset = pymc.Model(model=None), pymc.util.UNSET
    scratch.create_value_var(rv, default_transform=unset, transform=unset)
    return type(scratch.rvs_to_transforms[rv]) is type(transform)


def _flat(support: Any, shape: tuple[int, ...]) -> Any:
    batch = len(shape) - support.event_dim
    return dist.ImproperUniform(support, shape[:batch], shape[batch:])


def _discrete_ends(rv: Any, shape: tuple[int, ...], formula: Callable[..., Any]) -> Any:
    ends: Any = {
        "BernoulliRV": lambda p: (0, 1),
        "CategoricalRV": lambda p: (0, p.shape[-1] - 1),
        "DiscreteUniformRV": lambda low, high: (low, high),
        "BinomialRV": lambda n, p: (0, n),
    }.get(type(rv.owner.op).__name__)
    if shape or ends is None:
        raise ValueError(
            f"The variable {rv.name!r} is discrete and not observed, and is not one scalar with a "
            "finite range. Sum it out, as with pm.Mixture."
        )
    parameters = formula(list(rv.owner.op.dist_params(rv.owner)))
    return lambda values: ends(*parameters(values))


def _support(rv: Any, transform: Any, formula: Callable[..., Any]) -> Callable[[Values], Any]:
    """As the variable's transform shows it."""
    kinds, last = _kinds(transform), getattr(transform, "transform_list", [transform])[-1]
    if len(kinds) == 1 and kinds[0] in _SUPPORTS:
        return lambda _: _SUPPORTS[kinds[0]]
    rising = kinds[-1] == "Ordered" and getattr(last, "ascending", True)
    if rising and kinds[:-1] in ([], ["LogTransform"]):
        positive = kinds[:-1] or getattr(last, "positive", False)
        return lambda _: (
            constraints.positive_ordered_vector if positive else constraints.ordered_vector
        )
    if kinds == ["CholeskyCovPacked"]:
        diagonal = transform.diag_idxs.eval(mode="FAST_COMPILE")
        return lambda _: _Packed(tuple(diagonal.tolist()))
    if len(kinds) == 1 and hasattr(transform, "args_fn"):
        low, high = transform.args_fn(*rv.owner.inputs)
        ends = formula([pytensor.tensor.as_tensor(e) for e in (low, high) if e is not None])
        bounded = constraints.interval if low is not None else constraints.less_than
        bounded = constraints.greater_than if high is None else bounded
        return lambda values: bounded(*ends(values))
    raise ValueError(
        f"The variable {rv.name!r} has the transform {' and '.join(kinds)}, for which there are no "
        "coordinates here. Make it a pm.Deterministic of a real or a positive variable."
    )


class _Packed(constraints.Constraint):
    """The entries of a Cholesky factor, of which those on its diagonal are positive."""

    event_dim = 1

    def __init__(self, diagonal: tuple[int, ...]) -> None:
        self.diagonal = diagonal

    def __call__(self, x: Any) -> Any:
        return jnp.all(x[..., np.array(self.diagonal)] > 0, axis=-1)

    def tree_flatten(self) -> tuple[Any, Any]:
        return (), ((), {"diagonal": self.diagonal})


@dist.biject_to.register(_Packed)
class _Unpacking(transforms.Transform):
    domain = codomain = constraints.real_vector

    def __init__(self, support: _Packed) -> None:
        self._at = np.array(support.diagonal)

    def __call__(self, u: Any) -> Any:
        return jnp.asarray(u).at[..., self._at].set(jnp.exp(u[..., self._at]))

    def _inverse(self, x: Any) -> Any:
        return jnp.asarray(x).at[..., self._at].set(jnp.log(x[..., self._at]))

    def log_abs_det_jacobian(self, u: Any, x: Any, intermediates: Any = None) -> Any:
        return u[..., self._at].sum(axis=-1)

    def tree_flatten(self) -> tuple[Any, Any]:
        return (), ((), vars(self))


def _evaluated(model: Any, variables: list[Any], point: Values) -> list[np.ndarray]:
    outputs = model.replace_rvs_by_values(variables)
    options = {"on_unused_input": "ignore", "mode": "FAST_COMPILE"}
    function = model.compile_fn(outputs, inputs=model.value_vars, **options)
    return list(map(np.asarray, function(point)))


def _draws(model: Any, size: int) -> Values:
    """There are none if a prior is improper or overflows. A search then starts near zero."""
    try:
        count = min(draw_count(size), _MOST_DRAWS)
        draws = pymc.draw(model.free_RVs, count, random_seed=0, mode="FAST_COMPILE")
    except (NotImplementedError, ValueError):
        return {}
    return {
        rv.name: np.sort(rows) if "Ordered" in _kinds(model.rvs_to_transforms[rv]) else rows
        for rv, rows in zip(model.free_RVs, draws, strict=True)
    }


def _kinds(transform: Any) -> list[str]:
    return [type(link).__name__ for link in getattr(transform, "transform_list", [transform])]
