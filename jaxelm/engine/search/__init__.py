"""The searches for minima and barriers. Each knows the database, and nothing of the others."""

from jaxelm.engine.search.interface import Coverage, Demand, Goal, Obstacle, Search, Wishes

__all__ = ["Coverage", "Demand", "Goal", "Obstacle", "Search", "Wishes"]
