"""Every search that a run may have, in the order in which they begin a round."""

from jaxelm.engine.local import Local
from jaxelm.engine.sampling import WangLandau
from jaxelm.engine.search import Search, Wishes
from jaxelm.engine.search.continuous.climbs import Climbs
from jaxelm.engine.search.continuous.completion import Completion
from jaxelm.engine.search.continuous.dragging import Dragging
from jaxelm.engine.search.continuous.exits import Exits
from jaxelm.engine.search.continuous.flooding import Flooding
from jaxelm.engine.search.continuous.hopping import BasinHopping
from jaxelm.engine.search.continuous.multistart import CoarseStarts, FewStarts, Multistart
from jaxelm.engine.search.continuous.pairs import Pairs
from jaxelm.engine.search.continuous.promotion import Promotion
from jaxelm.engine.search.continuous.proving import Proving
from jaxelm.engine.search.continuous.visits import Visits
from jaxelm.engine.search.discrete.annealing import Annealing
from jaxelm.engine.search.discrete.kicks import Kicks
from jaxelm.engine.search.discrete.low_paths import LowPaths
from jaxelm.engine.search.discrete.proofs import Proofs
from jaxelm.engine.search.discrete.ridges import Ridges
from jaxelm.engine.search.discrete.scan import Scan
from jaxelm.engine.search.verification import Verification
from jaxelm.engine.weighing import Weighing

SEARCHES: list[type[Search]] = [
    *(
        Proving,
        Annealing,
        WangLandau,
        FewStarts,
        CoarseStarts,
        Scan,
        Kicks,
        BasinHopping,
        Verification,
    ),
    *(Pairs, Dragging, Flooding, Promotion, Climbs, Visits, Completion),
    *(Ridges, Proofs, LowPaths),
    *(Multistart, Weighing),
]


def suiting(local: Local, wishes: Wishes) -> list[type[Search]]:
    """Those of one run. Around a minimum the chains stand idle."""
    if wishes.around:
        return [WangLandau, Exits]
    return [kind for kind in SEARCHES if kind.suits(local, wishes)]
