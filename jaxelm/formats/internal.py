"""What the command line may know of the formats beyond their public face."""

from jaxelm.formats._databases import beside, is_topsearch, names_database, read_set
from jaxelm.formats._export import as_dict
from jaxelm.formats._text import PACKED

__all__ = ["PACKED", "as_dict", "beside", "is_topsearch", "names_database", "read_set"]
