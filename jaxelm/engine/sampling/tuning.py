"""Strides and success rates, which the chains' moves are tuned by."""

import dataclasses

import numpy as np

from jaxelm.engine.local.rules import spread
from jaxelm.engine.sampling.harvest import Moves
from jaxelm.engine.sampling.weights import MEMORY, middles
from jaxelm.kernels.bins import LEVELS, Ladder
from jaxelm.kernels.chains import JUMP, KICK, ORBIT, WALK
from jaxelm.kernels.descent import Rule

_ACCEPTANCE = 0.35
"""The share of a walk's steps that should be taken."""
_FIRST_STRIDE = 0.3
"""At the top of the ladder, in the space's units, over the dimension."""
_SNUG_RELIEF = 100
"""About how far above its minima the top of a snug space lies, at most; in their spread."""
_LEAST_LOG_STRIDE, _MOST_LOG_STRIDES = -36, [[-1.5], [0.0]]
_PRIOR_STEPS = 50
"""The steps that a success rate so far counts as."""


@dataclasses.dataclass
class Tuning:
    """As plain data."""

    log_strides: np.ndarray
    """See `Gait`."""
    walks: np.ndarray
    """How many each stride has been tuned by."""
    success: np.ndarray
    """The share of each kind of move that is accepted."""
    hop_success: float = 0.2
    """The share of a jump's inner steps that are taken."""
    descent_length: float = 24.0
    kick_length: float = 24.0
    """In evaluations: of a descent after any move, and after a kick."""

    @classmethod
    def begin(cls, ladder: Ladder, rule: Rule, dim: int, kinds: int) -> "Tuning":
        """With the strides that suit a harmonic well: one that fills the space, or else one of the
        size that the rule was made for."""
        rise = middles(ladder) - ladder.base
        filled = np.clip(rise * rule.zoom**2 / (_SNUG_RELIEF * spread(rule)), rise / rise[-1], 1)
        strides = np.log(np.sqrt(filled) * _FIRST_STRIDE / dim)
        return cls(
            np.stack([strides, np.full(LEVELS, -1.0)]), np.zeros((2, LEVELS)), np.ones(kinds)
        )

    def move(self, old: Ladder, new: Ladder) -> None:
        """Carry the strides over to a new ladder."""
        self.log_strides = np.stack(
            [old.interpolate(row, middles(new)) for row in self.log_strides]
        )
        self.walks = np.zeros_like(self.walks)

    def learn(self, moves: Moves) -> None:
        """Update from a round. Each level's strides are steered towards their acceptance."""
        # The sum, over the walks in each bin, of the share of their steps that were taken.
        success = moves.steps * moves.taken / np.maximum(moves.tried, 1)
        tuned = ([WALK, ORBIT], [0, 1])
        walks = moves.steps[tuned]
        self.walks = self.walks + walks
        gain = np.minimum(1, 2 * MEMORY * walks / (self.walks + 8))
        rate = (success[tuned] + _ACCEPTANCE) / (walks + 1)
        change = gain * np.log((rate + 0.05) / (_ACCEPTANCE + 0.05))
        self.log_strides = np.clip(self.log_strides + change, _LEAST_LOG_STRIDE, _MOST_LOG_STRIDES)

        steps, accepted = (counts.sum(axis=(1, 2)) for counts in (moves.steps, moves.accepted))
        self.success = (accepted + _PRIOR_STEPS * self.success) / (steps + _PRIOR_STEPS)
        hops = success[JUMP, 1].sum() + _PRIOR_STEPS * self.hop_success + 0.01
        self.hop_success = float(hops / (moves.steps[JUMP, 1].sum() + _PRIOR_STEPS))
        evaluations = moves.evaluations.sum() + self.descent_length
        self.descent_length = float(evaluations / (moves.descents.sum() + 1))
        evaluations = moves.evaluations[KICK].sum() + self.kick_length
        self.kick_length = float(evaluations / (moves.descents[KICK].sum() + 1))
