"""What the command line may know of the formats beyond their public face."""

from jaxelm.formats._databases import DATABASE_STEMS, is_topsearch, read_set
from jaxelm.formats._export import as_dict

__all__ = ["DATABASE_STEMS", "as_dict", "is_topsearch", "read_set"]
