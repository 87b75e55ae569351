import inspect
import subprocess
import sys

import pytest

import afterlabel
from afterlabel import AsyncClient, AsyncModel, Client, Model

ERRORS = "AccessDenied Conflict ConnectionFailed InvalidRequest NotFound ServerError TimedOut Unavailable"
RESULTS = "BatchFeedback Evaluation Feedback Metrics ModelInfo ModelSummary Prediction Predictions RowError"
VERBS = """clear_threshold delete evaluate feedback feedback_many info learn learn_many metrics
predict predict_many set_threshold state
retract add_class rename_class merge_classes retire_class snapshot snapshots delete_snapshot rollback
undo_rollback rebuild_status wait_for_rebuild add_challenger challengers promote remove_challenger
review look_up events history save_history export
features build_vocabulary set_columns"""
RECORDS = "Challenger Change Event History Known Rebuild Review ReviewItem Snapshot"


def methods(cls):
    return {name: inspect.signature(getattr(cls, name)) for name in dir(cls) if not name.startswith("_")}


def test_public_names():
    expected = (
        f"AfterlabelError AsyncClient AsyncModel Client Model {ERRORS} {RESULTS} {RECORDS} IssuedKey Key"
    )
    assert sorted(afterlabel.__all__) == sorted(expected.split())
    assert all(hasattr(afterlabel, name) for name in afterlabel.__all__)
    assert all(issubclass(getattr(afterlabel, name), afterlabel.AfterlabelError) for name in ERRORS.split())
    assert list(methods(Client)) == [
        "close",
        "create",
        "import_model",
        "issue_key",
        "keys",
        "local",
        "model",
        "models",
        "revoke_key",
    ]
    assert list(methods(Model)) == sorted(VERBS.split())


@pytest.mark.parametrize(("blocking", "awaiting"), [(Client, AsyncClient), (Model, AsyncModel)])
def test_the_async_classes_have_the_same_methods(blocking, awaiting):
    ours, theirs = ({name: s.parameters for name, s in methods(cls).items()} for cls in (blocking, awaiting))
    assert ours == theirs
    assert inspect.signature(blocking) == inspect.signature(awaiting)


def test_a_blocking_client_loads_nothing_heavy():
    code = "import sys, afterlabel; afterlabel.Client(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "http.client" in loaded
    assert not {"afterlabel_server", "aiohttp", "asyncio", "pydantic", "rich", "river", "scipy"} & set(loaded)


def test_local_without_the_server_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "afterlabel_server.api.local", None)
    with pytest.raises(afterlabel.AfterlabelError, match="install the distribution `afterlabel`"):
        Client.local(tmp_path / "store.db")


def test_the_river_adapter_without_river_says_what_to_install():
    code = "import sys; sys.modules['river'] = None; import afterlabel.river"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "needs River: pip install river" in run.stderr.splitlines()[-1]
