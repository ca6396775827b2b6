"""The few tensors before and after one, as a small graph."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from quantscope.compare.pairs import Pair
from quantscope.compare.rows import Row

_DEPTH, _MOST_ACROSS = 2, 3


class Neighbourhood(NamedTuple):
    """`levels` run from upstream to downstream. `hidden` counts those that found no room."""

    levels: list[list[Row]]
    edges: list[tuple[Row, Row]]
    hidden: int


class Network:
    def __init__(self, rows: Sequence[Row]) -> None:
        by_pair = {row.pair: row for row in rows}
        self.parents: dict[Pair, list[Row]] = defaultdict(list)
        self.children: dict[Pair, list[Row]] = defaultdict(list)
        for row in rows:
            for parent in filter(None, map(by_pair.get, row.pair.parents)):
                self.parents[row.pair].append(parent)
                self.children[parent.pair].append(row)

    def around(self, row: Row) -> Neighbourhood:
        seen = {row}
        before, after = (_walk(row, links, seen) for links in (self.parents, self.children))
        levels = [*before[::-1], [row], *after]
        shown = [member for level in levels for member in level]
        edges = [(p, child) for child in shown for p in self.parents[child.pair] if p in shown]
        return Neighbourhood(levels, edges, len(seen) - len(shown))


def _walk(start: Row, links: Mapping[Pair, list[Row]], seen: set[Row]) -> list[list[Row]]:
    levels, level = [], [start]
    for _ in range(_DEPTH):
        reached = dict.fromkeys(
            near for row in level for near in links[row.pair] if near not in seen
        )
        seen.update(reached)
        if level := list(reached)[:_MOST_ACROSS]:
            levels.append(level)
    return levels
