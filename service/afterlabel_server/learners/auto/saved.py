"""State for the parts of `auto`, which are not learners of their own."""

from typing import ClassVar

from afterlabel_server.learners.base import State


class Saved:
    """Every attribute is state: an array, a JSON value, or one of `parts`."""

    parts: ClassVar[tuple[str, ...]] = ()

    def state(self) -> State:
        return {name: value.state() if name in self.parts else value for name, value in vars(self).items()}

    def restore(self, state: State) -> None:
        for name in vars(self):
            if name in self.parts:
                getattr(self, name).restore(state[name])
            else:
                setattr(self, name, state[name])
