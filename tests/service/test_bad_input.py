"""Input that is wrong, extreme or odd, through a real server."""

import base64
import json
import math
import socket
import subprocess
import urllib.error
import urllib.request
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from afterlabel import Client
from afterlabel_server.limits import BODY_BYTES, MIB, SPEC_BYTES
from tests.learners.variants import VARIANTS
from tests.servers import Server

NAN, INF = math.nan, math.inf


def encoded(row):
    return base64.b64encode(np.asarray(row, "<f4").tobytes()).decode()


def sparse(indices, values, **more):
    return {"indices": indices, "values": values, **more}


def carrying(features):
    """A body for each route that takes features, and where they stand in it."""
    rows = [[1, 2], features]
    return [
        ("predict", {"features": features}, "features"),
        ("feedback", {"features": features, "label": "new"}, "features"),
        ("predict/batch", {"features": rows}, "features[1]"),
        ("feedback/batch", {"features": rows, "labels": ["a", "new"]}, "features[1]"),
        ("evaluate", {"features": rows, "labels": ["a", "new"]}, "features[1]"),
    ]


@pytest.fixture(params=VARIANTS)
def model(request, server, name):
    return server.create(name, learner=VARIANTS[request.param])


BAD_FEATURES = [
    ([NAN, 1], "[0]"),
    ([1, -INF], "[1]"),
    (["1e999", 1], "[0]"),
    ([1, 1e16], "[1]"),
    ([1, 10**400], "[1]"),
    ([1, None], "[1]"),
    (["abc", 1], "[0]"),
    ([1, True], "[1]"),
    ([[1], 1], "[0]"),
    ([0.5] * 99 + [None], "[99]"),  # long arrays have a parser of their own
    ([0.5] * 99 + [1e39], "[99]"),
    ([0.5] * 99 + [[1]], "[99]"),
    ([0.5] * 99 + [False], "[99]"),
    ([], " is empty"),
    (encoded([NAN, 1]), "[0]"),
    (encoded([1, INF]), "[1]"),
    (encoded([1, 1e16]), "[1]"),
    ("", " is empty"),
    ("AAAA", " has 3 bytes"),
    ("é!", " is text but not base64"),
    (sparse([0, -1], [1, 1]), ".indices[1]"),
    (sparse([1, 0, 1], [1, 1, 1]), ".indices[2]"),
    (sparse([0, 2], [1, 1], dim=2), ".indices[1]"),
    (sparse([2**64], [1]), ".indices[0]"),
    (sparse([0.5], [1]), ".indices[0]"),
    (sparse([0, 1], [1, NAN]), ".values[1]"),
    (sparse([0, 1], [1]), " has 2 indices"),
]


def test_bad_features_are_refused_with_their_position_and_change_nothing(model):
    model.post("feedback/batch", features=[[1, 0], [0, 1]], labels=["a", "b"])
    before = model.get("metrics"), model.get("state")
    for features, position in BAD_FEATURES:
        for verb, body, field in carrying(features):
            raw = json.dumps(body).replace('"1e999"', "1e999").encode()
            assert field + position in model.refuse("invalid_features", verb, raw)["detail"]
    misfits = [
        ([1, 2, 3], "dimension_mismatch", "3 values"),
        (encoded([1]), "dimension_mismatch", "1 values"),
        (sparse([0, 2], [1, 1]), "invalid_features", "indices[1]"),
    ]
    for features, code, cause in misfits:
        for verb, body, field in carrying(features):
            problem = model.refuse(code, verb, **body)
            assert cause in problem["detail"]
            assert field == "features" or [error["row"] for error in problem["errors"]] == [1]
    assert (model.get("metrics"), model.get("state")) == before


def test_ragged_rows_do_not_fix_the_size_of_a_new_model(model):
    for rows in [[1, 2], [1]], [encoded([1, 2]), encoded([1])]:
        problem = model.refuse("dimension_mismatch", "feedback/batch", features=rows, labels=[0, 1])
        assert problem["errors"][0]["row"] == 1
    assert model.get()["dim"] is None


EXTREMES = [[1e15, 1], [1e-30, 0], [0, 0], [0, 0], [1000, 0], [-1e15, 1e15], [1e-45, 0]]


def assert_finite(model, rows):
    answer = model.post("predict/batch", features=rows, scores=True, remember=False)
    # JSON has no NaN or infinity: the server would send null, which becomes NaN here.
    assert np.isfinite(np.array([answer["scores"], answer["probabilities"]], float)).all()
    assert np.allclose(np.sum(answer["probabilities"], axis=1), 1, atol=1e-4)


@pytest.mark.parametrize("classes", [None, ["a", "b"]], ids=["open", "textbook"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_scores_stay_finite_and_learning_goes_on_after_extremes(server, name, variant, classes):
    model = server.create(name, learner=VARIANTS[variant], classes=classes)
    # Each row gets both labels, so each is a mistake at least once. The later rows use other features.
    rows = [[*row, 0, 0] for row in EXTREMES]
    model.post("feedback/batch", features=[row for row in rows for _ in "aba"], labels=[*"aba"] * len(rows))
    assert_finite(model, rows)
    plain = [[0, 0, 5, -5], [0, 0, -5, 5]]  # signed, or unbalanced Winnow could never tell them apart
    model.post("feedback/batch", features=plain * 100, labels=["a", "b"] * 100)
    assert_finite(model, rows + plain)
    assert model.post("predict/batch", features=plain)["labels"] == ["a", "b"]


def test_2000_rounds_in_which_every_expert_is_wrong(server, name):
    model = server.create(name, learner={"type": "weighted_majority", "experts": "features"}, classes=[-1, 1])
    assert model.post("feedback/batch", features=[[1, 1, 1]] * 2000, labels=[-1] * 2000)["mistakes"] == 2000
    model.post("feedback/batch", features=[[1, 1, -1]] * 10, labels=[-1] * 10)
    assert_finite(model, [[1, 1, -1]])
    assert model.post("predict", features=[1, 1, -1])["label"] == -1


def test_spellings_of_labels(model):
    spellings = [[0, "0", -0.0], [False, "false"], [-1, "-1"], [1.0, 1, "1", " 1 "], ["e\u0301", "\xe9"]]
    for alike, answered in zip(spellings, [0, False, -1, 1, "\xe9"], strict=True):
        for index, label in enumerate(alike):
            learned = model.post("feedback", features=[1, 2], label=label)
            assert (repr(learned["label"]), learned["new_class"]) == (repr(answered), index == 0)
    for label in None, 1.5, NAN, "", " ", "x" * 257, 2**63, [1], "\ud800":
        model.refuse("invalid_request", "feedback", features=[1, 2], label=label)
        model.refuse("invalid_request", "feedback/batch", features=[[1, 2]], labels=[label])
    for weight in -1, 0, NAN, 1e7, "1":
        one = model.refuse("invalid_request", "feedback", features=[1, 2], label=0, weight=weight)
        many = model.refuse(
            "invalid_request", "feedback/batch", features=[[1, 2]], labels=[0], weights=[weight]
        )
        assert ("weight" in one["detail"], "weights[0]" in many["detail"]) == (True, True)
    with Client(model.server.url, api_key="") as client:
        for scalar in np.int8(-1), np.uint64(1), np.float32(1), np.False_, np.str_("\xe9"):
            assert not client.model(model.name).learn([1, 2], scalar).new_class
    assert model.get()["version"] == 18


ODD = [
    "a/b",
    "a%2Fb",
    "a/predict",
    "../a",
    "{a}",
    "}{",
    "a}:log",
    "a:b",
    "a?b#c",
    "*",
    "a b+c",
    "é😀",
    "\ufffd",
]


def test_odd_names_and_ids_stay_apart(service, name):
    learners = list(VARIANTS.values())
    models = [service.create(name + odd, learner=learners[at % len(learners)]) for at, odd in enumerate(ODD)]
    for model in models:
        ids = [*ODD, "\0", "a\nb"]
        assert model.post("predict/batch", features=[[at] for at in range(len(ids))], ids=ids)["ids"] == ids
        assert model.post("feedback/batch", ids=ids, labels=[model.name] * len(ids))["learned"] == len(ids)
    assert [model.get()["classes"] for model in models] == [[model.name] for model in models]
    listed = service.call("GET", f"/v1/models?prefix={name}").body["models"]
    assert [each["name"] for each in listed] == sorted(model.name for model in models)


@pytest.mark.parametrize("segment", ["", "%00", "a%0A", "%2E%2E", "%FF", "%ED%A0%80", "x" * 201])
def test_impossible_names(server, segment):
    assert server.call("PUT", f"/v1/models/{segment}", {}).body["code"] == "invalid_request"


@pytest.mark.parametrize("start", [b"", BOM_UTF8], ids=["plain", "bom"])
def test_curl_with_no_content_type(server, name, start):
    def curl(method, verb, body):
        command = [
            "curl",
            "-qsf",
            "--noproxy",
            "*",
            "-X",
            method,
            "-d",
            "@-",
            f"{server.url}/v1/models/{name}{verb}",
        ]
        return json.loads(subprocess.check_output(command, input=start + body))

    assert curl("PUT", "", b'{"learner": "winnow"}')["learner"]["type"] == "winnow"
    assert curl("POST", "/feedback", b'{"features": [1], "label": "a"}')["status"] == "learned"


@pytest.mark.parametrize(
    "body", [b"", b"{", b"null", b"[]", b"\xff", b'{"features": [Inf]}', b'{"features": [NaNa]}']
)
def test_what_is_not_a_json_object(server, name, body):
    model = server.create(name)
    for verb, _, _ in carrying(None):
        assert "nested" not in model.refuse("invalid_request", verb, body)["detail"]


def test_deep_nesting_is_refused_on_every_route(server, name):
    model = server.create(name)
    targets = [("POST", f"{model.path}/{verb}", body) for verb, body, _ in carrying("HERE")]
    targets += [("PUT", model.path, {"learner": {"type": "HERE"}}), ("PUT", model.path, {"classes": "HERE"})]
    targets += [("POST", "/v1/keys", {"permissions": "HERE"})]
    # Just under Python's limit of 1,000 frames, one pass over a body succeeds and the next may not.
    for depth in *range(940, 1000, 3), 100_000:
        for nest in "[" * depth + "]" * depth, '{"a":' * depth + "1" + "}" * depth:
            for method, path, body in targets:
                assert server.call(method, path, json.dumps(body).replace('"HERE"', nest)).status == 422


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("large") / "store.db") as running:
        running.create("m")
        yield running


@pytest.fixture
def capped(own_server):
    """A server whose peak memory may rise by five times the largest body at most."""
    process = Path(f"/proc/{own_server.process.pid}")
    if not process.exists():
        pytest.skip("reads peak memory from Linux's /proc")

    def peak():
        return int((process / "status").read_text().partition("VmHWM:")[2].split()[0]) << 10

    (process / "clear_refs").write_text("5")  # starts the peak afresh
    before = peak()
    yield own_server
    assert peak() - before < 5 * BODY_BYTES
    assert own_server.model("m").get()["version"] == 0
    assert "ERROR" not in own_server.log


@pytest.mark.parametrize("declared", [True, False], ids=["declared", "chunked"])
@pytest.mark.parametrize(("method", "verb", "size"), [("POST", "/predict", 400), ("PUT", "", 30)])
def test_ordinary_clients_get_their_413(capped, declared, method, verb, size):
    path, piece = f"/v1/models/m{verb}", b" " * MIB
    headers = {"Content-Length": str(size * MIB)} if declared else {}
    assert capped.call(method, path, iter([piece] * size), headers).body["code"] == "too_large"
    # Unlike urllib3, this one asks for the connection to be closed, and gives up on a broken pipe.
    request = urllib.request.Request(capped.url + path, iter([piece] * size), headers, method=method)
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    assert json.load(refusal.value)["code"] == "too_large"


def test_a_declared_length_is_refused_before_the_body_is_sent(own_server):
    with socket.create_connection(("127.0.0.1", own_server.port), timeout=10) as link:
        link.sendall(
            b"POST /v1/models/m/predict HTTP/1.1\r\nContent-Length: 99999999999\r\nExpect: 100-continue\r\n\r\n"
        )
        assert link.recv(4096).startswith(b"HTTP/1.1 413")


FLOODS = {
    "numbers": ("predict", b'{"features": [%s0]}', b"0,"),
    "lists": ("predict", b'{"features": [%s0]}', b"[],"),
    "nans": ("predict", b'{"features": [%s0]}', b"NaN,"),
    "half a word": ("predict", b'{"features": [Inf,"%s"]}', b"a"),
    "open text": ("predict", b'{"features": [NaN,"%s', b'\\"'),
    "indices": ("feedback", b'{"label": 1, "features": {"values": [], "indices": [%s0]}}', b"0,"),
    "rows": ("predict/batch", b'{"features": [%s0]}', b"[],"),
    "one row": ("evaluate", b'{"labels": [1], "features": [[%s0]]}', b"0,"),
    "labels": ("feedback/batch", b'{"ids": [1], "labels": [%s0]}', b"0,"),
    "ids": ("feedback/batch", b'{"labels": [1], "ids": [%s0]}', b"[],"),
    "one label": ("feedback", b'{"id": 1, "label": " %s"}', b"a"),
    "a field's name": ("predict", b'{"%s": 1}', b"a"),
    "classes": ("", b'{"classes": [%s0]}', b"0,"),
    "classes as lists": ("", b'{"classes": [%s0]}', b"[],"),
    "experts": ("", b'{"learner": {"type": "weighted_majority", "experts": [%s0]}}', b"{},"),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_body_of_millions_of_items_is_refused(capped, flood):
    verb, frame, item = FLOODS[flood]
    body = frame % (item * (((BODY_BYTES if verb else SPEC_BYTES) - len(frame)) // len(item)))
    reply = capped.model("m").call("POST" if verb else "PUT", verb, body)
    assert reply.status in (413, 422)
    assert len(reply.body["detail"]) < 1000


@pytest.mark.parametrize(
    ("start", "item"),
    [
        (b"GET /", b"a"),
        (b"GET / HTTP/1.1\r\nA: ", b"a"),
        (b"GET / HTTP/1.1\r\n", b"A: a\r\n"),
        (b"POST /v1/models/m/predict HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n", b"A: a\r\n"),
        (b"", b"GET /v1/models/m HTTP/1.1\r\n\r\n"),
    ],
    ids=["url", "header", "headers", "trailers", "pipelined"],
)
def test_a_request_without_end_is_cut_off(capped, start, item):
    sent = 0
    with socket.create_connection(("127.0.0.1", capped.port), timeout=10) as link, suppress(ConnectionError):
        link.sendall(start)
        while sent < 32:
            link.sendall(item * (MIB // len(item)))
            sent += 1
    assert sent < 32
