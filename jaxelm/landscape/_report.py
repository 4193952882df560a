"""What a run knows about the quality of its map."""

import math
import textwrap
from dataclasses import dataclass, field


@dataclass(frozen=True, repr=False)
class Report:
    """The verdict on a map. Printing it gives the verdict in words.

    Attributes:
        converged: whether every check passed for the minima up to `up_to`.
        up_to: the map vouches for all minima up to this energy and the barriers between them.
            It is `inf` when that is every minimum found, and `-inf` when nothing is vouched for.
        unseen: an estimate of how many minima are still missing; it tends to be low.
        flatness: overlap, from 0 to 1, of the histogram of visits with its target.
        gelman_rubin: the multivariate statistic over groups of chains; 1 is ideal.
        distance: DE between the maps that the two halves of the chains found on their own.
        steps: proposals, over all chains.
        descents: proposals that needed a descent.
        evaluations: evaluations of the energy by the chains and their descents.
        useful: the share of the rows in their batches that held such an evaluation.
        nonfinite: sampled points of the space at which the energy was NaN or infinite.
        seconds: wall time.
        notes: the verdict, its reasons and any advice, one sentence or two each.
        unseen_share: with 95% confidence, no basin that the run did not list takes more than this
            share of descents from uniform points. It is 0 after a proof, and NaN if unknown.
        mass_converged: whether `mass` and `log_z` can be trusted within their errors, at the map's
            temperature. It says nothing of a basin that no search or sample has met.
        proven: whether what the map vouches for is proven, by intervals or by visiting states.
        min_depth: that of `explore`. The verdict is about basins at least so deep.
    """

    converged: bool
    up_to: float
    unseen: float
    flatness: float
    gelman_rubin: float
    distance: float
    steps: int
    descents: int
    evaluations: int
    useful: float
    nonfinite: int
    seconds: float
    notes: tuple[str, ...]
    unseen_share: float = field(default=math.nan, compare=False)
    mass_converged: bool = field(default=False, compare=False)
    proven: bool = field(default=False, compare=False)
    min_depth: float = 0.0

    def __repr__(self) -> str:
        checks = (
            f"Histogram flatness {self.flatness:.2f}, Gelman-Rubin {self.gelman_rubin:.3f}, "
            f"distance between halves {self.distance:.2g}; "
            f"{self.steps:,} steps and {self.descents:,} descents in {self.seconds:.1f} s."
        )
        lines = (
            (*self.notes, checks) if self.steps and not math.isnan(self.flatness) else self.notes
        )
        return "\n".join(textwrap.fill(line, 100, break_on_hyphens=False) for line in lines)
