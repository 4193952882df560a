"""A round's steps, reduced on the device to tables whose size does not depend on their number."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.kernels import chains as kinds
from jaxelm.kernels import ledger, rows
from jaxelm.kernels.bins import (
    HIGHEST_RISE,
    LEVELS,
    POOL,
    Index,
    Ladder,
    Weights,
    level_at,
    look_up,
)
from jaxelm.kernels.chains import ANYWHERE, FIRST_STRAY, GROUPS, Chains, Step, join, settle
from jaxelm.kernels.descent import BLOCKED, SKIPPED
from jaxelm.kernels.lanes import Ends
from jaxelm.kernels.ledger import Shortlist
from jaxelm.kernels.objective import Domain
from jaxelm.kernels.randomness import mix

MOVE_COLUMNS = ("steps", "accepted", "descents", "evaluations", "tried", "taken", "nonfinite")
BLIND, DRAWN, ABOVE, POOLED, FLAGS = 1, 2, 4, 8, 16
"""Bits of a cell's detail. BLIND: the basin was come upon from outside, and not by a jump.
DRAWN: from a uniform point. ABOVE: the energy exceeds `max_energy`. POOLED: the sample was weighed
as the pool's, whatever its node. The rest of the detail is a sample's band, or a find's way
and tag."""
TAGS = 2**12
"""A stray may be the very minimum that was left, which only the host can tell. So its find is
tagged with that minimum. Other finds have the tag 0."""
_DETAIL_BITS = 27
_SUMMED_BITS = 30
"""Energies are rounded to so many bits. Sums within one band are then exact, in any order."""


class Scheme(NamedTuple):
    """How a round is tallied."""

    weights: Weights
    known: Index
    ceiling: Array
    """Ends above this energy are left in the pool."""
    max_energy: Array
    bands: Array
    """Cells of the census in each level."""
    grain: Array
    """Strays whose features agree this closely are taken for one."""
    salt: Array
    """Decides which pairs of basins share a row for their crossing."""
    sampled: Array
    """The serial numbers of the steps whose points are kept."""


class Tallies(NamedTuple):
    """What one device has seen in a round."""

    keys: Array
    sums: Array
    """With `keys`, a ledger of cells. Each has a count, and a sum of energies above a floor."""
    stray_keys: Array
    strays: Shortlist
    """Ends that matched no known minimum. Their facts are the energy and the status."""
    crossings: Shortlist
    """Segments between basins. Their facts are two labels, the top, and the half of the chains."""
    moves: Array
    """The `MOVE_COLUMNS`, by kind of move, by whether it had a target, and by level."""
    flux: Array
    """Steps from each level to each."""
    samples: Array
    sample_facts: Array
    """For each sample: its energy, and its group counted from 1."""
    counts: Array
    """Turns, ticks, and at most how many cells and strays there are."""


class Cells(NamedTuple):
    """The ledger's contents, on the host."""

    find: np.ndarray
    """Whether the cell counts descents by their end, and not samples by their place."""
    label: np.ndarray
    group: np.ndarray
    detail: np.ndarray


def conclude(
    domain: Domain, scheme: Scheme, bench: Chains, parked: Chains, ends: Ends, tallies: Tallies
) -> tuple[kinds.Place, Chains, Tallies, Array]:
    """Settle and tally the chains whose descents have ended. They take the bench's places.

    Returns where they are now, the chains that are parked now, the tallies and their counts.
    """
    size = len(bench.kind)
    turn = tallies.counts[0]
    everyone = rows.take(join(bench, parked), ends.source)
    bench = jax.tree.map(lambda leaf: leaf[:size], everyone)
    parked = jax.tree.map(lambda leaf: leaf[size:], everyone)
    serial = turn * size + jnp.arange(size, dtype=jnp.int32)

    tallies, node, slot, new_strays = _identify(domain, scheme, ends, serial, tallies)
    status = ends.status[:size]
    step = settle(domain, scheme.weights, bench, status, node, slot)
    tallies, new_cells = _count_cells(scheme, step, tallies)
    tallies = _count_moves(step, ends.evaluations[:size], tallies)
    tallies = _keep_crossings(scheme, step, serial, tallies)
    tallies = _keep_samples(scheme, bench.place, turn, tallies)
    counts = tallies.counts + jnp.stack([1, ends.ticks[0], new_cells, new_strays])
    return step.place, parked, tallies._replace(counts=counts), counts


def floor_of(ladder: Ladder) -> float:
    """The energy above which the ledger sums."""
    return ladder.base - ladder.width


def tag_of(node: Any) -> Any:
    """From 1 up. That a few nodes share one only costs a sighting now and then."""
    return 1 + (node + 1) % (TAGS - 1)


def decode(keys: np.ndarray) -> Cells:
    """The inverse of `_key`."""
    label = (keys >> np.uint64(32)).astype(np.uint32).view(np.int32)
    rest = keys.astype(np.uint32).astype(np.int64)
    head = rest >> _DETAIL_BITS
    return Cells(head < GROUPS, label, head % GROUPS, rest % 2**_DETAIL_BITS - 1)


def _key(find: bool, label: Array, group: Array, detail: Array) -> Array:
    head = (group + GROUPS * (not find)).astype(jnp.uint64)
    rest = head << _DETAIL_BITS | (detail + 1).astype(jnp.uint64)
    return label.astype(jnp.uint32).astype(jnp.uint64) << 32 | rest


def _identify(
    domain: Domain, scheme: Scheme, ends: Ends, serial: Array, tallies: Tallies
) -> tuple[Tallies, Array, Array, Array]:
    """Each finished descent's label and slot, and the number of new strays."""
    index = scheme.known
    x, energy, status = (column[: len(serial)] for column in ends[:3])
    features = jax.vmap(domain.fingerprint)(x)
    node, slot = look_up(index, features, energy, len(scheme.weights.table) - 1)
    # In float32 an energy may overflow where the proposal's did not. The host descends again.
    stray = (status != SKIPPED) & (node == POOL) & ((energy <= scheme.ceiling) | jnp.isinf(energy))

    # The bits of rounded floats tell cells apart at any magnitude. Adding 0.5 avoids a -0.
    shadow = [features @ index.sketch / scheme.grain, energy / index.window, status == BLOCKED]
    cell = jax.lax.bitcast_convert_type(jnp.floor(jnp.column_stack(shadow) + 0.5), jnp.uint64)
    key = jnp.sum(mix(cell + np.arange(cell.shape[1], dtype=np.uint64)), axis=1) | 1
    keys, row, made = ledger.claim(tallies.stray_keys, key, stray)
    facts = jnp.stack([energy, status], axis=1)
    strays = ledger.offer(tallies.strays, row, jnp.zeros_like(energy), serial, x, facts)
    node = jnp.where(stray, FIRST_STRAY - row.astype(jnp.int32), node)
    return tallies._replace(stray_keys=keys, strays=strays), node, slot, made


def _count_cells(scheme: Scheme, step: Step, tallies: Tallies) -> tuple[Tallies, Array]:
    """Add each chain's place to the census, and each descent to the finds."""
    chains, place = step.chains, step.place
    band = jnp.minimum(step.height[1] * scheme.bands, 2**_DETAIL_BITS // FLAGS - 2)
    detail = FLAGS * band.astype(jnp.int32) + ABOVE * (place.energy > scheme.max_energy)
    detail += POOLED * (place.slot == len(scheme.weights.table) - 1)
    sample = _key(False, place.node, place.group, detail)

    drawn = chains.kind == kinds.UNIFORM
    left = jnp.where(chains.kind == kinds.KICK, chains.origin, chains.place.node)
    fresh = drawn | (chains.kind == kinds.START)
    # A chain that is at a stray does not know which minimum it leaves.
    moved = (chains.kind != kinds.JUMP) & (step.reached != left) & (left > FIRST_STRAY)
    blind = fresh | moved
    tag = jnp.where(moved & ~fresh & (step.reached <= FIRST_STRAY), tag_of(left), 0)
    above = drawn & (chains.proposal.energy > scheme.max_energy)
    detail = FLAGS * (TAGS * chains.way + tag) + BLIND * blind + DRAWN * drawn + ABOVE * above
    find = _key(True, step.reached, place.group, detail)

    wanted = jnp.concatenate([jnp.ones_like(drawn), step.descended])
    keys, row, made = ledger.claim(tallies.keys, jnp.concatenate([sample, find]), wanted)
    rise = jnp.minimum(place.energy - floor_of(scheme.weights.ladder), HIGHEST_RISE)
    rise = jax.lax.reduce_precision(rise, 11, _SUMMED_BITS)
    rise = jnp.concatenate([rise, jnp.zeros_like(rise)])
    sums = rows.add(tallies.sums, row, jnp.stack([jnp.ones_like(rise), rise], axis=1))
    return tallies._replace(keys=keys, sums=sums), made


def _count_moves(step: Step, evaluations: Array, tallies: Tallies) -> Tallies:
    proposal = step.chains.proposal
    before, after = level_at(step.height)
    ones = jnp.ones_like(before)
    row = (2 * step.chains.kind + (proposal.target != ANYWHERE)) * LEVELS + before
    columns = [ones, step.accepted, step.descended, evaluations, proposal.effort]
    return tallies._replace(
        moves=rows.add(tallies.moves, row, jnp.column_stack(columns).astype(jnp.int64)),
        flux=rows.add(tallies.flux, before * LEVELS + after, ones),
    )


def _keep_crossings(scheme: Scheme, step: Step, serial: Array, tallies: Tallies) -> Tallies:
    """Offer each local move between two basins. Pairs that share a row compete for it."""
    chains = step.chains
    place, proposal = chains.place, chains.proposal
    left, reached, half = place.node, step.reached, 1 + place.group % 2
    local = (chains.kind <= kinds.ORBIT) | (chains.kind >= kinds.OWN)
    crossed = local & (left != POOL) & (reached != POOL) & (left != reached)
    size = len(tallies.crossings.merit)
    pair = _key(True, jnp.minimum(left, reached), half, 0 * half) + scheme.salt
    pair = mix(mix(pair) + jnp.maximum(left, reached).astype(jnp.uint64))
    row = jnp.where(crossed, pair.astype(jnp.uint32) & (size - 1), size)
    top = jnp.maximum(place.energy, proposal.energy)
    rise = jnp.abs(top - floor_of(scheme.weights.ladder)) / scheme.weights.ladder.width
    points = jnp.stack([place.x, proposal.x], axis=1)
    facts = jnp.stack([left, reached, top, half], axis=1)
    crossings = ledger.offer(tallies.crossings, row, rise, serial, points, facts)
    return tallies._replace(crossings=crossings)


def _keep_samples(scheme: Scheme, place: kinds.Place, turn: Array, tallies: Tallies) -> Tallies:
    row = scheme.sampled - turn * len(place.x)
    now = (row >= 0) & (row < len(place.x))
    new = rows.take((place.x, jnp.stack([place.energy, place.group + 1], axis=1)), row)
    samples, facts = rows.choose(now, new, (tallies.samples, tallies.sample_facts))
    return tallies._replace(samples=samples, sample_facts=facts)
