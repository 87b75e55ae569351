"""Making, describing, listing and deleting models."""

import pytest


def test_making_a_model_again(service, name):
    model = service.create(name, learner="perceptron")
    assert model.call("PUT", "", {"learner": {"type": "perceptron", "eta": 1}}).status == 200
    conflict = model.call("PUT", "", {"learner": "winnow"})
    assert (conflict.status, conflict.body["code"]) == (409, "spec_conflict")
    assert "learner" in conflict.body["detail"]
    assert model.get()["learner"] == {"type": "perceptron", "eta": 1, "bias": True, "average": False}


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"lerner": "winnow"}, "did you mean 'learner'"),
        ({"learner": "perceptorn"}, "did you mean 'perceptron'"),
        ({"learner": {"type": "perceptron", "etta": 1}}, "did you mean 'eta'"),
        ({"learner": {"type": "perceptron", "eta": -1}}, "eta"),
        ({"classes": [1, "1"]}, "twice"),
        ({"classes": ["only"]}, "at least two"),
        ({"classes": ["a", 1.5]}, "item 1"),
        ({"classes": ["a", "\ud800"]}, "classes"),
        ({"dim": 0}, "dim"),
        ({"learner": {"type": "weighted_majority", "experts": "features"}}, "classes"),
    ],
)
def test_a_bad_spec_names_its_cause_and_makes_nothing(server, name, spec, cause):
    reply = server.model(name).call("PUT", "", spec)
    assert (reply.status, reply.body["code"]) == (422, "invalid_request")
    assert cause in reply.body["detail"]
    assert server.model(name).call("GET").body["code"] == "model_not_found"


def test_a_model_too_large_is_refused_before_the_log(server, name):
    spec = {"learner": "perceptron", "dim": 16_777_216}
    assert (
        server.model(name).call("PUT", "", spec | {"classes": list(range(100))}).body["code"] == "too_large"
    )
    model = server.create(name, **spec)
    rows = [{"indices": [1], "values": [1]}] * 100
    model.refuse("too_large", "feedback/batch", features=rows, labels=list(range(100)))
    assert model.get()["version"] == 0


def test_listing_in_pages(service, name):
    names = [f"{name}/{index}" for index in range(5)]
    for each in names:
        service.create(each).post("feedback", features=[1], label="a")
    listed, cursor = [], ""
    while cursor is not None:
        page = service.call("GET", f"/v1/models?prefix={name}&limit=2&cursor={cursor}").body
        listed, cursor = listed + page["models"], page["cursor"]
    assert [(each["name"], each["version"]) for each in listed] == [(each, 1) for each in names]


def test_a_model_made_again_starts_afresh(service, name):
    model = service.create(name)
    model.post("feedback", id="labelled", features=[1, 2], label="a")
    model.post("predict", id="pending", features=[1, 2])
    assert model.call("DELETE").status == 204
    assert model.call("DELETE").status == 404
    model.refuse("model_not_found", "predict", features=[1, 2])
    service.create(name)
    model.refuse("prediction_not_found", "feedback", id="pending", label="a")
    assert model.post("feedback", id="labelled", features=[1], label="b")["version"] == 1


def test_every_example_in_the_openapi_document_works(server, name):
    model = server.create(name)
    paths = server.call("GET", "/openapi.json").body["paths"]
    for verb in "predict", "feedback", "predict/batch", "feedback/batch", "evaluate":
        content = paths[f"/v1/models/{{name}}/{verb}"]["post"]["requestBody"]["content"]
        model.post(verb, **content["application/json"]["example"])
    assert model.get()["version"] == 3


def test_wrong_paths_and_methods_get_problem_documents(server):
    assert server.call("GET", "/v2").body["code"] == "not_found"
    reply = server.call("GET", "/v1/models/a/predict")
    assert (reply.status, reply.headers["allow"]) == (405, "POST")
