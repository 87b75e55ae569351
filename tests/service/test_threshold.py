import numpy as np
import pytest

from afterlabel import Client, InvalidRequest


def test_a_threshold_holds_at_once_and_can_be_lifted(service, name):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=600)
    with Client(service.url) as client:
        model = client.create(name, learner="logistic")
        model.learn_many(rng.normal(size=(600, 1)) + 2 * labels[:, None], np.array(["ok", "defect"])[labels])
        assert model.predict([0.5]).label == "ok"

        info = model.set_threshold("Defect", 0.05)
        assert (info.threshold.label, info.version) == ("defect", 601)
        assert model.set_threshold("defect", 0.05).version == 601
        prediction = model.predict([0.5])
        assert (prediction.label, prediction.top[0].label) == ("defect", "defect")
        assert 0.05 <= prediction.confidence < 0.5
        model.set_threshold("defect", 0.999)
        assert model.predict([1.5]).label == "ok"

        for label, probability, cause in ("defekt", 0.5, "did you mean 'defect'"), ("ok", 1.0, "less than 1"):
            with pytest.raises(InvalidRequest, match=cause):
                model.set_threshold(label, probability)
        assert model.clear_threshold().threshold is None
        assert model.predict([1.5]).label == "defect"
        low, high = model.metrics().accuracy_interval
        assert low < model.metrics().accuracy < high
