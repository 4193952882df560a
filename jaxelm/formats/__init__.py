"""Other people's file formats."""

from typing import TYPE_CHECKING

from jaxelm.formats._arviz import to_arviz
from jaxelm.formats._databases import (
    read_barriers,
    read_pathsample,
    read_topsearch,
    write_pathsample,
)
from jaxelm.formats._export import to_csv, to_frame, to_json, to_networkx, to_newick
from jaxelm.formats._table import Table, read_table
from jaxelm.formats._xyz import Structures, read_xyz, write_xyz
from jaxelm.lazy import on_demand

if TYPE_CHECKING:
    from jaxelm.formats._corpus import read_corpus

__all__ = [
    "Structures",
    "Table",
    "read_barriers",
    "read_corpus",
    "read_pathsample",
    "read_table",
    "read_topsearch",
    "read_xyz",
    "to_arviz",
    "to_csv",
    "to_frame",
    "to_json",
    "to_networkx",
    "to_newick",
    "write_pathsample",
    "write_xyz",
]
__getattr__ = on_demand(__name__, {"read_corpus": "_corpus"})


def __dir__() -> list[str]:
    return __all__
