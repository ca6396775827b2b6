"""A result on one screen of the terminal."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from quantscope.cli.terminal import print_table, say
from quantscope.compare.entry import Entry, crushed_outputs, entry_points, falls
from quantscope.compare.result import DumpReport, Result
from quantscope.compare.rows import Row
from quantscope.compare.shares import Share, device_entry
from quantscope.view import text
from quantscope.view.device import matches_text, part_text, shares_sentence
from quantscope.view.digest import extent
from quantscope.view.verdict import figures_sentence, verdict

_MOST_ENTRIES, _MOST_OUTPUTS, _MOST_LISTED = 8, 4, 5
_LONGEST_OP = 11


def print_result(result: Result, *, everything: bool = False, diagnosed: bool = False) -> None:
    _print_heading(result)
    say()
    outputs, *places = verdict(result.tensors, result.images, diagnosed=diagnosed)
    if result.task:
        say(figures_sentence(result.task.figures), "bold")
    say(outputs.sentence)
    for remark in places:
        say(remark.sentence, "bold")
    say()
    rows = result.tensors if everything else _telling_rows(result)
    _print_rows(rows, result, pointed=places[0].row if places else None)
    if len(rows) < len(result.tensors):
        shown = "The outputs" if result.outputs else "The worst tensors"
        say(
            f"{shown} and the steepest falls in SQNR. --all lists all {len(result.tensors)}.", "dim"
        )
    say()
    _print_shares(result.shares, everything)
    _print_weights(result, everything)
    if result.dump:
        _print_readings(result.dump, everything)
    _print_gaps(result, everything)


def _print_heading(result: Result) -> None:
    say(f"Reference  {result.reference.label}")
    say(f"Candidate  {result.candidate.label}")
    if result.simulation:
        say(f"Simulation {result.simulation.label}")
    say(f"Measured   {extent(result)}" + (f" · recipe {result.recipe}" if result.recipe else ""))
    if result.dump:
        say(f"Matched    {matches_text(result.dump.matches)}")
    if result.task:
        say(f"Task       {result.task.kind} · {result.task.description}")
    elif result.no_task and result.outputs:
        say(f"Task       {result.no_task}")


def _telling_rows(result: Result) -> list[Row]:
    chosen = {entry.row for entry in entry_points(result.tensors)[:_MOST_ENTRIES]}
    chosen.update(crushed_outputs(result.tensors, result.images))
    chosen.update(_worst(result.outputs or result.tensors)[:_MOST_OUTPUTS])
    return [row for row in result.tensors if row in chosen]


def _worst(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row.rank)


def _print_rows(rows: Sequence[Row], result: Result, pointed: Row | None) -> None:
    entries = falls(result.tensors)
    headings = "Op", "dB in", "dB out", "Worst ch", "Scale", "Clipped"
    _print_pointing(headings, [(row is pointed, _cells(entries[row.pair])) for row in rows], 1)


def _print_pointing(
    headings: Sequence[str], rows: Sequence[tuple[bool, Sequence[str]]], worded: int = 0
) -> None:
    """A table of tensors, some pointed at. After the name and `worded` columns come numbers."""
    print_table(
        [" ", "Tensor", *headings],
        ([">" if pointed else " ", *cells] for pointed, cells in rows),
        numeric=range(2 + worded, 2 + len(headings)),
        bold=[index for index, (pointed, _) in enumerate(rows) if pointed],
    )


def _cells(entry: Entry) -> list[str]:
    row = entry.row
    return [
        row.pair.reference,
        row.pair.op[: _LONGEST_OP - 1] + "…" if len(row.pair.op) > _LONGEST_OP else row.pair.op,
        text.decibels(entry.before_db),
        text.decibels(row.sqnr_db),
        text.decibels(row.channels.sqnr_db[row.worst_channel]),
        text.scale(row),
        text.percent(row.metrics.clipped_share),
    ]


def _print_shares(shares: Sequence[Share], everything: bool) -> None:
    if not shares:
        return
    say(shares_sentence(shares), "bold")
    first = device_entry(shares)
    start = max(shares.index(first) - 2, 0) if first else len(shares)
    near = shares[start : start + _MOST_LISTED] or shares[-_MOST_LISTED:]
    _print_pointing(
        ("Step", "Total", "Quantization", "Device", "Device max"),
        [
            (share is first, _share_cells(share))
            for share in shares
            if everything or share in near or share.pair.kind == "output"
        ],
    )
    say(
        "RMS error in steps. Quantization: simulation − float. Device: candidate − simulation.",
        "dim",
    )
    say()


def _share_cells(share: Share) -> list[str]:
    step = "" if share.step is None else f"{share.step:.3g}"
    parts = map(part_text, (share.total, share.quantization, share.device))
    most = "" if share.device.max_steps is None else f"{share.device.max_steps:.1f}"
    return [share.pair.reference, step, *parts, most]


def _print_readings(dump: DumpReport, everything: bool) -> None:
    most = None if everything else _MOST_LISTED
    if everything and len(dump.matches) > 1:
        _list("Matched", [f"{match.image} ↔ {match.run}" for match in dump.matches], None)
    guessed = [each for each in dump.tensors if each.paired_by != "name"]
    lines = [f"'{each.name}' is '{each.tensor}', by {each.paired_by}" for each in guessed]
    _list("Paired without a name", lines, most)
    solved: dict[str, list[str]] = defaultdict(list)
    for each in dump.tensors:
        solved[each.solved].append(each.name)
    lines = [
        f"'{names[0]}'{f' and {len(names) - 1} more' * (len(names) > 1)}: {reading}"
        for reading, names in solved.items()
        if reading
    ]
    _list("Solved", lines, most)


def _print_weights(result: Result, everything: bool) -> None:
    weights, left = result.weights, sum(each.weight for each in result.unpaired)
    if not weights:
        if left:
            say("Weights: none is measured, for the reasons under Unpaired.")
        return
    rest = f" Not measured: {left} more, under Unpaired." * bool(left)
    worst = _worst(weights)
    figures = [f"'{row.pair.reference}' {text.decibels(row.sqnr_db, ' dB')}" for row in worst]
    if worst[0].sqnr_db == float("inf"):
        say(f"Weights: no difference in the {len(weights)} measured.{rest}")
    elif everything:
        _list("Weights, worst first", figures, None)
    else:
        say(f"Weights: the worst of {len(weights)} are {', '.join(figures[:2])}.{rest}")


def _print_gaps(result: Result, everything: bool) -> None:
    most = None if everything else _MOST_LISTED
    if everything:
        _list("Unpaired", [f"{u.side} '{u.name}': {u.reason}" for u in result.unpaired], None)
    else:
        reasons = Counter(unpaired.reason for unpaired in result.unpaired)
        names = {unpaired.reason: f"'{unpaired.name}':" for unpaired in result.unpaired}
        lines = [f"{f'{n} ×' if n > 1 else names[why]} {why}" for why, n in reasons.most_common()]
        _list("Unpaired", lines, most)
    fallback = result.candidate.fallback
    nodes = [f"{node.name} ({node.op_type}) on {node.provider}" for node in fallback]
    _list(f"Not run on {result.candidate.provider}", nodes, most)
    _list("Skipped", [skipped.reason for skipped in result.skipped], most)
    for note in result.notes:
        say(note, "yellow")


def _list(title: str, lines: Sequence[str], most: int | None) -> None:
    if lines:
        more = [f"and {len(lines) - most} more"] if most and len(lines) > most else []
        say(f"{title}:")
        for line in (*lines[:most], *more):
            say(f"  {line}")
