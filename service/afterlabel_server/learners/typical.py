"""The usual size of an example, with which a rule can be blind to scale."""

from afterlabel_server.learners.base import State

WINDOW = 31


class Typical:
    """The median of the latest positive values, so that a wild one has no say. It is 0 before the first."""

    def __init__(self) -> None:
        self.latest: list[float] = []
        self.value = 0.0

    def observe(self, value: float) -> float:
        if value > 0:
            latest = self.latest
            latest.append(value)
            del latest[:-WINDOW]
            self.value = sorted(latest)[len(latest) // 2]
        return self.value

    def state(self) -> State:
        return {"latest": list(self.latest), "value": self.value}

    def restore(self, state: State) -> None:
        self.latest, self.value = list(state["latest"]), state["value"]
