"""Every search that a run may have, in the order in which they begin a round."""

from jaxelm.engine.sampling import WangLandau
from jaxelm.engine.search import Search
from jaxelm.engine.search.continuous.climbs import Climbs
from jaxelm.engine.search.continuous.completion import Completion
from jaxelm.engine.search.continuous.flooding import Flooding
from jaxelm.engine.search.continuous.hopping import BasinHopping
from jaxelm.engine.search.continuous.multistart import Multistart
from jaxelm.engine.search.continuous.pairs import Pairs
from jaxelm.engine.search.continuous.promotion import Promotion
from jaxelm.engine.search.continuous.proving import Proving
from jaxelm.engine.search.continuous.visits import Visits
from jaxelm.engine.search.discrete.kicks import Kicks
from jaxelm.engine.search.discrete.low_paths import LowPaths
from jaxelm.engine.search.discrete.proofs import Proofs
from jaxelm.engine.search.discrete.ridges import Ridges
from jaxelm.engine.search.discrete.scan import Scan
from jaxelm.engine.search.verification import Verification
from jaxelm.engine.weighing import Weighing

SEARCHES: list[type[Search]] = [
    *(Proving, WangLandau, Scan, Kicks, BasinHopping, Verification),
    *(Pairs, Flooding, Promotion, Climbs, Visits, Completion),
    *(Ridges, Proofs, LowPaths),
    *(Multistart, Weighing),
]
