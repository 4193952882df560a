"""Pure JAX: descent, proposals, the Wang-Landau step and the saddle search. Internal."""

__all__: list[str] = []
