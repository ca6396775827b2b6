"""The list of edits, with undo and redo."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from quantscope.compare.edits import Edit


class History:
    """Each state is a whole list, with at most one edit for a tensor.

    `to_save` is the list as the user left it, even if reopened models could not run it.
    """

    def __init__(self, edits: Iterable["Edit"] = ()) -> None:
        self._states = [tuple(edits)]
        self._at = 0
        self._withheld: tuple[Edit, ...] = ()
        self.saved: tuple[Edit, ...] | None = self.edits

    @classmethod
    def recovered(cls, answered: tuple["Edit", ...], asked: tuple["Edit", ...]) -> "History":
        """Unsaved edits. Those that the models never answered may crash them, so wait in Redo."""
        history = cls(answered)
        history._push(asked)
        history._at, history.saved = 0, None
        return history

    @property
    def edits(self) -> tuple["Edit", ...]:
        return self._states[self._at]

    @property
    def to_save(self) -> tuple["Edit", ...]:
        return self._withheld or self.edits

    @property
    def unsaved(self) -> bool:
        return self.to_save != self.saved

    @property
    def can_undo(self) -> bool:
        return self._at > 0

    @property
    def can_redo(self) -> bool:
        return self._at + 1 < len(self._states)

    def add(self, *edits: "Edit") -> None:
        replaced = {edit.tensor for edit in edits}
        self._push((*(edit for edit in self.edits if edit.tensor not in replaced), *edits))

    def remove(self, tensor: str) -> None:
        self._push(tuple(edit for edit in self.edits if edit.tensor != tensor))

    def undo(self) -> None:
        self._go_to(self._at - self.can_undo)

    def redo(self) -> None:
        self._go_to(self._at + self.can_redo)

    def return_to(self, edits: tuple["Edit", ...], *, withhold: bool = False) -> None:
        """Go to a state that is known to work. Where the user was stays within reach."""
        self._withheld = self.to_save if withhold else ()
        places = [place for place, state in enumerate(self._states) if state == edits]
        if not places:
            self._states.insert(self._at, edits)
        else:
            self._at = min(places, key=lambda place: abs(place - self._at))

    def _push(self, edits: tuple["Edit", ...]) -> None:
        if edits != self.edits:
            self._states[self._at + 1 :] = [edits]
            self._go_to(self._at + 1)

    def _go_to(self, place: int) -> None:
        if place != self._at:
            self._at, self._withheld = place, ()
