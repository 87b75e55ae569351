"""One algorithm a file. To add one, write the file and give it a line in `table.py`."""

from typing import TYPE_CHECKING, Any

from afterlabel_server.learners.auto import AutoParams
from afterlabel_server.learners.base import Learner, NotFinite, Params, Setting, State, Unreadable
from afterlabel_server.learners.spec import one_of
from afterlabel_server.learners.table import SINGLE
from afterlabel_server.learners.weighted_majority import WeightedMajority
from afterlabel_server.strict import Strict

__all__ = [
    "DEFAULT",
    "LEARNERS",
    "Learner",
    "LearnerSpec",
    "NotFinite",
    "Params",
    "Setting",
    "State",
    "Strict",
    "Unreadable",
    "make_learner",
]

LEARNERS: dict[str, type[Learner[Any]]] = {**SINGLE, "weighted_majority": WeightedMajority}

if TYPE_CHECKING:
    LearnerSpec = Params
else:
    LearnerSpec = one_of(LEARNERS)

DEFAULT = AutoParams()


def make_learner(params: Params, setting: Setting) -> Learner[Any]:
    return LEARNERS[params.type](params, setting)
