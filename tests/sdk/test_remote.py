"""Retries, time-outs, settings and sharing, over the two clients that use the network."""

import asyncio
import json
import socket
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import numpy as np
import pytest

import afterlabel
from afterlabel import AsyncClient, Client, _batching
from afterlabel_server import limits


@pytest.fixture
def model(connect, proxy, name):
    return connect(proxy.url, retries=3).create(name)


@pytest.mark.parametrize("fault", ["drop", "cut", (429, {}), (502, {}), (503, {}), (504, {})], ids=str)
def test_a_retried_label_is_learned_once(model, proxy, fault):
    proxy.spoil(fault, fault)
    model.learn([1, 2], "a")
    keys = [seen.headers["idempotency-key"] for seen in proxy.seen]
    assert (len(keys), len(set(keys))) == (3, 1)
    assert model.metrics().labelled == 1
    model.learn([1, 2], "a")
    assert model.metrics().labelled == 2


def test_a_retried_prediction_leaves_no_orphan(model, proxy):
    proxy.spoil("drop", "pass", "cut")
    model.predict([1, 2])
    model.predict_many(np.eye(2))
    assert (len(proxy.seen), model.metrics().pending) == (4, 3)


@pytest.mark.parametrize("ids", [None, range(10)])
def test_a_retried_batch_counts_as_learned(model, proxy, monkeypatch, ids):
    monkeypatch.setattr(_batching, "MAX_ROWS", 4)
    proxy.spoil("pass", "cut")
    total = model.learn_many(np.eye(10), np.arange(10) % 2, ids=ids)
    metrics = model.metrics()
    assert (total.learned, total.duplicates, metrics.labelled) == (10, 0, 10)
    assert total.version == metrics.version


def test_learn_many_says_what_is_in_doubt(model, proxy, monkeypatch):
    monkeypatch.setattr(_batching, "MAX_ROWS", 4)
    proxy.spoil("pass", *["drop"] * 4)
    with pytest.raises(
        afterlabel.ConnectionFailed, match="4 rows were learned, and rows 4 to 7 were"
    ) as caught:
        model.learn_many(np.eye(10), range(10))
    assert (caught.value.learned, caught.value.status, model.metrics().labelled) == (4, None, 8)


def test_a_retried_delete_succeeds(model, proxy):
    proxy.spoil("drop", "drop")
    model.delete()
    with pytest.raises(afterlabel.NotFound):
        model.info()


def test_retry_after_is_honoured(model, proxy):
    proxy.spoil((503, {"Retry-After": "1"}))
    model.info()
    assert proxy.seen[1].time - proxy.seen[0].time >= 1


@pytest.mark.parametrize("as_date", [False, True])
def test_a_wait_past_the_deadline_is_not_begun(model, proxy, as_date):
    proxy.spoil((429, {"Retry-After": formatdate(time.time() + 900, usegmt=True) if as_date else "900"}))
    with pytest.raises(afterlabel.Unavailable) as caught:
        model.info()
    assert (caught.value.status, len(proxy.seen)) == (429, 1)


@pytest.mark.parametrize(
    ("status", "kind"),
    [(200, "ServerError"), (307, "ServerError"), (401, "AccessDenied"), (500, "ServerError")],
)
def test_other_answers_are_final(model, proxy, status, kind):
    proxy.spoil((status, {"Location": proxy.url}))
    with pytest.raises(getattr(afterlabel, kind)) as caught:
        model.info()
    assert (caught.value.status, len(proxy.seen)) == (status, 1)


@pytest.mark.parametrize("patience", [{"timeout": 0.1, "retries": 0}, {"deadline": 0.1}])
def test_a_silent_server_times_out(connect, proxy, patience):
    proxy.spoil("hang")
    with pytest.raises(afterlabel.TimedOut):
        connect(proxy.url, **patience).models()


def test_settings_come_from_the_environment(connect, proxy, monkeypatch):
    monkeypatch.setenv("AFTERLABEL_URL", f"{proxy.url}/behind/a/prefix/")
    monkeypatch.setenv("AFTERLABEL_API_KEY", "sesame\n")
    assert connect().models("no such prefix") == []
    assert proxy.seen[0].headers["authorization"] == "Bearer sesame"
    assert proxy.seen[0].path.startswith("/behind/a/prefix/v1/models?")


@pytest.mark.parametrize(
    ("user", "key", "code"),
    [
        ("", "sesame", "connection_failed"),
        ("", "sesame\nx", "invalid_request"),
        ("me:sesame@", "", "invalid_request"),
    ],
)
def test_the_key_stays_out_of_errors(connect, user, key, code):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://{user}127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(afterlabel.AfterlabelError) as caught:
            connect(url, key, retries=1).models()
    assert caught.value.code == code
    assert "sesame" not in "".join(traceback.format_exception(caught.value)) + repr(caught.value)


def test_the_key_stays_out_of_reprs(server):
    for client in (Client(server.url, "sesame"), AsyncClient(server.url, "sesame")):
        assert "sesame" not in repr(client) + repr(vars(client)) + repr(vars(client._transport))


def test_listing_follows_the_cursor(proxy, server, name):
    with Client(server.url) as direct, Client(proxy.url) as client:
        names = [direct.create(f"{name}-{number:03}").name for number in range(105)]
        assert [found.name for found in client.models(name)] == names
    assert len(proxy.seen) > 1


def test_threads_share_a_client(server, name):
    with Client(server.url) as client, ThreadPoolExecutor(8) as pool:
        model = client.create(name)
        answers = pool.map(lambda n: model.feedback(model.predict([n, 1], id=n), n % 2), range(80))
        assert [answer.id for answer in answers] == list(range(80))
        assert model.metrics().labelled == 80


@pytest.mark.parametrize("local", [False, True])
def test_tasks_share_an_async_client(server, name, tmp_path, local):
    async def main():
        async with AsyncClient.local(tmp_path / "store.db") if local else AsyncClient(server.url) as client:
            model = await client.create(name)
            answers = await asyncio.gather(*(model.learn([n, 1], n % 2, id=n) for n in range(80)))
            assert [answer.id for answer in answers] == list(range(80))
            assert (await model.metrics()).labelled == 80

    asyncio.run(main())


def test_labels_by_id_alone_go_in_batches_that_the_widest_rows_fit(server, name, monkeypatch):
    assert _batching.MAX_IDS * (4 * limits.DENSE_DIM + limits.METADATA_BYTES + 1024) < limits.BATCH_BYTES
    with Client(server.url) as client:
        model = client.create(name, learner="perceptron")
        predictions, sizes, send = model.predict_many(np.ones((600, 2))), [], client._transport.send
        monkeypatch.setattr(
            client._transport,
            "send",
            lambda each: sizes.append(len(json.loads(each.body)["ids"])) or send(each),
        )
        assert model.feedback_many(predictions, ["a"] * 600).learned == 600
    assert sizes == [250, 250, 100]
