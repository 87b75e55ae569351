"""The learners that stand alone. A line here gives one its schema, its checks and a place as an expert."""

from typing import Any

from afterlabel_server.learners.base import Learner
from afterlabel_server.learners.kernel_perceptron import KernelPerceptron
from afterlabel_server.learners.perceptron import Perceptron
from afterlabel_server.learners.winnow import Winnow

SINGLE: dict[str, type[Learner[Any]]] = {
    "perceptron": Perceptron,
    "winnow": Winnow,
    "kernel_perceptron": KernelPerceptron,
}
