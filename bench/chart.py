"""Draws anneal's speed as a multiple of the faster peer's, as an SVG bar chart."""

import math
from html import escape

from bench.results import Row

WIDTH, LEFT, RIGHT, TOP = 760, 190, 60, 96
BAR, GAP = 15, 12
COLOURS = ("#2a6fb0", "#d9822b", "#3f9467")


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def is_charted(row: Row) -> bool:
    """Speeds that have a target against all the peers."""
    return row.is_speed and row.target is not None and not row.rivals and "llama.cpp" in row.figures


def chart(rows: list[Row], peers: list[str], machine: str) -> str:
    models = list(dict.fromkeys(row.model for row in rows))
    works = list(dict.fromkeys(row.work for row in rows))
    most = math.ceil(max(row.lead for row in rows))
    scale = (WIDTH - LEFT - RIGHT) / most
    bottom = TOP + len(rows) * BAR + len(works) * GAP
    rival = peers[0] if len(peers) == 1 else "the faster of " + " and ".join(peers)

    parts = [
        box(0, 0, WIDTH, bottom + 34, "#fff"),
        text(20, 28, f"anneal's speed as a multiple of {rival}", 'font-size="16" font-weight="600"'),
        text(20, 48, machine, 'fill="#666"'),
    ]
    for i, model in enumerate(models):
        parts += [box(LEFT + 130 * i, 66, 11, 11, COLOURS[i]), text(LEFT + 130 * i + 16, 76, model)]
    for tick in range(most + 1):
        x = LEFT + tick * scale
        parts.append(box(x - 0.5, TOP - GAP / 2, 1, bottom - TOP + GAP / 2, "#e2e2e2"))
        label = "1x (level)" if tick == 1 else f"{tick}x"
        parts.append(text(x, bottom + 16, label, 'text-anchor="middle" fill="#666"'))

    y = TOP
    for work in works:
        group = [row for row in rows if row.work == work]
        parts.append(text(LEFT - 10, y + len(group) * BAR / 2 + 3, work, 'text-anchor="end"'))
        for row in group:
            parts.append(box(LEFT, y, row.lead * scale, BAR - 2, COLOURS[models.index(row.model)]))
            parts.append(text(LEFT + row.lead * scale + 6, y + BAR - 4, f"{row.lead:.2f}x"))
            y += BAR
        y += GAP
    parts.append(box(LEFT + scale - 0.5, TOP - GAP / 2, 1, bottom - TOP + GAP / 2, "#222"))

    head = f'viewBox="0 0 {WIDTH} {bottom + 34}" width="{WIDTH}" font-family="sans-serif" font-size="12" fill="#222"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {head}>', *parts, "</svg>\n"])
