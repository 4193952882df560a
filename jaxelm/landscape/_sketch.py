"""A small SVG of a tree, which is cheap enough to draw while a run goes on."""

import html

import numpy as np

from jaxelm.landscape import _layout
from jaxelm.landscape._landscape import Landscape, only
from jaxelm.landscape._summary import notable
from jaxelm.landscape._verdict import vouched_line

_LEAVES = 100
_WIDTH, _HEIGHT, _LEFT, _MARGIN, _ALL_MASS = 640, 280, 80, 30, 24
"""In pixels. The last is the radius of a circle."""
_DASHES = {_layout.BOUND: "4 3", _layout.SETTLED: "1 2", _layout.VERIFIED: "none"}


def as_svg(landscape: Landscape) -> str:
    """Of the lowest and the heaviest minima, with circles for their masses."""
    view = only(landscape, notable(landscape._view, _LEAVES))._view
    joins, energies = _layout.joins_of(view.tree, view.standing), view.energies
    top = _layout.ceiling(joins, energies)
    top = top if top > energies[0] else top + 1
    lines = _layout.branches(joins, _layout.leaf_places(joins), energies, top, 0)
    across = _LEFT + (lines[..., 0] + 0.5) / len(energies) * (_WIDTH - _LEFT - _MARGIN)
    down = np.interp(lines[..., 1], [energies[0], top], [_HEIGHT - _MARGIN, _MARGIN])
    radii = _ALL_MASS * np.sqrt(np.nan_to_num(view.mass.share[:-1]))
    standing = {join.younger: join.standing for join in joins}
    shapes = []
    for leaf, (x, y) in enumerate(zip(across.round(1), down.round(1), strict=True)):
        kind, dot = standing.get(leaf, _layout.VERIFIED), f'<circle cx="{x[0]}" cy="{y[0]}"'
        shapes.append(
            f'<path d="M{x[0]} {y[0]}V{y[1]}"/><path d="M{x[2]} {y[2]}H{x[1]}" '
            f'stroke="{_layout.COLORS[kind]}" stroke-dasharray="{_DASHES[kind]}"/>'
            f'{dot} r="{radii[leaf]:.1f}" fill="{_layout.MASS}" opacity=".3" stroke="none"/>'
            f'{dot} r="2.2" fill="{_layout.INK if leaf < view.vouched else "#fff"}"/>'
        )
    texts = {14: vouched_line(landscape._view), _MARGIN + 4: f"{top:.7g}"}
    texts[_HEIGHT - _MARGIN + 4] = f"{energies[0]:.7g}"
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="The tree so far" '
        f'style="width:{_WIDTH}px;max-width:100%;background:#fff;font:11px sans-serif">'
        f'<g stroke="{_layout.INK}" fill="none">{"".join(shapes)}</g>'
        + "".join(f'<text x="4" y="{y}">{html.escape(text)}</text>' for y, text in texts.items())
        + "</svg>"
    )
