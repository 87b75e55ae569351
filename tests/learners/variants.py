"""Every learner with its defaults, and the settings that take another path through its code.

All of them accept any features. Outside votes do not, and are tested in `test_weighted_majority.py`.
"""

from afterlabel_server.learners import LEARNERS

SMALL_KERNEL = {"type": "kernel_perceptron", "budget": 60}

VARIANTS: dict[str, dict] = {
    **{name: {"type": name} for name in LEARNERS},
    "averaged": {"type": "perceptron", "average": True},
    "no_bias": {"type": "perceptron", "bias": False, "eta": 0.5},
    "unbalanced": {"type": "winnow", "balanced": False},
    "randomized": {"type": "weighted_majority", "randomized": True, "experts": ["winnow", SMALL_KERNEL]},
    "rbf_svm": {"type": "svm", "kernel": "rbf", "budget": 60},
    **{
        kernel: SMALL_KERNEL | {"kernel": kernel}
        for kernel in ("rbf", "linear", "polynomial", "intersection", "chi2", "hellinger")
    },
}

SMALL_KNN = {"type": "knn", "budget": 300}

# These differ only inside the learner, or refuse some features, so they skip the tests of the layers above.
INNER: dict[str, dict] = {
    "capped_pa": {"type": "passive_aggressive", "c": 1e12, "bias": False, "average": True},
    "polynomial_pa": {"type": "passive_aggressive", "kernel": "polynomial", "budget": 60},
    "last_svm": {"type": "svm", "average": False},
    "intersection_svm": {"type": "svm", "kernel": "intersection", "budget": 60},
    "small_adaboost": {"type": "adaboost", "budget": 300, "candidates": 8, "rounds": 60},
    **{name: {"type": "naive_bayes", "distribution": name} for name in ("multinomial", "bernoulli")},
    **{f"{name}_knn": SMALL_KNN | {"distance": name} for name in ("cosine", "intersection", "chi2", "emd")},
}
