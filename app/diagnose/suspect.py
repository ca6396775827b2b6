"""A signature that has been seen, with the experiment that would prove it."""

from collections.abc import Callable
from dataclasses import dataclass

from quantscope.diagnose.finding import Finding
from quantscope.diagnose.trials import Change

# Sound models show faint signatures too. One counts only if it costs this much output error.
SERIOUS = 0.02


@dataclass(frozen=True, eq=False)
class Suspect:
    """`undoing` is the subject of "… removed 90% of the error", and `changes` do it.

    `strength` is about the noise at that place as a share of the signal, and decides which
    suspects are tried when there are many. A `faint` one must do serious harm to count.
    `locate` completes the finding once it is confirmed, where that takes more runs. One suspect
    may stand for several `members` of its kind. One that `follows` from another fault is listed
    after it.
    """

    finding: Finding
    undoing: str
    changes: tuple[Change, ...]
    strength: float = 1.0
    faint: bool = False
    locate: Callable[[Finding], Finding] | None = None
    members: tuple["Suspect", ...] = ()
    follows: bool = False
