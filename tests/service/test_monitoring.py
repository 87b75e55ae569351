"""Prometheus figures, probes and logs of a server with two workers."""

import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.servers import RedisServer, Server, eventually

FRESH = {"Connection": "close"}
ODD = 'a"} 1 \\n{b="é\u2028#'


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with RedisServer(
        tmp_path_factory.mktemp("redis"), "--user", "app", "on", ">hunter2", "~*", "+@all"
    ) as running:
        yield running


@pytest.fixture(scope="module")
def two(redis):
    store = redis.url.replace("//", "//app:hunter2@")
    with Server(store, "--workers", 2, "--metrics-models", 3, "--log-level", "debug") as running:
        eventually(lambda: running.log.count("startup complete") == 2, 60)
        yield running


def scrape(server):
    reply = server.call("GET", "/metrics", headers=FRESH)
    assert reply.status == 200
    samples = [sample for family in text_string_to_metric_families(reply.body) for sample in family.samples]
    return {
        (sample.name.removeprefix("afterlabel_"), *sample.labels.values()): sample.value for sample in samples
    }


def test_figures_are_exact_whichever_worker_answers(two):
    model = two.create(ODD)
    lines = map(json.loads, two.log.splitlines())
    workers = [psutil.Process(line["process"]) for line in lines if "startup complete" in line["message"]]

    def one_round(row):
        id = model.post("predict", FRESH, features=[row % 2, 1])["id"]
        model.post("predict", FRESH, features=[0, 0])
        model.refuse("invalid_features", "predict", headers=FRESH, features=[])
        return model.post("feedback", FRESH, id=id, label=row % 3)["correct"]

    two.call("GET", "/healthz", headers=FRESH)
    correct = []
    for resting in workers:  # so that each worker is sure to serve half
        resting.suspend()
        try:
            with ThreadPoolExecutor(4) as pool:
                correct += pool.map(one_round, range(30))
        finally:
            resting.resume()
    expected = {
        ("request_seconds_count", "predict", "200"): 120,
        ("request_seconds_count", "predict", "422"): 60,
        ("request_seconds_count", "feedback", "200"): 60,
        ("model_labels_total", ODD): 60,
        ("model_mistakes_total", ODD): correct.count(False),
        ("model_pending", ODD): 60,
        ("model_version", ODD): 60,
        ("store_up",): 1,
    }
    for _ in range(5):
        figures = scrape(two)
        assert {series: figures[series] for series in expected} == expected
    model.call("DELETE")
    assert not [series for series in scrape(two) if ODD in series]


def test_callers_cannot_make_series_without_end(two):
    for index in range(5):
        two.create(f"model-{index}")
        two.call("GET", f"/nowhere-{index}")
    figures = scrape(two)
    assert (sum(series[0] == "model_version" for series in figures), figures["models_cut",]) == (3, 1)
    assert figures["request_seconds_count", "other", "404"] == 5


def test_an_outage_fails_readiness_alone_and_is_logged_as_json(two, redis):
    redis.kill()
    assert [two.call("GET", probe).status for probe in ("/healthz", "/readyz")] == [200, 503]
    assert scrape(two)["store_up",] == 0
    assert "hunter2" not in str(two.call("GET", "/v1/models").body)
    redis.start()
    eventually(lambda: two.call("GET", "/readyz").status == 200)
    lines = [json.loads(line) for line in two.log.splitlines()]
    assert all({"timestamp", "level", "logger", "process", "message"} <= set(line) for line in lines)
    assert any(line["level"] == "WARNING" and "unavailable" in line["message"] for line in lines)
    assert "hunter2" not in two.log
