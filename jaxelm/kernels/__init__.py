"""Pure JAX: a typed state and a step for each algorithm. Internal.

A kernel takes the `Objective` first. `engine.runtime` compiles it.
"""
