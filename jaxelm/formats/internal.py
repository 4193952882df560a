"""What the command line may know of the formats beyond their public face."""

from jaxelm.formats._databases import is_topsearch, read_set
from jaxelm.formats._export import as_dict

__all__ = ["as_dict", "is_topsearch", "read_set"]
