"""Laying out a lineage: the item on the left, and what it came from to the right of it.

A column holds a kind of item, not a generation, so a hundred dreams are no wider than two. An item
gets a row of its own unless it is the first source of the one before, so boxes never overlap.
"""

from collections.abc import Mapping
from typing import NamedTuple

from dreamfold.audit.provenance import Lineage, Link

WIDTH = 960
MAX_NODES = 400
_HEADINGS = ("This item", "Merged or corrected", "First written", "Episodes")
_GUTTER, _TOP, _BEND, _WIDEST = 44, 30, 8, 458
# The height of a box and of a row. Beyond `_ROOMY_ROWS`, a box is one line.
_ROOMY, _COMPACT, _ROOMY_ROWS = (92, 104), (28, 34), 12


class Node(NamedTuple):
    link: Link
    x: int
    y: int


class Edge(NamedTuple):
    path: str
    heir: str
    source: str
    corrects: bool


class Drawing(NamedTuple):
    nodes: list[Node]
    edges: list[Edge]
    headings: dict[int, str]
    box_width: int
    box_height: int
    height: int
    compact: bool
    left_out: int


def draw(lineage: Lineage) -> Drawing:
    links = {link.id: link for link in lineage}
    root = lineage.links[0].id
    kinds = {id: 0 if id == root else _kind(link) for id, link in links.items()}
    rows, reached_from = _rows(root, links, kinds)
    used = sorted({kinds[id] for id in rows})
    width = min(_WIDEST, (WIDTH + _GUTTER) // len(used) - _GUTTER)
    lefts = {kind: column * (width + _GUTTER) for column, kind in enumerate(used)}
    count = max(rows.values()) + 1
    height, pitch = _COMPACT if count > _ROOMY_ROWS else _ROOMY
    nodes = {id: Node(links[id], lefts[kinds[id]], _TOP + row * pitch) for id, row in rows.items()}
    edges = [
        Edge(
            _path(node, nodes[source], width, height, reached_from[source] == id),
            id,
            source,
            source in node.link.replaces,
        )
        for id, node in nodes.items()
        for source in _sources(node.link)
        if source in nodes
    ]
    return Drawing(
        nodes=list(nodes.values()),
        edges=edges,
        headings={left: _HEADINGS[kind] for kind, left in lefts.items()},
        box_width=width,
        box_height=height,
        height=_TOP + count * pitch,
        compact=count > _ROOMY_ROWS,
        left_out=len(links) - len(nodes),
    )


def _sources(link: Link) -> list[str]:
    return list(dict.fromkeys((*link.sources, *link.replaces)))


def _kind(link: Link) -> int:
    if link.origin == "observed":
        return 3
    return 1 if link.origin == "dream" or link.replaces else 2


def _rows(
    root: str, links: Mapping[str, Link], kinds: Mapping[str, int]
) -> tuple[dict[str, int], dict[str, str]]:
    """Walk depth first: each item's row, and the heir that it was first reached from."""
    rows: dict[str, int] = {}
    reached_from: dict[str, str] = {}
    waiting, row, previous = [(root, root)], -1, ""
    while waiting and len(rows) < MAX_NODES:
        id, heir = waiting.pop()
        if id in rows:
            continue
        if heir != previous or kinds[id] <= kinds[heir]:
            row += 1
        rows[id], reached_from[id], previous = row, heir, id
        # Sources in its own column come last, so that its other edges pass no box.
        sources = sorted(_sources(links[id]), key=lambda source: kinds[source] <= kinds[id])
        waiting += ((source, id) for source in reversed(sources))
    return rows, reached_from


def _path(heir: Node, source: Node, width: int, height: int, first: bool) -> str:
    start, end = heir.y + height // 2, source.y + height // 2
    if source.x == heir.x:
        # From low on one box's left side to high on the other's, clear of the straight edges.
        start, end, out = start + height // 4, end - height // 4, heir.x - _GUTTER // 2
        return f"M{heir.x} {start}C{out} {start} {out} {end} {source.x} {end}"
    right = heir.x + width
    if start == end:
        return f"M{right} {start}H{source.x}"
    if first:
        turn = f"q0 {_BEND} {_BEND} {_BEND}"
        return f"M{right} {start}h{_BEND}q{_BEND} 0 {_BEND} {_BEND}V{end - _BEND}{turn}H{source.x}"
    middle = source.x - _GUTTER // 2
    return f"M{right} {start}H{source.x - _GUTTER}C{middle} {start} {middle} {end} {source.x} {end}"
