"""Workarounds for JAX and XLA. `tests/compat` shows, for each, when it can go."""
