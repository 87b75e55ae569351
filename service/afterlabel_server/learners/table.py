"""The learners that stand alone. A line here gives one its schema, its checks and a place as an expert."""

from typing import Any

from afterlabel_server.learners.adaboost import AdaBoost
from afterlabel_server.learners.auto import Auto
from afterlabel_server.learners.base import Learner
from afterlabel_server.learners.boosted_trees import BoostedTrees
from afterlabel_server.learners.forest import Forest
from afterlabel_server.learners.kernel_perceptron import KernelPerceptron
from afterlabel_server.learners.knn import Knn
from afterlabel_server.learners.logistic import Logistic
from afterlabel_server.learners.naive_bayes import NaiveBayes
from afterlabel_server.learners.passive_aggressive import PassiveAggressive
from afterlabel_server.learners.perceptron import Perceptron
from afterlabel_server.learners.svm import Svm
from afterlabel_server.learners.tree import Tree
from afterlabel_server.learners.winnow import Winnow

SINGLE: dict[str, type[Learner[Any]]] = {
    "auto": Auto,
    "perceptron": Perceptron,
    "logistic": Logistic,
    "winnow": Winnow,
    "kernel_perceptron": KernelPerceptron,
    "passive_aggressive": PassiveAggressive,
    "svm": Svm,
    "naive_bayes": NaiveBayes,
    "knn": Knn,
    "adaboost": AdaBoost,
    "tree": Tree,
    "forest": Forest,
    "boosted_trees": BoostedTrees,
}
