from functools import cache
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantscope.compare.tasks.sequences import edit_distance
from tests.answers import inspection, read, task_of

ALPHABET = list("ehlo")


def logits(steps, blank_last=False):
    """[1, steps, 5] that spell out the steps, in which a dash is the blank."""
    classes = "ehlo-" if blank_last else "-ehlo"
    return np.float32([[[6 * (each == step) - 3 for each in classes] for step in steps]])


def probabilities(values):
    return np.exp(values) / np.exp(values).sum(-1, keepdims=True)


FORMS = {
    "logits": lambda values: values,
    "probabilities": probabilities,
    "logarithms": lambda values: np.log(probabilities(values)),
    "steps first": lambda values: probabilities(values).transpose(1, 0, 2),
    "classes first": lambda values: probabilities(values).transpose(0, 2, 1),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("blank_last", [False, True])
def test_steps_are_read_as_text(form, blank_last):
    sides = (form(logits(steps, blank_last)) for steps in ("-hh-e-l-l-o-", "-h--e-lll-o-"))
    answers = read(*sides, names=ALPHABET)
    assert answers.remark == "hello → helo"
    assert answers.counts.record() == {
        **{"images_not_finite": 0, "symbols": 5, "edits": 1, "steps": 12, "changed_steps": 2},
        **{"agreement": 0, "error_rate": 0.2},
    }


def test_names_may_lack_the_space_or_be_absent():
    line = probabilities(logits("e-o-h-"))
    assert read(line, names=list("abc")).texts == ("a b", "a b")
    assert read(line).remark == "1 4 2"
    assert read(probabilities(logits("---"))).remark == "no text"


def test_lines_of_other_lengths_and_nan():
    task = task_of(probabilities(logits("-h-e-")), ALPHABET)
    figures = task.new_figures()
    for sides in [(logits("h-e"), logits("-h--e")), (logits("hello-"), logits("hello-") * np.nan)]:
        figures.add(answers := task.read(inspection(*sides)))
    assert answers.remark == "helo → NaN"
    assert (figures.agreeing, figures.images_not_finite, figures.changed_steps) == (1, 1, 9)


def test_steps_with_the_input_s_proportions_are_no_mask():
    assert task_of(np.eye(16)[None]).kind == "sequence"


def test_tokens_and_a_mask_s_pixels_are_no_text():
    random = np.random.default_rng(0)
    assert task_of(random.normal(size=(1, 17, 48))) is None
    assert task_of(probabilities(random.normal(size=(1, 64 * 64, 5)))) is None
    assert task_of(logits("-h-e-")) is None
    assert task_of(logits("-h-e-"), choice="sequence").kind == "sequence"


@given(*[st.text("-ehlo", min_size=2, max_size=12)] * 2)
def test_the_edits_equal_the_textbook_s(reference, candidate):
    ours, theirs = ("".join(k for k, _ in groupby(s) if k != "-") for s in (reference, candidate))

    @cache
    def distance(a, b):
        if not a or not b:
            return len(a + b)
        changed = distance(a[1:], b[1:]) + (a[0] != b[0])
        return min(changed, distance(a[1:], b) + 1, distance(a, b[1:]) + 1)

    task = task_of(logits("--h"), ALPHABET)
    answers = task.read(inspection(logits(reference), logits(candidate)))
    assert answers.texts == (ours, theirs)
    assert answers.counts.edits == edit_distance(*answers.symbols[::-1]) == distance(ours, theirs)
