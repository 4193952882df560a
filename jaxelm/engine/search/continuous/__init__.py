"""Searches in a continuous space.

There is one search for a saddle, in `saddles`. Its starts come from between two minima (`pairs`,
`chords`), from out of one (`visits`, `climbs`, `flooding`), or from a known move (`repeats`).
"""
