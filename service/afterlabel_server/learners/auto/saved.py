"""State for the parts of `auto`, which are not learners of their own."""

from afterlabel_server.learners.base import Stateful


class Saved(Stateful):
    """Every attribute is state: an array, a JSON value, or one of `parts`."""

    def _learned(self) -> list[str]:
        return [name for name in vars(self) if name not in self.parts]
