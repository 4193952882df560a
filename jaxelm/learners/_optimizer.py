"""One interface to optax's optimisers, which differ in what they keep and must be told."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

Params = Any
Loss = Callable[[Params], Array]

_KEY_FIELDS = ("key", "rng_key")
"""Under these names optax's states keep their random keys."""
_OFFERS = (("value", "grad", "value_fn"), ("value", "obj_fn", "grad_fn"), ("grad_fn",), ())
"""Extra arguments of an update, tried in turn. Some optimisers refuse any that they do not use."""
_MISUSE = (TypeError, ValueError, AttributeError, IndexError, AssertionError)


class Optimizer:
    """Runs each optimiser as optax's manual does."""

    def __init__(self, given: Any, params: Params) -> None:
        """`params` only gives the shapes."""
        import optax  # Slow to import.

        if isinstance(given, optax.MultiSteps):
            given = optax.GradientTransformationExtraArgs(given.init, given.update)
        if not isinstance(given, optax.GradientTransformation):
            raise TypeError(f"optimizer must be like optax.adam(0.01), got {given!r:.60}.")
        self._given = optax.with_extra_args_support(given)
        self._pair = optax.LookaheadParams
        self._offer: tuple[str, ...] = ()
        self.looks_ahead = self.searches = False
        """Whether it keeps fast and slow parameters; and whether it makes a line search."""
        self._find_arguments(params)

    def begin(self, params: Params) -> Params:
        """What it updates, from a point."""
        return self._pair.init_synced(params) if self.looks_ahead else params

    def moving(self, params: Params) -> Params:
        """The point at which it wants the gradient."""
        return params.fast if self.looks_ahead else params

    def each(self, function: Callable[..., Params], *params: Params) -> Params:
        """A function of points, applied to all that it keeps."""
        return self._pair(*map(function, *params)) if self.looks_ahead else function(*params)

    def init(self, params: Params, run: Array) -> Any:
        """Its first state, with noise of its own for each number of a `run`."""

        def reseeded(path: tuple[Any, ...], leaf: Any) -> Any:
            named = path and getattr(path[-1], "name", None) in _KEY_FIELDS
            return jax.random.fold_in(leaf, run) if named else leaf

        return jax.tree.map_with_path(reseeded, self._given.init(params))

    def update(
        self, gradient: Params, state: Any, params: Params, value: Array, loss: Loss, line: Loss
    ) -> tuple[Params, Any]:
        """The change of the parameters, and the next state. A line search goes by `line`."""
        extras = {
            "value": value,
            "grad": gradient,
            "value_fn": line,
            "obj_fn": loss,
            "grad_fn": lambda point, _: jax.grad(loss)(point),
        }
        offered = {name: extras[name] for name in self._offer}
        return self._given.update(gradient, state, params, **offered)

    def result(self, params: Params, state: Any) -> Params:
        """The point that its manual says to use."""
        from optax import contrib

        params = params.slow if self.looks_ahead else params
        kinds = (contrib.ScheduleFreeState, contrib.SAMState)
        for part in jax.tree.leaves(state, lambda part: isinstance(part, kinds)):
            if isinstance(part, contrib.ScheduleFreeState):
                params = contrib.schedule_free_eval_params(part, params)
            elif isinstance(part, contrib.SAMState) and part.cache is not None:
                # Between two updates, the parameters are on an adversarial excursion.
                away = part.steps_since_sync > 0
                params = jax.tree.map(
                    lambda a, b, away=away: jnp.where(away, a, b), part.cache, params
                )
        return params

    def _find_arguments(self, params: Params) -> None:
        """By tracing a step, since a chain shows nothing of its parts."""
        import optax

        def loss(point: Params) -> Array:
            return optax.tree_utils.tree_vdot(point, point)

        def line(point: Params) -> Array:
            self.searches = True
            return loss(point)

        def step(point: Params) -> Params:
            held = self.begin(point)
            state = self._given.init(held)
            return self.moving(self.update(point, state, held, loss(point), loss, line)[0])

        with contextlib.suppress(*_MISUSE):  # It may want the structure of a point, as a mask does.
            state = jax.eval_shape(self._given.init, self._pair.init_synced(params))
            self.looks_ahead = isinstance(state, optax.LookaheadState)
        causes = []
        for offer in _OFFERS:
            self._offer = offer
            try:
                change = jax.eval_shape(step, params)
            except _MISUSE as error:
                causes.append(str(error))
                continue
            if jax.tree.map(jnp.shape, change) == jax.tree.map(jnp.shape, params):
                return
            causes.append("It takes a gradient for each example.")
        raise ValueError(
            f"This optimiser cannot be run here. {causes[0]}\noptimize supplies one gradient, the "
            "parameters, value, grad, value_fn, obj_fn and grad_fn. Choose an optimiser that needs "
            "no more, and put any lookahead or sam outermost."
        )
