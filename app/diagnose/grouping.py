"""Many suspects tried as one, since each experiment loads and runs the model."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from quantscope.diagnose.suspect import Suspect

_MOST_TRIED_SINGLY = 6


def shortlist(suspects: Sequence[Suspect], promise: Callable[[Suspect], float]) -> list[Suspect]:
    """The strongest of each kind, and one that stands for its others. Faint ones come last."""
    groups: dict[tuple[bool, str], list[Suspect]] = {}
    for suspect in suspects:
        groups.setdefault((suspect.faint, suspect.finding.kind), []).append(suspect)
    ranked = [sorted(group, key=promise, reverse=True) for group in groups.values()]
    ranks = {suspect: rank for group in ranked for rank, suspect in enumerate(group)}
    best = sorted(suspects, key=lambda s: (ranks[s] > 0, s.faint and ranks[s] > 1, -promise(s)))
    single = set(best[: max(_MOST_TRIED_SINGLY, len(groups))])
    rests = ([suspect for suspect in group if suspect not in single] for group in ranked)
    listed = [*(s for s in suspects if s in single), *(as_one(rest) for rest in rests if rest)]
    return sorted(listed, key=lambda suspect: suspect.faint)


def by_kind(suspects: Sequence[Suspect], promise: Callable[[Suspect], float]) -> list[Suspect]:
    kinds: dict[str, list[Suspect]] = {}
    for suspect in suspects:
        kinds.setdefault(suspect.finding.kind, []).extend(suspect.members or [suspect])
    return [as_one(sorted(members, key=promise, reverse=True)) for members in kinds.values()]


def as_one(suspects: Sequence[Suspect]) -> Suspect:
    """`suspects` are of one kind, the most promising first."""
    members = tuple(member for suspect in suspects for member in suspect.members or [suspect])
    plainest = max(members, key=lambda member: member.strength)
    if len(members) == 1:
        return plainest
    finding = replace(
        plainest.finding,
        message=f"This adds up over {len(members):,} places. The plainest: "
        f"{plainest.finding.message}",
        remedy=f"{plainest.finding.remedy} Do likewise at the other places.",
        edits=tuple(edit for member in members for edit in member.finding.edits),
    )
    changes = tuple(change for member in members[::-1] for change in member.changes)
    undoing = f"Undoing it in all {len(members):,}"
    return replace(plainest, finding=finding, undoing=undoing, changes=changes, members=members)


def narrowed(group: Suspect, suffices: Callable[[Suspect], bool]) -> Suspect:
    """Halved for as long as undoing one half will do."""
    while members := group.members:
        halves = map(as_one, (members[: len(members) // 2], members[len(members) // 2 :]))
        if (half := next(filter(suffices, halves), None)) is None:
            break
        group = half
    return group
