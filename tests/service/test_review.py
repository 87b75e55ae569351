from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from afterlabel import Client, InvalidRequest, NotFound
from tests.servers import Server, eventually
from tests.service.lessons import X, Y, teach


@pytest.fixture
def model(client, name):
    """It has 400 predictions that wait, each under its row's number."""
    model = client.create(name, learner="naive_bayes")
    teach(model, 0, 200)
    rows = range(200, 600)
    model.predict_many(X[rows], ids=rows, metadata=({"row": row} for row in rows))
    return model


def test_the_doubtful_come_first_with_their_metadata(model):
    items = model.review(20, random=0).items
    assert [(item.reason, item.metadata) for item in items] == [
        ("uncertain", {"row": int(item.id)}) for item in items
    ]
    ranked = np.sort(model.predict_many(X[200:600], remember=False, scores=True).probabilities)
    margins = ranked[:, -1] - ranked[:, -2]
    assert max(margins[int(item.id) - 200] for item in items) < np.quantile(margins, 0.15)


def test_the_random_share_has_its_own_accuracy(model):
    items = model.review(60, random=0.5).items
    model.feedback_many([item.id for item in items], [Y[int(item.id)] for item in items])
    wrong = [item.predicted != Y[int(item.id)] for item in items if item.reason == "random"]
    share = model.metrics().random_review
    assert 0 < len(wrong) <= 30
    assert (share.labelled, share.mistakes) == (len(wrong), sum(wrong))


def test_reviewers_on_two_servers_never_share_an_item(model, service):
    store = service.command[service.command.index("--store") + 1]
    with Server(store) as second, Client(second.url, "") as client, ThreadPoolExecutor(4) as pool:
        queues = pool.map(lambda each: each.review(15), [model, client.model(model.name)] * 8)
        ids = [item.id for queue in queues for item in queue]
    assert len(ids) == len(set(ids)) == 240


def test_an_item_returns_when_its_lease_ends(client, name):
    model = client.create(name, learner="perceptron")
    model.predict(X[0], id="only")
    assert len(model.review(lease_seconds=0.01)) == 1
    assert [item.id for item in eventually(model.review)] == ["only"]
    assert not model.review()


def test_looking_up_and_refusals(model):
    assert (model.look_up(200).status, model.look_up(200).label) == ("pending", None)
    model.feedback(200, "cat")
    known = model.look_up(200)
    assert (known.status, known.label, known.metadata) == ("labelled", "cat", {"row": 200})
    with pytest.raises(NotFound):
        model.look_up("never")
    with pytest.raises(InvalidRequest, match="metadata"):
        model.predict(X[0], metadata={"text": "x" * 3000})
    with pytest.raises(InvalidRequest, match="count"):
        model.review(201)
