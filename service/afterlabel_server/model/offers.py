"""Which pending predictions went to reviewers, and the accuracy on those that were drawn at random."""

from typing import Annotated

from msgspec import Meta, Struct

from afterlabel._interval import wilson
from afterlabel_server.model.entries import Id, Offered
from afterlabel_server.model.metrics import Score, ratio

MOST = 20_000


class RandomShare(Score):
    accuracy_interval: Annotated[tuple[float, float] | None, Meta(description="Wilson's 95% interval.")]


class Offers(Struct):
    open: dict[str, tuple[int, bool]] = {}
    """For each id, when its lease ends and whether it was drawn at random."""
    labelled: int = 0
    mistakes: int = 0

    def apply(self, entry: Offered) -> None:
        for ids, random in (entry.doubtful, False), (entry.random, True):
            for id in ids:
                self.open.pop(id, None)
                self.open[id] = entry.until, random
        while len(self.open) > MOST:
            del self.open[next(iter(self.open))]

    def held(self, id: str, now: int) -> bool:
        return id in self.open and self.open[id][0] > now

    def close(self, id: Id | None, wrong: bool) -> bool:
        """Take in a label. True if it was chosen for being doubtful, and so is no fair sample."""
        offer = None if id is None else self.open.pop(str(id), None)
        if offer and offer[1]:
            self.labelled += 1
            self.mistakes += wrong
        return offer is not None and not offer[1]

    def report(self) -> RandomShare:
        hits = self.labelled - self.mistakes
        return RandomShare(
            self.labelled, self.mistakes, ratio(hits, self.labelled), wilson(hits, self.labelled)
        )
