from contextlib import ExitStack

import pytest

from afterlabel import Client
from afterlabel_server.store.protocol import Unavailable
from tests.redis_setups.serving import learns, refusal_of_store
from tests.redis_setups.setups import Sentinel, Traffic, address, watched_pair
from tests.servers import RedisServer, Server, eventually


def settled(model, verb):
    """Sentinel may still be setting the old primary up as a replica, and calls get 503 meanwhile."""
    return eventually(lambda: (reply := model.call("GET", verb)).status != 503 and reply.body)


@pytest.mark.parametrize(("old_primary", "wait"), [("killed", 1), ("alive", 0)])
def test_after_a_failover_every_server_agrees_with_the_new_primary(tmp_path, old_primary, wait):
    with ExitStack() as stack:
        old, new, sentinel = stack.enter_context(watched_pair(tmp_path, lag=0.02))
        servers = [stack.enter_context(Server(sentinel.url, "--wait-replicas", wait)) for _ in range(2)]
        models = [servers[0].create("pets"), servers[1].model("pets")]
        with Traffic(models) as traffic:
            traffic.flows()
            if old_primary == "killed":
                old.kill()
            else:
                sentinel.fail_over()
            eventually(lambda: sentinel.names(new), 90)
            if old_primary == "killed":
                # WAIT needs a replica again.
                old.command += ["--replicaof", "127.0.0.1", str(new.port)]
                old.start()
            else:
                # The servers leave by themselves, before Sentinel demotes the old primary and cuts them off.
                head = new.client.hget("afterlabel:{pets}:meta", "head")
                eventually(lambda: new.client.hget("afterlabel:{pets}:meta", "head") != head)
                assert old.client.info()["role"] == "master"
                old.client.replicaof("127.0.0.1", new.port)
            traffic.flows(10)

        truth = stack.enter_context(Client.local(new.url)).model("pets")
        for model in models:
            assert settled(model, "metrics")["labelled"] == truth.metrics().labelled
            assert settled(model, "state") == truth.state()
        # Without WAIT the servers had learned labels that the new primary never got, and had to forget them.
        assert (traffic.lost() == 0) == bool(wait)
        assert truth.metrics().labelled == len(traffic.acknowledged)


def test_a_replica_that_could_be_promoted_must_be_durable_too(tmp_path):
    with watched_pair(tmp_path) as (_, replica, sentinel):
        replica.client.config_set("appendfsync", "no")
        assert f"appendfsync always    (now no on replica {address(replica)})" in refusal_of_store(
            sentinel.url
        )
        assert "redis+sentinel://" in refusal_of_store(f"redis://{address(sentinel)}")
        replica.kill()
        assert learns(sentinel.url)


def test_sentinel_and_the_primary_have_passwords_of_their_own(tmp_path):
    with (
        RedisServer(tmp_path, "--requirepass", "hush-data") as primary,
        Sentinel(tmp_path, primary, "sentinel auth-pass labels hush-data", password="hush-watch") as sentinel,
    ):
        url = sentinel.url.replace("//", "//:hush-data@") + "/1?sentinel_password=hush-watch"
        assert learns(url)
        for wrong in url.replace("watch", "wrong"), url.replace("labels", "other"):
            message = refusal_of_store(wrong, Unavailable)
            assert "No Sentinel names" in message
            assert "hush" not in message
        assert "refused the user name or password" in refusal_of_store(url.replace("data", "wrong"))
