"""A low path between two points, found without a map."""

from jaxelm.engine.routes.search import find_route

__all__ = ["find_route"]
