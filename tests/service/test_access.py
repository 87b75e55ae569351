"""Who may do what, and what is left behind."""

import hashlib
import os
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from afterlabel import AccessDenied, Client, InvalidRequest, NotFound
from afterlabel_server.api.settings import Settings
from tests.servers import RedisServer, Server

ADMIN, PASSWORD = "admin-key-for-tests", "redis-password-for-tests"
EXAMPLE = {"features": [1, 2]}
ROWS = {"features": [[1, 2]]}
NEEDS = {
    ("POST", "predict"): ("predict", EXAMPLE),
    ("POST", "predict/batch"): ("predict", ROWS),
    ("POST", "feedback"): ("feedback", EXAMPLE | {"label": 1}),
    ("POST", "feedback/batch"): ("feedback", ROWS | {"labels": [1]}),
    ("POST", "evaluate"): ("read", ROWS | {"labels": [1]}),
    ("GET", ""): ("read", None),
    ("GET", "metrics"): ("read", None),
    ("GET", "state"): ("read", None),
    ("PUT", ""): ("admin", {}),
    ("DELETE", ""): ("admin", None),
    ("POST", "review"): ("feedback", {}),
    ("POST", "retract"): ("feedback", {"ids": ["x"]}),
    ("GET", "rebuild"): ("read feedback", None),
    **{
        ("GET", verb): ("read", None)
        for verb in ("events", "history", "export", "prediction", "snapshots", "challengers")
    },
    **{("POST", f"classes/{verb}"): ("admin", {}) for verb in ("add", "rename", "merge", "retire")},
    **{
        (method, verb): ("admin", {})
        for method in ("PUT", "DELETE")
        for verb in ("threshold", "snapshots/{title}", "challengers/{title}")
    },
    ("POST", "challengers/{title}/promote"): ("admin", None),
    ("POST", "rollback"): ("admin", {}),
    ("PUT", "import"): ("admin", None),
    ("PUT", "columns"): ("admin", {}),
    ("PUT", "vocabulary"): ("admin", {}),
    ("POST", "features"): ("predict", {}),
}


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    options = "--requirepass", PASSWORD, "--rdbcompression", "no"
    with RedisServer(tmp_path_factory.mktemp("redis"), *options) as running:
        running.client.connection_pool.connection_kwargs["password"] = PASSWORD
        running.client.connection_pool.reset()
        running.url = running.url.replace("//", f"//:{PASSWORD}@")
        yield running


@pytest.fixture(scope="module", params=["sqlite", "redis"])
def locked(request, redis, tmp_path_factory):
    """A server with a key. `stored()` is every byte that its store holds."""
    folder = tmp_path_factory.mktemp("locked")
    store = redis.url if request.param == "redis" else folder / "store.db"
    with Server(store, "--log-level", "debug", key=ADMIN) as running:
        running.store = store
        if request.param == "redis":
            running.stored = lambda: b"".join(
                key + redis.client.dump(key) for key in redis.client.scan_iter()
            )
        else:
            running.stored = lambda: b"".join(file.read_bytes() for file in folder.iterdir())
        yield running
        assert not [secret for secret in (ADMIN, PASSWORD, "al_") if secret in running.log]


def issue(server, *permissions, prefix=""):
    return server.call("POST", "/v1/keys", {"permissions": permissions, "prefix": prefix}).body["key"]


def afterlabel(*arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AFTERLABEL_")}
    environment |= {f"AFTERLABEL_{name.upper()}": str(value) for name, value in variables.items()}
    command = [sys.executable, "-m", "afterlabel_server", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def operations(server):
    paths = server.call("GET", "/openapi.json").body["paths"]
    return {(method.upper(), path) for path, methods in paths.items() for method in methods}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "example.com"])
def test_another_address_needs_a_key(host):
    with pytest.raises(ValueError, match="AFTERLABEL_API_KEY"):
        Settings(host=host, api_key=None)
    assert Settings(host=host, api_key=ADMIN).host == host


def test_without_a_key_foreign_pages_are_refused(server, name):
    foreign = [
        {"Origin": "https://example.com"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "example.com", "Origin": "http://example.com"},
        {"Host": f"127.0.0.1.example.com:{server.port}"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
    ]
    for headers, (method, path) in product(foreign, operations(server)):
        assert server.call(method, path.format(name=name, id=1, title="t"), {}, headers).status == 403
    own = [{"Origin": server.url}, {"Host": "localhost:1"}, {"Host": "[::1]"}]
    for headers in *own, {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}:
        assert server.call("GET", "/v1/models?limit=1", headers=headers).status == 200
    assert server.call("POST", "/v1/keys", {"permissions": ["read"]}).status == 403


def test_every_route_but_the_probes_needs_the_key(locked):
    for method, path in operations(locked):
        for header in "", "Bearer", f"Basic {ADMIN}", f"Bearer {ADMIN}x", "Bearer al_é":
            reply = locked.call(
                method, path.format(name="a", id=1, title="t"), headers={"Authorization": header}
            )
            assert reply.status == (200 if path in ("/healthz", "/readyz", "/v1/access") else 401)
            assert ADMIN not in str(reply.body)


def test_a_limited_key_reaches_only_its_prefix_with_its_permissions(locked, name):
    # A new route on a model must be given its permission here.
    on_models = {
        (method, path.partition("{name}")[2][1:]) for method, path in operations(locked) if "{name}" in path
    }
    assert on_models == set(NEEDS)
    own = locked.create(f"{name}/own")
    others = [
        locked.create(other) for other in (name, f"{name}%2Fown", f"x{name}/own", f"{name.upper()}/own")
    ]
    others.append(locked.model(f"{name}-missing"))
    for permission in "predict", "feedback", "read":
        key = issue(locked, permission, prefix=f"{name}/")
        for (method, verb), (needed, body) in NEEDS.items():
            admitted = 422 if verb in ("prediction", "features") else 200  # these are sent no id or image
            assert own.call(method, verb, body, key=key).status == (
                admitted if permission in needed.split() else 403
            )
            assert {other.call(method, verb, body, key=key).status for other in others} == {403}
        for method, path in operations(locked):
            if "{name}" not in path and path not in ("/healthz", "/readyz", "/v1/access"):
                allowed = permission == "read" and path in ("/v1/models", "/metrics")
                assert locked.call(method, path.format(id=1, title="t"), key=key).status == (
                    200 if allowed else 403
                )
        for detour in f"/..%2F{name}", f"%2F..%2F..%2F{name}", "/%2E%2E/%2E%2E/keys", "/", "//state":
            assert locked.call("GET", own.path + detour, key=key).status in (403, 404)

    for query in "", "prefix=m", "cursor=a", f"prefix={name}", "prefix=&prefix=model":
        page = locked.call("GET", f"/v1/models?limit=1&{query}", key=key).body
        assert ([each["name"] for each in page["models"]], page["cursor"]) == ([own.name], None)
    assert locked.call("GET", "/v1/models?prefix=x", key=key).body["models"] == []
    families = text_string_to_metric_families(locked.call("GET", "/metrics", key=key).body)
    subjects = {sample.labels.get("model", sample.name) for family in families for sample in family.samples}
    assert subjects == {own.name, "afterlabel_store_up", "afterlabel_models_cut"}


def test_a_key_is_stored_hashed_and_revoked_everywhere(locked):
    with Server(locked.store, key=ADMIN) as other, Client(locked.url, ADMIN) as admin:
        issued = admin.issue_key("read", name="reader")
        assert hashlib.sha256(issued.key.encode()).hexdigest().encode() in locked.stored()
        assert issued.key[3:].encode() not in locked.stored()
        assert issued.key not in repr(issued) + str(locked.call("GET", "/v1/keys").body)
        with pytest.raises(InvalidRequest, match="not its secret"):
            admin.revoke_key(issued.key)
        with Client(other.url, issued.key) as reader:
            reader.models()
            admin.revoke_key(issued)
            with pytest.raises(AccessDenied, match="revoked"):
                reader.models()
        with pytest.raises(NotFound):
            admin.revoke_key(issued.id)


@pytest.mark.parametrize("locked", ["sqlite"], indirect=True)
def test_keys_from_the_command_line(locked):
    def keys(*arguments, key=ADMIN):
        return afterlabel("keys", *arguments, url=locked.url, api_key=key)

    secret = keys("issue", "predict", "read", "--prefix", "line-3/", "--name", "[red]:cat:").stdout.strip()
    assert locked.call("GET", "/v1/models", key=secret).status == 200
    id, *fields = keys("list").stdout.splitlines()[-1].split()
    assert fields[:3] == ["[red]:cat:", "line-3/", "predict,read"]
    assert keys("revoke", id).returncode == 0
    refused = keys("list", key=secret)
    assert (refused.returncode, len(refused.stderr.splitlines())) == (1, 1)
    assert "revoked" in refused.stderr


def test_help_loads_nothing_heavy():
    code = "import sys, afterlabel_server.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"afterlabel", "fastapi", "numpy", "pydantic", "uvicorn"} & set(loaded)


def test_a_bad_store_url_is_refused_without_its_password(redis):
    wrong = redis.url.replace(PASSWORD, "hunter2")
    for url in wrong, wrong.replace("hunter2", "hunter2/x"):
        ended = afterlabel("serve", store=url, port=0)
        assert (ended.returncode, "password" in ended.stderr) == (1, True)
        assert "hunter2" not in ended.stdout + ended.stderr
    for url in wrong.replace("://", ":/"), wrong.replace(":hunter2", "user:123#hunter2"):
        with pytest.raises(ValueError, match="percent-encoded") as refusal:
            Settings(store=url)
        assert "hunter2" not in str(refusal.value)


def test_a_deleted_model_leaves_no_byte(locked, name):
    doomed, kept = locked.create(f"doomed-name-{name}", learner="kernel_perceptron"), locked.create(name)
    value = 1234.5677
    traces = [
        b"doomed-name",
        b"doomed-id",
        b"doomed-label",
        b"doomed-source",
        np.float32(value).tobytes() * 2,
    ]
    # Rows of two models in turn, so that they share pages; and enough of them for chunks and a checkpoint.
    for step in range(40):
        rows = 9000 if step == 20 else 12
        for model, word, x in (doomed, "doomed", value), (kept, "kept", 1):
            ids = [f"{word}-id-{step}-{row}" for row in range(rows)]
            model.post("predict/batch", features=[[x, x, row] for row in range(rows)], ids=ids)
            labels = [f"{word}-label-{row % 3}" for row in range(rows - 4)]
            model.post("feedback/batch", ids=ids[4:], labels=labels, source=f"{word}-source")
    before = locked.stored()
    assert [trace for trace in traces if trace in before] == traces
    assert doomed.call("DELETE").status == 204
    after = locked.stored()
    assert [trace for trace in traces if trace in after] == []
    assert "doomed" not in locked.call("GET", "/metrics").body
    assert kept.post("feedback", id="kept-id-0-0", label=1)["status"] == "learned"
