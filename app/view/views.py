"""The state behind the panels of an open comparison."""

from dataclasses import dataclass

from quantscope.view.bench import Bench
from quantscope.view.causes import Causes
from quantscope.view.focus import Focus
from quantscope.view.gallery import Gallery
from quantscope.view.listing import Listing
from quantscope.view.scales import Scales


@dataclass(frozen=True)
class Views:
    """It outlives the panels, as a new theme rebuilds them."""

    focus: Focus
    listing: Listing
    scales: Scales
    gallery: Gallery
    causes: Causes

    @classmethod
    def of(cls, bench: Bench) -> "Views":
        focus = Focus(bench)
        return cls(focus, Listing(focus), Scales(focus), Gallery(bench), Causes(focus))

    @property
    def bench(self) -> Bench:
        return self.focus.bench

    def close(self) -> None:
        self.causes.close()
        self.listing.close()
        self.focus.close()
