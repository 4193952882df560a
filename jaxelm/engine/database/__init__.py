"""What is known of a landscape: its minima, saddles and edges, and what is yet to be verified."""

from jaxelm.engine.database.database import Database

__all__ = ["Database"]
