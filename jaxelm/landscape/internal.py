"""What the rest of the package may know of a map beyond its public face."""

from jaxelm.landscape import _layout as layout
from jaxelm.landscape._archive import check_target, open_archive, replacing, write_archive
from jaxelm.landscape._census import POOL, Census
from jaxelm.landscape._compare import map_distance
from jaxelm.landscape._describe import checked_labels, columns, named_parts, plain
from jaxelm.landscape._free_energy import free_energies
from jaxelm.landscape._harmonic import moments_of_inertia
from jaxelm.landscape._imported import from_graph
from jaxelm.landscape._kept import Laws, Points
from jaxelm.landscape._landscape import only, view
from jaxelm.landscape._network import FLAT, KINK, SOFT, STRICT, UNVERIFIED, Network, lowest_forest
from jaxelm.landscape._record import Record, Trace, layout_size, unflatten
from jaxelm.landscape._sites import common_layout
from jaxelm.landscape._sketch import as_svg
from jaxelm.landscape._stationary import Extent, Saddles, Stationary, Wells, distinct, united
from jaxelm.landscape._summary import as_text, notable
from jaxelm.landscape._thermal import Thermal
from jaxelm.landscape._tree import Tree, owners, spanning_edges
from jaxelm.landscape._union import unite
from jaxelm.landscape._unseen import blind_descents, rounded_up, unseen_in_words, unseen_share
from jaxelm.landscape._verdict import vouched_line
from jaxelm.landscape._weighed import is_infinite, judged, too_hot

__all__ = [
    "FLAT",
    "KINK",
    "POOL",
    "SOFT",
    "STRICT",
    "UNVERIFIED",
    "Census",
    "Extent",
    "Laws",
    "Network",
    "Points",
    "Record",
    "Saddles",
    "Stationary",
    "Thermal",
    "Trace",
    "Tree",
    "Wells",
    "as_svg",
    "as_text",
    "blind_descents",
    "check_target",
    "checked_labels",
    "columns",
    "common_layout",
    "distinct",
    "free_energies",
    "from_graph",
    "is_infinite",
    "judged",
    "layout",
    "layout_size",
    "lowest_forest",
    "map_distance",
    "moments_of_inertia",
    "named_parts",
    "notable",
    "only",
    "open_archive",
    "owners",
    "plain",
    "replacing",
    "rounded_up",
    "spanning_edges",
    "too_hot",
    "unflatten",
    "unite",
    "united",
    "unseen_in_words",
    "unseen_share",
    "view",
    "vouched_line",
    "write_archive",
]
