"""Try another learner beside the one that answers."""

from typing import Any

from .._wire import Scope, Steps, segment
from ..records import Change
from ..results import Challenger
from .rebuilds import edit


def _route(name: str) -> str:
    return f"/challengers/{segment(name, 'challenger')}"


def add(scope: Scope, /, name: str, *, wait: bool = True, **recipe: Any) -> Steps[Change]:
    """Have a `learner`, with its `transform` and `class_weight`, learn the kept history and every new label."""
    return edit(scope, "PUT", _route(name), recipe, wait)


def listing(scope: Scope, /) -> Steps[list[Challenger]]:
    """Each challenger against the champion, on the same examples, scored before they were learned."""
    return (yield from scope.send("GET", "/challengers")).result(list[Challenger])


def promote(scope: Scope, /, name: str, *, wait: bool = True) -> Steps[Change]:
    """Let the challenger answer. The champion takes its place and name, so a second call swaps them back."""
    return edit(scope, "POST", f"{_route(name)}/promote", None, wait)


def remove(scope: Scope, /, name: str, *, wait: bool = True) -> Steps[Change]:
    """Drop a challenger with what it has learned."""
    return edit(scope, "DELETE", _route(name), None, wait)
