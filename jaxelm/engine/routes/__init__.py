"""A low path between two points, found without a map."""

from jaxelm.engine.routes.finishing import Found
from jaxelm.engine.routes.search import find_route

__all__ = ["Found", "find_route"]
