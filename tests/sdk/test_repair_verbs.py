"""What the SDK itself adds to repair, on the blocking, async and local clients."""

import socketserver
import threading
import tracemalloc
from contextlib import nullcontext

import numpy as np
import pytest
from scipy.sparse import csr_matrix

from afterlabel import AsyncModel, Client, ConnectionFailed, InvalidRequest, Model, NotFound, ServerError
from afterlabel._verbs import rebuilds
from tests.sdk.conftest import Awaited
from tests.service.lessons import WRONG, X, Y, scores, teach


def test_waiting_goes_on_until_the_change_is_in_effect(model, monkeypatch):
    monkeypatch.setattr(rebuilds, "POLL_SECONDS", 0)
    teach(model, 0, 100)
    good = scores(model)
    teach(model, 100, 1000, WRONG, source="careless")
    bad = scores(model)
    assert not model.retract(source="careless").rebuilding
    assert scores(model) == good
    change = model.rollback(1000, wait=False)
    assert model.wait_for_rebuild().honoured_version >= change.version
    assert (scores(model), model.rebuild_status().rebuilding) == (bad, False)


def test_a_retraction_is_never_wider_than_meant(model):
    predictions = model.predict_many(X[:5])
    model.feedback_many(predictions, Y[:5])
    model.learn(X[5], Y[5], id="one id")
    for conditions in {}, {"ids": []}, {"from_version": 1, "since": float("nan")}:
        with pytest.raises(InvalidRequest):
            model.retract(**conditions)
    assert [model.retract(ids).labels for ids in ("one id", predictions)] == [1, 5]


def test_history_for_pandas_and_scikit_learn(model):
    assert model.history().X.shape == (0, 0)
    teach(model, 0, 300, weights=[2] * 300)
    model.learn(X[300], 7, source="ada", metadata={"url": "a\nb"})
    history = model.history()
    assert np.array_equal(history.X, X[:301])
    assert (history.y.tolist(), history.weights.sum()) == ([*Y[:300], 7], 601)
    assert [row["metadata"] for row in model.history(source="ada", features=False).rows] == [{"url": "a\nb"}]
    model.learn(csr_matrix(X[301:302]), "cat")
    assert np.array_equal(model.history(after=-3).X.toarray(), X[299:302])


def test_export_and_import_hold_little_of_the_file(client, model, tmp_path):
    rows = np.random.default_rng(0).normal(size=(600, 10_000))
    for start in range(0, 600, 20):
        model.learn_many(rows[start : start + 20], Y[start : start + 20])
    tracemalloc.start()
    try:
        size = model.export(tmp_path / "file")
        copy = client.import_model(f"{model.name}/copy", tmp_path / "file")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert size == (tmp_path / "file").stat().st_size > 20_000_000
    assert copy.state() == model.state()
    # A local client's figure includes the engine's own pages of the log.
    assert peak < size / 3 or repr(client) == "<Client local>"


def test_a_refused_export_leaves_the_old_file(model, tmp_path):
    (folder := tmp_path / "out").mkdir()
    (folder / "file").write_text("old")
    with pytest.raises(InvalidRequest, match="folder"):
        model.export(folder)
    model.delete()
    with pytest.raises(NotFound):
        model.export(folder / "file")
    assert [each.read_text() for each in folder.iterdir()] == ["old"]


START = b"HTTP/1.1 200 OK\r\ncontent-type: application/octet-stream\r\ntransfer-encoding: chunked\r\n\r\n"
CUT, WHOLE = START + b"9\r\nlong part\r\n", START + b"5\r\nwhole\r\n0\r\n\r\n"
PAGE = WHOLE.replace(b"application/octet-stream", b"text/html")


@pytest.mark.parametrize(
    ("answers", "error"), [([CUT, WHOLE], None), ([CUT, CUT], ConnectionFailed), ([PAGE], ServerError)]
)
def test_a_download_is_whole_or_absent(connect, tmp_path, answers, error):
    left = iter(answers)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while self.rfile.readline().strip():
                pass
            self.wfile.write(next(left))

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as fake:
        threading.Thread(target=fake.serve_forever, args=[0.01]).start()
        try:
            client = connect(f"http://127.0.0.1:{fake.server_address[1]}", retries=1)
            blocking = isinstance(client, Client)
            model = Model(client, "m") if blocking else Awaited(AsyncModel(client.inner, "m"), client.runner)
            with pytest.raises(error) if error else nullcontext():
                model.export(tmp_path / "file")
        finally:
            fake.shutdown()
    assert [each.read_text() for each in tmp_path.iterdir()] == ([] if error else ["whole"])
