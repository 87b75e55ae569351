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
    **{
        kernel: SMALL_KERNEL | {"kernel": kernel}
        for kernel in ("rbf", "linear", "polynomial", "intersection", "chi2", "hellinger")
    },
}
