from itertools import count

from redis.crc import key_slot

from tests.redis_setups.serving import documented_user, refusal_of_store, waits_in_vain
from tests.redis_setups.setups import Traffic, address, cluster, cluster_command, lesson, paused
from tests.servers import Server, eventually


def held(node):
    return {key.split(b"{")[1].split(b"}")[0].decode() for key in node.client.keys("*:meta")}


def name_in(slots):
    return next(name for name in map("m{}".format, count()) if key_slot(name.encode()) in slots)


def test_models_spread_survive_a_resharding_and_outlive_another_node(tmp_path):
    with cluster(tmp_path) as nodes, Server(nodes[0].url) as one, Server(nodes[1].url) as two:
        assert "Cluster has only 0" in refusal_of_store(nodes[0].url + "/1")
        # A resharding takes a node's lowest slots first.
        moving = [name_in(range(0, 20)), name_in(range(20, 40))]
        names = [
            *moving,
            name_in(range(100, 5000)),
            name_in(range(6000, 10_000)),
            name_in(range(11_000, 16_000)),
        ]
        for name in names:
            one.create(name).post("predict", features=[1, 0, 0], id="waits")
        assert [held(node) for node in nodes] == [set(names[:3]), {names[3]}, {names[4]}]

        with Traffic([server.model(name) for name in names for server in (one, two)]) as traffic:
            traffic.flows()
            source, target = (node.client.cluster("MYID").decode() for node in nodes[:2])
            options = f"--cluster-from {source} --cluster-to {target} --cluster-slots 40 --cluster-pipeline 1"
            cluster_command("reshard", address(nodes[0]), *options.split())
            traffic.flows()
        assert [held(node) for node in nodes] == [{names[2]}, {*moving, names[3]}, {names[4]}]
        assert traffic.lost() == 0
        for name in names:
            two.model(name).post("feedback", id="waits", label=0)
            sent = sum(model.name == name for model, _ in traffic.acknowledged)
            assert one.model(name).get("metrics")["labelled"] == sent + 1
            assert one.model(name).get("state") == two.model(name).get("state")

        # The worst node to lose is the one with the list of models.
        down = next(node for node in nodes if node.client.keys("afterlabel:models"))
        stranded = one.model(min(held(down)))
        brief = one.create(
            name_in(range(11_000, 11_010) if down is nodes[0] else range(100, 110)),
            retention={"pending_seconds": 1},
        )
        stranded.post("predict", features=[1, 0, 0])
        down.kill()
        stranded.refuse("store_unavailable", "feedback", **lesson(-1))
        brief.post("feedback", **lesson(1))
        brief.post("predict", features=[1, 0, 0])
        home = next(node for node in nodes if node is not down and brief.name in held(node))
        eventually(lambda: not home.client.exists(f"afterlabel:{{{brief.name}}}:order"))
        assert one.call("GET", "/readyz").status == 200

        down.start()
        eventually(lambda: stranded.call("POST", "feedback", lesson(-1)).status == 200)
        for name in [*names, brief.name]:
            assert one.model(name).call("DELETE").status == 204
        assert [key for node in nodes for key in node.client.scan_iter()] == [b"afterlabel:format"]


def test_with_wait_no_label_is_lost_when_a_primary_hangs_and_is_replaced(tmp_path):
    with cluster(tmp_path, replicas=1) as nodes:
        primary = nodes[0]
        heir = next(node for node in nodes[3:] if node.client.info()["master_port"] == primary.port)
        heir.client.config_set("appendfsync", "no")
        assert f"(now no on replica {address(heir)})" in refusal_of_store(nodes[1].url)
        heir.client.config_set("appendfsync", "always")
        for node in nodes:
            node.client.execute_command(
                "ACL", "SETUSER", *documented_user("hush"), "+cluster|slots", "+cluster|info"
            )

        with Server(primary.url.replace("//", "//afterlabel:hush@"), "--wait-replicas", 1) as server:
            assert server.call("GET", "/readyz").status == 200
            model, other = server.create(name_in(range(5000))), server.create(name_in(range(6000, 10_000)))
            with paused(heir):
                waits_in_vain(model, lesson(-1))
            with Traffic([model]) as traffic:
                traffic.flows()
                with paused(primary):
                    other.post("feedback", **lesson(1))
                    eventually(lambda: heir.client.info()["role"] == "master", 60)
                    # The server has found the heir, which has no replica until the old primary is back.
                    waits_in_vain(model, lesson(-1))
                traffic.flows()
            assert traffic.lost() == 0
            assert model.get("metrics")["labelled"] == len(traffic.acknowledged) + 1
