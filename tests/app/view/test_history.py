from hypothesis import given
from hypothesis import strategies as st

from quantscope.compare.edits import Edit
from quantscope.view.history import History

EDITS = st.builds(Edit, st.sampled_from("abc"), st.sampled_from(["int8", "float32"]))


@given(st.lists(EDITS, max_size=8))
def test_undo_and_redo_walk_through_every_state(edits):
    history, states = History(), [()]
    for edit in edits:
        history.add(edit)
        states += [history.edits] * (history.edits != states[-1])
    assert set(history.edits) == set({edit.tensor: edit for edit in edits}.values())
    for step, walk in ((history.undo, states[::-1]), (history.redo, states)):
        for state in walk:
            assert (history.edits, history.unsaved) == (state, bool(state))
            step()


def test_a_new_edit_ends_redo():
    history = History()
    history.add(Edit("a", "int8"))
    history.undo()
    history.add(Edit("b", "int8"))
    assert not history.can_redo


def test_edits_that_are_set_aside_stay_within_reach():
    stored = Edit("a", "int8"), Edit("b", "int8")
    history = History(stored)
    history.return_to(stored[1:])
    assert history.edits == stored[1:] and history.unsaved
    history.redo()
    assert history.edits == stored
