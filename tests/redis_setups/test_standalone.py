import subprocess
from urllib.parse import quote

import pytest
import redis

from afterlabel_server.store.protocol import Unavailable
from tests.redis_setups.serving import (
    documented_user,
    learns,
    needs,
    refusal_of_serve,
    refusal_of_store,
    waits_in_vain,
)
from tests.redis_setups.setups import QUICK_SYNC, Relay, follow, lesson, paused
from tests.servers import RedisServer, Server, eventually, free_port

PASSWORD = "hush/hush@4711#?"
QUOTED = quote(PASSWORD, safe="")


def test_a_password_is_needed_and_never_shown(tmp_path):
    with RedisServer(tmp_path, "--requirepass", PASSWORD) as store:
        url = store.url.replace("//", f"//:{QUOTED}@")
        assert "refused the user name or password" in refusal_of_store(store.url)
        shown = refusal_of_serve(url.replace("4711", "4712"))
        assert "refused the user name or password" in shown
        with Server(url, "--log-level", "debug") as server:
            model = server.create("pets")
            model.post("feedback", **lesson(1))
            store.kill()
            shown += str(model.refuse("store_unavailable", "feedback", **lesson(2)))
            shown += str([server.call("GET", path) for path in ("/readyz", "/metrics", "/v1/models")])
            shown += server.log + refusal_of_store(url, Unavailable)
    assert "hush" not in shown


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hush/hush@127.0.0.1:PORT",
        "redis://127.0.0.1:PORT/hush@127.0.0.1:PORT",
        "redis://127.0.0.1:PORT#hush@127.0.0.1:PORT",
        "redis://127.0.0.1:PORT?hush@127.0.0.1:PORT",
        "redis://:hush@127.0.0.1:PORT/first",
        "redis://:hush@127.0.0.1:PORT?retry_on_timeout=yes",
        "redis://:hush@127.0.0.1:PORT?ssl_ca_certs=ca.pem",
        "redis+sentinel://:hush@127.0.0.1:PORT",
        "redis+sentinel://:hush@127.0.0.1:PORT,127.0.0.1:hush/labels",
        "redis+tls://:hush@127.0.0.1:PORT",
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(url, redis_server):
    message = refusal_of_store(url.replace("PORT", str(redis_server.port)))
    assert "URL" in message
    assert "hush" not in message


def test_the_documented_acl_user_is_enough_and_nothing_else_is_touched(tmp_path):
    with RedisServer(tmp_path / "a", *QUICK_SYNC) as store, RedisServer(tmp_path / "b") as replica:
        follow(replica, store)
        store.client.execute_command("ACL", "SETUSER", *documented_user(PASSWORD, "team.a"))
        database = redis.Redis("127.0.0.1", store.port, db=3)
        foreign = {b"pets": b"1", b"afterlabel:models": b"2", b"team.ab:{pets}:meta": b"3"}
        database.mset(foreign)
        url = store.url.replace("//", f"//afterlabel:{QUOTED}@") + "/3"
        with Server(url, "--key-prefix", "team.a", "--wait-replicas", "1") as server:
            models = [server.create(name) for name in ("pets", "a}:{b/*")]
            for model in models:
                model.post("predict", features=[1, 0, 0], id="waits")
                model.post("feedback", **lesson(1))
                # Large enough to be staged in chunks.
                model.post("feedback/batch", features=[[1, 2, 3]] * 10_000, labels=["x" * 40] * 10_000)
                assert model.get("metrics")["labelled"] == 10_001
            assert server.call("GET", "/readyz").status == 200
            assert "afterlabel_store_up 1" in server.call("GET", "/metrics").body
            ours = set(database.keys()) - set(foreign)
            assert b"team.a:{pets}:chunks" in ours
            assert all(key.startswith(b"team.a:") for key in ours)
            for model in models:
                assert model.call("DELETE").status == 204
        assert set(database.keys()) == {*foreign, b"team.a:format"}
        assert database.mget(foreign) == list(foreign.values())
        assert list(store.client.info("keyspace")) == ["db3"]
        assert store.client.acl_log() == []

        store.client.execute_command("ACL", "SETUSER", "afterlabel", "-info")
        assert "ACL" in refusal_of_store(url)


def test_tls_checks_both_certificates(tmp_path):
    for name in ("server", "client"):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
        command += f" -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    port = free_port()
    options = f"--tls-port {port} --tls-cert-file server.pem --tls-key-file server.key"
    with RedisServer(tmp_path, *options.split(), "--tls-ca-cert-file", "client.pem"):
        url = f"rediss://127.0.0.1:{port}?"
        trust = f"ssl_ca_certs={tmp_path}/server.pem"
        identity = f"ssl_certfile={tmp_path}/client.pem&ssl_keyfile={tmp_path}/client.key"
        assert learns(f"{url}{trust}&{identity}")
        assert "certificate verify failed" in refusal_of_store(url + identity, Unavailable)
        assert refusal_of_store(url + trust, Unavailable)


def test_a_unix_socket(tmp_path):
    with RedisServer(tmp_path, "--unixsocket", "redis.sock"):
        assert learns(f"unix://{tmp_path}/redis.sock?db=2")


@pytest.mark.parametrize(
    ("setting", "unsafe", "safe"),
    [
        ("appendonly", "no", "yes"),
        ("appendfsync", "everysec", "always"),
        ("no-appendfsync-on-rewrite", "yes", "no"),
        ("maxmemory-policy", "allkeys-lru", "noeviction"),
    ],
)
def test_an_unsafe_setting_stops_serve(tmp_path, setting, unsafe, safe):
    with RedisServer(tmp_path, f"--{setting}", unsafe) as store:
        _, change, way_out = refusal_of_serve(store.url).splitlines()
        assert change == f"  {setting} {safe}    (now {unsafe})"
        assert "--accept-label-loss" in way_out
        assert store.client.keys() == []


def test_a_managed_service_starts_only_if_the_risk_is_accepted(tmp_path):
    with RedisServer(tmp_path, "--appendonly", "no", "--rename-command", "CONFIG", "") as store:
        message = refusal_of_serve(store.url)
        assert "refuses CONFIG GET" in message
        assert (
            "appendonly yes, appendfsync always, no-appendfsync-on-rewrite no, maxmemory-policy noe"
            in message
        )
        with Server(store.url, "--accept-label-loss") as server:
            assert server.create("pets").post("feedback", **lesson(1))["status"] == "learned"


def test_a_replica_is_refused_and_an_address_that_moves_is_followed(tmp_path):
    with (
        RedisServer(tmp_path / "old", *QUICK_SYNC) as old,
        RedisServer(tmp_path / "new", *QUICK_SYNC) as new,
        Relay(old.port) as endpoint,
        Server(f"redis://127.0.0.1:{endpoint.port}") as server,
    ):
        model = server.create("pets")
        model.post("feedback", **lesson(1))
        follow(new, old)
        assert f"replica of 127.0.0.1:{old.port}" in refusal_of_store(new.url)

        new.client.replicaof("NO", "ONE")
        old.client.replicaof("127.0.0.1", new.port)
        model.refuse("store_unavailable", "predict", features=[1, 0, 0], remember=False)
        assert server.call("GET", "/readyz").status == 503
        endpoint.target = new.port
        eventually(lambda: model.call("POST", "feedback", lesson(2)).status == 200)
        assert model.get("metrics")["labelled"] == 2


def test_valkey_keeps_labels_when_killed_and_confirms_no_duplicate_before_its_replica(tmp_path):
    needs("valkey-server")
    with (
        RedisServer(tmp_path / "a", *QUICK_SYNC, program="valkey-server") as store,
        RedisServer(tmp_path / "b", program="valkey-server") as replica,
        Server(store.url, "--wait-replicas", "1") as server,
    ):
        assert "valkey_version" in store.client.info()
        follow(replica, store)
        model = server.create("pets")
        model.post("predict", features=[1, 0, 0], id="waits")
        with paused(replica):
            model.refuse("store_unavailable", "feedback", **lesson(1))
            # On a new connection, which has written nothing, a bare WAIT would succeed.
            store.client.client_kill_filter(_type="normal")
            waits_in_vain(model, lesson(1))
        store.restart()
        eventually(lambda: model.call("POST", "feedback", {"id": "waits", "label": 0}).status == 200)
        assert model.post("feedback", **lesson(1))["status"] == "duplicate"
        assert model.get("metrics")["labelled"] == 2
