"""Other people's file formats."""

from jaxelm.formats._corpus import read_corpus

__all__ = ["read_corpus"]
