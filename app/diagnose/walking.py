"""Following edges through a graph."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def reachable(start: Node, following: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    """`start` and all that follows from it, nearest first and each only once."""
    waiting, seen = [start], {start}
    for node in waiting:
        yield node
        waiting += [later for later in dict.fromkeys(following(node)) if later not in seen]
        seen.update(waiting[len(seen) :])
