"""Learn a grammar in stages of growing difficulty (thesis section 4.2.5)."""

import dataclasses
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.arguments import whole_number
from jaxelm.engine.session import Session, in_64_bits
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.randomness import make_key
from jaxelm.learners._runs import run, seeds_of
from jaxelm.models.internal import dependency, encode
from jaxelm.problem import Problem
from jaxelm.spaces.geometry import Geometry

_SCHEDULES = {
    "none": lambda k: 1.0 * (k == k[-1]),
    "average": lambda k: 1.0 + 0 * k,
    "linearly increasing": lambda k: 1.0 + k,
    "linearly decreasing": lambda k: 1.0 + k[::-1],
    "exponentially increasing": lambda k: 2.0**k,
    "exponentially decreasing": lambda k: 2.0 ** k[::-1],
}
SCHEDULES = tuple(_SCHEDULES)
"""The ways to share a budget among the stages, from the thesis's Table 4.1."""

_CHECKS, _LEVELS = 24, 16


class Training(NamedTuple):
    """The runs of one curriculum.

    Attributes:
        points: where each ended, as a batch for the last stage.
        steps: the steps taken so far, at each check.
        energies: at each check, each run's energy on the last stage: [check, run].
    """

    points: Any
    steps: np.ndarray
    energies: np.ndarray


def stages_by_length(
    sentences: Iterable[Any], lengths: Iterable[int] | None = None, **options: Any
) -> list[Problem]:
    """Problems on the sentences of up to each of some lengths, by default all that occur.

    `options` go to `models.dependency_grammar`. The stages share their compiled code.
    """
    whole = dependency.dependency_grammar(sentences, **options)
    sizes, counts = whole.data["tag_counts"].sum(axis=1), whole.data["counts"]
    limits = np.unique(sizes) if lengths is None else [whole_number(n, "a length") for n in lengths]
    if min(limits, default=0) < sizes.min():
        raise ValueError(f"Give lengths from {sizes.min()} up; no sentence is shorter.")
    parts = (whole.data | {"counts": counts * (sizes <= limit)} for limit in limits)
    return [dataclasses.replace(whole, data=data) for data in parts]


def stages_by_tags(
    sentences: Iterable[Any], *, tags: Iterable[Hashable] | None = None, **options: Any
) -> list[Problem]:
    """Problems on the first tag, the first two, and so on; words with other tags are left out.

    `tags` are by default in order of frequency, the commonest first, and that is the order of
    the arrays. `options` go to `models.dependency_grammar`.
    """
    rows, names = encode(sentences, tags)
    order = list(range(len(names)))
    if tags is None:
        order = [tag for tag, _ in Counter(tag for row in rows for tag in row).most_common()]
    stages = []
    for count in range(1, len(order) + 1):
        short = [kept for row in rows if (kept := [t for t in row if t in order[:count]])]
        stages.append(dependency.dependency_grammar(short, tags=order[:count], **options))
    return stages


def carry_over(stage: Problem, points: Any) -> Any:
    """A batch of an earlier stage's points, as points of this one.

    The earlier stage's tags are this one's first. New tags get even probabilities.
    """
    count = _tags(stage)
    even = {
        "root": np.full(count, 1 / count),
        "attach": np.full(stage.data["blank"].shape, 1 / count),
        "stop": np.full((count, 2), 0.5),
    }
    size = len(points["root"])
    return _grown(points, {name: np.stack([part] * size) for name, part in even.items()})


def curriculum(
    stages: Sequence[Problem],
    schedule: str | Sequence[float] = "average",
    *,
    steps: int,
    runs: int = 1000,
    seed: int = 0,
    learner: str = "em",
) -> Training:
    """Train from random grammars through some stages, each starting where the last one ended.

    Args:
        stages: continuous `dependency_grammar` problems. Each one's tags are the next one's first.
        schedule: a name from `SCHEDULES`, or each stage's share of the steps.
        steps: the budget of each run, over all stages.
        runs: how many.
        seed: of the random grammars, which are the same under every schedule.
        learner: "em", or "wang-landau", a flat-histogram walk that keeps its lowest point. A step
            of either costs one pass over the stage's sentences.
    """
    if learner not in _LEARNERS:
        raise ValueError(f"learner must be one of {list(_LEARNERS)}, got {learner!r}.")
    counts, steps = [_tags(stage) for stage in stages], whole_number(steps, "steps")
    if not counts or counts != sorted(counts):
        raise ValueError("Give one or more stages, none with fewer tags than the one before.")
    ends = np.round(steps * np.cumsum(_shares(schedule, len(stages)))).astype(int)
    marks = np.union1d(np.linspace(0, steps, _CHECKS + 1).astype(int), ends)
    with in_64_bits():
        last, rng = Session(stages[-1]), np.random.default_rng(seeds_of(1, seed)[0])
        x = last.draw(rng, whole_number(runs, "runs"))[0]
        first = points = last.geometry.unravel(x)
        history, count = [last.evaluate(x)], 0
        for stage, begin, end in zip(stages, [0, *ends], ends, strict=False):
            if begin == end:
                continue
            session, count, known = Session(stage), _tags(stage), count
            now = _grown(_first(points, known), _first(first, count)) if known else None
            y = session.geometry.ravel(now or _first(first, count), (len(x),), np)
            energy = session.evaluate(y)
            state = _Walk(y, energy, y, energy, np.zeros((len(y), _LEVELS)))
            for span in np.diff(marks[(marks >= begin) & (marks <= end)]):
                seeds = rng.integers(2**32, size=(len(y), 2), dtype=np.uint32)
                state = run(session, _LEARNERS[learner], state, seeds, shared=(np.int64(span),))
                points = _grown(session.geometry.unravel(state.best), first)
                history.append(last.evaluate(last.geometry.ravel(points, (len(x),), np)))
    return Training(points, marks, np.array(history))


def _tags(stage: Problem) -> int:
    if getattr(stage, "energy", None) is not dependency.energy or Geometry(stage.space).discrete:
        raise TypeError(f"A stage is a dependency_grammar without a resolution, not {stage!r:.60}.")
    return len(stage.data["blank"])


def _shares(schedule: str | Sequence[float], count: int) -> np.ndarray:
    if isinstance(schedule, str) and schedule not in SCHEDULES:
        raise ValueError(f"schedule must be one of {SCHEDULES}, or numbers; got {schedule!r}.")
    named = isinstance(schedule, str)
    shares = _SCHEDULES[str(schedule)](np.arange(count)) if named else np.array(schedule, float)
    if shares.shape != (count,) or shares.min() < 0 or not 0 < shares.sum() < np.inf:
        raise ValueError(f"schedule needs a share of at least 0 for each of the {count} stages.")
    return shares / shares.sum()


def _first(points: Any, count: int) -> Any:
    """Grammars over their first tags only."""
    root, attach = points["root"][:, :count], points["attach"][:, :count][..., :count]
    return {
        "root": root / root.sum(axis=-1, keepdims=True),
        "attach": attach / attach.sum(axis=-1, keepdims=True),
        "stop": points["stop"][:, :count],
    }


def _grown(small: Any, large: Any) -> Any:
    """`large`, with the part that concerns the first tags in the proportions of `small`."""
    count, new = small["root"].shape[1], {name: np.array(part) for name, part in large.items()}
    if count > new["root"].shape[1] or small["attach"].ndim != new["attach"].ndim:
        raise ValueError("A stage needs all the tags of the one before, and the same `sided`.")
    blocks = {"root": new["root"][:, :count], "attach": new["attach"][:, :count][..., :count]}
    for name, block in blocks.items():
        block[:] = small[name] * block.sum(axis=-1, keepdims=True)
    new["stop"][:, :count] = small["stop"]
    return new


class _Walk(NamedTuple):
    x: Any
    energy: Any
    best: Any
    least: Any
    weights: Any


def _em(objective: Objective, steps: Array, state: _Walk, seeds: Array) -> _Walk:
    def step(_: Array, x: Array) -> Array:
        return objective.flat(dependency.em_step(objective.point(x), objective.data)[1])

    return state._replace(best=jax.lax.fori_loop(0, steps, jax.vmap(step, (None, 0)), state.best))


def _wang_landau(objective: Objective, steps: Array, state: _Walk, seeds: Array) -> _Walk:
    chart, dim = objective.geometry.charts().sampling, objective.geometry.dim

    def step(key: Array, old: _Walk) -> _Walk:
        keys = jax.random.split(key, 3)
        size, chance = jax.random.uniform(keys[0], (2,))
        moved = jax.random.uniform(keys[1], (dim,))
        noise = jax.random.normal(keys[2], (dim,)) * (moved <= jnp.maximum(moved.min(), 2 / dim))
        y = chart.point(chart.coords(old.x) + 0.3 * 0.05**size * noise)
        energy = jnp.where(objective.geometry.contains(y, 0.0), objective.energy(y), jnp.inf)
        # Levels widen above the best so far, and the walk is held to an even share of each.
        levels = jnp.log1p(jnp.maximum(jnp.stack([old.energy, energy]) - old.least, 0)) * 5
        here, there = jnp.minimum(levels, _LEVELS - 1).astype(int)
        odds = old.weights[here] - old.weights[there] + old.energy - energy
        taken, lower = jnp.log(chance) < odds, energy < old.least
        return _Walk(
            jnp.where(taken | lower, y, old.x),
            jnp.where(taken | lower, energy, old.energy),
            jnp.where(lower, y, old.best),
            jnp.minimum(energy, old.least),
            old.weights + 0.05 * (np.arange(_LEVELS) == jnp.where(taken, there, here)),
        )

    def one(state: _Walk, key: Array) -> _Walk:
        return jax.lax.fori_loop(0, steps, lambda i, s: step(jax.random.fold_in(key, i), s), state)

    return jax.vmap(one)(state, make_key(seeds))


_LEARNERS = {"em": _em, "wang-landau": _wang_landau}
