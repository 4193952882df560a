"""JAX sorts a dict's keys whenever it takes a pytree apart. A user's function may count on their
order."""

from typing import Any

import jax


def ordered_like(template: Any, tree: Any) -> Any:
    """A pytree with its dicts in the order that a template of the same structure has."""

    def ordered(pattern: Any, node: Any) -> Any:
        if type(pattern) is not dict:
            return node
        return {key: ordered_like(pattern[key], node[key]) for key in pattern}

    return jax.tree.map(ordered, template, tree, is_leaf=lambda node: type(node) is dict)
