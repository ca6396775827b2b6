"""Seeded damage to a file, and what every reader must make of it."""

import re

import numpy as np

from quantscope.errors import QuantscopeError

_INTRUDERS = [b"9" * 12, b"-1", b"0", b"\0", b"\xff\xff\xff\x7f", b'"', b"\n", b",", b"null", b"[]"]
_INTRUDERS += [b"1e999", b"nan", b"[" * 2000, b" " * 2000, "²".encode()]


def damaged(whole, count):
    """Copies that are cut short, or have a byte, a word or a number changed, added or lost."""
    random = np.random.default_rng(0)
    words = [found.span() for found in re.finditer(rb'"[^"]*"|[-\d.]+', whole)] or [(0, 0)]
    for attempt in range(count):
        # Headers are short, and matter most.
        at = int(random.integers(min(len(whole), 200 if attempt % 2 else len(whole))))
        intruder = _INTRUDERS[random.integers(len(_INTRUDERS))]
        start, end, put = [
            (at, len(whole), b""),
            (at, at + 1, random.bytes(1)),
            (at, at + 3, b""),
            (at, at + len(intruder) * (attempt % 3 > 0), intruder),
            (*words[random.integers(len(words))], intruder),
        ][attempt % 5]
        yield whole[:start] + put + whole[end:]


def results_of_damage(path, read, count=60):
    """What `read` gives where it does not refuse. A refusal names the file, and some occur."""
    results = []
    for content in damaged(path.read_bytes(), count):
        path.write_bytes(content)
        try:
            results.append(read(path))
        except QuantscopeError as error:
            assert path.name in str(error) and len(str(error)) < 800
    assert len(results) < count
    return results
